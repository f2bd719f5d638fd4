//! Gives each env of a worker process its own state of the global random generators, as it has in
//! a process of its own.
//!
//! Getting and setting those states through Python takes longer than many envs take for a step.
//! Copying their bytes takes well under a microsecond.

use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::lock;

/// Bytes inside a Python object that hold plain numbers.
#[derive(FromPyObject)]
struct Span(Py<PyAny>, usize, usize);

#[pyclass(frozen, module = "paceline._core")]
pub struct GlobalGenerators {
    spans: Vec<Span>,
    /// The `random.Random` behind the module's functions, whose `gauss_next` is an attribute.
    python: Py<PyAny>,
    states: Mutex<States>,
}

struct States {
    /// The env whose state is in the generators.
    current: usize,
    /// Each env's bytes and `gauss_next`. `None` until the env has had its first turn.
    saved: Vec<Option<(Vec<u8>, Py<PyAny>)>>,
}

#[pymethods]
impl GlobalGenerators {
    /// Each span is an object, an offset and a length, and must cover no pointer.
    #[new]
    fn new(py: Python<'_>, spans: Vec<Span>, python: Py<PyAny>, envs: usize) -> PyResult<Self> {
        for Span(object, offset, length) in &spans {
            let size: usize = object.bind(py).get_type().getattr("__basicsize__")?.extract()?;
            if *offset < size_of::<pyo3::ffi::PyObject>() || offset + length > size {
                return Err(PyValueError::new_err("a span must lie inside its object"));
            }
        }
        let states = States { current: 0, saved: (0..envs).map(|_| None).collect() };
        Ok(Self { spans, python, states: Mutex::new(states) })
    }

    /// Saves the generators' state for the env that had them, and loads that of the worker's
    /// `local`-th env. An env that has none yet carries on from the present state.
    pub fn switch_to(&self, py: Python<'_>, local: usize) -> PyResult<()> {
        let mut states = lock(&self.states)?;
        let previous = std::mem::replace(&mut states.current, local);
        if previous == local {
            return Ok(());
        }
        let name = intern!(py, "gauss_next");
        let gauss_next = self.python.getattr(py, name)?;
        let mut bytes = states.saved[previous].take().map_or_else(Vec::new, |(bytes, _)| bytes);
        bytes.clear();
        for span in &self.spans {
            // SAFETY: the span lies inside an object that it keeps alive.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(span.start(), span.2) });
        }
        if let Some((bytes, next)) = &states.saved[local] {
            let mut from = bytes.as_ptr();
            for span in &self.spans {
                // SAFETY: as above, and these very bytes were read from the same spans.
                unsafe { span.start().copy_from_nonoverlapping(from, span.2) };
                from = from.wrapping_add(span.2);
            }
            if !next.is(&gauss_next) {
                self.python.setattr(py, name, next)?;
            }
        }
        states.saved[previous] = Some((bytes, gauss_next));
        Ok(())
    }
}

impl Span {
    fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast::<u8>().wrapping_add(self.1)
    }
}
