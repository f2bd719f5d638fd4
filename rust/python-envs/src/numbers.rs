//! numpy's numeric arrays and scalars, to and from bytes.

use std::ptr;

use numpy::npyffi::{self, NPY_TYPES, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

/// The dtypes that travel as bytes, by numpy's character for them.
const CODES: &[u8] = b"?qdlfiBbhHILQeFD";

/// One of those dtypes, in native byte order.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind(pub u8);

struct Entry {
    descr: Py<PyArrayDescr>,
    scalar: Py<PyType>,
    size: usize,
}

fn table(py: Python<'_>) -> &[Entry] {
    static TABLE: PyOnceLock<Vec<Entry>> = PyOnceLock::new();
    TABLE.get_or_init(py, || {
        let entry = |&code: &u8| {
            let descr = PyArrayDescr::new(py, char::from(code)).expect("numpy has this dtype");
            Entry {
                scalar: descr.typeobj().unbind(),
                size: descr.itemsize(),
                descr: descr.unbind(),
            }
        };
        CODES.iter().map(entry).collect()
    })
}

/// Room for any scalar, aligned for it.
#[derive(Default)]
#[repr(align(16))]
struct Scalar([u8; 16]);

impl Kind {
    pub const BOOL: Self = Self(0);
    /// `long` where that has 64 bits, since it is what `numpy.int64` then names.
    pub const I64: Self = Self(if size_of::<std::ffi::c_long>() == 8 { 3 } else { 1 });
    pub const F64: Self = Self(2);
    pub const F32: Self = Self(4);

    pub fn of(descr: &Bound<'_, PyArrayDescr>) -> Option<Self> {
        let builtin = descr.num() <= NPY_TYPES::NPY_HALF as i32;
        let index = CODES.iter().position(|&code| code == descr.char())?;
        (builtin && descr.is_native_byteorder() != Some(false)).then_some(Self(index as u8))
    }

    /// The dtype of a numpy scalar.
    pub fn of_scalar(value: &Bound<'_, PyAny>) -> Option<Self> {
        let class = value.get_type_ptr().cast();
        let index = table(value.py()).iter().position(|entry| entry.scalar.as_ptr() == class)?;
        Some(Self(index as u8))
    }

    pub fn descr(self, py: Python<'_>) -> Bound<'_, PyArrayDescr> {
        table(py)[usize::from(self.0)].descr.bind(py).clone()
    }

    pub fn size(self, py: Python<'_>) -> usize {
        table(py)[usize::from(self.0)].size
    }

    pub fn scalar<'py>(self, py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        let (mut scalar, descr) = (Scalar::default(), self.descr(py));
        scalar.0[..bytes.len()].copy_from_slice(bytes);
        let data = scalar.0.as_mut_ptr().cast();
        // SAFETY: numpy copies one number out of `data`, and only borrows the dtype.
        unsafe {
            let object =
                PY_ARRAY_API.PyArray_Scalar(py, data, descr.as_dtype_ptr(), ptr::null_mut());
            Bound::from_owned_ptr_or_err(py, object)
        }
    }

    /// A new array, zeroed and then handed to `fill` as bytes.
    pub fn array<'py>(
        self,
        py: Python<'py>,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]),
    ) -> PyResult<Bound<'py, PyAny>> {
        let (dims, rank) = (shape.as_ptr().cast::<npy_intp>().cast_mut(), shape.len() as _);
        let bytes = shape.iter().product::<usize>() * self.size(py);
        // SAFETY: numpy only reads the shape, and takes over the reference to the dtype. The array
        // has `bytes` contiguous bytes, which nobody else has seen yet.
        unsafe {
            let zeros =
                PY_ARRAY_API.PyArray_Zeros(py, rank, dims, self.descr(py).into_dtype_ptr(), 0);
            let array = Bound::from_owned_ptr_or_err(py, zeros)?;
            fill(std::slice::from_raw_parts_mut(data(zeros.cast()), bytes));
            Ok(array)
        }
    }
}

/// # Safety
/// `array` must point to a live array.
pub unsafe fn data(array: *mut npyffi::PyArrayObject) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { (*array).fields.data.cast() }
}

/// Hands the dtype, shape and bytes of a plain numeric array or numpy scalar to `read`, which must
/// not run Python code. A scalar has no shape. Returns `None` for any other value.
pub fn with_bytes<T>(
    value: &Bound<'_, PyAny>,
    read: impl FnOnce(Kind, Option<&[usize]>, &[u8]) -> T,
) -> PyResult<Option<T>> {
    let py = value.py();
    if let Some(array) = as_array(value) {
        let Some(kind) = Kind::of(&array.dtype()) else { return Ok(None) };
        if !array.is_c_contiguous() {
            return with_bytes(&value.call_method0(pyo3::intern!(py, "copy"))?, read);
        }
        let count = array.len() * kind.size(py);
        // SAFETY: a contiguous array has this many bytes, and `value` keeps them alive.
        let bytes = unsafe { std::slice::from_raw_parts(data(array.as_array_ptr()), count) };
        return Ok(Some(read(kind, Some(array.shape()), bytes)));
    }
    let Some(kind) = Kind::of_scalar(value) else { return Ok(None) };
    let mut scalar = Scalar::default();
    // SAFETY: `value` is a numpy scalar of at most 16 bytes.
    unsafe { PY_ARRAY_API.PyArray_ScalarAsCtype(py, value.as_ptr(), scalar.0.as_mut_ptr().cast()) };
    Ok(Some(read(kind, None, &scalar.0[..kind.size(py)])))
}

/// `value`, if it is an array and not of a subclass, whose bytes might not be all there is to it.
pub fn as_array<'a, 'py>(value: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyUntypedArray>> {
    let plain =
        value.get_type_ptr() == <PyUntypedArray as pyo3::PyTypeInfo>::type_object_raw(value.py());
    plain.then(|| value.cast().ok()).flatten()
}
