fn main() {
    // The tests start no interpreter, but they link to Python's library and must find it.
    pyo3_build_config::add_libpython_rpath_link_args();
}
