//! Waiting for a condition: spin briefly, then sleep.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use crate::sync::atomic::{AtomicUsize, Ordering, fence};
use crate::sync::{Condvar, Mutex, lock};

/// Long enough to span the Python code between two steps of a tight loop.
const SPIN: Duration = Duration::from_micros(60);

/// Whoever makes a waiter's condition true calls [`Signal::wake`] afterwards. That costs no system
/// call unless somebody sleeps.
#[derive(Default)]
pub struct Signal {
    sleepers: AtomicUsize,
    mutex: Mutex<()>,
    condvar: Condvar,
}

impl Signal {
    /// Returns `true` once `ready` holds, or `false` after about `timeout`.
    pub fn wait(&self, timeout: Option<Duration>, ready: impl Fn() -> bool) -> bool {
        (!cfg!(loom) && spin(&ready)) || self.sleep(timeout, ready)
    }

    /// As [`Self::wait`], for a thread that has no core to itself. Were it to yield its core to a
    /// busy thread, it would get it back only after a whole time slice.
    pub fn sleep(&self, timeout: Option<Duration>, ready: impl Fn() -> bool) -> bool {
        let mut guard = lock(&self.mutex);
        self.sleepers.fetch_add(1, Ordering::Relaxed);
        // Pairs with the fence in `wake`: either this thread sees the condition, or the waker
        // sees the sleeper.
        fence(Ordering::SeqCst);
        let mut expired = false;
        while !expired && !ready() {
            guard = match timeout {
                None => self.condvar.wait(guard).unwrap_or_else(PoisonError::into_inner),
                Some(timeout) => {
                    let woken = self.condvar.wait_timeout(guard, timeout);
                    let (guard, result) = woken.unwrap_or_else(PoisonError::into_inner);
                    expired = result.timed_out();
                    guard
                }
            };
        }
        self.sleepers.fetch_sub(1, Ordering::Relaxed);
        !expired
    }

    /// Wakes up to `count` sleepers.
    pub fn wake(&self, count: usize) {
        fence(Ordering::SeqCst);
        let sleepers = self.sleepers.load(Ordering::Relaxed);
        if sleepers > 0 {
            // A sleeper holds the mutex from its last look at the condition until it sleeps.
            drop(lock(&self.mutex));
            (0..count.min(sleepers)).for_each(|_| self.condvar.notify_one());
        }
    }
}

fn spin(ready: &impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
        // With more threads than cores, the thread being waited for may need this core.
        std::thread::yield_now();
    }
}
