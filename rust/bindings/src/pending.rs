//! The core's send/recv tracker, for backends that are written in Python.

use numpy::{Element, PyArray1, PyArrayMethods};
use paceline_core::Result;
use paceline_core::pending::{self, EnvStatus};
use paceline_python::errors::to_python;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Flags<'py> = Bound<'py, PyArray1<bool>>;

/// The items of a numpy array, or of any other iterable.
fn items<'py, T: Element + Copy + FromPyObjectOwned<'py>>(
    values: &Bound<'py, PyAny>,
) -> PyResult<Vec<T>> {
    match values.cast::<PyArray1<T>>().ok().and_then(|array| array.to_vec().ok()) {
        Some(items) => Ok(items),
        None => values.try_iter()?.map(|item| item?.extract().map_err(Into::into)).collect(),
    }
}

/// Each method takes env ids as a list or an integer array, and costs O(1) for each.
#[pyclass(module = "paceline._core")]
pub struct PendingTracker(pending::PendingTracker);

impl PendingTracker {
    fn ids(&self, ids: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let check = |id: i64| {
            let negative = |_| PyValueError::new_err(format!("env id {id} is negative"));
            let env = usize::try_from(id).map_err(negative)?;
            self.0.check_id(env).map(|()| env).map_err(to_python)
        };
        items(ids)?.into_iter().map(check).collect()
    }

    fn check(
        &self,
        ids: &Bound<'_, PyAny>,
        check: fn(&pending::PendingTracker, usize) -> Result<()>,
    ) -> PyResult<()> {
        self.ids(ids)?.into_iter().try_for_each(|env| check(&self.0, env)).map_err(to_python)
    }

    fn apply(
        &mut self,
        ids: &Bound<'_, PyAny>,
        change: fn(&mut pending::PendingTracker, usize),
    ) -> PyResult<()> {
        self.ids(ids).map(|ids| ids.into_iter().for_each(|env| change(&mut self.0, env)))
    }

    fn apply_statuses(
        &mut self,
        ids: &Bound<'_, PyAny>,
        finished: Option<&Bound<'_, PyAny>>,
        change: fn(&mut pending::PendingTracker, usize, EnvStatus),
    ) -> PyResult<()> {
        let ids = self.ids(ids)?;
        let finished = finished.map_or_else(|| Ok(vec![false; ids.len()]), items)?;
        if finished.len() != ids.len() {
            return Err(PyValueError::new_err("finished needs one flag for each env id"));
        }
        for (env, finished) in ids.into_iter().zip(finished) {
            change(
                &mut self.0,
                env,
                if finished { EnvStatus::Finished } else { EnvStatus::Running },
            );
        }
        Ok(())
    }

    fn flags<'py>(
        &self,
        py: Python<'py>,
        ids: Option<&Bound<'_, PyAny>>,
        flag: impl Fn(usize) -> bool,
    ) -> PyResult<Flags<'py>> {
        let ids = ids.map_or_else(|| Ok((0..self.0.num_envs()).collect()), |ids| self.ids(ids))?;
        Ok(PyArray1::from_iter(py, ids.into_iter().map(flag)))
    }
}

#[pymethods]
impl PendingTracker {
    #[new]
    fn new(num_envs: usize, batch_size: usize) -> PyResult<Self> {
        pending::PendingTracker::new(num_envs, batch_size).map(Self).map_err(to_python)
    }

    fn check_idle(&self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        self.check(ids, pending::PendingTracker::check_idle)
    }

    fn check_started(&self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        self.check(ids, pending::PendingTracker::check_started)
    }

    fn check_steppable(&self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        self.check(ids, pending::PendingTracker::check_steppable)
    }

    fn submit(&mut self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        self.apply(ids, pending::PendingTracker::submit)
    }

    /// Queues the results of these envs. `finished` marks those that need a masked reset.
    #[pyo3(signature = (ids, finished=None))]
    fn complete(
        &mut self,
        ids: &Bound<'_, PyAny>,
        finished: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        self.apply_statuses(ids, finished, pending::PendingTracker::complete)
    }

    /// As `complete`, for results that the caller is given at once.
    #[pyo3(signature = (ids, finished=None))]
    fn set_started(
        &mut self,
        ids: &Bound<'_, PyAny>,
        finished: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        self.apply_statuses(ids, finished, pending::PendingTracker::set_status)
    }

    fn fail(&mut self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        self.apply(ids, pending::PendingTracker::fail)
    }

    fn discard(&mut self, ids: &Bound<'_, PyAny>) -> PyResult<()> {
        self.apply(ids, pending::PendingTracker::discard)
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn wanted(&self) -> PyResult<usize> {
        self.0.wanted().map_err(to_python)
    }

    fn missing(&self) -> PyResult<usize> {
        self.0.missing().map_err(to_python)
    }

    fn deliver<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let envs = self.0.deliver().map_err(to_python)?;
        Ok(PyArray1::from_iter(py, envs.into_iter().map(|env| env as i64)))
    }

    fn deliveries(&self) -> u64 {
        self.0.deliveries()
    }

    fn redeliver(&mut self, mark: u64) {
        self.0.redeliver(mark);
    }

    #[pyo3(signature = (ids=None))]
    fn started<'py>(
        &self,
        py: Python<'py>,
        ids: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Flags<'py>> {
        self.flags(py, ids, |env| self.0.status(env) != EnvStatus::Unstarted)
    }

    #[pyo3(signature = (ids=None))]
    fn pending<'py>(
        &self,
        py: Python<'py>,
        ids: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Flags<'py>> {
        self.flags(py, ids, |env| self.0.is_pending(env))
    }
}
