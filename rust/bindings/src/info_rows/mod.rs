//! A vector env's masked info as a dict for each env, as baselines' and SB3's interfaces return it.

mod numbers;
mod reuse;

use std::collections::BTreeSet;

use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

pub(crate) use self::numbers::{Numbers, number};
pub(crate) use self::reuse::ReusedInfos;

type Object<'py> = Bound<'py, PyAny>;
type Dict<'py> = Bound<'py, PyDict>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(info_rows, module)?)?;
    module.add_class::<ReusedInfos>()
}

/// The infos of `envs`, or of all `count`, without the keys in `skip`.
///
/// Numbers become Python's, unless they are narrower floats or the tuple of the keys that lead to
/// them is in `as_numpy`. `to_array` is given the columns that are neither arrays nor dicts. A
/// caller that asks for all envs on every step can pass the same `reusing` each time.
#[pyfunction]
#[pyo3(signature = (info, count, envs, *, skip, as_numpy, to_array, reusing = None))]
fn info_rows<'py>(
    info: &Dict<'py>,
    count: usize,
    envs: Option<Vec<usize>>,
    skip: Object<'py>,
    as_numpy: Object<'py>,
    to_array: Object<'py>,
    reusing: Option<PyRefMut<'py, ReusedInfos>>,
) -> PyResult<Bound<'py, PyList>> {
    let (py, splitter) = (info.py(), Splitter { count, as_numpy, to_array });
    let columns = splitter.columns(info, &[], Some(&skip))?;
    if let (None, Some(mut reused)) = (&envs, reusing)
        && let (numbers, others) = splitter.usual_numbers(&columns)?
        && others.len() < count
    {
        let rows = reused.rows(py, &numbers, count)?;
        let mut pairs = others.iter().zip(splitter.split(&columns, &others)?);
        return pairs.try_for_each(|(&env, row)| rows.set_item(env, row)).map(|()| rows);
    }
    let envs = envs.unwrap_or_else(|| (0..count).collect());
    if let Some(env) = envs.iter().find(|&&env| env >= count) {
        return Err(PyValueError::new_err(format!("env id {env} is out of range")));
    }
    PyList::new(py, splitter.split(&columns, &envs)?)
}

/// One entry of an info.
struct Column<'py> {
    /// The keys that lead to it, its own last.
    path: Vec<Object<'py>>,
    values: Object<'py>,
    /// Which envs have it.
    mask: Vec<bool>,
}

impl<'py> Column<'py> {
    fn key(&self) -> &Object<'py> {
        &self.path[self.path.len() - 1]
    }
}

struct Splitter<'py> {
    count: usize,
    as_numpy: Object<'py>,
    to_array: Object<'py>,
}

impl<'py> Splitter<'py> {
    fn columns(
        &self,
        info: &Dict<'py>,
        path: &[Object<'py>],
        skip: Option<&Object<'py>>,
    ) -> PyResult<Vec<Column<'py>>> {
        let entries: Vec<_> = info.iter().map(|(key, own)| (format!("_{key}"), key, own)).collect();
        let masks: BTreeSet<_> = entries.iter().map(|(mask, ..)| mask.as_str()).collect();
        let mut columns = Vec::new();
        for (mask, key, values) in &entries {
            let is_mask = key.extract::<&str>().is_ok_and(|name| masks.contains(name));
            if !(is_mask || skip.map_or(Ok(false), |skip| skip.contains(key))?) {
                let path = [path, std::slice::from_ref(key)].concat();
                let mask = self.mask(info.get_item(mask)?)?;
                columns.push(Column { path, values: values.clone(), mask });
            }
        }
        Ok(columns)
    }

    fn mask(&self, mask: Option<Object<'py>>) -> PyResult<Vec<bool>> {
        let Some(mask) = mask.filter(|mask| !mask.is_none()) else {
            return Ok(vec![true; self.count]);
        };
        let array = self.array(&mask)?;
        if let Some(flags) = array.cast::<PyArray1<bool>>().ok().and_then(|a| a.to_vec().ok()) {
            return Ok(flags);
        }
        let flags = array.call_method0(intern!(mask.py(), "tolist"))?;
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

    /// The plain columns that most envs have, and the envs whose infos are not just those.
    fn usual_numbers(&self, columns: &[Column<'py>]) -> PyResult<(Vec<Numbers>, Vec<usize>)> {
        let (mut usual, mut is_other) = (Vec::new(), vec![false; self.count]);
        for column in columns {
            let is_common = 2 * column.mask.iter().filter(|&&has| has).count() > self.count;
            let numbers = if is_common && column.values.is_exact_instance_of::<PyUntypedArray>() {
                let array = self.array(&column.values)?;
                Numbers::of(column.key(), &array, self.stays_numpy(column, &array)?)
            } else {
                None
            };
            let flags = is_other.iter_mut().zip(&column.mask);
            flags.for_each(|(is_other, &has)| *is_other |= has != numbers.is_some());
            usual.extend(numbers);
        }
        Ok((usual, (0..self.count).filter(|&env| is_other[env]).collect()))
    }

    fn split(&self, columns: &[Column<'py>], envs: &[usize]) -> PyResult<Vec<Dict<'py>>> {
        let rows: Vec<_> = envs.iter().map(|_| PyDict::new(self.as_numpy.py())).collect();
        for column in columns {
            let (targets, present): (Vec<_>, Vec<usize>) =
                rows.iter().zip(envs).filter(|&(_, &env)| column.mask[env]).unzip();
            let mut pairs = targets.iter().zip(self.values(column, &present)?);
            pairs.try_for_each(|(row, value)| row.set_item(column.key(), value))?;
        }
        Ok(rows)
    }

    fn values(&self, column: &Column<'py>, envs: &[usize]) -> PyResult<Vec<Object<'py>>> {
        if let Ok(inner) = column.values.cast::<PyDict>() {
            let dicts = self.split(&self.columns(inner, &column.path, None)?, envs)?;
            return Ok(dicts.into_iter().map(Bound::into_any).collect());
        }
        let (py, array) = (column.values.py(), self.array(&column.values)?);
        if envs.is_empty() {
            return Ok(Vec::new());
        }
        let as_numpy = self.stays_numpy(column, &array)?;
        let numbers = Numbers::of(column.key(), &array, as_numpy);
        let value = |&env: &usize| match &numbers {
            Some(numbers) => numbers.get(py, env),
            None if as_numpy => array.get_item(env),
            None => array.call_method1(intern!(py, "item"), (env,)),
        };
        envs.iter().map(value).collect()
    }

    fn stays_numpy(
        &self,
        column: &Column<'py>,
        array: &Bound<'py, PyUntypedArray>,
    ) -> PyResult<bool> {
        Ok(array.ndim() > 1
            || matches!(array.dtype().char(), b'e' | b'f')
            || self.as_numpy.contains(PyTuple::new(array.py(), &column.path)?)?)
    }
}
