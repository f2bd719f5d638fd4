//! A vector env's masked info as a dict for each env, as baselines' and SB3's interfaces return it.

use std::collections::HashSet;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi, intern};

use crate::watch::item_at;

type Object<'py> = Bound<'py, PyAny>;
type Dict<'py> = Bound<'py, PyDict>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(info_rows, module)?)?;
    module.add_class::<SteadyInfoRows>()
}

/// The infos of `envs`, or of all `count`, without the keys in `skip`.
///
/// Numbers become Python's, unless they are narrower floats or the tuple of the keys that lead to
/// them is in `as_numpy`. `to_array` is given the columns that are neither arrays nor dicts.
#[pyfunction]
#[pyo3(signature = (info, count, envs, *, skip, as_numpy, to_array))]
fn info_rows<'py>(
    info: &Dict<'py>,
    count: usize,
    envs: Option<Vec<usize>>,
    skip: Object<'py>,
    as_numpy: Object<'py>,
    to_array: Object<'py>,
) -> PyResult<Vec<Dict<'py>>> {
    let envs = envs.unwrap_or_else(|| (0..count).collect());
    Splitter { count, as_numpy, to_array }.split(info, &envs, &[], Some(&skip))
}

struct Splitter<'py> {
    count: usize,
    as_numpy: Object<'py>,
    to_array: Object<'py>,
}

impl<'py> Splitter<'py> {
    fn split(
        &self,
        info: &Dict<'py>,
        envs: &[usize],
        path: &[Object<'py>],
        skip: Option<&Object<'py>>,
    ) -> PyResult<Vec<Dict<'py>>> {
        let py = info.py();
        let rows: Vec<_> = envs.iter().map(|_| PyDict::new(py)).collect();
        let entries: Vec<_> = info.iter().map(|(key, own)| (format!("_{key}"), key, own)).collect();
        let masks: HashSet<_> = entries.iter().map(|(mask, ..)| mask.as_str()).collect();
        for (mask, key, column) in &entries {
            let is_mask = key.extract::<&str>().is_ok_and(|name| masks.contains(name));
            if is_mask || skip.map_or(Ok(false), |skip| skip.contains(key))? {
                continue;
            }
            let flags = self.flags(info.get_item(mask)?)?;
            let has_key = |&(_, &env): &(_, &usize)| flags.get(env).is_none_or(|&flag| flag);
            let (targets, present): (Vec<_>, Vec<usize>) =
                rows.iter().zip(envs).filter(has_key).unzip();
            let path = [path, std::slice::from_ref(key)].concat();
            let values = match column.cast::<PyDict>() {
                Ok(inner) => {
                    let dicts = self.split(inner, &present, &path, None)?;
                    dicts.into_iter().map(Bound::into_any).collect()
                }
                Err(_) => self.values(column, &present, path)?,
            };
            targets.iter().zip(values).try_for_each(|(row, value)| row.set_item(key, value))?;
        }
        Ok(rows)
    }

    /// Empty if there is no mask.
    fn flags(&self, mask: Option<Object<'py>>) -> PyResult<Vec<bool>> {
        let Some(mask) = mask.filter(|mask| !mask.is_none()) else { return Ok(Vec::new()) };
        let flags = self.array(&mask)?.call_method0(intern!(mask.py(), "tolist"))?;
        flags.cast::<PyList>()?.iter().map(|flag| flag.is_truthy()).collect()
    }

    fn array(&self, column: &Object<'py>) -> PyResult<Bound<'py, PyUntypedArray>> {
        let array = match column.cast_exact::<PyUntypedArray>() {
            Ok(array) => array.clone(),
            Err(_) => self.to_array.call1((column,))?.cast_into()?,
        };
        if array.shape().first() != Some(&self.count) {
            let (shape, count) = (array.shape(), self.count);
            let text = format!("an info of shape {shape:?} has no row for each of {count} envs");
            return Err(PyValueError::new_err(text));
        }
        Ok(array)
    }

    fn values(
        &self,
        column: &Object<'py>,
        envs: &[usize],
        path: Vec<Object<'py>>,
    ) -> PyResult<Vec<Object<'py>>> {
        let (py, array) = (column.py(), self.array(column)?);
        if array.ndim() > 1
            || matches!(array.dtype().char(), b'e' | b'f')
            || self.as_numpy.contains(PyTuple::new(py, path)?)?
        {
            return envs.iter().map(|env| array.get_item(env)).collect();
        }
        if envs.len() < self.count {
            return envs
                .iter()
                .map(|env| array.call_method1(intern!(py, "item"), (env,)))
                .collect();
        }
        let list = array.call_method0(intern!(py, "tolist"))?.cast_into::<PyList>()?;
        envs.iter().map(|&env| list.get_item(env)).collect()
    }
}

/// The infos under `keys`, which every env has on each step and which seldom change. The values are
/// numpy's.
///
/// Making and freeing the dicts would cost more than all else that the caller does in a step. So a
/// dict that the program has dropped unchanged is handed out again, as `zip` does with its tuples.
#[pyclass(module = "paceline._core")]
struct SteadyInfoRows {
    /// Each key, with the bytes that its array had last.
    columns: Vec<(Py<PyAny>, Vec<u8>)>,
    /// For each env, its value for each key.
    values: Vec<Py<PyAny>>,
    /// The dicts of the last two calls, the older first. A loop usually still holds the newer.
    handed_out: [Vec<Py<PyDict>>; 2],
}

#[pymethods]
impl SteadyInfoRows {
    #[new]
    fn new(py: Python<'_>, keys: Vec<Py<PyAny>>, count: usize) -> Self {
        Self {
            values: (0..count * keys.len()).map(|_| py.None()).collect(),
            columns: keys.into_iter().map(|key| (key, Vec::new())).collect(),
            handed_out: [(); 2].map(|()| (0..count).map(|_| PyDict::new(py).unbind()).collect()),
        }
    }

    /// Dicts that nobody else holds. Each key's array must have the same dtype on every call.
    fn split<'py>(&mut self, info: &Object<'py>) -> PyResult<Bound<'py, PyList>> {
        self.update_values(info)?;
        let (py, values) = (info.py(), self.values.chunks_exact(self.columns.len()));
        self.handed_out.swap(0, 1);
        for (dict, values) in self.handed_out[1].iter_mut().zip(values) {
            let mut items = self.columns.iter().map(|(key, _)| key).zip(values);
            if !is_unshared_with(dict.bind(py), items.clone()) {
                let new = PyDict::new(py);
                items.try_for_each(|(key, value)| new.set_item(key, value))?;
                *dict = new.unbind();
            }
        }
        PyList::new(py, &self.handed_out[1])
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.handed_out.iter().flatten().try_for_each(|dict| visit.call(dict))
    }
}

impl SteadyInfoRows {
    fn update_values(&mut self, info: &Object<'_>) -> PyResult<()> {
        let (width, count) = (self.columns.len(), self.handed_out[0].len());
        for (column, (key, old)) in self.columns.iter_mut().enumerate() {
            let array = info.get_item(&*key)?;
            let bytes =
                array.call_method0(intern!(info.py(), "tobytes"))?.cast_into::<PyBytes>()?;
            let (new, mut place) = (bytes.as_bytes(), 0);
            let size = new.len() / count;
            if old.len() != new.len() {
                *old = new.iter().map(|byte| !byte).collect();
            }
            while let Some(ahead) = old[place..].iter().zip(&new[place..]).position(|(a, b)| a != b)
            {
                let env = (place + ahead) / size;
                self.values[env * width + column] = array.get_item(env)?.unbind();
                place = (env + 1) * size;
            }
            old.copy_from_slice(new);
        }
        Ok(())
    }
}

/// Whether there is no other reference to `dict`, and it holds just these objects, in this order.
fn is_unshared_with<'a>(
    dict: &Dict<'_>,
    mut items: impl ExactSizeIterator<Item = (&'a Py<PyAny>, &'a Py<PyAny>)>,
) -> bool {
    // SAFETY: the dict is alive, and the thread is attached.
    let references = unsafe { ffi::Py_REFCNT(dict.as_ptr()) };
    let mut position = 0;
    references == 1
        && dict.len() == items.len()
        && items.all(|(k, v)| item_at(dict, &mut position) == Some([k.as_ptr(), v.as_ptr()]))
}
