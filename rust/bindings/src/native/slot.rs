//! `NativeSlot`: one env of a native pool, which stands in for a Python object.

use std::sync::OnceLock;

use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods};
use paceline_core::lifecycle::Phase;
use paceline_core::output::record_value;
use paceline_core::random::Pcg64;
use paceline_core::{Action, ActionSpace, Column, Dtype, DynSlot, Error, Result};
use paceline_python::arrays::{descr, filled, to_bytes};
use paceline_python::errors::to_python;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyString};

use super::NativePool;
use super::values::{parse_value, value_to_python};
use crate::info_rows::number;

type Object<'py> = Bound<'py, PyAny>;
type Info<'py> = Bound<'py, PyDict>;

/// Its calls need no threads, so they also work in a forked child. They keep the GIL.
#[pyclass(frozen, module = "paceline._core")]
pub(crate) struct NativeSlot {
    pool: Py<NativePool>,
    env: usize,
    /// The name of each info column.
    keys: OnceLock<Vec<Py<PyString>>>,
}

impl NativeSlot {
    pub(crate) fn with<T>(
        &self,
        work: impl FnOnce(&mut dyn DynSlot) -> PyResult<T>,
    ) -> PyResult<T> {
        self.pool.get().with_slot(self.env, work)
    }

    fn run<T>(&self, work: impl FnOnce(&mut dyn DynSlot) -> Result<T>) -> PyResult<T> {
        self.with(|slot| Error::catching(|| work(slot)).map_err(to_python))
    }

    /// The observation and the info, in which a single number is one of Python's own.
    fn view<'py>(
        &self,
        py: Python<'py>,
        slot: &mut dyn DynSlot,
    ) -> PyResult<(Object<'py>, Info<'py>)> {
        let (info, mut record) = (PyDict::new(py), Vec::new());
        slot.info(&mut record);
        let spec = slot.spec();
        let columns = spec.infos.columns();
        let name = |column: &Column| PyString::intern(py, column.name()).unbind();
        let keys = self.keys.get_or_init(|| columns.iter().map(name).collect());
        for (column, key) in columns.iter().zip(keys) {
            let Some(bytes) = record_value(&record, column) else { continue };
            let value = cell(py, column, bytes)?;
            match column.name().split_once('/') {
                Some((outer, inner)) => {
                    let nested = info.call_method1("setdefault", (outer, PyDict::new(py)))?;
                    nested.set_item(inner, value)?;
                }
                None => info.set_item(key, value)?,
            }
        }
        let depth = spec.stack.iter().map(|stack| stack.depth);
        let shape: Vec<_> = depth.chain(spec.frame_shape.iter().copied()).collect();
        Ok((filled(py, spec.dtype, &shape, |out| slot.observe(out))?, info))
    }
}

/// One env's value in a column. A single number is Python's own, unless it is a narrower float.
pub(super) fn cell<'py>(py: Python<'py>, column: &Column, bytes: &[u8]) -> PyResult<Object<'py>> {
    match column.shape() {
        [] => number(py, column.dtype(), bytes, column.dtype() == Dtype::F32),
        shape => filled(py, column.dtype(), shape, |out| out.copy_from_slice(bytes)),
    }
}

/// Steps with an action that every Python env would take as it is, and says whether it was one.
/// Narrower integers are left out, because arithmetic on them wraps.
fn step_if_plain(slot: &mut dyn DynSlot, action: &Object<'_>) -> Result<bool> {
    let py = action.py();
    match slot.spec().actions {
        ActionSpace::Discrete(count) => {
            let is_numpy = |dtype| action.get_type().is(descr(py, dtype).typeobj());
            let is_plain = action.is_exact_instance_of::<PyInt>()
                || is_numpy(Dtype::I64)
                || is_numpy(Dtype::I32);
            match action.extract::<u32>() {
                Ok(index) if is_plain && index < count => slot.step(Action::Discrete(index))?,
                _ => return Ok(false),
            }
        }
        ActionSpace::Continuous(width) => {
            let singles = action.cast::<PyArray1<f32>>().ok().and_then(|a| a.to_vec().ok());
            let doubles = action.cast::<PyArray1<f64>>().ok().and_then(|a| a.to_vec().ok());
            match (singles, doubles) {
                (Some(a), _) if a.len() == width && a.iter().all(|x| x.is_finite()) => {
                    slot.step(Action::F32(&a))?;
                }
                (_, Some(a)) if a.len() == width && a.iter().all(|x| x.is_finite()) => {
                    slot.step(Action::F64(&a))?;
                }
                _ => return Ok(false),
            }
        }
    }
    Ok(true)
}

#[pymethods]
impl NativeSlot {
    #[new]
    fn new(pool: Py<NativePool>, env: usize) -> Self {
        Self { pool, env, keys: OnceLock::new() }
    }

    /// Returns `None`, having done nothing, for an unusual action or an episode that has ended.
    #[allow(clippy::type_complexity, reason = "it is gymnasium's tuple")]
    fn step<'py>(
        &self,
        action: &Object<'py>,
    ) -> PyResult<Option<(Object<'py>, f64, bool, bool, Info<'py>)>> {
        self.with(|slot| {
            let is_running = slot.lifecycle().phase() == Phase::Running;
            if !(is_running && step_if_plain(slot, action).map_err(to_python)?) {
                return Ok(None);
            }
            let report = slot.lifecycle().report();
            let (observation, info) = self.view(action.py(), slot)?;
            Ok(Some((observation, report.reward, report.terminated, report.truncated, info)))
        })
    }

    fn reset<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Info<'py>)> {
        self.with(|slot| slot.reset().map_err(to_python).and_then(|()| self.view(py, slot)))
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        value_to_python(py, self.run(|slot| slot.get(name))?)
    }

    fn set(&self, name: &str, value: &Object<'_>) -> PyResult<()> {
        let value = parse_value(value)?;
        self.run(|slot| slot.set(name, &value))
    }

    /// The state, increment and spare word of the env's `np_random`, if it has one.
    fn generator(&self) -> PyResult<Option<(u128, u128, Option<u32>)>> {
        self.run(|slot| Ok(slot.generator().map(|generator| generator.parts())))
    }

    fn set_generator(&self, state: u128, inc: u128, spare: Option<u32>) -> PyResult<()> {
        self.run(|slot| {
            let missing = || Error::Invalid("this env has no generator".into());
            *slot.generator().ok_or_else(missing)? = Pcg64::from_parts(state, inc, spare);
            Ok(())
        })
    }

    /// The steps of the present episode, whether it has ended, and whether by termination.
    fn progress(&self) -> PyResult<(u64, bool, bool)> {
        self.run(|slot| {
            let lifecycle = slot.lifecycle();
            let ended = lifecycle.phase() == Phase::Ended;
            Ok((lifecycle.episode_steps(), ended, ended && lifecycle.report().terminated))
        })
    }

    fn go_on_from(&self, steps: u64) -> PyResult<()> {
        self.run(|slot| {
            slot.go_on_from(steps);
            Ok(())
        })
    }

    #[pyo3(signature = (reward=None))]
    fn header<'py>(
        &self,
        py: Python<'py>,
        reward: Option<f64>,
    ) -> PyResult<Option<Bound<'py, PyBytes>>> {
        self.run(|slot| Ok(slot.header(reward)))?.map(|header| to_bytes(py, &header)).transpose()
    }

    fn set_header(&self, header: &[u8]) -> PyResult<()> {
        self.run(|slot| slot.set_header(header))
    }
}
