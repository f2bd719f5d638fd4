//! Noticing that a program has patched the code that a native env stands in for.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{PyTraverseError, PyVisit};

/// Entries of the dicts of classes and modules, as they were when their code was recognised.
#[pyclass(frozen, module = "paceline._core")]
pub struct Watch {
    entries: Vec<(Py<PyDict>, Py<PyString>, Py<PyAny>)>,
    /// A class that grows may have been given a method that hides an inherited one.
    sizes: Vec<(Py<PyDict>, usize)>,
}

#[pymethods]
impl Watch {
    #[new]
    fn new(
        entries: Vec<(Py<PyDict>, Py<PyString>, Py<PyAny>)>,
        sizes: Vec<(Py<PyDict>, usize)>,
    ) -> Self {
        Self { entries, sizes }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.sizes.iter().try_for_each(|(dict, _)| visit.call(dict))?;
        self.entries.iter().try_for_each(|(dict, _, value)| visit.call(dict).and(visit.call(value)))
    }

    fn is_unchanged(&self, py: Python<'_>) -> bool {
        let holds = |(dict, key, value): &(Py<PyDict>, Py<PyString>, Py<PyAny>)| matches!(dict.bind(py).get_item(key), Ok(Some(found)) if found.is(value));
        self.sizes.iter().all(|(dict, size)| dict.bind(py).len() == *size)
            && self.entries.iter().all(holds)
    }
}

/// A step that takes no lock in Python. It returns `None`, having done nothing, unless it is open.
#[pyclass(frozen, module = "paceline._core")]
#[derive(Default)]
pub struct Gate(Mutex<GateState>);

#[derive(Default)]
struct GateState {
    target: Option<(Py<PyAny>, Py<Watch>)>,
    /// The thread that is passing through.
    caller: Option<ThreadId>,
    steps: u64,
}

impl Gate {
    fn state(&self) -> MutexGuard<'_, GateState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Gate {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn open(&self, step: Py<PyAny>, watch: Py<Watch>) {
        let old = self.state().target.replace((step, watch));
        drop(old);
    }

    /// Waits for another thread's step to end. Returns the steps since the gate was last shut.
    fn shut(&self, py: Python<'_>) -> u64 {
        let old = self.state().target.take();
        drop(old);
        while self.state().caller.is_some_and(|caller| caller != thread::current().id()) {
            py.detach(|| thread::sleep(Duration::from_micros(50)));
        }
        std::mem::take(&mut self.state().steps)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Ok(state) = self.0.try_lock() else { return Ok(()) };
        state.target.iter().try_for_each(|(step, watch)| visit.call(step).and(visit.call(watch)))
    }

    fn is_busy(&self) -> bool {
        self.state().caller.is_some()
    }

    fn step<'py>(&self, actions: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, mut state) = (actions.py(), self.state());
        let step = match &state.target {
            Some((step, watch)) if state.caller.is_none() && watch.get().is_unchanged(py) => {
                step.bind(py).clone()
            }
            _ => return Ok(None),
        };
        (state.caller, state.steps) = (Some(thread::current().id()), state.steps + 1);
        drop(state);
        let result = step.call1((actions,));
        self.state().caller = None;
        result.map(Some)
    }
}
