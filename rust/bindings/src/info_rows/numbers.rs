//! A copy of an info's array that has one plain number for each env.

use std::ptr;

use numpy::npyffi::PY_ARRAY_API;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use paceline_core::Dtype;
use paceline_python::arrays::descr;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::Object;

/// The commonest come first.
const DTYPES: [Dtype; 9] = {
    use Dtype::*;
    [I64, F64, Bool, I32, F32, U8, I8, U32, U64]
};

pub(crate) struct Numbers {
    pub key: Py<PyAny>,
    pub dtype: Dtype,
    /// Whether each is given out as a number of numpy's, and not of Python's.
    pub as_numpy: bool,
    pub bytes: Vec<u8>,
}

impl Numbers {
    /// `None` unless the array has one dimension, is contiguous, and has one of our dtypes.
    pub fn of(key: &Object<'_>, array: &Bound<'_, PyUntypedArray>, as_numpy: bool) -> Option<Self> {
        if array.ndim() != 1 || array.is_empty() || !array.is_c_contiguous() {
            return None;
        }
        let own = array.dtype();
        let dtype = DTYPES.into_iter().find(|&dtype| own.is(descr(key.py(), dtype)))?;
        // SAFETY: a contiguous array has its elements side by side, and no Python code runs before
        // they have been copied.
        let bytes = unsafe {
            let start = (*array.as_array_ptr()).fields.data.cast::<u8>();
            std::slice::from_raw_parts(start, array.len() * dtype.size()).to_vec()
        };
        Some(Self { key: key.clone().unbind(), dtype, as_numpy, bytes })
    }

    pub fn get<'py>(&self, py: Python<'py>, env: usize) -> PyResult<Object<'py>> {
        let size = self.dtype.size();
        number(py, self.dtype, &self.bytes[env * size..][..size], self.as_numpy)
    }

    /// Whether both have the same key, and as many numbers of the same type.
    pub fn is_like(&self, other: &Self) -> bool {
        let form = |own: &Self| (own.key.as_ptr(), own.dtype, own.as_numpy, own.bytes.len());
        form(self) == form(other)
    }

    /// The first env, from `start` on, whose number has other bits in `other`.
    pub fn next_difference(&self, other: &Self, start: usize) -> Option<usize> {
        let size = self.dtype.size();
        let [own, other] = [self, other].map(|numbers| &numbers.bytes[start * size..]);
        // Most numbers stay as they are, so whole blocks are compared first.
        let blocks = own.as_chunks::<16>().0.iter().zip(other.as_chunks::<16>().0);
        let equal = 16 * blocks.take_while(|(a, b)| a == b).count();
        let ahead = own[equal..].iter().zip(&other[equal..]).position(|(a, b)| a != b)?;
        Some(start + ((equal + ahead) >> size.ilog2()))
    }

    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        Self { key: self.key.clone_ref(py), bytes: self.bytes.clone(), ..*self }
    }
}

/// The number whose bytes are `cell`, as one of numpy's or of Python's.
pub(crate) fn number<'py>(
    py: Python<'py>,
    dtype: Dtype,
    cell: &[u8],
    as_numpy: bool,
) -> PyResult<Object<'py>> {
    let mut word = 0u64;
    let out = bytemuck::bytes_of_mut(&mut word);
    if as_numpy {
        out[..cell.len()].copy_from_slice(cell);
        let dtype = descr(py, dtype);
        // SAFETY: the word is aligned for any dtype and holds a number of this one, which numpy
        // copies. The result is a new reference, or null with an exception set.
        return unsafe {
            let (number, dtype) = ((&raw mut word).cast(), dtype.as_ptr().cast());
            let scalar = PY_ARRAY_API.PyArray_Scalar(py, number, dtype, ptr::null_mut());
            Bound::from_owned_ptr_or_err(py, scalar)
        };
    }
    let is_float = matches!(dtype, Dtype::F32 | Dtype::F64);
    dtype.convert(cell, if is_float { Dtype::F64 } else { Dtype::I64 }, out);
    match dtype {
        _ if is_float => f64::from_bits(word).into_bound_py_any(py),
        Dtype::Bool => (word != 0).into_bound_py_any(py),
        Dtype::U64 => word.into_bound_py_any(py),
        _ => (word as i64).into_bound_py_any(py),
    }
}
