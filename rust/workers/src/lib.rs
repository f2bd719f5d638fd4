//! How a parent talks to its workers: messages through rings in shared memory, and wake-ups that
//! cost no system call while the other side is awake. Nothing here takes a lock, so a worker may
//! be killed at any instant. Nothing here knows Python.

mod bell;
mod board;
mod os;
mod port;
mod region;
mod ring;

pub use bell::{Bell, URGENT};
pub use board::{Board, Desk};
pub use port::Port;
pub use region::Region;
