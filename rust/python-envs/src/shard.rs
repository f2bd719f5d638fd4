//! A worker's run of envs, and the loop that serves the parent's jobs.

use std::sync::Mutex;
use std::time::Duration;

use paceline_python::errors::to_python;
use paceline_workers::{Channel, IdleWait, URGENT};
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use pyo3::{PyTraverseError, PyVisit};

use crate::global_random::GlobalGenerators;
use crate::message::{Cursor, Message};
use crate::outputs::{OutputPool, SCRATCH};
use crate::protocol::{Command, JobKind, NO_ENV, ReplyKind, begin_reply};
use crate::slot::{EnvContext, Slot};
use crate::{ControlBlock, Helpers, exit, lock};

/// Where a shard's replies go.
pub enum ReplySink {
    /// To the parent, on whose thread the shard runs.
    Inline(Vec<Vec<u8>>),
    Channel {
        channel: Channel,
        /// The events that the queued replies amount to.
        events: u32,
    },
}

impl ReplySink {
    /// `events` is how many of the replies that the parent waits for this one makes up.
    fn add(&mut self, message: Vec<u8>, events: u32) {
        match self {
            Self::Inline(messages) => messages.push(message),
            Self::Channel { channel, events: total } => {
                channel.queue(&message);
                *total = total.saturating_add(events).min(URGENT);
            }
        }
    }

    fn flush(&mut self, py: Python<'_>) {
        let Self::Channel { channel, events } = self else { return };
        let events = std::mem::take(events);
        loop {
            let since = channel.control().events.count();
            if channel.flush(events) || channel.control().should_stop() {
                return;
            }
            py.detach(|| channel.control().events.wait(since, 1, None));
        }
    }

    fn set_running(&self, env: Option<usize>) {
        if let Self::Channel { channel, .. } = self {
            channel.control().set_running(env);
        }
    }

    fn is_cancelled(&self, job: usize) -> bool {
        matches!(self, Self::Channel { channel, .. } if channel.control().is_cancelled(job as u64))
    }
}

#[pyclass(frozen, module = "paceline._core")]
pub struct Shard {
    envs: Py<PyList>,
    /// The index of the first env in the whole pool.
    first: usize,
    codec: Py<PyAny>,
    helpers: Helpers,
    /// A semaphore that limits how many envs of the pool run at once.
    permits: Option<Py<PyAny>>,
    /// Present in a worker process.
    generators: Option<Py<GlobalGenerators>>,
    /// `None` until the envs are built and their spaces agreed.
    state: Mutex<Option<(Vec<Slot>, Py<OutputPool>)>>,
}

#[pymethods]
impl Shard {
    /// An env leads back to its pool if its class is defined in the script that holds the pool.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.envs)?;
        visit.call(&self.helpers.load_state)?;
        visit.call(&self.helpers.writes_of)?;
        visit.call(&self.helpers.save_state)
    }

    #[new]
    fn new(
        envs: Py<PyList>,
        first: usize,
        codec: Py<PyAny>,
        helpers: Helpers,
        permits: Option<Py<PyAny>>,
        generators: Option<Py<GlobalGenerators>>,
    ) -> Self {
        Self { envs, first, codec, helpers, permits, generators, state: Mutex::new(None) }
    }

    /// `restarted` says that these envs replace ones that died with their worker.
    fn attach(
        &self,
        outputs: Py<OutputPool>,
        kinds: Vec<String>,
        autoreset: &str,
        statistics: bool,
        restarted: bool,
    ) -> PyResult<()> {
        let mode = autoreset.parse().map_err(to_python)?;
        let slots = kinds.into_iter().map(|kind| Slot::new(kind, mode, statistics, restarted));
        *lock(&self.state)? = Some((slots.collect::<PyResult<_>>()?, outputs));
        Ok(())
    }

    fn set_start_states(&self, env: usize, payloads: Option<Py<PyList>>) -> PyResult<()> {
        self.with(|slots, _| {
            slots[env - self.first].set_start_states(payloads);
            Ok(())
        })
    }

    fn snapshot<'py>(
        &self,
        py: Python<'py>,
        env: usize,
        undelivered: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let snapshot = self.with(|slots, outputs| {
            slots[env - self.first].snapshot(self.context(py, env, outputs, SCRATCH), undelivered)
        });
        Ok(PyBytes::new(py, &snapshot?))
    }

    fn header(&self, env: usize, undelivered: bool) -> PyResult<Vec<u8>> {
        self.with(|slots, _| Ok(slots[env - self.first].header(undelivered)))
    }

    fn inherit(&self, py: Python<'_>, env: usize, observation: Py<PyAny>) -> PyResult<()> {
        self.with(|slots, outputs| {
            slots[env - self.first].inherit(self.context(py, env, outputs, SCRATCH), observation)
        })
    }

    /// Serves jobs until told to stop. `worker` is called with each request. [`IdleWait`] explains
    /// `spin`, which is in seconds, and `home_core`.
    fn serve(
        &self,
        control: &ControlBlock,
        index: usize,
        worker: &Bound<'_, PyAny>,
        spin: f64,
        home_core: Option<usize>,
    ) -> PyResult<()> {
        exit::park_at_interpreter_exit();
        let (py, own) = (worker.py(), control.0.worker(index));
        let mut idle = IdleWait::new(Duration::from_secs_f64(spin), home_core);
        own.set_home_core(home_core);
        let channel = Channel::of_worker(control.0.clone(), index);
        let mut sink = ReplySink::Channel { channel, events: 0 };
        while let ReplySink::Channel { channel, .. } = &mut sink {
            let since = own.events.count();
            if own.should_stop() {
                break;
            }
            match channel.receive() {
                Some(job) => self.run_job(job, worker, &mut sink)?,
                None if py.detach(|| idle.wait(&own.events, since)) => {}
                None => py.check_signals()?,
            }
        }
        Ok(())
    }
}

impl Shard {
    fn with<T>(&self, work: impl FnOnce(&mut [Slot], &OutputPool) -> PyResult<T>) -> PyResult<T> {
        let mut state = lock(&self.state)?;
        let missing = || PyRuntimeError::new_err("the envs of this worker could not be built");
        let (slots, outputs) = state.as_mut().ok_or_else(missing)?;
        work(slots, outputs.get())
    }

    fn context<'a, 'py>(
        &'a self,
        py: Python<'py>,
        env: usize,
        outputs: &'a OutputPool,
        batch: usize,
    ) -> EnvContext<'a, 'py> {
        let (envs, helpers) = (self.envs.bind(py), &self.helpers);
        EnvContext { envs, local: env - self.first, env, outputs, batch, helpers }
    }

    /// What the job's envs raise is sent to the parent.
    pub fn run_job(
        &self,
        job: Vec<u8>,
        worker: &Bound<'_, PyAny>,
        sink: &mut ReplySink,
    ) -> PyResult<()> {
        let py = worker.py();
        let (codec, mut message) = (self.codec.bind(py), Message::from_bytes(job));
        let loaded = message.load_objects(codec);
        let mut input = message.cursor();
        let (kind, job) = (JobKind::read(&mut input), input.word());
        let outcome = loaded.and_then(|()| {
            if kind != JobKind::Call {
                return self.run_commands(py, kind, job, input, sink);
            }
            let mut reply = begin_reply(ReplyKind::Value, job, NO_ENV, 0);
            reply.object(&worker.call1((input.value().to_python(py)?,))?);
            sink.add(reply.encode(codec)?, 1);
            Ok(())
        });
        if let Err(error) = outcome {
            self.send_failure(py, error, job, NO_ENV, sink)?;
        }
        sink.add(begin_reply(ReplyKind::Done, job, NO_ENV, 0).encode(codec)?, 0);
        sink.flush(py);
        Ok(())
    }

    fn run_commands(
        &self,
        py: Python<'_>,
        kind: JobKind,
        job: usize,
        mut input: Cursor<'_>,
        sink: &mut ReplySink,
    ) -> PyResult<()> {
        let batch = input.word();
        // An env's step pushes this code out of the caches, so little is done between two steps.
        let mut commands = Vec::new();
        while !input.is_empty() {
            commands.push((input.word(), Command::read(&mut input), input.value().to_python(py)?));
        }
        let mut reply_bytes = 0;
        self.with(|slots, outputs| {
            for (done, &(env, command, ref argument)) in commands.iter().enumerate() {
                if sink.is_cancelled(job) {
                    break;
                }
                let context = self.context(py, env, outputs, batch);
                let slot = &mut slots[context.local];
                let mut reply = begin_reply(ReplyKind::EnvResult, job, env, reply_bytes);
                let execute = || slot.execute(context, command, argument, &mut reply);
                let executed = self.as_running(py, env, sink, execute);
                match executed.and_then(|()| reply.encode(self.codec.bind(py))) {
                    Ok(message) => {
                        reply_bytes = message.len();
                        sink.add(message, 1);
                    }
                    Err(error) => {
                        slot.invalidate();
                        if kind == JobKind::Stream && !error.is_instance_of::<PyException>(py) {
                            return Err(error);
                        }
                        self.send_failure(py, error, job, env, sink)?;
                        if kind == JobKind::Batch {
                            break;
                        }
                    }
                }
                if kind == JobKind::Stream && done + 1 < commands.len() {
                    sink.flush(py);
                }
            }
            Ok(())
        })
    }

    /// Runs `work` with the env's own global generators, a permit, and the env shown as running.
    fn as_running(
        &self,
        py: Python<'_>,
        env: usize,
        sink: &ReplySink,
        work: impl FnOnce() -> PyResult<()>,
    ) -> PyResult<()> {
        if let Some(generators) = &self.generators {
            generators.get().switch_to(py, env - self.first)?;
        }
        if let Some(permits) = &self.permits {
            permits.call_method0(py, intern!(py, "acquire"))?;
        }
        sink.set_running(Some(env));
        let outcome = work();
        sink.set_running(None);
        if let Some(permits) = &self.permits {
            permits.call_method0(py, intern!(py, "release"))?;
        }
        outcome
    }

    fn send_failure(
        &self,
        py: Python<'_>,
        error: PyErr,
        job: usize,
        env: usize,
        sink: &mut ReplySink,
    ) -> PyResult<()> {
        let codec = self.codec.bind(py);
        let arguments = (error.into_value(py), (env != NO_ENV).then_some(env));
        let mut failure = begin_reply(ReplyKind::Failure, job, env, 0);
        failure.object(&codec.call_method1("failure", arguments)?);
        sink.add(failure.encode(codec)?, URGENT);
        Ok(())
    }
}
