//! Python envs behind the core's autoreset state machine, for `paceline._backends.python` to drive.
//!
//! ```text
//! actions -> PythonEnvPool -> job -> Shard -> Slot -> env -> row of a sheet, and a record -> PythonEnvPool
//! ```
//!
//! A shard is a worker's run of envs. It is the same code in a process, on a thread or inline.

mod infos;
mod ledger;
mod messages;
mod numbers;
mod pool;
mod results;
mod shard;
mod sheets;
mod slot;
mod values;

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use paceline_python::errors::in_use;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Board>()?;
    module.add_class::<pool::PythonEnvPool>()?;
    module.add_class::<pool::Goal>()?;
    module.add_class::<shard::Shard>()?;
    module.add_class::<sheets::Sheets>()?;
    module.add_function(wrap_pyfunction!(results::retire_lent_sheets, module)?)?;
    module.add_function(wrap_pyfunction!(slot::open_snapshot, module)?)
}

/// The shared memory that carries a pool's messages.
#[pyclass(frozen, module = "paceline._core")]
struct Board(Arc<paceline_workers::Board>);

#[pymethods]
impl Board {
    #[new]
    fn new(workers: usize, fd: Option<i32>) -> PyResult<Self> {
        let file = fd.map(duplicate).transpose()?;
        Ok(Self(Arc::new(paceline_workers::Board::new(workers, file.as_ref())?)))
    }

    fn mark(&self, worker: usize, env: Option<usize>) {
        self.0.desk(worker).mark(env);
    }

    fn progress(&self, worker: usize) -> (u32, Option<usize>) {
        self.0.desk(worker).progress()
    }

    fn dismiss(&self, worker: usize) {
        self.0.desk(worker).dismiss();
    }

    #[cfg(unix)]
    fn follow(&self, worker: usize, parent: u32) -> PyResult<()> {
        Ok(self.0.clone().follow(worker, parent)?)
    }
}

#[cfg(unix)]
fn duplicate(fd: i32) -> std::io::Result<File> {
    assert!(fd >= 0, "a file descriptor is not negative");
    // SAFETY: the caller keeps the descriptor open during this call.
    Ok(unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?.into())
}

#[cfg(not(unix))]
fn duplicate(_fd: i32) -> std::io::Result<File> {
    Err(std::io::ErrorKind::Unsupported.into())
}

/// Never blocks: the holder may be running Python code, and need the GIL to finish.
fn lock<T>(mutex: &Mutex<T>) -> PyResult<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(in_use()),
    }
}

/// A function of a module of `paceline._backends.python`, imported once.
macro_rules! helper {
    ($py:expr, $module:literal, $name:literal) => {{
        static FUNCTION: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        FUNCTION.import($py, concat!("paceline._backends.python.", $module), $name)?
    }};
}
use helper;
