//! Who writes to the fields of a Python env: its episodes, or the program around it.
//!
//! What changes during a `step` or `reset` is the episode's doing, and what changes between two of
//! them is the program's. A start state sets the first kind of field and leaves the second alone.

use std::sync::Mutex;

use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyWeakrefMethods, PyWeakrefReference};

use crate::lock;
use crate::numbers::{as_array, data};

/// Lists and arrays up to this length are compared by their contents, on every step.
const MAX_ITEMS: usize = 64;
/// A dict that grows beyond this is a table that the episodes fill, and is no longer followed.
const MAX_FIELDS: usize = 256;

/// A field that an episode has once written stays the episode's.
#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Nobody,
    Program,
    Episode,
}

struct Field {
    name: Py<PyString>,
    address: usize,
    /// A checksum, if the value is a short list or array.
    contents: Option<u64>,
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
        let Some(dict) = self.find(py)? else { return Ok(()) };
        let (mut cursor, mut name, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        let mut place = 0;
        // SAFETY: `dict` is a dict. Unlike PyO3's iterator, this bears a change of its size.
        while unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut cursor, &mut name, &mut value) } != 0 {
            // SAFETY: the dict holds both, and no Python code runs while they are in use.
            let [name, value] = [name, value].map(|part| unsafe { Borrowed::from_ptr(py, part) });
            if !self.fields.get(place).is_some_and(|field| field.name.is(name)) {
                let has_room = self.fields.len() < MAX_FIELDS;
                let (Ok(name), true) = (name.cast::<PyString>(), has_room) else { return Ok(()) };
                self.bring_to(place, &name);
            }
            let field = &mut self.fields[place];
            let address = value.as_ptr().addr();
            let may_differ = address != field.address || field.contents.is_some();
            if may_differ && field.writer != Writer::Episode {
                let contents = checksum(&value);
                if (address, contents) != (field.address, field.contents) {
                    (field.address, field.contents, field.writer) = (address, contents, writer);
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
        let name = name.clone().unbind();
        let field = match old {
            Some(at) => Field { name, ..self.fields.remove(place + at) },
            None => Field { name, address: 0, contents: None, writer: Writer::Nobody },
        };
        self.fields.insert(place, field);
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

fn checksum(value: &Bound<'_, PyAny>) -> Option<u64> {
    let mix = |sum: u64, part: u64| (sum.rotate_left(5) ^ part).wrapping_mul(0x517c_c1b7_2722_0a95);
    if let Ok(list) = value.cast_exact::<PyList>() {
        let addresses = list.iter().map(|item| item.as_ptr().addr() as u64);
        return (list.len() <= MAX_ITEMS).then(|| addresses.fold(1, mix));
    }
    let array = as_array(value).filter(|own| own.len() <= MAX_ITEMS && own.is_c_contiguous())?;
    let count = array.len() * array.dtype().itemsize();
    // SAFETY: a contiguous array has this many bytes, and `value` keeps them alive.
    let bytes = unsafe { std::slice::from_raw_parts(data(array.as_array_ptr()), count) };
    let (words, rest) = bytes.as_chunks();
    let parts = words.iter().map(|&word| u64::from_ne_bytes(word));
    Some(parts.chain(rest.iter().map(|&byte| byte.into())).fold(1, mix))
}
