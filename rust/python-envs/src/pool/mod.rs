//! `PythonEnvPool`: the parent's side of a pool of Python envs. Its waits are short, and Python
//! checks on the workers between them.

mod dispatcher;
mod infos;
mod requests;
mod results;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use paceline_core::pending::PendingTracker;
use paceline_python::errors::{closed, to_python};
use paceline_workers::Channel;
use pyo3::prelude::*;
use pyo3::types::PyList;

use self::dispatcher::{Batch, Connection, Dispatcher, EnvCommand};
pub use self::results::unshare_lent_batches;
use self::results::{Extras, Step, StepBuilder};
use crate::message::Message;
use crate::numbers::{Kind, as_array, with_bytes};
use crate::outputs::{OutputPool, SCRATCH};
use crate::protocol::{Command, EnvResult, JobKind};
use crate::shard::{ReplySink, Shard};
use crate::{ControlBlock, Helpers, lock};

#[pyclass(frozen, module = "paceline._core")]
pub struct PythonEnvPool {
    /// `None` once closed.
    state: Mutex<Option<State>>,
}

struct State {
    dispatcher: Dispatcher,
    control: Option<Arc<paceline_workers::ControlBlock>>,
    /// How long a wait polls before it sleeps.
    spin: Duration,
    /// `None` until the spaces are known.
    builder: Option<StepBuilder>,
    /// The shape of one action, if actions are arrays.
    action_shape: Option<Vec<usize>>,
}

#[pyclass(frozen, eq, from_py_object, module = "paceline._core")]
#[derive(Clone, Copy, PartialEq)]
pub enum WaitFor {
    /// The results that `take_batch` returns.
    Batch,
    /// The results that `take_ready` returns.
    Ready,
    /// The values that `take_call_results` returns.
    Calls,
    /// The reply of every env that was sent a command.
    AllSent,
}

impl State {
    fn tracker(&mut self) -> &mut PendingTracker {
        &mut self.dispatcher.requests.tracker
    }

    /// Sends commands. The results of a batch go to `take_batch`, the others to `take_ready`.
    fn submit(
        &mut self,
        py: Python<'_>,
        kind: JobKind,
        commands: Vec<EnvCommand>,
        write_action: impl FnMut(usize, &mut Message) -> PyResult<()>,
    ) -> PyResult<()> {
        if kind == JobKind::Stream {
            let job = self.dispatcher.encode(py, (kind, SCRATCH), commands, write_action)?;
            self.dispatcher.send(job);
            return Ok(());
        }
        let is_restore = commands.first().is_none_or(|first| first.command == Command::Restore);
        let output = self.builder.as_mut().filter(|_| !is_restore).and_then(StepBuilder::lease);
        let envs = commands.iter().map(|c| c.env).collect();
        let moved = commands.iter().filter(|c| c.command != Command::Observe).map(|c| c.env);
        let (moved, number) = (moved.collect(), output.as_deref().copied().unwrap_or(SCRATCH));
        let job = self.dispatcher.encode(py, (kind, number), commands, write_action)?;
        self.dispatcher.batch = Some(Batch { job: job.job, envs, output, moved, is_restore });
        self.dispatcher.send(job);
        Ok(())
    }

    /// How many replies are still needed. A failure among them is raised, once.
    fn missing(&mut self, target: WaitFor) -> PyResult<usize> {
        let Dispatcher { requests, connections, background_failure, .. } = &mut self.dispatcher;
        let failed_call = |c: &mut Connection| c.call_result.take_if(|r| r.is_err())?.err();
        let failure = background_failure.take().or_else(|| match target {
            WaitFor::Batch => requests.batch_failure.take(),
            WaitFor::Ready => requests.stream_failure.take(),
            WaitFor::Calls => connections.iter_mut().find_map(failed_call),
            WaitFor::AllSent => None,
        });
        failure.map_or(Ok(()), Err)?;
        Ok(match target {
            WaitFor::Batch => requests.batch_missing,
            WaitFor::Ready => requests.tracker.missing().map_err(to_python)?,
            WaitFor::Calls => connections.iter().filter(|c| c.awaited_call.is_some()).count(),
            WaitFor::AllSent => requests.tracker.in_flight(),
        })
    }

    fn build_step<'py>(
        &self,
        py: Python<'py>,
        envs: &[usize],
        output: Option<results::BatchLease>,
        extras: Extras,
    ) -> PyResult<Step<'py>> {
        let read = |&env: &usize| EnvResult::read(self.dispatcher.requests.result(env));
        let results: Vec<_> = envs.iter().map(read).collect();
        let builder = self.builder.as_ref().expect("the pool is attached");
        builder.build(py, envs, &results, output, extras)
    }
}

impl PythonEnvPool {
    fn with<T>(&self, work: impl FnOnce(&mut State) -> PyResult<T>) -> PyResult<T> {
        work(lock(&self.state)?.as_mut().ok_or_else(closed)?)
    }

    /// As `with`, for a new call. An interrupt may have left the batch of an earlier one behind.
    fn afresh<T>(&self, work: impl FnOnce(&mut State) -> PyResult<T>) -> PyResult<T> {
        self.with(|state| {
            state.dispatcher.abandon_batch();
            work(state)
        })
    }
}

#[pymethods]
impl PythonEnvPool {
    /// Worker `w` has the envs from `bounds[w]` up to `bounds[w + 1]`. Without `control` there is
    /// one shard, whose jobs `run_inline` does.
    #[new]
    fn new(
        bounds: Vec<usize>,
        batch_size: usize,
        control: Option<&ControlBlock>,
        codec: Py<PyAny>,
        spin: f64,
    ) -> PyResult<Self> {
        let control = control.map(|control| control.0.clone());
        let connections = bounds.windows(2).enumerate().map(|(worker, ends)| Connection {
            envs: ends[0]..ends[1],
            channel: control.clone().map(|control| Channel::of_parent(control, worker)),
            ..Connection::default()
        });
        let num_envs = bounds.last().copied().unwrap_or(0);
        let tracker = PendingTracker::new(num_envs, batch_size).map_err(to_python)?;
        let dispatcher = Dispatcher::new(connections.collect(), tracker, codec);
        let spin = Duration::from_secs_f64(spin);
        let state = State { dispatcher, control, spin, builder: None, action_shape: None };
        Ok(Self { state: Mutex::new(Some(state)) })
    }

    /// With `lend`, a batch of all envs is returned in the very memory that they wrote.
    fn attach(
        &self,
        outputs: Py<OutputPool>,
        helpers: Helpers,
        action_shape: Option<Vec<usize>>,
        lend: bool,
        flat_infos: bool,
    ) -> PyResult<()> {
        self.with(|state| {
            let batch_size = state.tracker().batch_size();
            state.builder = Some(StepBuilder::new(outputs, helpers, batch_size, lend, flat_infos));
            state.action_shape = action_shape;
            Ok(())
        })
    }

    /// Steps `env_ids`, each on its own, or all envs as a batch. `actions` is a checked list if
    /// `split`. Otherwise, unless it is a plain array of the right shape, this returns `False`.
    fn step(
        &self,
        actions: &Bound<'_, PyAny>,
        env_ids: Option<Vec<usize>>,
        split: bool,
    ) -> PyResult<bool> {
        let py = actions.py();
        self.afresh(|state| {
            let kind = if env_ids.is_some() { JobKind::Stream } else { JobKind::Batch };
            let tracker = state.tracker();
            let envs = env_ids.unwrap_or_else(|| (0..tracker.num_envs()).collect());
            envs.iter().try_for_each(|&env| tracker.check_steppable(env)).map_err(to_python)?;
            let step = |&env| EnvCommand { env, command: Command::Step, argument: None };
            let commands = envs.iter().map(step).collect();
            if split {
                let list = actions.cast::<PyList>()?;
                state.submit(py, kind, commands, |row, out| out.value(&list.get_item(row)?))?;
                return Ok(true);
            }
            let Some((dtype, shape, bytes)) = rows(actions, envs.len(), &state.action_shape)?
            else {
                return Ok(false);
            };
            let width = bytes.len() / envs.len().max(1);
            state.submit(py, kind, commands, |row, out| {
                let shape = (!shape.is_empty()).then_some(&shape[..]);
                out.numbers(dtype, shape, &bytes[row * width..][..width]);
                Ok(())
            })?;
            Ok(true)
        })
    }

    /// `starts` has each env's seed and options, or `None` to leave the env alone. A reset of all
    /// envs drops what is on its way; a masked one needs its envs idle.
    fn reset(
        &self,
        py: Python<'_>,
        starts: Vec<Option<Py<PyAny>>>,
        masked: bool,
        stream: bool,
    ) -> PyResult<()> {
        self.afresh(|state| {
            let (tracker, mut commands) = (state.tracker(), Vec::new());
            for (env, argument) in starts.into_iter().enumerate() {
                let command = if argument.is_some() { Command::Reset } else { Command::Observe };
                if command == Command::Observe && stream {
                    continue;
                }
                if masked {
                    tracker.check_idle(env).map_err(to_python)?;
                }
                if command == Command::Observe {
                    tracker.check_started(env).map_err(to_python)?;
                }
                let argument = argument.or_else(|| Some(py.None()));
                commands.push(EnvCommand { env, command, argument });
            }
            let kind = if stream { JobKind::Stream } else { JobKind::Batch };
            state.submit(py, kind, commands, |_, _| Ok(()))?;
            state.dispatcher.requests.stream_failure.take_if(|_| !masked);
            Ok(())
        })
    }

    /// The snapshots have been checked by `open_snapshot`.
    fn restore(&self, py: Python<'_>, snapshots: Vec<(usize, Py<PyAny>)>) -> PyResult<()> {
        let restore =
            |(env, bytes)| EnvCommand { env, command: Command::Restore, argument: Some(bytes) };
        let commands = snapshots.into_iter().map(restore).collect();
        self.afresh(|state| state.submit(py, JobKind::Batch, commands, |_, _| Ok(())))
    }

    /// Sends each of these workers a request for its Python object. Unless they are `awaited`,
    /// the values are dropped, and a failure is raised by whichever wait comes next.
    fn call(&self, requests: Vec<(usize, Bound<'_, PyAny>)>, awaited: bool) -> PyResult<()> {
        self.with(|state| state.dispatcher.call(&requests, awaited))
    }

    /// Does the jobs of the shard that runs in the caller's own thread.
    fn run_inline(&self, shard: &Shard, worker: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = worker.py();
        let jobs =
            self.with(|s| Ok(std::mem::take(&mut s.dispatcher.connections[0].inline_jobs)))?;
        let mut sink = ReplySink::Inline(Vec::new());
        let ran = jobs.into_iter().try_for_each(|job| shard.run_job(job, worker, &mut sink));
        self.with(|State { dispatcher, .. }| {
            if let ReplySink::Inline(replies) = sink {
                replies.into_iter().for_each(|reply| dispatcher.receive(py, 0, reply));
            }
            if let Err(error) = &ran {
                dispatcher.keep_interrupt(py, error);
                // Nothing else will reply to the commands that are left.
                let requests = &mut dispatcher.requests;
                for env in 0..requests.tracker.num_envs() {
                    if let Some(job) = requests.in_flight(env).map(|request| request.job) {
                        requests.complete(env, job, Err(error.clone_ref(py)));
                    }
                }
            }
            dispatcher.raise_interrupt(py).and(ran)
        })
    }

    /// Returns `True` once `target` is there, or `False` after `seconds` or a signal.
    fn wait(&self, py: Python<'_>, target: WaitFor, seconds: f64) -> PyResult<bool> {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        self.with(|state| {
            loop {
                let since = state.control.as_ref().map(|control| control.parent_events().count());
                state.dispatcher.poll(py);
                state.dispatcher.raise_interrupt(py)?;
                let missing = state.missing(target)?;
                let (Some(control), Some(since), 1..) = (&state.control, since, missing) else {
                    return Ok(missing == 0);
                };
                let (left, spin) = (deadline.saturating_duration_since(Instant::now()), state.spin);
                let wanted = u32::try_from(missing).unwrap_or(u32::MAX);
                let events = control.parent_events();
                let wait =
                    || events.spin(since, wanted, spin) || events.wait(since, wanted, Some(left));
                if left.is_zero() || !py.detach(wait) {
                    return Ok(false);
                }
            }
        })
    }

    fn take_batch<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        self.with(|state| {
            let Batch { envs, output, is_restore, .. } =
                state.dispatcher.batch.take().expect("a batch has been sent");
            let extras = Extras { env_id: is_restore, endings: !is_restore };
            let step = state.build_step(py, &envs, output, extras);
            let requests = &mut state.dispatcher.requests;
            if step.is_err() {
                envs.iter().for_each(|&env| requests.tracker.fail(env));
            } else if is_restore {
                for env in envs {
                    let outcome = EnvResult::read(requests.result(env)).outcome;
                    if outcome.undelivered {
                        requests.tracker.complete(env, outcome.status);
                    }
                }
            }
            step
        })
    }

    fn take_ready<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        self.with(|state| {
            let envs = state.tracker().deliver().map_err(to_python)?;
            state.build_step(py, &envs, None, Extras { env_id: true, endings: true })
        })
    }

    /// A mark for `redeliver`.
    fn deliveries(&self) -> PyResult<u64> {
        self.with(|state| Ok(state.tracker().deliveries()))
    }

    /// Undoes the last `take_ready`, if it came after `mark`.
    fn redeliver(&self, mark: u64) -> PyResult<()> {
        lock(&self.state)?.iter_mut().for_each(|state| state.tracker().redeliver(mark));
        Ok(())
    }

    /// The values of the workers that were called, in the workers' order.
    fn take_call_results(&self) -> PyResult<Vec<Py<PyAny>>> {
        self.with(|state| {
            state.dispatcher.connections.iter_mut().filter_map(|c| c.call_result.take()).collect()
        })
    }

    /// Gives up the batch, whose envs then need a reset, and stops awaiting calls.
    fn abandon(&self) -> PyResult<()> {
        if let Some(State { dispatcher, .. }) = &mut *lock(&self.state)? {
            dispatcher.abandon_batch();
            for connection in &mut dispatcher.connections {
                (connection.awaited_call, connection.call_result) = (None, None);
            }
        }
        Ok(())
    }

    /// The envs that have been reset.
    fn started(&self) -> PyResult<Vec<usize>> {
        self.afresh(|state| {
            let tracker = state.tracker();
            Ok((0..tracker.num_envs()).filter(|&env| tracker.check_started(env).is_ok()).collect())
        })
    }

    /// Whether each of these envs, which must have been reset, has a result to deliver.
    fn undelivered(&self, env_ids: Vec<usize>) -> PyResult<Vec<bool>> {
        self.afresh(|state| {
            let tracker = state.tracker();
            env_ids.iter().try_for_each(|&env| tracker.check_started(env)).map_err(to_python)?;
            Ok(env_ids.iter().map(|&env| tracker.is_pending(env)).collect())
        })
    }

    /// The workers that have work left, wanted or not.
    fn busy(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.with(|State { dispatcher, .. }| {
            dispatcher.poll(py);
            let workers = dispatcher.connections.iter().enumerate();
            Ok(workers.filter(|(_, c)| c.open_jobs > 0).map(|(worker, _)| worker).collect())
        })
    }

    /// Forgets a worker process that has ended. Returns whether any of its envs ever gave a result,
    /// and whether a call of it was awaited.
    fn reap(&self, py: Python<'_>, worker: usize) -> PyResult<(bool, bool)> {
        self.with(|State { dispatcher, .. }| {
            dispatcher.poll(py);
            let connection = &mut dispatcher.connections[worker];
            if let Some(channel) = &mut connection.channel {
                // SAFETY: this is the parent's end, and the caller has seen the process end.
                unsafe { channel.clear() };
            }
            connection.open_jobs = 0;
            connection.background_calls.clear();
            Ok((std::mem::take(&mut connection.gave_result), connection.awaited_call.is_some()))
        })
    }

    fn resend(&self, py: Python<'_>, worker: usize) -> PyResult<()> {
        self.with(|state| state.dispatcher.resend(py, worker))
    }

    fn close(&self) -> PyResult<()> {
        let state = lock(&self.state)?.take();
        drop(state);
        Ok(())
    }
}

/// The dtype of an array of actions, the shape of one, and the bytes of all.
type Rows = (Kind, Vec<usize>, Vec<u8>);

fn rows(
    actions: &Bound<'_, PyAny>,
    count: usize,
    shape: &Option<Vec<usize>>,
) -> PyResult<Option<Rows>> {
    let (Some(_), Some(shape)) = (as_array(actions), shape) else { return Ok(None) };
    let copy = with_bytes(actions, |kind, given, bytes| {
        let fits = given?.split_first() == Some((&count, shape));
        fits.then(|| (kind, shape.clone(), bytes.to_vec()))
    });
    Ok(copy?.flatten())
}
