//! How a parent talks to its workers: messages through ring buffers in shared memory, and wake-ups
//! that cost no system call while the other side is awake. Nothing here takes a lock, so a worker
//! may be killed at any instant. Nothing here knows Python.

mod channel;
mod control;
mod event_count;
mod futex;
mod idle;
mod os;
mod region;
mod ring;

/// The standard library's atomics, or loom's models of them under `--cfg loom`.
mod sync {
    #[cfg(not(loom))]
    pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

    #[cfg(loom)]
    pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
}

pub use channel::Channel;
pub use control::{ControlBlock, WorkerControl};
pub use event_count::{EventCount, URGENT};
pub use idle::IdleWait;
pub use os::{current_core, duplicate, into_raw, shared_file};
pub use region::{PAGE_ALIGNMENT, Region};
#[cfg(loom)]
pub use ring::Ring;
