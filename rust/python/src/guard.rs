//! One call at a time, in the process that made the env.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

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
    /// The thread that is inside a call.
    holder: Option<ThreadId>,
    closed: bool,
}

/// The error for a call that starts while the same thread is inside another.
pub fn nested_call() -> PyErr {
    PyRuntimeError::new_err(
        "this vector env is in the middle of a call, so a signal handler or a callback cannot use \
         it. Set a flag there, and act on it once the call has returned.",
    )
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
        let (mut state, caller) = (self.state(), thread::current().id());
        match state.holder {
            _ if state.closed => Err(closed()),
            Some(holder) if holder == caller => Err(nested_call()),
            Some(_) => Err(in_use()),
            None => {
                state.holder = Some(caller);
                Ok(())
            }
        }
    }

    /// `with` fetches this before it calls `__enter__`.
    #[getter(__exit__)]
    fn exit(guard: Py<Self>) -> Exit {
        let caller = thread::current().id();
        let is_nested = guard.get().state().holder == Some(caller);
        Exit { guard, caller: (!is_nested).then_some(caller) }
    }

    /// Refuses every later call. Returns whether the caller should now free the envs, which it
    /// should not twice, nor in a forked child. A signal handler may close the env whose call it
    /// interrupted, but another thread may not.
    fn close(&self) -> PyResult<bool> {
        if !self.fork_guard.is_here() {
            return Ok(false);
        }
        let mut state = self.state();
        if state.holder.is_some_and(|holder| holder != thread::current().id()) {
            return Err(in_use());
        }
        Ok(!std::mem::replace(&mut state.closed, true))
    }
}

/// The `__exit__` of one `with` block. Python 3.14 may raise a `KeyboardInterrupt` just after
/// `__enter__`, and then drops this without calling it. So dropping it unlocks the guard too.
#[pyclass(module = "paceline._core")]
struct Exit {
    guard: Py<CallGuard>,
    /// The thread whose call this ends, until it has. A nested call is refused, and ends nothing.
    caller: Option<ThreadId>,
}

impl Exit {
    fn unlock(&mut self) {
        if let Some(caller) = self.caller.take() {
            self.guard.get().state().holder.take_if(|holder| *holder == caller);
        }
    }
}

#[pymethods]
impl Exit {
    fn __call__(&mut self, _kind: Py<PyAny>, _error: Py<PyAny>, _trace: Py<PyAny>) {
        self.unlock();
    }
}

impl Drop for Exit {
    fn drop(&mut self) {
        self.unlock();
    }
}
