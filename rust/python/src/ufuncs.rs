//! numpy's own inner loops, for functions whose last bit depends on its build and on the processor.

use std::ffi::{c_char, c_void};

use numpy::npyffi::{NPY_TYPES, PyUFuncObject, npy_intp};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

/// A ufunc of one argument, as a function of one `float32`. It needs no GIL.
pub fn of_float32(py: Python<'_>, name: &str) -> PyResult<impl Fn(f32) -> f32 + use<>> {
    let numpy = py.import("numpy")?;
    let ufunc = numpy.getattr(name)?;
    let missing = || PyImportError::new_err(format!("numpy.{name} is not numpy's own function"));
    if !ufunc.get_type().is(numpy.getattr("ufunc")?) {
        return Err(missing());
    }
    // SAFETY: the object is a ufunc, whose three tables have an entry for each of its `ntypes`
    // loops. A loop with its data lives as long as numpy's library, which is never unloaded.
    let found = unsafe {
        let own = &(*ufunc.as_ptr().cast::<PyUFuncObject>()).fields;
        let takes_float32 = |&index: &usize| {
            *own.types.add(2 * index).cast::<[c_char; 2]>() == [NPY_TYPES::NPY_FLOAT as c_char; 2]
        };
        let index = (0..own.ntypes as usize).find(|index| own.nargs == 2 && takes_float32(index));
        index.and_then(|index| {
            let data = if own.data.is_null() { 0 } else { *own.data.add(index) as usize };
            Some(((*own.functions.add(index))?, data))
        })
    };
    let (inner_loop, data) = found.ok_or_else(missing)?;
    Ok(move |x: f32| {
        // The two lie far apart, because numpy has another path for arrays that might overlap.
        let mut room = [x; 64];
        let start = room.as_mut_ptr();
        let mut arrays = [start, start.wrapping_add(32)].map(|array| array.cast::<c_char>());
        let (mut count, mut strides): (npy_intp, [npy_intp; 2]) = (1, [4; 2]);
        // SAFETY: the loop reads one `float32` and writes one, both within `room`.
        unsafe {
            inner_loop(arrays.as_mut_ptr(), &mut count, strides.as_mut_ptr(), data as *mut c_void);
        }
        room[32]
    })
}
