//! `paceline._core`, the only crate that knows Python.

mod ale;
mod kernels;
mod native;
mod pending;
mod snapshot;

use paceline_python::{errors, fork, guard};
use pyo3::prelude::*;

/// The cores that this process may use, after its affinity and its cgroup's quota.
#[pyfunction]
fn available_cores() -> usize {
    paceline_core::thread_pool::available_cores()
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
    module.add_function(wrap_pyfunction!(available_cores, module)?)?;
    module.add_function(wrap_pyfunction!(take_mujoco_warnings, module)?)?;
    errors::import_types(module.py());
    fork::watch(module)?;
    native::register(module)?;
    snapshot::register(module)?;
    module.add_class::<pending::PendingTracker>()?;
    module.add_class::<ale::AleGame>()?;
    module.add_class::<guard::CallGuard>()?;
    paceline_python_envs::register(module)?;
    kernels::register(module)
}
