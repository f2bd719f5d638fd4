//! How one thread waits for a condition: it spins briefly, and then sleeps.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use crate::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, fence};
use crate::sync::{Condvar, Mutex, lock};

/// Long enough to span the Python code between two steps of a tight loop.
const SPIN: Duration = Duration::from_micros(60);
/// A wait that takes this long, with the time to wake up, would have outlasted [`SPIN`].
pub(super) const LONG_WAIT: Duration = Duration::from_micros(500);

/// Only one thread waits on a signal. Whoever makes its condition true calls [`Signal::wake`]
/// afterwards, which takes no lock and makes no system call unless that thread sleeps.
#[derive(Default)]
pub struct Signal {
    asleep: AtomicBool,
    mutex: Mutex<()>,
    condvar: Condvar,
}

impl Signal {
    /// Sleeps until it is woken, unless `ready` holds. Returns `false` after about `timeout`.
    /// A late wake-up for an earlier condition ends it too, so the caller has to look again.
    pub fn sleep(&self, timeout: Option<Duration>, ready: impl Fn() -> bool) -> bool {
        let guard = lock(&self.mutex);
        // A store would do, but loom cannot order one against a late waker's swap.
        self.asleep.swap(true, Relaxed);
        // Pairs with the fence in `wake`: either this thread sees the condition, or the waker
        // sees the sleeper.
        fence(SeqCst);
        let mut expired = false;
        match timeout {
            _ if ready() => {}
            None => drop(self.condvar.wait(guard)),
            Some(timeout) => {
                let woken = self.condvar.wait_timeout(guard, timeout);
                expired = woken.unwrap_or_else(PoisonError::into_inner).1.timed_out();
            }
        }
        self.asleep.swap(false, AcqRel);
        !expired
    }

    pub fn wake(&self) {
        fence(SeqCst);
        self.wake_after_fence();
    }

    /// As [`Self::wake`], so that one `SeqCst` fence can serve many signals. If it returns `true`,
    /// the thread is about to return from [`Self::sleep`], and sees what this one has written.
    pub(super) fn wake_after_fence(&self) -> bool {
        let asleep = self.asleep.load(Relaxed) && self.asleep.swap(false, AcqRel);
        if asleep {
            // A sleeper holds the mutex from its last look at the condition until it sleeps.
            drop(lock(&self.mutex));
            self.condvar.notify_one();
        }
        asleep
    }
}

/// Returns whether `ready` came to hold within [`SPIN`].
pub(super) fn spin(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !cfg!(loom) {
        for _ in 0..32 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            break;
        }
        // With more threads than cores, the thread being waited for may need this core.
        std::thread::yield_now();
    }
    false
}
