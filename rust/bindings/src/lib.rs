//! `paceline._core`: conversions between Python's values and those of the other crates.

mod ale;
mod images;
mod info_rows;
mod kernels;
mod native;
mod pending;
mod snapshot;
mod watch;

use paceline_core::memory;
use paceline_python::{arrays, errors, fork, guard, ufuncs};
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: memory::ReserveAllocator = memory::ReserveAllocator;

/// The cores that this process may run on, even if the calling thread is pinned. Linux only.
#[pyfunction]
fn usable_cores() -> Vec<usize> {
    paceline_core::thread_pool::process_cores()
}

/// How many cores this process may use, after its affinity and its cgroup's quota.
#[pyfunction]
fn available_cores() -> usize {
    paceline_core::thread_pool::available_cores()
}

/// How long this thread has spent in the parts of native calls that other threads could share.
#[pyfunction]
fn parallel_seconds() -> f64 {
    paceline_core::thread_pool::time_in_loops().as_secs_f64()
}

/// The warnings that MuJoCo has given on a pool's threads since the last call.
#[pyfunction]
fn take_mujoco_warnings() -> Vec<String> {
    paceline_mujoco::take_warnings()
}

#[pymodule(gil_used = false)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("ATARI_CARTRIDGES", paceline_atari::CARTRIDGES_JSON)?;
    module.add("PROCGEN_IMAGES", paceline_procgen::CATALOGUE)?;
    module.add_function(wrap_pyfunction!(available_cores, module)?)?;
    module.add_function(wrap_pyfunction!(parallel_seconds, module)?)?;
    module.add_function(wrap_pyfunction!(take_mujoco_warnings, module)?)?;
    module.add_function(wrap_pyfunction!(usable_cores, module)?)?;
    memory::check_reserve().map_err(errors::to_python)?;
    errors::import_types(module.py())?;
    arrays::load_numpy(module.py())?;
    if let [Ok(cos), Ok(sin)] = ["cos", "sin"].map(|name| ufuncs::of_float32(module.py(), name)) {
        paceline_classic::NUMPY_COS_SIN.get_or_init(|| Box::new(move |x| [cos(x), sin(x)]));
    }
    module.add("HAS_NUMPY_SINES", paceline_classic::NUMPY_COS_SIN.get().is_some())?;
    fork::watch(module)?;
    native::register(module)?;
    snapshot::register(module)?;
    module.add_class::<pending::PendingTracker>()?;
    module.add_class::<ale::AleGame>()?;
    module.add_class::<guard::CallGuard>()?;
    module.add_class::<watch::Gate>()?;
    module.add_class::<watch::Watch>()?;
    paceline_python_envs::register(module)?;
    images::register(module)?;
    info_rows::register(module)?;
    kernels::register(module)
}
