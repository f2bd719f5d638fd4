//! A same-step pool's steps in Stable-Baselines3's form, with no info of arrays in between.

use numpy::PyArray1;
use paceline_core::output::{FINAL_INFO, Offsets};
use paceline_core::{Column, Dtype, DynPool};
use paceline_python::arrays::filled;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::packer::observations_of;
use super::slot::cell;
use super::{NativePool, State, step_all};
use crate::info_rows::{Numbers, ReusedInfos, number};

type Object<'py> = Bound<'py, PyAny>;
type Array<'py, T> = Bound<'py, PyArray1<T>>;
/// The observations, rewards, dones and infos, and the envs that reported something unusual.
type Step<'py> = (Object<'py>, Array<'py, f64>, Array<'py, bool>, Bound<'py, PyList>, Vec<usize>);

const TIMED_OUT: &str = "TimeLimit.truncated";

/// A column, and where its value goes in an env's info.
struct Entry {
    column: Column,
    /// The key of the dict that it is in, unless that is the info itself.
    outer: Option<Py<PyString>>,
    key: Py<PyString>,
    as_numpy: bool,
    /// Whether it is a single number that an ordinary step reports.
    is_usual: bool,
}

#[pyclass(module = "paceline._core")]
pub(crate) struct Sb3Steps {
    pool: Py<NativePool>,
    /// Those of the latest step or reset, and those of the step that ended an episode.
    entries: Vec<Entry>,
    final_entries: Vec<Entry>,
    reused: ReusedInfos,
}

#[pymethods]
impl Sb3Steps {
    /// `usual` has the keys of an ordinary step's info. `as_numpy` is as for `info_rows`.
    #[new]
    fn new(pool: Bound<'_, NativePool>, usual: Object<'_>, as_numpy: Object<'_>) -> PyResult<Self> {
        let (py, layout) = (pool.py(), pool.get().with(|state| Ok(state.envs.outputs().clone()))?);
        if !layout.same_step || layout.obs_is_tuple || layout.obs_shape.is_empty() {
            return Err(PyValueError::new_err("expected a same-step pool that observes arrays"));
        }
        let (mut entries, mut final_entries) = (Vec::new(), Vec::new());
        for column in layout.infos.columns() {
            let (list, name) = match column.name().split_once('/') {
                Some((FINAL_INFO, name)) => (&mut final_entries, name),
                _ => (&mut entries, column.name()),
            };
            let mut path: Vec<_> = name.splitn(2, '/').map(|k| PyString::intern(py, k)).collect();
            let as_numpy =
                column.dtype() == Dtype::F32 || as_numpy.contains(PyTuple::new(py, &path)?)?;
            let key = path.pop().expect("a name has a part").unbind();
            let outer = path.pop().map(Bound::unbind);
            let is_usual = outer.is_none() && column.shape().is_empty() && usual.contains(&key)?;
            list.push(Entry { column: column.clone(), outer, key, as_numpy, is_usual });
        }
        Ok(Self { pool: pool.unbind(), entries, final_entries, reused: ReusedInfos::new(py) })
    }

    /// Steps every env, and replaces the `reset_infos` of those that end. Returns `None`, having
    /// done nothing, if the actions need converting first.
    fn step<'py>(
        own: &Bound<'py, Self>,
        actions: &Object<'py>,
        reset_infos: &Object<'py>,
    ) -> PyResult<Option<Step<'py>>> {
        let (py, pool) = (own.py(), own.try_borrow()?.pool.clone_ref(own.py()));
        pool.get().with(|State { envs, actions: buffer, outputs, .. }| {
            let rows = envs.tracker().num_envs();
            let Some(actions) = buffer.take(actions, envs.spec(0).actions, rows) else {
                return Ok(None);
            };
            let batch = step_all(py, &mut **envs, actions, outputs)?;
            let table = Table { bytes: batch.columns.bytes(), offsets: Offsets::new(rows), rows };
            let (infos, unusual) = own.try_borrow_mut()?.infos(table, &**envs, reset_infos)?;
            let rewards = bytemuck::cast_slice(table.array(table.offsets.rewards(), 8));
            let dones: Vec<_> = table.has_final().iter().map(|&flag| flag != 0).collect();
            let arrays = (PyArray1::from_slice(py, rewards), PyArray1::from_slice(py, &dones));
            let observations = observations_of(py, envs.outputs(), batch.observations, rows)?;
            Ok(Some((observations, arrays.0, arrays.1, infos, unusual)))
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.reused.__traverse__(visit)
    }
}

impl Sb3Steps {
    fn infos<'py>(
        &mut self,
        table: Table<'_>,
        envs: &dyn DynPool,
        reset_infos: &Object<'py>,
    ) -> PyResult<(Bound<'py, PyList>, Vec<usize>)> {
        let (py, layout) = (reset_infos.py(), envs.outputs());
        let timed_out = intern!(py, TIMED_OUT);
        let (mut usual, mut is_unusual) = (Vec::new(), vec![0; table.rows]);
        for (entry, final_entry) in self.entries.iter().zip(&self.final_entries) {
            let (Entry { column, key, as_numpy, .. }, mask) = (entry, table.mask(entry));
            let is_in_all =
                mask.iter().zip(table.has_final()).fold(1, |all, (has, ended)| all & (has | ended));
            if entry.is_usual && is_in_all == 1 {
                let (key, bytes) = (key.clone_ref(py).into_any(), table.values(entry).to_vec());
                usual.push(Numbers { key, dtype: column.dtype(), as_numpy: *as_numpy, bytes });
                continue;
            }
            for mask in [mask, table.mask(final_entry)] {
                is_unusual.iter_mut().zip(mask).for_each(|(flag, has)| *flag |= has);
            }
        }
        let (key, bytes) = (timed_out.clone().into_any().unbind(), vec![0; table.rows]);
        usual.push(Numbers { key, dtype: Dtype::Bool, as_numpy: false, bytes });
        let infos = self.reused.rows(py, &usual, table.rows)?;

        let (ended, mut unusual) = (table.has_final(), Vec::new());
        for env in (0..table.rows).filter(|&env| ended[env] | is_unusual[env] != 0) {
            let mut info = table.info(py, &self.entries, env)?;
            if ended[env] == 0 {
                info.set_item(timed_out, false)?;
            } else {
                reset_infos.set_item(env, info)?;
                info = table.info(py, &self.final_entries, env)?;
                info.set_item(timed_out, table.array(table.offsets.terminated(), 1)[env] == 0)?;
                let copy = |out: &mut [u8]| out.copy_from_slice(envs.final_observation(env));
                let last = filled(py, layout.obs_dtype, &layout.obs_shape, copy)?;
                info.set_item(intern!(py, "terminal_observation"), last)?;
            }
            infos.set_item(env, info)?;
            unusual.extend((is_unusual[env] != 0).then_some(env));
        }
        Ok((infos, unusual))
    }
}

/// The columns of a batch.
#[derive(Clone, Copy)]
struct Table<'a> {
    bytes: &'a [u8],
    offsets: Offsets,
    rows: usize,
}

impl<'a> Table<'a> {
    fn array(self, start: usize, size: usize) -> &'a [u8] {
        &self.bytes[start..][..size * self.rows]
    }

    fn has_final(self) -> &'a [u8] {
        self.array(self.offsets.has_final(), 1)
    }

    fn mask(self, entry: &Entry) -> &'a [u8] {
        self.array(self.offsets.mask(&entry.column), 1)
    }

    fn values(self, entry: &Entry) -> &'a [u8] {
        self.array(self.offsets.values(&entry.column), entry.column.bytes())
    }

    fn info<'py>(
        self,
        py: Python<'py>,
        entries: &[Entry],
        env: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let info = PyDict::new(py);
        for entry in entries.iter().filter(|entry| self.mask(entry)[env] != 0) {
            let Entry { column, outer, key, as_numpy, .. } = entry;
            let bytes = &self.values(entry)[env * column.bytes()..][..column.bytes()];
            let value = match column.shape() {
                [] if *as_numpy => number(py, column.dtype(), bytes, true)?,
                _ => cell(py, column, bytes)?,
            };
            let Some(outer) = outer else {
                info.set_item(key, value)?;
                continue;
            };
            let inner = info.get_item(outer)?.unwrap_or_else(|| PyDict::new(py).into_any());
            inner.set_item(key, value)?;
            info.set_item(outer, inner)?;
        }
        Ok(info)
    }
}
