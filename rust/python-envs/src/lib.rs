//! Python envs behind the core's autoreset state machine, for `paceline._backends.python` to drive.
//!
//! A [`shard::Shard`] is one worker's run of envs. It is the same code in a process, on a thread or
//! in the caller's own thread. One step takes this path:
//!
//! 1. `PythonEnvPool` sends each shard a job: a message with a command and an action for each env.
//! 2. The shard runs each command on that env's `Slot`. The observation goes straight into the
//!    env's row of an `OutputPool`, and the reward, flags and info go back in a message.
//! 3. The pool returns the rows as arrays, and merges the infos.

mod exit;
mod global_random;
mod message;
mod numbers;
mod outputs;
mod pool;
mod protocol;
mod shard;
mod slot;
mod writes;

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use paceline_python::errors::in_use;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ControlBlock>()?;
    module.add_class::<global_random::GlobalGenerators>()?;
    module.add_class::<outputs::OutputPool>()?;
    module.add_class::<pool::PythonEnvPool>()?;
    module.add_class::<pool::WaitFor>()?;
    module.add_class::<shard::Shard>()?;
    module.add_class::<writes::Writes>()?;
    module.add_function(wrap_pyfunction!(memory_file, module)?)?;
    module.add_function(wrap_pyfunction!(pool::unshare_lent_batches, module)?)?;
    module.add_function(wrap_pyfunction!(slot::open_snapshot, module)?)
}

/// The Python functions that handle unusual values and the envs' saved state. They are the
/// attributes of an object that the caller hands in.
#[derive(FromPyObject)]
pub struct Helpers {
    detached: Py<PyAny>,
    detached_view: Py<PyAny>,
    info_column: Py<PyAny>,
    info_dict: Py<PyAny>,
    load_state: Py<PyAny>,
    observation_bytes: Py<PyAny>,
    reward: Py<PyAny>,
    save_state: Py<PyAny>,
    /// Before gymnasium 1.0, `reset` is not given a seed or options that are `None`.
    omits_none: bool,
    seed_env: Py<PyAny>,
    /// Gives the `Writes` of an env that a program can reach between its steps, or `None`.
    writes_of: Py<PyAny>,
}

/// The shared memory that carries a pool's messages.
#[pyclass(frozen, module = "paceline._core")]
struct ControlBlock(Arc<paceline_workers::ControlBlock>);

#[pymethods]
impl ControlBlock {
    #[new]
    fn new(workers: usize, fd: Option<i32>) -> PyResult<Self> {
        let file = fd.map(duplicate).transpose()?;
        Ok(Self(Arc::new(paceline_workers::ControlBlock::new(workers, file)?)))
    }

    fn set_running(&self, worker: usize, env: Option<usize>) {
        self.0.worker(worker).set_running(env);
    }

    fn progress(&self, worker: usize) -> (u32, Option<usize>) {
        self.0.worker(worker).progress()
    }

    fn request_stop(&self, worker: usize) {
        self.0.worker(worker).request_stop();
    }

    fn exit_with_parent(&self, worker: usize, parent: u32) -> PyResult<()> {
        Ok(self.0.clone().exit_with_parent(worker, parent)?)
    }
}

/// The descriptor, or on Windows the handle, of a new file that has no name.
#[pyfunction]
fn memory_file() -> PyResult<i32> {
    Ok(paceline_workers::into_raw(paceline_workers::shared_file()?))
}

fn duplicate(fd: i32) -> std::io::Result<File> {
    // SAFETY: the caller keeps the file open during this call.
    unsafe { paceline_workers::duplicate(fd) }
}

/// Never blocks: the holder may be running Python code, and need the GIL to finish.
fn lock<T>(mutex: &Mutex<T>) -> PyResult<MutexGuard<'_, T>> {
    exit::park_at_interpreter_exit();
    match mutex.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(in_use()),
    }
}
