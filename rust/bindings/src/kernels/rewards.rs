//! The rewards that each env's statistics have yet to count.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(module = "paceline._core")]
pub struct RewardLog(Vec<Vec<f64>>);

impl RewardLog {
    fn of(&mut self, env: i64) -> PyResult<&mut Vec<f64>> {
        let found = self.0.get_mut(env as usize);
        found.ok_or_else(|| PyValueError::new_err(format!("env id {env} is out of range")))
    }
}

#[pymethods]
impl RewardLog {
    #[new]
    fn new(envs: usize) -> Self {
        Self(vec![Vec::new(); envs])
    }

    fn add(
        &mut self,
        env_ids: Bound<'_, PyArray1<i64>>,
        rewards: Bound<'_, PyArray1<f64>>,
    ) -> PyResult<()> {
        for (env, reward) in env_ids.to_vec()?.into_iter().zip(rewards.to_vec()?) {
            self.of(env)?.push(reward);
        }
        Ok(())
    }

    fn get(&mut self, env: i64) -> PyResult<Vec<f64>> {
        self.of(env).cloned()
    }

    fn clear(&mut self, env: i64) -> PyResult<()> {
        self.of(env).map(Vec::clear)
    }
}
