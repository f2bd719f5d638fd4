//! The infos of single envs, merged into gymnasium's dict of columns and masks.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::helper;
use super::numbers::Kind;
use super::values::{Cursor, Form, Value};

/// The values of one key, each with its row.
type Cells<'a> = Vec<(usize, Value<'a>)>;

/// `infos` holds the keys and values of each row that has any.
pub fn merge<'py>(
    py: Python<'py>,
    rows: usize,
    infos: &[(usize, Cursor<'_>)],
) -> PyResult<Bound<'py, PyDict>> {
    let mut columns: Vec<(Value<'_>, Cells<'_>)> = Vec::new();
    for &(row, entries) in infos {
        // Envs mostly give the same keys in the same order, so the search starts at the next one.
        let mut next = 0;
        for (key, value) in entries.pairs() {
            let mut order = (next..columns.len()).chain(0..next);
            let found = order.find(|&index| same_key(py, columns[index].0, key));
            let index = found.unwrap_or_else(|| {
                columns.push((key, Vec::with_capacity(rows)));
                columns.len() - 1
            });
            let cells = &mut columns[index].1;
            cells.pop_if(|(last, _)| *last == row);
            cells.push((row, value));
            next = index + 1;
        }
    }
    let merged = PyDict::new(py);
    for (key, cells) in columns {
        let is_final_obs = matches!(key, Value::Text(b"final_obs"));
        let key = key.to_python(py)?;
        merged.set_item(&key, column(py, rows, &cells, is_final_obs)?)?;
        let mask = Kind::BOOL.array(py, &[rows], |mask| {
            cells.iter().for_each(|&(row, _)| mask[row] = 1);
        });
        let name = match key.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok()) {
            Some(text) => PyString::new(py, &["_", text].concat()).into_any(),
            None => PyString::new(py, "_{}").call_method1("format", (&key,))?,
        };
        merged.set_item(name, mask?)?;
    }
    Ok(merged)
}

fn same_key(py: Python<'_>, a: Value<'_>, b: Value<'_>) -> bool {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => a == b,
        _ => a.to_python(py).and_then(|a| a.eq(b.to_python(py)?)).unwrap_or(false),
    }
}

fn column<'py>(
    py: Python<'py>,
    rows: usize,
    cells: &Cells<'_>,
    as_objects: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if !as_objects && let Some(column) = uniform_column(py, rows, cells) {
        return column;
    }
    let values = cells.iter().map(|&(row, value)| Ok((row, value.to_python(py)?)));
    let values = values.collect::<PyResult<Vec<_>>>()?;
    helper!(py, "values", "info_column").call1((values, rows, as_objects))
}

/// The column, if the cells are all dicts, or all numbers of one dtype and shape.
fn uniform_column<'py>(
    py: Python<'py>,
    rows: usize,
    cells: &Cells<'_>,
) -> Option<PyResult<Bound<'py, PyAny>>> {
    let Value::Numbers(first) = cells[0].1 else {
        let entries =
            |&(row, value)| if let Value::Dict(d) = value { Some((row, d)) } else { None };
        let dicts: Vec<_> = cells.iter().map(entries).collect::<Option<_>>()?;
        return Some(merge(py, rows, &dicts).map(Bound::into_any));
    };
    let bytes = |value| match value {
        Value::Numbers(n) if n.kind == first.kind && n.shape == first.shape => Some(n.bytes),
        _ => None,
    };
    // To gymnasium a `numpy.bool_` is not a number, and goes into an array of objects.
    let numpy_bool = first.form == Form::Scalar && first.kind == Kind::BOOL;
    if numpy_bool || !cells.iter().all(|&(_, value)| bytes(value).is_some()) {
        return None;
    }
    let shape: Vec<_> = std::iter::once(rows).chain(first.dims()).collect();
    Some(first.kind.array(py, &shape, |out| {
        for (row, bytes) in cells.iter().filter_map(|&(row, value)| Some((row, bytes(value)?))) {
            out[row * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
        }
    }))
}
