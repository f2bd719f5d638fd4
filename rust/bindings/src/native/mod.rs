//! `NativePool`: a batch of Rust envs, for `paceline._backends.native.backend.NativeVectorEnv` to drive.

mod actions;
mod results;

use std::sync::{Mutex, MutexGuard, TryLockError};

use numpy::PyArray1;
use paceline_core::{Engine, Error, Options, Seed, Value, Vector};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use self::actions::ActionBuffer;
use self::results::{Packer, Step};
use paceline_python::errors::{closed, detached, to_python};
use paceline_python::fork::ForkGuard;

const FAMILIES: [&[Engine]; 3] =
    [paceline_atari::ENGINES, paceline_classic::ENGINES, paceline_procgen::ENGINES];

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativePool>()
}

#[pyclass(frozen, module = "paceline._core")]
struct NativePool {
    /// `None` once closed.
    state: Mutex<Option<State>>,
    fork_guard: ForkGuard,
}

struct State {
    envs: Box<dyn Vector>,
    actions: ActionBuffer,
    packer: Packer,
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
        match self.state.try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(PyRuntimeError::new_err(
                "this vector env is in use by another thread; it serves one call at a time",
            )),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> PyResult<T>) -> PyResult<T> {
        work(self.lock()?.as_mut().ok_or_else(closed)?)
    }
}

#[pymethods]
impl NativePool {
    #[new]
    #[pyo3(signature = (
        engine, configs, choices, *, autoreset, threads, pin_from, batch_size, statistics, dense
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
    ) -> PyResult<Self> {
        let engine = FAMILIES.into_iter().flatten().find(|known| known.name == engine);
        let engine = engine.ok_or_else(|| PyValueError::new_err("unknown engine"))?;
        let autoreset = autoreset.parse().map_err(to_python)?;
        let options = Options { autoreset, threads, pin_from, batch_size, statistics };
        let envs =
            detached(py, |interrupt| (engine.build)(&configs, &choices, options, interrupt))?;
        let packer = Packer::new(py, envs.spec(), dense);
        let state = State { envs, actions: ActionBuffer::default(), packer };
        Ok(Self { state: Mutex::new(Some(state)), fork_guard: ForkGuard::here() })
    }

    fn reset<'py>(
        &self,
        py: Python<'py>,
        seeds: Seeds<'py>,
        mask: Option<Vec<bool>>,
        options: Vec<f64>,
    ) -> PyResult<Step<'py>> {
        let (seeds, mask) = (parse_seeds(seeds), mask.as_deref());
        self.with(|State { envs, packer, .. }| {
            let output = detached(py, |interrupt| envs.reset(&seeds, mask, &options, interrupt))?;
            packer.pack(py, output, mask)
        })
    }

    /// Returns `None`, having done nothing, if the actions need converting first.
    fn step<'py>(&self, actions: &Bound<'py, PyAny>) -> PyResult<Option<Step<'py>>> {
        let py = actions.py();
        self.with(|State { envs, actions: buffer, packer }| {
            let Some(actions) = buffer.take(actions, envs.spec().actions, envs.num_envs()) else {
                return Ok(None);
            };
            let output = if envs.is_brief() {
                Error::catching(|| envs.step(actions, &mut || false)).map_err(to_python)?
            } else {
                detached(py, |interrupt| envs.step(actions, interrupt))?
            };
            packer.pack(py, output, None).map(Some)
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
        self.with(|State { envs, .. }| {
            detached(py, |interrupt| envs.send_reset(&seeds, mask.as_deref(), &options, interrupt))
        })
    }

    /// Returns `False`, having done nothing, if the actions need converting first.
    fn send(&self, actions: &Bound<'_, PyAny>, env_ids: Vec<usize>) -> PyResult<bool> {
        self.with(|State { envs, actions: buffer, .. }| {
            let Some(actions) = buffer.take(actions, envs.spec().actions, env_ids.len()) else {
                return Ok(false);
            };
            Error::catching(|| envs.send(actions, &env_ids)).map(|()| true).map_err(to_python)
        })
    }

    fn recv<'py>(&self, py: Python<'py>) -> PyResult<Step<'py>> {
        self.with(|State { envs, packer, .. }| {
            packer.pack(py, detached(py, |interrupt| envs.recv(interrupt))?, None)
        })
    }

    fn started(&self, py: Python<'_>) -> PyResult<Vec<bool>> {
        self.with(|State { envs, .. }| detached(py, |interrupt| envs.started(interrupt)))
    }

    fn snapshot<'py>(
        &self,
        py: Python<'py>,
        env_ids: Vec<usize>,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        self.with(|State { envs, .. }| {
            let snapshots = detached(py, |interrupt| envs.snapshot(&env_ids, interrupt))?;
            Ok(snapshots.into_iter().map(|snapshot| PyBytes::new(py, &snapshot)).collect())
        })
    }

    fn restore<'py>(
        &self,
        py: Python<'py>,
        snapshots: Vec<Bound<'py, PyBytes>>,
        env_ids: Vec<usize>,
    ) -> PyResult<Step<'py>> {
        let snapshots = slices(&snapshots);
        self.with(|State { envs, packer, .. }| {
            let output = detached(py, |interrupt| envs.restore(&snapshots, &env_ids, interrupt))?;
            packer.pack(py, output, None)
        })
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
        let convert = |value| match value {
            Value::Int(number) => number.into_bound_py_any(py),
            Value::Float(number) => number.into_bound_py_any(py),
            Value::Floats(numbers) => Ok(PyArray1::from_vec(py, numbers).into_any()),
            Value::Bytes { shape, data } => {
                PyArray1::from_vec(py, data).call_method1("reshape", (shape,))
            }
        };
        values.into_iter().map(convert).collect()
    }

    fn set(&self, py: Python<'_>, name: &str, values: Vec<Vec<f64>>) -> PyResult<()> {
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
            std::mem::forget(std::mem::take(&mut self.state));
        }
    }
}
