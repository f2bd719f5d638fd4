//! How a parent talks to its workers: messages through ring buffers in shared memory, and wake-ups
//! that cost no system call while the other side is awake. Nothing here takes a lock, so a worker
//! may be killed at any instant. Nothing here knows Python.

mod channel;
mod control;
mod event_count;
mod idle;
mod os;
mod region;
mod ring;

pub use channel::Channel;
pub use control::{ControlBlock, WorkerControl};
pub use event_count::{EventCount, URGENT};
pub use idle::IdleWait;
pub use os::{current_core, memory_file};
pub use region::{PAGE_ALIGNMENT, Region};
