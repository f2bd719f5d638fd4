//! Python values as bytes. Numbers, arrays, strings and plain containers of them are written
//! directly; anything else is set aside for a codec, which pickles it if it has to.

use pyo3::IntoPyObjectExt;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::numbers::{Kind, with_bytes};

const NONE: u8 = 0;
const BUILTIN: u8 = 1;
const SCALAR: u8 = 2;
const ARRAY: u8 = 3;
const TEXT: u8 = 4;
const DICT: u8 = 5;
const TUPLE: u8 = 6;
const LIST: u8 = 7;
const OBJECT: u8 = 8;

const WORD: usize = size_of::<usize>();

/// Containers nested deeper than this, as one that holds itself is, travel as objects.
const MAX_DEPTH: usize = 12;

/// Bytes, and the objects that they refer to by index.
#[derive(Default)]
pub struct Message {
    bytes: Vec<u8>,
    /// What the codec made of the objects of a received message, until they are loaded.
    packed: Vec<u8>,
    objects: Vec<Py<PyAny>>,
}

impl Message {
    pub fn new(capacity: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity.max(128)), ..Self::default() }
    }

    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.bytes.push(byte);
        self
    }

    pub fn word(&mut self, word: usize) -> &mut Self {
        self.raw(&word.to_ne_bytes())
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn none(&mut self) {
        self.byte(NONE);
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.byte(TEXT).word(text.len()).raw(text.as_bytes())
    }

    /// A Python bool, int or float.
    pub fn builtin(&mut self, kind: Kind, bytes: &[u8]) {
        self.byte(BUILTIN).byte(kind.0).word(bytes.len()).raw(bytes);
    }

    /// A numpy array, or without a shape a numpy scalar.
    pub fn numbers(&mut self, kind: Kind, shape: Option<&[usize]>, bytes: &[u8]) {
        match shape {
            None => self.byte(SCALAR),
            Some(shape) => {
                self.byte(ARRAY).word(shape.len() * WORD).raw(bytemuck::cast_slice(shape))
            }
        };
        self.byte(kind.0).word(bytes.len()).raw(bytes);
    }

    pub fn object(&mut self, object: &Bound<'_, PyAny>) {
        let index = self.objects.len();
        self.byte(OBJECT).word(index).objects.push(object.clone().unbind());
    }

    /// What `write` adds, as one run that [`Cursor::section`] reads.
    pub fn section(&mut self, write: impl FnOnce(&mut Self) -> PyResult<()>) -> PyResult<()> {
        let start = self.word(0).bytes.len();
        write(self)?;
        let length = self.bytes.len() - start;
        self.bytes[start - WORD..start].copy_from_slice(&length.to_ne_bytes());
        Ok(())
    }

    /// A dict of the keys and values that `write` adds in turn.
    pub fn dict(&mut self, write: impl FnOnce(&mut Self) -> PyResult<()>) -> PyResult<()> {
        self.byte(DICT).section(write)
    }

    pub fn value(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.nested(value, 0)
    }

    /// The keys and values of an info, in which any subclass of dict counts as a dict.
    pub fn entries(&mut self, info: &Bound<'_, PyDict>, depth: usize) -> PyResult<()> {
        info.iter().try_for_each(|(key, value)| {
            self.nested(&key, depth)?;
            match value.cast::<PyDict>() {
                Ok(inner) if depth < MAX_DEPTH => self.dict(|out| out.entries(inner, depth + 1)),
                _ => self.nested(&value, depth),
            }
        })
    }

    fn nested(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
        if let Some(text) = value.cast_exact::<PyString>().ok().and_then(|t| t.to_str().ok()) {
            self.text(text);
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.builtin(Kind::F64, &number.value().to_ne_bytes());
        } else if let Some(number) = as_i64(value) {
            self.builtin(Kind::I64, &number.to_ne_bytes());
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.builtin(Kind::BOOL, &[flag.is_true().into()]);
        } else if value.is_none() {
            self.none();
        } else if with_bytes(value, |kind, shape, bytes| self.numbers(kind, shape, bytes))?
            .is_none()
        {
            self.container(value, depth)?;
        }
        Ok(())
    }

    fn container(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
        let add = |out: &mut Self, item: Bound<'_, PyAny>| out.nested(&item, depth + 1);
        if depth < MAX_DEPTH {
            if let Ok(dict) = value.cast_exact::<PyDict>() {
                let mut items = dict.iter().flat_map(|(key, value)| [key, value]);
                return self.dict(|out| items.try_for_each(|item| add(out, item)));
            }
            if let Ok(tuple) = value.cast_exact::<PyTuple>() {
                return self.byte(TUPLE).section(|out| tuple.iter().try_for_each(|i| add(out, i)));
            }
            if let Ok(list) = value.cast_exact::<PyList>() {
                return self.byte(LIST).section(|out| list.iter().try_for_each(|i| add(out, i)));
            }
        }
        self.object(value);
        Ok(())
    }

    /// What is sent: these bytes, what `codec.dumps` makes of the objects, and the length of that.
    pub fn encode(mut self, codec: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
        let (py, objects) = (codec.py(), std::mem::take(&mut self.objects));
        let start = self.bytes.len();
        if !objects.is_empty() {
            let packed = codec.call_method1(intern!(py, "dumps"), (objects,))?;
            self.raw(packed.cast::<PyBytes>()?.as_bytes());
        }
        self.word(self.bytes.len() - start);
        Ok(self.bytes)
    }

    /// The inverse of [`Self::encode`], apart from the objects.
    pub fn from_bytes(mut bytes: Vec<u8>) -> Self {
        let (rest, length) = bytes.split_last_chunk::<WORD>().expect("a message has a trailer");
        let (own, packed) = rest.split_at(rest.len() - usize::from_ne_bytes(*length));
        let (length, packed) = (own.len(), packed.to_vec());
        bytes.truncate(length);
        Self { bytes, packed, objects: Vec::new() }
    }

    /// If this fails, it can be tried again, and the message's header can still be read.
    pub fn load_objects(&mut self, codec: &Bound<'_, PyAny>) -> PyResult<()> {
        if !self.packed.is_empty() {
            let (py, packed) = (codec.py(), PyBytes::new(codec.py(), &self.packed));
            self.objects = codec.call_method1(intern!(py, "loads"), (packed,))?.extract()?;
            self.packed = Vec::new();
        }
        Ok(())
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { bytes: &self.bytes, objects: &self.objects }
    }
}

/// A Python int that fits 64 bits.
pub fn as_i64(value: &Bound<'_, PyAny>) -> Option<i64> {
    value.cast_exact::<PyInt>().ok()?.extract().ok()
}

/// A position in a message. As an iterator it yields values.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    objects: &'a [Py<PyAny>],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Builtin,
    Scalar,
    Array,
}

#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub form: Form,
    pub kind: Kind,
    /// Words, which are not aligned.
    pub shape: &'a [u8],
    pub bytes: &'a [u8],
}

impl Numbers<'_> {
    pub fn dims(&self) -> impl Iterator<Item = usize> {
        self.shape.as_chunks::<WORD>().0.iter().map(|&word| usize::from_ne_bytes(word))
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    None,
    Numbers(Numbers<'a>),
    Text(&'a [u8]),
    Dict(Cursor<'a>),
    Tuple(Cursor<'a>),
    List(Cursor<'a>),
    Object(&'a Py<PyAny>),
}

impl<'a> Cursor<'a> {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    fn raw(&mut self, count: usize) -> &'a [u8] {
        self.bytes.split_off(..count).expect("a message is complete")
    }

    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        self.raw(N).try_into().expect("the length is N")
    }

    pub fn byte(&mut self) -> u8 {
        self.raw(1)[0]
    }

    pub fn word(&mut self) -> usize {
        usize::from_ne_bytes(self.array())
    }

    pub fn section(&mut self) -> Self {
        let length = self.word();
        Self { bytes: self.raw(length), objects: self.objects }
    }

    pub fn value(&mut self) -> Value<'a> {
        let (form, shape) = match self.byte() {
            NONE => return Value::None,
            TEXT => return Value::Text(self.section().bytes),
            DICT => return Value::Dict(self.section()),
            TUPLE => return Value::Tuple(self.section()),
            LIST => return Value::List(self.section()),
            OBJECT => return Value::Object(&self.objects[self.word()]),
            BUILTIN => (Form::Builtin, &[][..]),
            SCALAR => (Form::Scalar, &[][..]),
            _ => (Form::Array, self.section().bytes),
        };
        Value::Numbers(Numbers {
            form,
            shape,
            kind: Kind(self.byte()),
            bytes: self.section().bytes,
        })
    }

    pub fn pairs(mut self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        std::iter::from_fn(move || Some((self.next()?, self.value())))
    }

    fn to_python<'py>(self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.map(|item| item.to_python(py)).collect()
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        (!self.is_empty()).then(|| self.value())
    }
}

impl Value<'_> {
    pub fn to_python<'py>(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::None => Ok(py.None().into_bound(py)),
            Self::Text(text) => String::from_utf8_lossy(text).into_bound_py_any(py),
            Self::Object(object) => Ok(object.bind(py).clone()),
            Self::Tuple(items) => Ok(PyTuple::new(py, items.to_python(py)?)?.into_any()),
            Self::List(items) => items.to_python(py)?.into_bound_py_any(py),
            Self::Dict(entries) => {
                let dict = PyDict::new(py);
                for (key, value) in entries.pairs() {
                    dict.set_item(key.to_python(py)?, value.to_python(py)?)?;
                }
                Ok(dict.into_any())
            }
            Self::Numbers(numbers @ Numbers { form, kind, bytes, .. }) => match (form, kind) {
                (Form::Scalar, _) => kind.scalar(py, bytes),
                (Form::Array, _) => {
                    let shape: Vec<_> = numbers.dims().collect();
                    kind.array(py, &shape, |out| out.copy_from_slice(bytes))
                }
                (_, Kind::BOOL) => (bytes[0] != 0).into_bound_py_any(py),
                (_, Kind::F64) => bytemuck::pod_read_unaligned::<f64>(bytes).into_bound_py_any(py),
                _ => bytemuck::pod_read_unaligned::<i64>(bytes).into_bound_py_any(py),
            },
        }
    }
}
