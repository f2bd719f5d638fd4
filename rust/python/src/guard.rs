//! One call at a time, in the process that made the env.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{closed, in_use};
use crate::fork::ForkGuard;

/// A context manager around each public call. Unlike one written in Python, it cannot be left
/// locked by a `KeyboardInterrupt`.
#[pyclass(frozen, module = "paceline._core")]
pub struct CallGuard {
    fork_guard: ForkGuard,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    holder: Option<ThreadId>,
    depth: usize,
    closed: bool,
}

impl CallGuard {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl CallGuard {
    #[new]
    fn new() -> Self {
        Self { fork_guard: ForkGuard::here(), state: Mutex::default() }
    }

    fn __enter__(&self) -> PyResult<()> {
        self.fork_guard.check()?;
        let (mut state, caller) = (self.state(), Some(thread::current().id()));
        if state.closed {
            return Err(closed());
        }
        if state.depth > 0 && state.holder != caller {
            return Err(in_use());
        }
        state.holder = caller;
        state.depth += 1;
        Ok(())
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.state().depth -= 1;
    }

    /// Whether the env is open, and this is the process that made it.
    fn is_ours(&self) -> bool {
        self.fork_guard.is_here() && !self.state().closed
    }

    fn close(&self) {
        self.state().closed = true;
    }
}
