//! One call at a time, in the process that made the env.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::in_use;
use crate::errors::closed;
use crate::fork::Birthplace;

/// A context manager around each public call. Unlike one written in Python, it cannot be left
/// locked by a `KeyboardInterrupt`.
#[pyclass(frozen, module = "paceline._core")]
pub struct Turn {
    birthplace: Birthplace,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    holder: Option<ThreadId>,
    depth: usize,
    closed: bool,
}

impl Turn {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Turn {
    #[new]
    fn new() -> Self {
        Self { birthplace: Birthplace::here(), state: Mutex::default() }
    }

    fn __enter__(&self) -> PyResult<()> {
        self.birthplace.check()?;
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
        self.birthplace.is_here() && !self.state().closed
    }

    fn close(&self) {
        self.state().closed = true;
    }
}
