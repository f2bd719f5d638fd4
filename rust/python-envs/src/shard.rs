//! A worker's run of envs, and the loop that serves the parent's jobs.

use std::sync::Mutex;
use std::time::Duration;

use paceline_workers::{Port, URGENT};
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::messages::{Answer, NO_ENV, Order, Task, answer};
use super::sheets::Sheets;
use super::slot::{Place, Slot};
use super::values::{Cursor, Parcel};
use super::{Board, lock};
use paceline_python::errors::to_python;

/// Where a shard's answers go.
pub enum Outlet {
    /// To the parent, on whose thread the shard runs.
    Inline(Vec<Vec<u8>>),
    Port {
        port: Port,
        rings: u32,
    },
}

impl Outlet {
    /// `rings` is how many of the answers that the parent waits for this one makes up.
    fn add(&mut self, message: Vec<u8>, rings: u32) {
        match self {
            Self::Inline(messages) => messages.push(message),
            Self::Port { port, rings: total } => {
                port.queue(&message);
                *total = total.saturating_add(rings).min(URGENT);
            }
        }
    }

    fn flush(&mut self, py: Python<'_>) {
        let Self::Port { port, rings } = self else { return };
        let rings = std::mem::take(rings);
        loop {
            let since = port.desk().bell.count();
            if port.flush(rings) || port.desk().is_dismissed() {
                return;
            }
            py.detach(|| port.desk().bell.wait(since, 1, Duration::ZERO, None));
        }
    }

    fn mark(&self, env: Option<usize>) {
        if let Self::Port { port, .. } = self {
            port.desk().mark(env);
        }
    }

    fn is_cancelled(&self, job: usize) -> bool {
        matches!(self, Self::Port { port, .. } if port.desk().is_cancelled(job as u64))
    }
}

#[pyclass(frozen, module = "paceline._core")]
pub struct Shard {
    envs: Py<PyList>,
    /// The index of the first env in the whole pool.
    first: usize,
    codec: Py<PyAny>,
    /// A semaphore that limits how many envs of the pool run at once.
    permits: Option<Py<PyAny>>,
    /// `None` until the envs are built and their spaces agreed.
    state: Mutex<Option<(Vec<Slot>, Py<Sheets>)>>,
}

#[pymethods]
impl Shard {
    #[new]
    fn new(envs: Py<PyList>, first: usize, codec: Py<PyAny>, permits: Option<Py<PyAny>>) -> Self {
        Self { envs, first, codec, permits, state: Mutex::new(None) }
    }

    /// `replaced` says that these envs stand in for ones that died mid-episode.
    fn attach(
        &self,
        sheets: Py<Sheets>,
        kinds: Vec<String>,
        autoreset: &str,
        statistics: bool,
        replaced: bool,
    ) -> PyResult<()> {
        let mode = autoreset.parse().map_err(to_python)?;
        let slots = kinds.into_iter().map(|kind| Slot::new(kind, mode, statistics, replaced));
        *lock(&self.state)? = Some((slots.collect::<PyResult<_>>()?, sheets));
        Ok(())
    }

    fn set_starts(&self, env: usize, payloads: Option<Py<PyList>>) -> PyResult<()> {
        self.with(|slots, _| {
            slots[env - self.first].set_starts(payloads);
            Ok(())
        })
    }

    fn snapshot<'py>(
        &self,
        py: Python<'py>,
        env: usize,
        undelivered: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let object = self.envs.bind(py).get_item(env - self.first)?;
        let snapshot =
            self.with(|slots, _| slots[env - self.first].snapshot(&object, env, undelivered));
        Ok(PyBytes::new(py, &snapshot?))
    }

    /// Serves jobs until dismissed, staying awake for `spin` seconds after each. `host` is called
    /// with each request.
    fn serve(
        &self,
        board: &Board,
        worker: usize,
        host: &Bound<'_, PyAny>,
        spin: f64,
    ) -> PyResult<()> {
        let (py, desk, spin) = (host.py(), board.0.desk(worker), Duration::from_secs_f64(spin));
        let mut outlet = Outlet::Port { port: Port::of_worker(board.0.clone(), worker), rings: 0 };
        while let Outlet::Port { port, .. } = &mut outlet {
            let since = desk.bell.count();
            if desk.is_dismissed() {
                break;
            }
            match port.receive() {
                Some(job) => self.work(job, host, &mut outlet)?,
                None if py.detach(|| desk.bell.wait(since, 1, spin, None)) => {}
                None => py.check_signals()?,
            }
        }
        Ok(())
    }
}

impl Shard {
    fn with<T>(&self, work: impl FnOnce(&mut [Slot], &Sheets) -> PyResult<T>) -> PyResult<T> {
        let mut state = lock(&self.state)?;
        let missing = || PyRuntimeError::new_err("the envs of this worker could not be built");
        let (slots, sheets) = state.as_mut().ok_or_else(missing)?;
        work(slots, sheets.get())
    }

    /// Does a job. What its envs raise is among the answers.
    pub fn work(&self, job: Vec<u8>, host: &Bound<'_, PyAny>, outlet: &mut Outlet) -> PyResult<()> {
        let py = host.py();
        let codec = self.codec.bind(py);
        let (parcel, loaded) = Parcel::open(job, codec);
        let mut input = parcel.cursor();
        let (task, job) = (Task::read(&mut input), input.word());
        let outcome = loaded.and_then(|()| {
            if task != Task::Request {
                return self.run(py, task, job, input, outlet);
            }
            let mut reply = answer(Answer::Reply, job, NO_ENV, 0);
            reply.object(&host.call1((input.value().to_python(py)?,))?);
            outlet.add(reply.seal(codec)?, 1);
            Ok(())
        });
        if let Err(error) = outcome {
            self.report(py, error, job, NO_ENV, outlet)?;
        }
        outlet.add(answer(Answer::Done, job, NO_ENV, 0).seal(codec)?, 0);
        outlet.flush(py);
        Ok(())
    }

    fn run(
        &self,
        py: Python<'_>,
        task: Task,
        job: usize,
        mut input: Cursor<'_>,
        outlet: &mut Outlet,
    ) -> PyResult<()> {
        let (sheet, envs) = (input.word(), self.envs.bind(py));
        // An env's step pushes this code out of the caches, so little is done between two steps.
        let mut orders = Vec::new();
        while !input.is_empty() {
            orders.push((input.word(), Order::read(&mut input), input.value().to_python(py)?));
        }
        let mut record_bytes = 0;
        self.with(|slots, sheets| {
            for (done, &(env, order, ref argument)) in orders.iter().enumerate() {
                if outlet.is_cancelled(job) {
                    break;
                }
                let local = env - self.first;
                let (slot, place) = (&mut slots[local], Place { envs, local, env, sheets, sheet });
                let mut record = answer(Answer::Record, job, env, record_bytes);
                let obeyed = self
                    .permitted(py, env, outlet, || slot.obey(place, order, argument, &mut record));
                match obeyed.and_then(|()| record.seal(self.codec.bind(py))) {
                    Ok(message) => {
                        record_bytes = message.len();
                        outlet.add(message, 1);
                    }
                    Err(error) => {
                        slot.invalidate();
                        if task == Task::Stream && !error.is_instance_of::<PyException>(py) {
                            return Err(error);
                        }
                        self.report(py, error, job, env, outlet)?;
                        if task == Task::Batch {
                            break;
                        }
                    }
                }
                if task == Task::Stream && done + 1 < orders.len() {
                    outlet.flush(py);
                }
            }
            Ok(())
        })
    }

    /// Runs `work` on an env, with the env marked as running and a permit held.
    fn permitted(
        &self,
        py: Python<'_>,
        env: usize,
        outlet: &Outlet,
        work: impl FnOnce() -> PyResult<()>,
    ) -> PyResult<()> {
        if let Some(permits) = &self.permits {
            permits.call_method0(py, intern!(py, "acquire"))?;
        }
        outlet.mark(Some(env));
        let outcome = work();
        outlet.mark(None);
        if let Some(permits) = &self.permits {
            permits.call_method0(py, intern!(py, "release"))?;
        }
        outcome
    }

    fn report(
        &self,
        py: Python<'_>,
        error: PyErr,
        job: usize,
        env: usize,
        outlet: &mut Outlet,
    ) -> PyResult<()> {
        let codec = self.codec.bind(py);
        let arguments = (error.into_value(py), (env != NO_ENV).then_some(env));
        let mut failure = answer(Answer::Failure, job, env, 0);
        failure.object(&codec.call_method1("failure", arguments)?);
        outlet.add(failure.seal(codec)?, URGENT);
        Ok(())
    }
}
