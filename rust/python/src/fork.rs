//! Telling whether an object was made before a fork, without a system call on every step.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

static FORKS: AtomicU64 = AtomicU64::new(0);

#[pyfunction]
fn count_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

pub fn watch(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    // Windows cannot fork, and has no such function.
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        let hook = [("after_in_child", wrap_pyfunction!(count_fork, module)?)];
        register.call((), Some(&hook.into_py_dict(py)?))?;
    }
    Ok(())
}

/// The process that something was made in.
#[derive(Clone, Copy)]
pub struct ForkGuard(u64);

impl ForkGuard {
    pub fn here() -> Self {
        Self(FORKS.load(Ordering::Relaxed))
    }

    pub fn is_here(self) -> bool {
        self.0 == Self::here().0
    }

    pub fn check(self) -> PyResult<()> {
        if self.is_here() {
            return Ok(());
        }
        Err(PyRuntimeError::new_err(
            "this vector env belongs to the parent of this forked process; make a new one here",
        ))
    }
}
