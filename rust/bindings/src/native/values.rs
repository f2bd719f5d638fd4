//! The attributes of native envs, to and from Python.

use numpy::{PyArray1, PyReadonlyArrayDyn};
use paceline_core::Value;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt};

pub fn parse_value(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if let Ok(bytes) = value.cast::<PyBytes>() {
        bytes.as_bytes().to_vec().into()
    } else if let Ok(array) = value.extract::<PyReadonlyArrayDyn<'_, u8>>() {
        let array = array.as_array();
        Value::Bytes {
            shape: array.shape().to_vec(),
            data: array.as_standard_layout().into_owned().into_raw_vec_and_offset().0,
        }
    } else if value.is_instance_of::<PyInt>() {
        Value::Int(value.extract()?)
    } else if value.is_instance_of::<PyFloat>() {
        Value::Float(value.extract()?)
    } else {
        Value::Floats(value.extract()?)
    })
}

pub fn value_to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Int(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Floats(numbers) => Ok(PyArray1::from_vec(py, numbers).into_any()),
        Value::Bytes { shape, data } => {
            PyArray1::from_vec(py, data).call_method1("reshape", (shape,))
        }
    }
}
