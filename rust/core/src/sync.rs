//! The standard library's concurrency types, or loom's models of them under `--cfg loom`.

#[cfg(loom)]
pub(crate) use loom::{sync::*, thread};
#[cfg(not(loom))]
pub(crate) use std::{sync::*, thread};

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
