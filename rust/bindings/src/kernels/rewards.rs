//! The rewards that each env's statistics have yet to count.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(module = "paceline._core")]
pub struct RewardLog {
    /// How many each env has.
    counts: Vec<usize>,
    /// Every env's first, then every env's second, and so on, so that a step writes side by side.
    rewards: Vec<f64>,
}

impl RewardLog {
    fn checked(&self, env: i64) -> PyResult<usize> {
        let found = usize::try_from(env).ok().filter(|&env| env < self.counts.len());
        found.ok_or_else(|| PyValueError::new_err(format!("env id {env} is out of range")))
    }
}

#[pymethods]
impl RewardLog {
    #[new]
    fn new(envs: usize) -> Self {
        Self { counts: vec![0; envs], rewards: Vec::new() }
    }

    fn add(
        &mut self,
        env_ids: Bound<'_, PyArray1<i64>>,
        rewards: Bound<'_, PyArray1<f64>>,
    ) -> PyResult<()> {
        for (env, reward) in env_ids.to_vec()?.into_iter().zip(rewards.to_vec()?) {
            let (env, envs) = (self.checked(env)?, self.counts.len());
            let start = self.counts[env] * envs;
            if start == self.rewards.len() {
                self.rewards.resize(start + envs, 0.0);
            }
            self.rewards[start + env] = reward;
            self.counts[env] += 1;
        }
        Ok(())
    }

    fn get(&self, env: i64) -> PyResult<Vec<f64>> {
        let (env, envs) = (self.checked(env)?, self.counts.len());
        Ok((0..self.counts[env]).map(|index| self.rewards[index * envs + env]).collect())
    }

    fn clear(&mut self, env: i64) -> PyResult<()> {
        self.checked(env).map(|env| self.counts[env] = 0)
    }
}
