//! The normalisers of each env of a batch. A row's work is too brief to release the GIL for.

use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods};
use paceline_core::memory::prefetch;
use paceline_kernels::{Float, Running};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use paceline_python::errors::to_python;

type Column<'py, T> = Bound<'py, PyArray1<T>>;

#[derive(Clone, Default)]
struct Normalizer {
    moments: Running,
    /// For rewards, their discounted sum and its discount.
    discounted: f64,
    gamma: f64,
}

#[pyclass(module = "paceline._core")]
pub struct Normalizers(Vec<Normalizer>);

impl Normalizers {
    fn of(&mut self, env: i64) -> PyResult<&mut Normalizer> {
        let found = self.0.get_mut(env as usize);
        found.ok_or_else(|| PyValueError::new_err(format!("env id {env} is out of range")))
    }

    fn prefetch(&self, env_ids: &[i64]) {
        for own in env_ids.iter().filter_map(|&env| self.0.get(env as usize)) {
            // The processor fetches the rest of a long row by itself.
            let start = |row: &Vec<f64>| prefetch(row.as_ptr(), size_of_val(&row[..]).min(256));
            [&own.moments.means, &own.moments.variances].into_iter().for_each(start);
        }
    }

    fn standardize_as<T: Float + Element>(
        &mut self,
        env_ids: &[i64],
        batch: &Bound<'_, PyArrayDyn<T>>,
    ) -> PyResult<()> {
        // SAFETY: no Python code runs while the slice is in use, and Rust holds no other.
        let numbers = unsafe { batch.as_slice_mut() }?;
        let width = numbers.len().checked_div(env_ids.len()).unwrap_or(0);
        for (&env, row) in env_ids.iter().zip(numbers.chunks_exact_mut(width.max(1))) {
            self.of(env)?.moments.standardize(row).map_err(to_python)?;
        }
        Ok(())
    }
}

#[pymethods]
impl Normalizers {
    #[new]
    fn new(envs: usize) -> Self {
        Self(vec![Normalizer::default(); envs])
    }

    /// `moments` are the means, the variances and the count.
    #[pyo3(signature = (env, moments, epsilon, frozen, discounted=0.0, gamma=0.0))]
    fn set(
        &mut self,
        env: i64,
        moments: (Vec<f64>, Vec<f64>, f64),
        epsilon: f64,
        frozen: bool,
        discounted: f64,
        gamma: f64,
    ) -> PyResult<()> {
        let (means, variances, count) = moments;
        let moments = Running { means, variances, count, epsilon, frozen };
        *self.of(env)? = Normalizer { moments, discounted, gamma };
        Ok(())
    }

    fn moments(&mut self, env: i64) -> PyResult<(Vec<f64>, Vec<f64>, f64)> {
        let Running { means, variances, count, .. } = self.of(env)?.moments.clone();
        Ok((means, variances, count))
    }

    fn discounted(&mut self, env: i64) -> PyResult<f64> {
        Ok(self.of(env)?.discounted)
    }

    /// Standardises the rows of `batch` in place, in its precision, which is float32 or float64.
    fn standardize(&mut self, env_ids: Column<'_, i64>, batch: &Bound<'_, PyAny>) -> PyResult<()> {
        let env_ids = env_ids.to_vec()?;
        self.prefetch(&env_ids);
        match batch.cast::<PyArrayDyn<f32>>() {
            Ok(singles) => self.standardize_as(&env_ids, singles),
            Err(_) => self.standardize_as::<f64>(&env_ids, batch.cast()?),
        }
    }

    /// Divides each reward by the deviation of its env's discounted sums.
    fn scale_rewards<'py>(
        &mut self,
        env_ids: Column<'py, i64>,
        rewards: Column<'py, f64>,
        terminated: Column<'py, bool>,
    ) -> PyResult<Column<'py, f64>> {
        let (env_ids, mut scaled) = (env_ids.to_vec()?, rewards.to_vec()?);
        self.prefetch(&env_ids);
        let rows = env_ids.into_iter().zip(terminated.to_vec()?);
        for (reward, (env, terminated)) in scaled.iter_mut().zip(rows) {
            let own = self.of(env)?;
            own.discounted = own.discounted * own.gamma * f64::from(!terminated) + *reward;
            *reward /= own.moments.deviation_after(own.discounted).map_err(to_python)?;
        }
        Ok(PyArray1::from_slice(rewards.py(), &scaled))
    }
}
