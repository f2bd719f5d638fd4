//! `NativePool`: a pool of Rust envs, which Python's native backend drives.

mod actions;
mod baselines;
mod packer;
mod sb3;
mod slot;
mod values;
mod xla;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Instant;

use paceline_core::output::{OutputBatch, OutputPool};
use paceline_core::pending::EnvStatus;
use paceline_core::{Actions, DynPool, DynSlot, Engine, Error, Options, ResetRequest, Seed};
use paceline_python::arrays::to_bytes;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use self::actions::ActionBuffer;
use self::packer::Packer;
pub(crate) use self::packer::Step;
pub(crate) use self::slot::NativeSlot;
use self::values::{parse_value, value_to_python};
use paceline_python::errors::{closed, detached, in_use, to_python};
use paceline_python::fork::ForkGuard;

const FAMILIES: &[&[Engine]] = &[
    paceline_atari::ENGINES,
    paceline_box2d::ENGINES,
    paceline_classic::ENGINES,
    paceline_mujoco::ENGINES,
    paceline_procgen::ENGINES,
    paceline_toy_text::ENGINES,
];

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(xla::xla_handlers, module)?)?;
    module.add_class::<baselines::BaselinesStep>()?;
    module.add_class::<sb3::Sb3Steps>()?;
    module.add_class::<NativeSlot>()?;
    module.add_class::<NativePool>()
}

#[pyclass(frozen, module = "paceline._core")]
pub(crate) struct NativePool {
    state: Arc<Shared>,
    fork_guard: ForkGuard,
    /// Once JAX has been given the pool: its id, and a function that waits for JAX's programs.
    xla: OnceLock<(u64, Py<PyAny>)>,
}

/// What Python and XLA's handlers both reach. It holds `None` once the pool is closed.
type Shared = Mutex<Option<State>>;

struct State {
    envs: Box<dyn DynPool>,
    actions: ActionBuffer,
    outputs: OutputPool,
    packer: Packer,
    xla_fields: Vec<xla::Field>,
}

#[inline]
fn lend(outputs: &OutputPool, envs: &dyn DynPool, rows: usize) -> PyResult<OutputBatch> {
    outputs.lend(envs.outputs(), rows).map_err(to_python)
}

#[inline]
fn step_all(
    py: Python<'_>,
    envs: &mut dyn DynPool,
    actions: Actions<'_>,
    outputs: &OutputPool,
) -> PyResult<OutputBatch> {
    let mut batch = lend(outputs, envs, envs.tracker().num_envs())?;
    let out = batch.destination();
    if envs.is_brief() {
        Error::catching(|| envs.step(actions, out, &mut || false)).map_err(to_python)?;
    } else {
        detached(py, |interrupt| envs.step(actions, out, interrupt))?;
    }
    Ok(batch)
}

type Seeds<'py> = Vec<Option<Bound<'py, PyBytes>>>;

/// Seeds arrive as little-endian bytes, because they may be of any size.
fn parse_seeds(seeds: Seeds<'_>) -> Vec<Option<Seed>> {
    seeds.iter().map(|seed| Some(Seed::from_le_bytes(seed.as_ref()?.as_bytes()))).collect()
}

fn slices<'a>(snapshots: &'a [Bound<'_, PyBytes>]) -> Vec<&'a [u8]> {
    snapshots.iter().map(|snapshot| snapshot.as_bytes()).collect()
}

impl NativePool {
    fn lock(&self) -> PyResult<MutexGuard<'_, Option<State>>> {
        self.fork_guard.check()?;
        self.lock_in_any_process()
    }

    fn lock_in_any_process(&self) -> PyResult<MutexGuard<'_, Option<State>>> {
        // JAX returns before its program has run, and this call must come after that program.
        if let Some((_, wait_for_jax)) = self.xla.get() {
            Python::attach(|py| wait_for_jax.call0(py))?;
        }
        match self.state.try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(in_use()),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> PyResult<T>) -> PyResult<T> {
        work(self.lock()?.as_mut().ok_or_else(closed)?)
    }

    /// Lends `work` an env that is not with a worker.
    fn with_slot<T>(
        &self,
        env: usize,
        work: impl FnOnce(&mut dyn DynSlot) -> PyResult<T>,
    ) -> PyResult<T> {
        let (mut state, mut work, mut result) = (self.lock_in_any_process()?, Some(work), None);
        let envs = &mut state.as_mut().ok_or_else(closed)?.envs;
        envs.with_slot(env, &mut |slot| result = work.take().map(|work| work(slot)))
            .map_err(to_python)?;
        result.expect("the pool has called `work`")
    }
}

#[pymethods]
impl NativePool {
    #[new]
    #[pyo3(signature = (
        engine, configs, choices, *, autoreset, threads, pin_from, batch_size, statistics, dense,
        episode_steps=false
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        py: Python<'_>,
        engine: &str,
        configs: Vec<String>,
        choices: Vec<usize>,
        autoreset: &str,
        threads: usize,
        pin_from: Option<usize>,
        batch_size: usize,
        statistics: bool,
        dense: bool,
        episode_steps: bool,
    ) -> PyResult<Self> {
        let engine = FAMILIES.iter().copied().flatten().find(|known| known.name == engine);
        let engine = engine.ok_or_else(|| PyValueError::new_err("unknown engine"))?;
        let autoreset = autoreset.parse().map_err(to_python)?;
        let options = Options {
            autoreset,
            threads,
            pin_from,
            batch_size,
            statistics,
            dense_infos: dense,
            episode_steps,
        };
        let envs =
            detached(py, |interrupt| (engine.build)(&configs, &choices, options, interrupt))?;
        let packer = Packer::new(py, envs.outputs(), dense);
        let xla_fields = xla::fields(envs.outputs(), batch_size);
        let state = State {
            envs,
            actions: ActionBuffer::default(),
            outputs: OutputPool::new(batch_size),
            packer,
            xla_fields,
        };
        Ok(Self {
            state: Arc::new(Mutex::new(Some(state))),
            fork_guard: ForkGuard::here(),
            xla: OnceLock::new(),
        })
    }

    fn reset<'py>(
        &self,
        py: Python<'py>,
        seeds: Seeds<'py>,
        mask: Option<Vec<bool>>,
        options: Vec<f64>,
    ) -> PyResult<Step<'py>> {
        let seeds = parse_seeds(seeds);
        let request = ResetRequest { seeds: &seeds, mask: mask.as_deref(), options: &options };
        self.with(|State { envs, outputs, packer, .. }| {
            let mut batch = lend(outputs, &**envs, envs.tracker().num_envs())?;
            detached(py, |interrupt| envs.reset(request, batch.destination(), interrupt))?;
            packer.pack(py, &**envs, batch, None)
        })
    }

    /// Returns `None`, having done nothing, if the actions need converting first.
    pub(crate) fn step<'py>(&self, actions: &Bound<'py, PyAny>) -> PyResult<Option<Step<'py>>> {
        let py = actions.py();
        self.with(|State { envs, actions: buffer, outputs, packer, .. }| {
            let rows = envs.tracker().num_envs();
            let Some(actions) = buffer.take(actions, envs.spec(0).actions, rows) else {
                return Ok(None);
            };
            let batch = step_all(py, &mut **envs, actions, outputs)?;
            packer.pack(py, &**envs, batch, None).map(Some)
        })
    }

    fn send_reset(
        &self,
        py: Python<'_>,
        seeds: Seeds<'_>,
        mask: Option<Vec<bool>>,
        options: Vec<f64>,
    ) -> PyResult<()> {
        let seeds = parse_seeds(seeds);
        let request = ResetRequest { seeds: &seeds, mask: mask.as_deref(), options: &options };
        self.with(|State { envs, .. }| {
            detached(py, |interrupt| envs.send_reset(request, interrupt))
        })
    }

    /// Returns `False`, having done nothing, if the actions or the ids need converting first.
    fn send(&self, actions: &Bound<'_, PyAny>, env_ids: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Some(env_ids) = actions::env_ids(env_ids) else { return Ok(false) };
        self.with(|State { envs, actions: buffer, .. }| {
            let Some(actions) = buffer.take(actions, envs.spec(0).actions, env_ids.len()) else {
                return Ok(false);
            };
            Error::catching(|| envs.send(actions, &env_ids)).map(|()| true).map_err(to_python)
        })
    }

    /// If it returns, it has added to `marks` the mark with which `redeliver` undoes it.
    #[pyo3(signature = (marks = None))]
    fn recv<'py>(&self, py: Python<'py>, marks: Option<Bound<'_, PyList>>) -> PyResult<Step<'py>> {
        self.with(|State { envs, packer, .. }| {
            let mark = envs.tracker().deliveries();
            let received = detached(py, |stop| envs.wait(stop).and_then(|_| envs.recv_batch()));
            received
                .and_then(|(batch, env_ids)| packer.pack(py, &**envs, batch, Some(&env_ids)))
                .and_then(|step| marks.map_or(Ok(()), |marks| marks.append(mark)).map(|()| step))
                .inspect_err(|_| envs.redeliver(mark))
        })
    }

    /// Waits until `recv` need not, or until `all` envs that were sent are done. Returns false if
    /// that takes more than `seconds`.
    #[pyo3(signature = (all, seconds = None))]
    fn wait(&self, py: Python<'_>, all: bool, seconds: Option<f64>) -> PyResult<bool> {
        let start = Instant::now();
        let is_late = || seconds.is_some_and(|limit| start.elapsed().as_secs_f64() > limit);
        self.with(|State { envs, .. }| {
            detached(py, |interrupt| {
                let stop = &mut || interrupt() || is_late();
                let waited = if all { envs.wait_for_all(stop) } else { envs.wait(stop).map(drop) };
                match waited {
                    Err(Error::Interrupted) if is_late() => Ok(false),
                    other => other.map(|()| true),
                }
            })
        })
    }

    /// Takes the envs whose results are ready off the queue. `rows` gives those results.
    fn take_ready(&self) -> PyResult<Vec<usize>> {
        self.with(|State { envs, .. }| envs.take_ready().map_err(to_python))
    }

    /// The latest results of some idle envs.
    fn rows<'py>(&self, py: Python<'py>, env_ids: Vec<usize>) -> PyResult<Step<'py>> {
        self.with(|State { envs, outputs, packer, .. }| {
            let mut batch = lend(outputs, &**envs, env_ids.len())?;
            detached(py, |_| envs.repeat_rows(&env_ids, batch.destination()))?;
            packer.pack(py, &**envs, batch, Some(&env_ids))
        })
    }

    /// Raises what `step_subset` would. Returns `False` if the actions need converting first.
    fn check_step(&self, actions: &Bound<'_, PyAny>, env_ids: Vec<usize>) -> PyResult<bool> {
        self.with(|State { envs, actions: buffer, .. }| {
            let actions = buffer.take(actions, envs.spec(0).actions, env_ids.len());
            let checked = actions.map(|actions| envs.check_step(actions, &env_ids));
            Ok(checked.transpose().map_err(to_python)?.is_some())
        })
    }

    /// As `step`, for some of the envs.
    fn step_subset<'py>(
        &self,
        actions: &Bound<'py, PyAny>,
        env_ids: Vec<usize>,
    ) -> PyResult<Option<Step<'py>>> {
        let py = actions.py();
        self.with(|State { envs, actions: buffer, outputs, packer, .. }| {
            let Some(actions) = buffer.take(actions, envs.spec(0).actions, env_ids.len()) else {
                return Ok(None);
            };
            let mut batch = lend(outputs, &**envs, env_ids.len())?;
            detached(py, |stop| envs.step_subset(actions, &env_ids, batch.destination(), stop))?;
            packer.pack(py, &**envs, batch, Some(&env_ids)).map(Some)
        })
    }

    /// A row for each of `env_ids`, of which those in `mask` are first reset, with no seed.
    fn reset_subset<'py>(
        &self,
        py: Python<'py>,
        mask: Vec<bool>,
        env_ids: Vec<usize>,
    ) -> PyResult<Step<'py>> {
        self.with(|State { envs, outputs, packer, .. }| {
            let mut batch = lend(outputs, &**envs, env_ids.len())?;
            detached(py, |stop| envs.reset_subset(&mask, &env_ids, batch.destination(), stop))?;
            packer.pack(py, &**envs, batch, Some(&env_ids))
        })
    }

    /// Replaces an idle env with a new one.
    fn replace(&self, env: usize, config: &str) -> PyResult<()> {
        self.with(|State { envs, .. }| envs.replace(env, config).map_err(to_python))
    }

    /// A mark for `redeliver`.
    fn deliveries(&self) -> PyResult<u64> {
        self.with(|State { envs, .. }| Ok(envs.tracker().deliveries()))
    }

    /// If a `recv` has returned since `mark`, makes the next one return the same batch.
    fn redeliver(&self, mark: u64) -> PyResult<()> {
        if let Some(state) = &mut *self.lock()? {
            state.envs.redeliver(mark);
        }
        Ok(())
    }

    /// The envs that `recv` returned last, whether to Python or to JAX.
    fn last_received(&self) -> PyResult<Vec<usize>> {
        self.with(|State { envs, .. }| Ok(envs.tracker().last_delivery().to_vec()))
    }

    fn set_last_received(&self, env_ids: Vec<usize>) -> PyResult<()> {
        self.with(|State { envs, .. }| envs.set_last_delivery(&env_ids).map_err(to_python))
    }

    /// The id that XLA's handlers take. Each later call from Python first calls `wait_for_jax`.
    /// `in_python` answers the compiled calls that need Python.
    fn xla_id(&self, wait_for_jax: Py<PyAny>, in_python: Py<PyAny>) -> u64 {
        self.xla.get_or_init(|| (xla::add_pool(&self.state, in_python), wait_for_jax)).0
    }

    /// The name, dtype and row shape of each array that XLA's `step` and `recv` return.
    fn xla_fields(&self) -> PyResult<Vec<(String, &'static str, Vec<usize>)>> {
        let describe = |f: &xla::Field| (f.name.clone(), f.dtype.name(), f.shape.clone());
        self.with(|State { xla_fields, .. }| Ok(xla_fields.iter().map(describe).collect()))
    }

    /// Whether each env has been reset, once none is in flight.
    fn started(&self, py: Python<'_>) -> PyResult<Vec<bool>> {
        self.with(|State { envs, .. }| {
            if envs.tracker().in_flight() > 0 {
                detached(py, |interrupt| envs.wait_for_all(interrupt))?;
            }
            let statuses = (0..envs.tracker().num_envs()).map(|env| envs.tracker().status(env));
            Ok(statuses.map(|status| status != EnvStatus::Unstarted).collect())
        })
    }

    /// The kind of snapshot that each env takes.
    fn kinds(&self) -> PyResult<Vec<String>> {
        self.with(|State { envs, .. }| {
            Ok((0..envs.tracker().num_envs()).map(|env| envs.spec(env).kind.clone()).collect())
        })
    }

    /// Each env's steps since its episode began.
    fn steps(&self) -> PyResult<Vec<u64>> {
        self.with(|State { envs, .. }| {
            let all = 0..envs.tracker().num_envs();
            all.map(|env| envs.episode_steps(env).map_err(to_python)).collect()
        })
    }

    /// Lets an env whose episode has ended be stepped on.
    fn reopen(&self, env: usize) -> PyResult<()> {
        self.with(|State { envs, .. }| envs.reopen(env).map_err(to_python))
    }

    fn snapshot<'py>(
        &self,
        py: Python<'py>,
        env_ids: Vec<usize>,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        self.with(|State { envs, .. }| {
            let snapshots = detached(py, |interrupt| envs.snapshot(&env_ids, interrupt))?;
            snapshots.into_iter().map(|snapshot| to_bytes(py, &snapshot)).collect()
        })
    }

    fn restore<'py>(
        &self,
        py: Python<'py>,
        snapshots: Vec<Bound<'py, PyBytes>>,
        env_ids: Vec<usize>,
    ) -> PyResult<Step<'py>> {
        let snapshots = slices(&snapshots);
        self.with(|State { envs, outputs, packer, .. }| {
            let mut batch = lend(outputs, &**envs, env_ids.len())?;
            let out = batch.destination();
            detached(py, |interrupt| envs.restore(&snapshots, &env_ids, out, interrupt))?;
            packer.pack(py, &**envs, batch, Some(&env_ids))
        })
    }

    /// Raises what `restore` would, without touching an env. Ids may repeat.
    fn check_snapshots(
        &self,
        py: Python<'_>,
        snapshots: Vec<Bound<'_, PyBytes>>,
        env_ids: Vec<usize>,
    ) -> PyResult<()> {
        let snapshots = slices(&snapshots);
        self.with(|State { envs, .. }| detached(py, |_| envs.check_snapshots(&snapshots, &env_ids)))
    }

    fn set_start_states(&self, py: Python<'_>, snapshots: Vec<Bound<'_, PyBytes>>) -> PyResult<()> {
        let snapshots = slices(&snapshots);
        self.with(|State { envs, .. }| {
            detached(py, |interrupt| envs.set_start_states(&snapshots, interrupt))
        })
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let values =
            self.with(|State { envs, .. }| detached(py, |interrupt| envs.get(name, interrupt)))?;
        values.into_iter().map(|value| value_to_python(py, value)).collect()
    }

    /// Takes a value for each env, or `None` to leave the env as it is.
    fn set(
        &self,
        py: Python<'_>,
        name: &str,
        values: Vec<Option<Bound<'_, PyAny>>>,
    ) -> PyResult<()> {
        let values = values.iter().map(|value| value.as_ref().map(parse_value).transpose());
        let values = values.collect::<PyResult<Vec<_>>>()?;
        self.with(|State { envs, .. }| detached(py, |interrupt| envs.set(name, &values, interrupt)))
    }

    /// Stops the threads and frees the envs. In a forked child it does nothing.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        if self.fork_guard.is_here() {
            let envs = self.lock()?.take().map(|state| state.envs);
            py.detach(|| drop(envs));
        }
        Ok(())
    }
}

impl Drop for NativePool {
    fn drop(&mut self) {
        if !self.fork_guard.is_here() {
            // The threads that dropping would wait for exist only in the parent.
            std::mem::forget(self.state.clone());
        }
    }
}
