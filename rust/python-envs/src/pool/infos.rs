//! The infos of single envs, merged into gymnasium's dict of columns and masks.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::message::{Cursor, Form, Value};
use crate::numbers::Kind;

/// The values of one key, each with its row.
type Cells<'a> = Vec<(usize, Value<'a>)>;

struct Column<'a, 'py> {
    key: Bound<'py, PyAny>,
    /// The key's bytes, if it is a string.
    text: Option<&'a [u8]>,
    cells: Cells<'a>,
}

/// `infos` holds the keys and values of each row that has any. `info_column` is the Python function
/// that makes a column of values that differ in type or shape. With `flat`, as in gymnasium 0.29,
/// dicts and arrays stay whole, as the elements of an array of objects.
pub fn merge<'py>(
    info_column: &Bound<'py, PyAny>,
    rows: usize,
    infos: &[(usize, Cursor<'_>)],
    flat: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let py = info_column.py();
    let merged = PyDict::new(py);
    if infos.is_empty() {
        return Ok(merged);
    }
    let (mut columns, positions) = (Vec::<Column<'_, '_>>::new(), PyDict::new(py));
    for &(row, entries) in infos {
        // Envs mostly give the same keys in the same order, which needs no lookup.
        let mut position = 0;
        for (key, value) in entries.pairs() {
            let text = if let Value::Text(text) = key { Some(text) } else { None };
            if text.is_none() || columns.get(position).is_none_or(|column| column.text != text) {
                let key = key.to_python(py)?;
                position = match positions.get_item(&key)? {
                    Some(known) => known.extract()?,
                    None => {
                        positions.set_item(&key, columns.len())?;
                        columns.push(Column { key, text, cells: Vec::with_capacity(rows.min(32)) });
                        columns.len() - 1
                    }
                };
            }
            // Of two values for one row the later counts, as in a dict.
            let cells = &mut columns[position].cells;
            cells.pop_if(|(last, _)| *last == row);
            cells.push((row, value));
            position += 1;
        }
    }
    for Column { key, text, cells } in columns {
        let number = matches!(cells[0].1, Value::Numbers(first) if first.form != Form::Array);
        let as_objects = text == Some(b"final_obs") || (flat && !number);
        merged.set_item(&key, column(info_column, rows, &cells, as_objects)?)?;
        let mask = Kind::BOOL.array(py, &[rows], |mask| {
            cells.iter().for_each(|&(row, _)| mask[row] = 1);
        });
        let name = match text {
            Some(text) => Value::Text(&[b"_", text].concat()).to_python(py)?,
            None => PyString::new(py, "_{}").call_method1("format", (&key,))?,
        };
        merged.set_item(name, mask?)?;
    }
    Ok(merged)
}

fn column<'py>(
    info_column: &Bound<'py, PyAny>,
    rows: usize,
    cells: &Cells<'_>,
    as_objects: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if !as_objects && let Some(column) = uniform_column(info_column, rows, cells) {
        return column;
    }
    let values = cells.iter().map(|&(row, value)| Ok((row, value.to_python(info_column.py())?)));
    let values = values.collect::<PyResult<Vec<_>>>()?;
    info_column.call1((values, rows, as_objects))
}

/// The column, if the cells are all dicts, or all numbers of one dtype and shape.
fn uniform_column<'py>(
    info_column: &Bound<'py, PyAny>,
    rows: usize,
    cells: &Cells<'_>,
) -> Option<PyResult<Bound<'py, PyAny>>> {
    let Value::Numbers(first) = cells[0].1 else {
        let entries =
            |&(row, value)| if let Value::Dict(d) = value { Some((row, d)) } else { None };
        let dicts: Vec<_> = cells.iter().map(entries).collect::<Option<_>>()?;
        return Some(merge(info_column, rows, &dicts, false).map(Bound::into_any));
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
    Some(first.kind.array(info_column.py(), &shape, |out| {
        for (row, bytes) in cells.iter().filter_map(|&(row, value)| Some((row, bytes(value)?))) {
            out[row * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
        }
    }))
}
