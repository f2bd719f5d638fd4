//! The normalisers of each env of a batch. A row's work is too brief to release the GIL for.

use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use paceline_core::Dtype;
use paceline_kernels::{Float, Running};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use paceline_python::arrays::filled;
use paceline_python::errors::to_python;

type Column<'py, T> = Bound<'py, PyArray1<T>>;

#[derive(Clone, Default)]
struct Normalizer {
    running: Running,
    /// For rewards, their discounted sum and its discount.
    discounted: f64,
    gamma: f64,
}

#[pyclass(module = "paceline._core")]
pub struct Normalizers {
    envs: Vec<Normalizer>,
    /// For each env, `width` means and then as many variances.
    moments: Vec<f64>,
    width: usize,
}

impl Normalizers {
    fn of(&mut self, env: i64) -> PyResult<(&mut Normalizer, &mut [f64])> {
        let found = self.envs.get_mut(env as usize);
        let own =
            found.ok_or_else(|| PyValueError::new_err(format!("env id {env} is out of range")))?;
        Ok((own, &mut self.moments[env as usize * 2 * self.width..][..2 * self.width]))
    }

    fn standardize_as<'py, T: Float + Element, U: Float + bytemuck::Pod>(
        &mut self,
        env_ids: &[i64],
        batch: &Bound<'py, PyArrayDyn<T>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dtype = if size_of::<U>() == size_of::<f32>() { Dtype::F32 } else { Dtype::F64 };
        let mut outcome = Ok(());
        let result = filled(batch.py(), dtype, batch.shape(), |out| {
            outcome = self.standardize_into::<T, U>(env_ids, batch, bytemuck::cast_slice_mut(out));
        });
        outcome.and(result)
    }

    fn standardize_into<T: Float + Element, U: Float>(
        &mut self,
        env_ids: &[i64],
        batch: &Bound<'_, PyArrayDyn<T>>,
        out: &mut [U],
    ) -> PyResult<()> {
        // SAFETY: the slice is only read, while no Python code runs on this thread.
        let numbers = unsafe { batch.as_slice() }?;
        let width = numbers.len().checked_div(env_ids.len()).unwrap_or(0).max(1);
        let rows = numbers.chunks_exact(width).zip(out.chunks_exact_mut(width));
        for (&env, (row, out)) in env_ids.iter().zip(rows) {
            let (own, moments) = self.of(env)?;
            own.running.standardize(moments, row, out).map_err(to_python)?;
        }
        Ok(())
    }
}

#[pymethods]
impl Normalizers {
    #[new]
    fn new(envs: usize, width: usize) -> PyResult<Self> {
        let numbers = envs.saturating_mul(width).saturating_mul(2);
        paceline_core::memory::check_room(numbers, size_of::<f64>()).map_err(to_python)?;
        Ok(Self { envs: vec![Normalizer::default(); envs], moments: vec![0.0; numbers], width })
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
        if [means.len(), variances.len()] != [self.width; 2] {
            return Err(PyValueError::new_err(format!("expected {} of each moment", self.width)));
        }
        let (own, moments) = self.of(env)?;
        moments.copy_from_slice(&[means, variances].concat());
        *own = Normalizer { running: Running { count, epsilon, frozen }, discounted, gamma };
        Ok(())
    }

    fn moments(&mut self, env: i64) -> PyResult<(Vec<f64>, Vec<f64>, f64)> {
        let (own, moments) = self.of(env)?;
        let (means, variances) = moments.split_at(moments.len() / 2);
        Ok((means.to_vec(), variances.to_vec(), own.running.count))
    }

    fn discounted(&mut self, env: i64) -> PyResult<f64> {
        Ok(self.of(env)?.0.discounted)
    }

    /// The rows of a C-contiguous `batch`, standardised in its precision, which is float32 or
    /// float64. The result is float32 if it is to be `narrow`, and otherwise float64.
    fn standardize<'py>(
        &mut self,
        env_ids: Column<'py, i64>,
        batch: &Bound<'py, PyAny>,
        narrow: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let env_ids = env_ids.to_vec()?;
        match (batch.cast::<PyArrayDyn<f64>>(), narrow) {
            (Ok(doubles), true) => self.standardize_as::<f64, f32>(&env_ids, doubles),
            (Ok(doubles), false) => self.standardize_as::<f64, f64>(&env_ids, doubles),
            (Err(_), true) => self.standardize_as::<f32, f32>(&env_ids, batch.cast()?),
            (Err(_), false) => self.standardize_as::<f32, f64>(&env_ids, batch.cast()?),
        }
    }

    /// Divides each reward by the deviation of its env's discounted sums.
    fn scale_rewards<'py>(
        &mut self,
        env_ids: Column<'py, i64>,
        rewards: Column<'py, f64>,
        terminated: Column<'py, bool>,
    ) -> PyResult<Column<'py, f64>> {
        let mut scaled = rewards.to_vec()?;
        let rows = env_ids.to_vec()?.into_iter().zip(terminated.to_vec()?);
        for (reward, (env, terminated)) in scaled.iter_mut().zip(rows) {
            let (own, moments) = self.of(env)?;
            own.discounted = own.discounted * own.gamma * f64::from(!terminated) + *reward;
            *reward /= own.running.deviation_after(moments, own.discounted).map_err(to_python)?;
        }
        Ok(PyArray1::from_slice(rewards.py(), &scaled))
    }
}
