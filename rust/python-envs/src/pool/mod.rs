//! `PythonEnvPool`: the parent's side of a pool of Python envs. Its waits are short, and Python watches
//! the workers between them.

mod traffic;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use paceline_workers::Port;
use pyo3::prelude::*;
use pyo3::types::PyList;

use self::traffic::{Batch, Item, Link, Traffic};
use super::messages::{Order, Record, Standing, Task};
use super::numbers::{Kind, as_array, with_bytes};
use super::results::{Extras, Packer, Step};
use super::shard::{Outlet, Shard};
use super::sheets::{HOME, Sheets};
use super::values::Parcel;
use super::{Board, lock};
use paceline_python::errors::{closed, to_python};

#[pyclass(frozen, module = "paceline._core")]
pub struct PythonEnvPool {
    /// `None` once closed.
    state: Mutex<Option<State>>,
}

struct State {
    traffic: Traffic,
    board: Option<Arc<paceline_workers::Board>>,
    /// How long to stay awake in a wait.
    spin: Duration,
    /// `None` until the spaces are known.
    packer: Option<Packer>,
    /// The shape of one action, if actions are arrays.
    action_shape: Option<Vec<usize>>,
}

/// What a wait is for.
#[pyclass(frozen, eq, from_py_object, module = "paceline._core")]
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// The results that `take_batch` returns.
    Batch,
    /// The results that `take_ready` returns.
    Ready,
    /// The replies that `take_replies` returns.
    Replies,
    /// The answer of every env that was sent an order.
    Landed,
}

impl State {
    fn packer(&mut self) -> &mut Packer {
        self.packer.as_mut().expect("the pool is attached")
    }

    fn all(&self) -> std::ops::Range<usize> {
        0..self.traffic.ledger.entries.len()
    }

    /// Sends orders. Those of a batch are returned by `take_batch`, the others by `take_ready`.
    fn post(
        &mut self,
        py: Python<'_>,
        task: Task,
        items: Vec<Item>,
        action: impl FnMut(usize, &mut Parcel) -> PyResult<()>,
    ) -> PyResult<()> {
        if task == Task::Stream {
            let draft = self.traffic.draft(py, (task, HOME), items, action)?;
            self.traffic.send(draft);
            return Ok(());
        }
        let is_restore = items.first().is_none_or(|item| item.order == Order::Restore);
        let sheet = if is_restore { None } else { self.packer().lend() };
        let envs = items.iter().map(|item| item.env).collect();
        let moved = items.iter().filter(|item| item.order != Order::Show).map(|i| i.env).collect();
        let number = sheet.as_deref().copied().unwrap_or(HOME);
        let draft = self.traffic.draft(py, (task, number), items, action)?;
        self.traffic.batch = Some(Batch { job: draft.job, envs, sheet, moved, is_restore });
        self.traffic.send(draft);
        Ok(())
    }

    /// How many answers `goal` still needs. A failure that it depends on is raised, once.
    fn missing(&mut self, goal: Goal) -> PyResult<usize> {
        let batch_size = self.packer.as_ref().map_or(0, |packer| packer.batch_size);
        let Traffic { ledger, links, setup_failure, .. } = &mut self.traffic;
        let failure = setup_failure.take().or_else(|| match goal {
            Goal::Batch => ledger.batch_failure.take(),
            Goal::Ready => ledger.stream_failure.take(),
            Goal::Replies => links.iter_mut().find_map(|l| l.reply.take_if(|r| r.is_err())?.err()),
            Goal::Landed => None,
        });
        failure.map_or(Ok(()), Err)?;
        Ok(match goal {
            Goal::Batch => ledger.batch_missing,
            Goal::Ready => {
                ledger.wanted(batch_size).map_err(to_python)?.saturating_sub(ledger.ready.len())
            }
            Goal::Replies => links.iter().filter(|link| link.asked.is_some()).count(),
            Goal::Landed => ledger.streaming,
        })
    }
}

impl PythonEnvPool {
    fn with<T>(&self, work: impl FnOnce(&mut State) -> PyResult<T>) -> PyResult<T> {
        work(lock(&self.state)?.as_mut().ok_or_else(closed)?)
    }
}

#[pymethods]
impl PythonEnvPool {
    /// Worker `w` has the envs from `bounds[w]` up to `bounds[w + 1]`. Without a board there is
    /// one shard, which `run` runs.
    #[new]
    fn new(bounds: Vec<usize>, board: Option<&Board>, codec: Py<PyAny>, spin: f64) -> Self {
        let board = board.map(|board| board.0.clone());
        let links = bounds.windows(2).enumerate().map(|(worker, ends)| {
            Link::new(ends[0]..ends[1], board.clone().map(|board| Port::of_parent(board, worker)))
        });
        let (traffic, spin) = (Traffic::new(links.collect(), codec), Duration::from_secs_f64(spin));
        let state = State { traffic, board, spin, packer: None, action_shape: None };
        Self { state: Mutex::new(Some(state)) }
    }

    /// With `lend`, a batch of all envs is returned in the very sheet that they wrote.
    fn attach(
        &self,
        sheets: Py<Sheets>,
        action_shape: Option<Vec<usize>>,
        batch_size: usize,
        lend: bool,
    ) -> PyResult<()> {
        self.with(|state| {
            state.packer = Some(Packer::new(sheets, batch_size, lend));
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
        self.with(|state| {
            let task = if env_ids.is_some() { Task::Stream } else { Task::Batch };
            let envs = env_ids.unwrap_or_else(|| state.all().collect());
            let ledger = &state.traffic.ledger;
            envs.iter().try_for_each(|&env| ledger.check_steppable(env)).map_err(to_python)?;
            let items = envs.iter().map(|&env| Item { env, order: Order::Step, argument: None });
            if split {
                let list = actions.cast::<PyList>()?;
                state
                    .post(py, task, items.collect(), |row, out| out.value(&list.get_item(row)?))?;
                return Ok(true);
            }
            let Some((kind, shape, bytes)) = rows(actions, envs.len(), &state.action_shape)? else {
                return Ok(false);
            };
            let width = bytes.len() / envs.len().max(1);
            state.post(py, task, items.collect(), |row, out| {
                let shape = (!shape.is_empty()).then_some(&shape[..]);
                out.numbers(kind, shape, &bytes[row * width..][..width]);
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
        self.with(|state| {
            let (ledger, mut items) = (&mut state.traffic.ledger, Vec::new());
            for (env, argument) in starts.into_iter().enumerate() {
                let order = if argument.is_some() { Order::Reset } else { Order::Show };
                if order == Order::Show && stream {
                    continue;
                }
                if masked {
                    ledger.check_idle(env).map_err(to_python)?;
                }
                if order == Order::Show {
                    ledger.check_started(env).map_err(to_python)?;
                }
                items.push(Item { env, order, argument: argument.or_else(|| Some(py.None())) });
            }
            state.post(
                py,
                if stream { Task::Stream } else { Task::Batch },
                items,
                |_, _| Ok(()),
            )?;
            state.traffic.ledger.stream_failure.take_if(|_| !masked);
            Ok(())
        })
    }

    /// The snapshots have been checked by `open_snapshot`.
    fn restore(&self, py: Python<'_>, snapshots: Vec<(usize, Py<PyAny>)>) -> PyResult<()> {
        let item = |(env, snapshot)| Item { env, order: Order::Restore, argument: Some(snapshot) };
        let items = snapshots.into_iter().map(item).collect();
        self.with(|state| state.post(py, Task::Batch, items, |_, _| Ok(())))
    }

    /// Sends requests to the workers' hosts. Replies that are not `wanted` are dropped.
    fn request(&self, requests: Vec<(usize, Bound<'_, PyAny>)>, wanted: bool) -> PyResult<()> {
        self.with(|state| state.traffic.request(&requests, wanted))
    }

    /// Does the jobs of the inline shard.
    fn run(&self, shard: &Shard, host: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = host.py();
        let jobs = self.with(|state| Ok(std::mem::take(&mut state.traffic.links[0].inline)))?;
        let mut outlet = Outlet::Inline(Vec::new());
        let worked = jobs.into_iter().try_for_each(|job| shard.work(job, host, &mut outlet));
        self.with(|State { traffic, .. }| {
            if let Outlet::Inline(answers) = outlet {
                answers.into_iter().for_each(|answer| traffic.receive(py, 0, answer));
            }
            if let Err(error) = &worked {
                traffic.keep_interrupt(py, error);
                // Nothing else will answer the orders that are left.
                for env in 0..traffic.ledger.entries.len() {
                    if let Some(job) = traffic.ledger.entries[env].flight.as_ref().map(|f| f.job) {
                        traffic.ledger.land(env, job, Err(error.clone_ref(py)));
                    }
                }
            }
            traffic.raise_interrupt(py).and(worked)
        })
    }

    /// Returns `True` once `goal` is reached, or `False` after `seconds` or a signal.
    fn wait(&self, py: Python<'_>, goal: Goal, seconds: f64) -> PyResult<bool> {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        self.with(|state| {
            loop {
                let since = state.board.as_ref().map(|board| board.bell().count());
                state.traffic.pump(py);
                state.traffic.raise_interrupt(py)?;
                let missing = state.missing(goal)?;
                let (Some(board), Some(since), 1..) = (&state.board, since, missing) else {
                    return Ok(missing == 0);
                };
                let (left, spin) = (deadline.saturating_duration_since(Instant::now()), state.spin);
                let wanted = u32::try_from(missing).unwrap_or(u32::MAX);
                if left.is_zero()
                    || !py.detach(|| board.bell().wait(since, wanted, spin, Some(left)))
                {
                    return Ok(false);
                }
            }
        })
    }

    fn take_batch<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        self.with(|state| {
            let batch = state.traffic.batch.take().expect("a batch has been sent");
            let records = state.traffic.ledger.take_records(&batch.envs);
            let extras = Extras { env_id: batch.is_restore, endings: !batch.is_restore };
            let step = state.packer().pack(py, &batch.envs, &records, batch.sheet, extras);
            let ledger = &mut state.traffic.ledger;
            for (&env, record) in batch.envs.iter().zip(records) {
                if step.is_err() {
                    ledger.entries[env].standing = Standing::Unstarted;
                } else if batch.is_restore && Record::read(&record).outcome.undelivered {
                    ledger.entries[env].record = Some(record);
                    ledger.ready.push_back(env);
                }
            }
            step
        })
    }

    fn take_ready<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        self.with(|state| {
            let batch_size = state.packer().batch_size;
            let ledger = &mut state.traffic.ledger;
            let envs = ledger.deliver(batch_size).map_err(to_python)?;
            let records = ledger.take_records(&envs);
            state.packer().pack(py, &envs, &records, None, Extras { env_id: true, endings: true })
        })
    }

    /// The replies of the workers that were asked, in the workers' order.
    fn take_replies(&self) -> PyResult<Vec<Py<PyAny>>> {
        self.with(|state| state.traffic.links.iter_mut().filter_map(|l| l.reply.take()).collect())
    }

    fn abandon(&self) -> PyResult<()> {
        lock(&self.state)?.iter_mut().for_each(|state| state.traffic.abandon());
        Ok(())
    }

    /// The envs that have been reset.
    fn started(&self) -> PyResult<Vec<usize>> {
        self.with(|s| {
            Ok(s.all().filter(|&env| s.traffic.ledger.check_started(env).is_ok()).collect())
        })
    }

    /// Whether each of these envs, which must have been reset, has a result to deliver.
    fn undelivered(&self, env_ids: Vec<usize>) -> PyResult<Vec<bool>> {
        self.with(|State { traffic: Traffic { ledger, .. }, .. }| {
            env_ids.iter().try_for_each(|&env| ledger.check_started(env)).map_err(to_python)?;
            Ok(env_ids.iter().map(|&env| ledger.check_idle(env).is_err()).collect())
        })
    }

    /// The workers that have work left, wanted or not.
    fn busy(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.with(|State { traffic, .. }| {
            traffic.pump(py);
            Ok((0..traffic.links.len()).filter(|&w| traffic.links[w].open_jobs > 0).collect())
        })
    }

    /// Forgets a worker process that has ended. Returns whether any of its envs ever answered, and
    /// whether it owed a reply.
    fn reap(&self, py: Python<'_>, worker: usize) -> PyResult<(bool, bool)> {
        self.with(|State { traffic, .. }| {
            traffic.pump(py);
            let link = &mut traffic.links[worker];
            if let Some(port) = &mut link.port {
                // SAFETY: this is the parent's port, and the caller has seen the process end.
                unsafe { port.clear() };
            }
            link.open_jobs = 0;
            link.notices.clear();
            Ok((std::mem::take(&mut link.productive), link.asked.is_some()))
        })
    }

    fn resend(&self, py: Python<'_>, worker: usize) -> PyResult<()> {
        self.with(|state| state.traffic.resend(py, worker))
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
