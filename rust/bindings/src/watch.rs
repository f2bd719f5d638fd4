//! Noticing that a program has patched the code that a native env stands in for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use paceline_core::memory::prefetch;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{PyTraverseError, PyVisit, ffi};

use crate::native::{NativePool, Step};

/// Entries of the dicts of classes and modules, as they were when their code was recognised.
#[pyclass(frozen, module = "paceline._core")]
pub struct Watch {
    entries: Vec<Entry>,
    /// A class that grows may have been given a method that hides an inherited one.
    sizes: Vec<(Py<PyDict>, usize)>,
    /// Each of those dicts once, with its version when all entries last held, if dicts have one.
    versions: Option<Vec<(Py<PyDict>, AtomicU64)>>,
    /// Arrays that must keep their numbers, which are in `numbers`, one after another.
    arrays: Vec<WatchedArray>,
    numbers: Vec<u8>,
}

struct WatchedArray {
    _array: Py<PyUntypedArray>,
    address: usize,
    bytes: usize,
}

impl WatchedArray {
    fn new(array: Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        if !array.is_c_contiguous() {
            return Err(PyValueError::new_err("only a contiguous array can be watched"));
        }
        // SAFETY: the pointer is that of a live array.
        let address = unsafe { (*array.as_array_ptr()).fields.data as usize };
        Ok(Self { address, bytes: array.len() * array.dtype().itemsize(), _array: array.unbind() })
    }

    fn numbers<'a>(&'a self, _attached: Python<'a>) -> &'a [u8] {
        // SAFETY: as for any view of it, the array is alive, and numpy refuses to resize one that
        // others refer to. The callers run no Python code while they read.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.bytes) }
    }
}

/// How a dict begins in the versions of CPython that give it a new `version` at every change
/// (PEP 509). From 3.13 on, assigning an instance's attribute leaves that of its dict as it is.
#[repr(C)]
struct VersionedDict {
    head: ffi::PyObject,
    len: ffi::Py_ssize_t,
    version: u64,
    /// The table of its entries.
    keys: *const u8,
}

pub(crate) fn dicts_have_versions(py: Python<'_>) -> bool {
    py.version_info() < (3, 13)
}

/// # Safety
///
/// [`dicts_have_versions`] must hold.
pub(crate) unsafe fn version_of(dict: &Bound<'_, PyDict>) -> u64 {
    // SAFETY: the dict is alive and has this layout, and the GIL keeps others from writing to it.
    unsafe { (*dict.as_ptr().cast::<VersionedDict>()).version }
}

/// Starts to load a small dict's entries.
///
/// # Safety
///
/// [`dicts_have_versions`] must hold.
pub(crate) unsafe fn prefetch_entries(dict: &Bound<'_, PyDict>) {
    // SAFETY: as in `version_of`.
    prefetch(unsafe { (*dict.as_ptr().cast::<VersionedDict>()).keys }, 128);
}

struct Entry {
    dict: Py<PyDict>,
    key: Py<PyString>,
    value: Py<PyAny>,
    /// Where in the dict the entry was. Looking there takes a quarter of the time of a lookup.
    position: ffi::Py_ssize_t,
}

/// The addresses of the key and the value at a position of a dict, or after it.
pub(crate) fn item_at(
    dict: &Bound<'_, PyDict>,
    position: &mut ffi::Py_ssize_t,
) -> Option<[*mut ffi::PyObject; 2]> {
    let (mut key, mut value) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: it is a dict, and the thread is attached. Python checks the position against the
    // dict's present size, and the borrowed references that it writes are only compared.
    let found = unsafe { ffi::PyDict_Next(dict.as_ptr(), position, &mut key, &mut value) };
    (found != 0).then_some([key, value])
}

impl Entry {
    fn new(py: Python<'_>, (dict, key, value): (Py<PyDict>, Py<PyString>, Py<PyAny>)) -> Self {
        let (mut position, mut next) = (0, 0);
        let wanted = [key.as_ptr(), value.as_ptr()];
        while item_at(dict.bind(py), &mut next).is_some_and(|item| item != wanted) {
            position = next;
        }
        Self { dict, key, value, position }
    }

    fn holds(&self, py: Python<'_>) -> bool {
        let (dict, mut position) = (self.dict.bind(py), self.position);
        item_at(dict, &mut position) == Some([self.key.as_ptr(), self.value.as_ptr()])
            || matches!(dict.get_item(&self.key), Ok(Some(found)) if found.is(&self.value))
    }
}

#[pymethods]
impl Watch {
    #[new]
    #[pyo3(signature = (entries, sizes, arrays = Vec::new()))]
    fn new(
        py: Python<'_>,
        entries: Vec<(Py<PyDict>, Py<PyString>, Py<PyAny>)>,
        sizes: Vec<(Py<PyDict>, usize)>,
        arrays: Vec<Bound<'_, PyUntypedArray>>,
    ) -> PyResult<Self> {
        let entries: Vec<_> = entries.into_iter().map(|entry| Entry::new(py, entry)).collect();
        let versions = dicts_have_versions(py).then(|| {
            let mut dicts: Vec<_> = entries.iter().map(|entry| &entry.dict).collect();
            dicts.extend(sizes.iter().map(|(dict, _)| dict));
            dicts.sort_by_key(|dict| dict.as_ptr());
            dicts.dedup_by_key(|dict| dict.as_ptr());
            // No dict has version 0, so the first check looks at the entries.
            dicts.into_iter().map(|dict| (dict.clone_ref(py), AtomicU64::new(0))).collect()
        });
        let arrays: Vec<_> = arrays.into_iter().map(WatchedArray::new).collect::<PyResult<_>>()?;
        let numbers = arrays.iter().flat_map(|array| array.numbers(py)).copied().collect();
        Ok(Self { entries, sizes, versions, arrays, numbers })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.sizes.iter().try_for_each(|(dict, _)| visit.call(dict))?;
        self.versions.iter().flatten().try_for_each(|(dict, _)| visit.call(dict))?;
        self.entries.iter().try_for_each(|own| visit.call(&own.dict).and(visit.call(&own.value)))
    }

    fn is_unchanged(&self, py: Python<'_>) -> bool {
        self.arrays.iter().for_each(|array| prefetch(array.address as *const u8, 1));
        let rest = |seen, array: &WatchedArray| <[u8]>::strip_prefix(seen, array.numbers(py));
        if self.arrays.iter().try_fold(&self.numbers[..], rest) != Some(&[]) {
            return false;
        }
        let Some(versions) = &self.versions else { return self.holds(py) };
        // SAFETY: there are `versions` only if dicts have them.
        let version = |dict: &Py<PyDict>| unsafe { version_of(dict.bind(py)) };
        if versions.iter().all(|(dict, seen)| version(dict) == seen.load(Ordering::Relaxed)) {
            return true;
        }
        let holds = self.holds(py);
        if holds {
            versions.iter().for_each(|(dict, seen)| seen.store(version(dict), Ordering::Relaxed));
        }
        holds
    }
}

impl Watch {
    fn holds(&self, py: Python<'_>) -> bool {
        self.sizes.iter().all(|(dict, size)| dict.bind(py).len() == *size)
            && self.entries.iter().all(|entry| entry.holds(py))
    }
}

/// A pool's step that takes no lock in Python. Unless open, it does nothing and gives `None`.
#[pyclass(frozen, module = "paceline._core")]
#[derive(Default)]
pub struct Gate(Mutex<GateState>);

#[derive(Default)]
struct GateState {
    target: Option<(Py<NativePool>, Py<Watch>)>,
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

    fn open(&self, pool: Py<NativePool>, watch: Py<Watch>) {
        let old = self.state().target.replace((pool, watch));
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
        state.target.iter().try_for_each(|(pool, watch)| visit.call(pool).and(visit.call(watch)))
    }

    fn is_busy(&self) -> bool {
        self.state().caller.is_some()
    }

    fn step<'py>(&self, actions: &Bound<'py, PyAny>) -> PyResult<Option<Step<'py>>> {
        let (py, mut state) = (actions.py(), self.state());
        let pool = match &state.target {
            Some((pool, watch)) if state.caller.is_none() && watch.get().is_unchanged(py) => {
                pool.bind(py).clone()
            }
            _ => return Ok(None),
        };
        (state.caller, state.steps) = (Some(thread::current().id()), state.steps + 1);
        drop(state);
        let result = pool.get().step(actions);
        self.state().caller = None;
        result
    }
}
