//! numpy arrays over leased memory.

use std::any::Any;
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyReadonlyArray1};
use paceline_core::lease::{Buffer, Lease};
use paceline_core::{Dtype, random};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;

/// The base of returned arrays. Its memory goes back to the pool when the last of them dies.
#[pyclass(frozen, module = "paceline._core", name = "Lease")]
struct Owner {
    _memory: Box<dyn Any + Send + Sync>,
}

/// Loads numpy's C API, and learns how this numpy rounds its uniform draws.
///
/// The `numpy` crate would load the API on first use. That runs Python code, and panics if a signal
/// handler raises in it.
pub fn load_numpy(py: Python<'_>) -> PyResult<()> {
    numpy::get_array_module(py)?;
    let (low, high) = (-0.1, 0.1);
    let generator = py.import("numpy.random")?.call_method1("default_rng", (0,))?;
    let draws: PyReadonlyArray1<'_, f64> =
        generator.call_method1("uniform", (low, high, 32))?.extract()?;
    random::follow_uniform(low, high, draws.as_slice()?);
    Ok(())
}

#[inline]
pub fn descr(py: Python<'_>, dtype: Dtype) -> Bound<'_, PyArrayDescr> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; 9] = [const { PyOnceLock::new() }; 9];
    KNOWN[dtype as usize].get_or_init(py, || look_up(py, dtype).unbind()).bind(py).clone()
}

fn look_up(py: Python<'_>, dtype: Dtype) -> Bound<'_, PyArrayDescr> {
    match dtype {
        Dtype::Bool => numpy::dtype::<bool>(py),
        Dtype::I8 => numpy::dtype::<i8>(py),
        Dtype::U8 => numpy::dtype::<u8>(py),
        Dtype::I32 => numpy::dtype::<i32>(py),
        Dtype::U32 => numpy::dtype::<u32>(py),
        Dtype::U64 => numpy::dtype::<u64>(py),
        Dtype::I64 => numpy::dtype::<i64>(py),
        Dtype::F32 => numpy::dtype::<f32>(py),
        Dtype::F64 => numpy::dtype::<f64>(py),
    }
}

/// Memory that has been handed to Python, to be viewed as arrays.
pub struct Memory<'py> {
    owner: Bound<'py, Owner>,
    start: *mut u8,
    bytes: usize,
}

impl<'py> Memory<'py> {
    /// # Safety
    /// The `bytes` at `start` must stay valid, and unused by Rust, for as long as `owner` lives.
    pub unsafe fn from_raw(
        py: Python<'py>,
        owner: impl Any + Send + Sync,
        start: *mut u8,
        bytes: usize,
    ) -> PyResult<Self> {
        Ok(Self { owner: Bound::new(py, Owner { _memory: Box::new(owner) })?, start, bytes })
    }

    pub fn leased(py: Python<'py>, mut lease: Lease<Buffer>) -> PyResult<Self> {
        let (start, bytes) = (lease.bytes_mut().as_mut_ptr(), lease.bytes().len());
        // SAFETY: the lease has sole use of this heap memory, which stays put when the lease moves.
        unsafe { Self::from_raw(py, lease, start, bytes) }
    }

    /// # Safety
    /// Nothing may write to a view of this memory while the slice is in use.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps the bytes valid, and the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }

    /// A writable, C-contiguous array of numbers that starts at `offset`.
    pub fn view(
        &self,
        offset: usize,
        dtype: Bound<'py, PyArrayDescr>,
        shape: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        let end = offset + shape.iter().product::<usize>() * dtype.itemsize();
        assert!(end <= self.bytes && !dtype.has_object(), "a view must be numbers in its memory");
        let py = self.owner.py();
        // SAFETY: the array lies inside memory that its base keeps alive. `usize` has the layout
        // of `npy_intp`, and numpy only reads the shape. The calls take over the references to
        // the dtype and the base.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                dtype.into_dtype_ptr(),
                shape.len() as _,
                shape.as_ptr().cast::<npy_intp>().cast_mut(),
                ptr::null_mut(),
                self.start.add(offset).cast(),
                NPY_ARRAY_WRITEABLE,
                ptr::null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            let base = self.owner.clone().into_ptr();
            if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base) < 0 {
                return Err(PyErr::fetch(py));
            }
            Ok(array)
        }
    }
}

/// As `PyBytes::new`, but it raises `MemoryError` where that would panic.
pub fn to_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    // SAFETY: the pointer and the length are those of a slice, and the result is a new reference
    // to a `bytes`, or null with an exception set.
    unsafe {
        let object = pyo3::ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as _);
        Ok(Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked())
    }
}

/// An array of numpy's own, zeroed and then handed to `fill` as bytes.
pub fn filled<'py>(
    py: Python<'py>,
    dtype: Dtype,
    shape: &[usize],
    fill: impl FnOnce(&mut [u8]),
) -> PyResult<Bound<'py, PyAny>> {
    let bytes = shape.iter().product::<usize>() * dtype.size();
    // SAFETY: `usize` has the layout of `npy_intp`, and numpy only reads the shape. The new array
    // is contiguous, holds `bytes` initialised bytes, and nobody else has seen it yet.
    unsafe {
        let dims = shape.as_ptr().cast::<npy_intp>().cast_mut();
        let dtype = descr(py, dtype).into_dtype_ptr();
        let array = PY_ARRAY_API.PyArray_Zeros(py, shape.len() as _, dims, dtype, 0);
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        let data = (*array.as_ptr().cast::<npyffi::PyArrayObject>()).fields.data;
        fill(std::slice::from_raw_parts_mut(data.cast(), bytes));
        Ok(array)
    }
}
