//! Shared memory and wake-ups between processes.
