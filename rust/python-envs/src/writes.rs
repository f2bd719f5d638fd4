//! Who writes to the fields of a Python env: its episodes, or the program around it.
//!
//! What changes during a `step` or `reset` is the episode's doing, and what changes between two of
//! them is the program's. A start state sets the first kind of field and leaves the second alone.

use std::sync::Mutex;

use numpy::PyUntypedArrayMethods;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyWeakrefMethods, PyWeakrefReference};

use crate::lock;
use crate::numbers::{as_array, with_bytes};

/// Lists and arrays up to this length are compared by their contents, on every step.
const MAX_ITEMS: usize = 64;
/// A dict that grows beyond this is a table that the episodes fill, and is no longer followed.
const MAX_FIELDS: usize = 1024;

/// A field that an episode has once written stays the episode's.
#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Nobody,
    Program,
    Episode,
}

struct Field {
    name: Py<PyString>,
    stamp: u64,
    writer: Writer,
}

/// A layer of the env, or an object or dict that `route` leads to from there. Nothing is held
/// strongly, since paceline tells by reference counts what a program holds.
struct Owner {
    layer: Py<PyWeakrefReference>,
    route: Vec<Py<PyString>>,
    fields: Vec<Field>,
}

#[derive(Default)]
#[pyclass(frozen, module = "paceline._core")]
pub struct Writes(Mutex<Vec<Owner>>);

#[pymethods]
impl Writes {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Starts afresh, with these owners. Each is a layer and the names that lead on from it.
    fn follow(&self, owners: Vec<(Bound<'_, PyAny>, Vec<Py<PyString>>)>) -> PyResult<()> {
        let mut followed = Vec::new();
        for (object, route) in owners {
            let layer = PyWeakrefReference::new(&object)?.unbind();
            let mut owner = Owner { layer, route, fields: Vec::new() };
            owner.look(object.py(), Writer::Nobody)?;
            followed.push(owner);
        }
        *lock(&self.0)? = followed;
        Ok(())
    }

    /// Puts every change since the last look down to the program, or else to the episode.
    pub fn look(&self, py: Python<'_>, by_program: bool) -> PyResult<()> {
        let writer = if by_program { Writer::Program } else { Writer::Episode };
        lock(&self.0)?.iter_mut().try_for_each(|owner| owner.look(py, writer))
    }

    /// Each field that was written: its owner's number, its name, and whether by the program alone.
    fn written(&self, py: Python<'_>) -> PyResult<Vec<(usize, Py<PyString>, bool)>> {
        let mut found = Vec::new();
        for (number, owner) in lock(&self.0)?.iter().enumerate() {
            for field in owner.fields.iter().filter(|field| field.writer != Writer::Nobody) {
                found.push((number, field.name.clone_ref(py), field.writer == Writer::Program));
            }
        }
        Ok(found)
    }
}

impl Owner {
    fn find<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let mut found = self.layer.bind(py).upgrade().and_then(fields_of);
        for name in &self.route {
            let Some(outer) = found else { break };
            found = outer.get_item(name)?.and_then(fields_of);
        }
        Ok(found)
    }

    fn look(&mut self, py: Python<'_>, writer: Writer) -> PyResult<()> {
        let Some(dict) = self.find(py)?.filter(|_| self.fields.len() < MAX_FIELDS) else {
            return Ok(());
        };
        let (mut cursor, mut name, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        let mut place = 0;
        // SAFETY: `dict` is a dict. Unlike PyO3's iterator, this bears a change of its size.
        while unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut cursor, &mut name, &mut value) } != 0 {
            // SAFETY: the dict holds both, and no Python code runs while they are in use.
            let [name, value] = [name, value].map(|part| unsafe { Borrowed::from_ptr(py, part) });
            if !self.fields.get(place).is_some_and(|field| field.name.is(name)) {
                let Ok(name) = name.cast::<PyString>() else { return Ok(()) };
                self.bring_to(place, &name);
            }
            let field = &mut self.fields[place];
            if field.writer != Writer::Episode {
                let now = stamp(&value)?;
                if now != field.stamp {
                    (field.stamp, field.writer) = (now, writer);
                }
            }
            place += 1;
        }
        Ok(())
    }

    /// Keeps the fields in the dict's order, so that a look needs no search.
    #[cold]
    fn bring_to(&mut self, place: usize, name: &Bound<'_, PyString>) {
        let text = name.to_string_lossy();
        let is_named = |field: &Field| field.name.bind(name.py()).to_string_lossy() == text;
        let old = self.fields[place..].iter().position(is_named);
        let (stamp, writer) = old
            .map(|at| self.fields.remove(place + at))
            .map_or((0, Writer::Nobody), |field| (field.stamp, field.writer));
        self.fields.insert(place, Field { name: name.clone().unbind(), stamp, writer });
    }
}

/// A dict itself, or an object's own attributes, without running any code of its class.
fn fields_of(owner: Bound<'_, PyAny>) -> Option<Bound<'_, PyDict>> {
    if owner.is_instance_of::<PyDict>() {
        return owner.cast_into().ok();
    }
    // SAFETY: the function takes any object, and returns a new reference or sets an error.
    let found = unsafe {
        let dict = ffi::PyObject_GenericGetDict(owner.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(owner.py(), dict)
    };
    found.ok()?.cast_into().ok()
}

/// A number that changes when a field gets another object, or a short one other contents.
fn stamp(value: &Bound<'_, PyAny>) -> PyResult<u64> {
    let mix =
        |stamp: u64, part: u64| (stamp.rotate_left(5) ^ part).wrapping_mul(0x517c_c1b7_2722_0a95);
    let address = value.as_ptr() as u64;
    if let Ok(list) = value.cast_exact::<PyList>() {
        let items = list.iter().take(if list.len() <= MAX_ITEMS { MAX_ITEMS } else { 0 });
        return Ok(items.map(|item| item.as_ptr() as u64).fold(address, mix));
    }
    if !as_array(value).is_some_and(|array| array.len() <= MAX_ITEMS && array.is_c_contiguous()) {
        return Ok(address);
    }
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let mixed = with_bytes(value, |_, _, bytes| bytes.chunks(8).map(word).fold(address, mix))?;
    Ok(mixed.unwrap_or(address))
}
