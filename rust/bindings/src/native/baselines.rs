//! A step in the form of OpenAI's baselines, which is how the `procgen` package gives it.

use numpy::{PyArray1, PyArrayMethods};
use paceline_core::output::{Offsets, OutputBatch, OutputLayout};
use paceline_core::{ActionSpace, Actions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use pyo3::{PyTraverseError, PyVisit};

use super::packer::observations_of;
use super::{NativePool, State, step_all};
use crate::info_rows::{Numbers, ReusedInfos};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// What some envs reported last, apart from their observations.
#[pyclass(module = "paceline._core")]
pub(crate) struct BaselinesStep {
    rewards: Vec<f32>,
    dones: Vec<bool>,
    infos: Vec<Numbers>,
    /// The key of each of `infos`.
    names: Vec<String>,
    reused: ReusedInfos,
}

#[pymethods]
impl BaselinesStep {
    #[new]
    fn new(py: Python<'_>) -> Self {
        let (rewards, dones, infos, names) = Default::default();
        Self { rewards, dones, infos, names, reused: ReusedInfos::new(py) }
    }

    /// Takes a step's results from arrays. Every env has each of `infos`, on every later step too.
    fn load(
        &mut self,
        rewards: Array<'_, f32>,
        dones: Array<'_, bool>,
        infos: Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let (rewards, dones) = (rewards.to_vec()?, dones.to_vec()?);
        let (mut columns, mut names) = (Vec::new(), Vec::new());
        for (key, array) in &infos {
            let numbers = Numbers::of(&key, array.cast()?, true);
            let refusal =
                || PyValueError::new_err(format!("info {key} is not an array of numbers"));
            columns.push(numbers.ok_or_else(refusal)?);
            names.push(key.extract()?);
        }
        (self.rewards, self.dones, self.infos, self.names) = (rewards, dones, columns, names);
        Ok(())
    }

    /// Steps `pool`, takes its results, and returns its observations. Returns `None`, having done
    /// nothing, unless the actions are a plain array, and all in the first env's discrete space.
    fn step<'py>(
        own: &Bound<'py, Self>,
        pool: &NativePool,
        actions: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = own.py();
        pool.with(|State { envs, actions: buffer, outputs, .. }| {
            let (rows, space) = (envs.tracker().num_envs(), envs.spec(0).actions);
            let taken = buffer.take(actions, space, rows);
            let Some(actions) = taken.filter(|&actions| are_within(actions, space)) else {
                return Ok(None);
            };
            let batch = step_all(py, &mut **envs, actions, outputs)?;
            let layout = envs.outputs();
            own.try_borrow_mut()?.read(&batch, layout)?;
            observations_of(py, layout, batch.observations, rows).map(Some)
        })
    }

    /// New arrays of the rewards and the dones.
    fn outcome<'py>(&self, py: Python<'py>) -> (Array<'py, f32>, Array<'py, bool>) {
        (PyArray1::from_slice(py, &self.rewards), PyArray1::from_slice(py, &self.dones))
    }

    /// A dict for each env, of numpy's numbers.
    fn infos<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.reused.rows(py, &self.infos, self.rewards.len())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.reused.__traverse__(visit)
    }
}

impl BaselinesStep {
    fn read(&mut self, batch: &OutputBatch, layout: &OutputLayout) -> PyResult<()> {
        let (offsets, bytes) = (Offsets::new(batch.rows), batch.columns.bytes());
        let array = |start: usize, size: usize| &bytes[start..][..size * batch.rows];
        let rewards = bytemuck::cast_slice::<u8, f64>(array(offsets.rewards(), size_of::<f64>()));
        self.rewards.clear();
        self.rewards.extend(rewards.iter().map(|&reward| reward as f32));
        let flags = array(offsets.terminated(), 1).iter().zip(array(offsets.truncated(), 1));
        self.dones.clear();
        self.dones.extend(flags.map(|(terminated, truncated)| terminated | truncated != 0));
        for (numbers, name) in self.infos.iter_mut().zip(&self.names) {
            let column = layout.infos.columns().iter().find(|column| column.name() == name);
            let missing = || PyValueError::new_err(format!("the envs report no info {name}"));
            let column = column.ok_or_else(missing)?;
            numbers.dtype = column.dtype();
            array(offsets.values(column), column.bytes()).clone_into(&mut numbers.bytes);
        }
        Ok(())
    }
}

fn are_within(actions: Actions<'_>, space: ActionSpace) -> bool {
    let (Actions::Discrete(all), ActionSpace::Discrete(count)) = (actions, space) else {
        return false;
    };
    all.iter().fold(true, |is_good, &action| is_good & ((action as u64) < u64::from(count)))
}
