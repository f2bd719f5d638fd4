//! Lends a closure on the caller's stack to worker threads, for as long as the caller waits.

use super::Signal;
use crate::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

// The state word: a round number, whether the round is open, and how many workers are in it.
const WORKERS: u64 = (1 << 20) - 1;
const OPEN: u64 = 1 << 20;
const ROUND: u64 = 1 << 21;

/// The work of a round, which each worker calls with its own index.
pub(super) type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// The caller never waits for a worker to join a round, only for those that joined to finish. So a
/// worker that is asleep or busy delays nobody.
#[derive(Default)]
pub(super) struct Gate {
    state: AtomicU64,
    work: AtomicPtr<()>,
    emptied: Signal,
}

impl Gate {
    /// Worker threads run `work` while the calling thread runs `meanwhile`. It returns when all
    /// have finished. `crowded` says that the caller shares its core with a busy worker.
    ///
    /// # Safety
    /// Only one thread may run a round at a time.
    pub unsafe fn run_round(&self, work: Work<'_>, crowded: bool, meanwhile: impl FnOnce()) {
        /// Closes the round and waits for its workers, even if `meanwhile` panics.
        struct Closer<'a> {
            gate: &'a Gate,
            crowded: bool,
        }
        impl Drop for Closer<'_> {
            fn drop(&mut self) {
                let Gate { state, emptied, .. } = self.gate;
                state.fetch_and(!OPEN, Ordering::Relaxed);
                let empty = || state.load(Ordering::Acquire) & WORKERS == 0;
                match self.crowded {
                    true => emptied.sleep(None, empty),
                    false => emptied.wait(None, empty),
                };
            }
        }
        self.work.store((&raw const work).cast_mut().cast(), Ordering::Relaxed);
        self.state.fetch_add(ROUND | OPEN, Ordering::Release);
        let _closer = Closer { gate: self, crowded };
        meanwhile();
    }

    /// Whether a round other than `seen` is open.
    pub fn has_new_round(&self, seen: u64) -> bool {
        is_new_round(self.state.load(Ordering::Relaxed), seen)
    }

    /// Does the open round's work, which must not unwind, unless that round is `seen`.
    pub fn join_round(&self, seen: &mut u64, index: usize) -> bool {
        let enter = |state| is_new_round(state, *seen).then_some(state + 1);
        let Ok(state) = self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter) else {
            return false;
        };
        *seen = state / ROUND;
        // SAFETY: the pointer was stored before this round opened, and `run_round` does not return,
        // even by unwinding, while this thread is counted in the round.
        let work = unsafe { *self.work.load(Ordering::Relaxed).cast::<Work<'_>>() };
        work(index);
        if self.state.fetch_sub(1, Ordering::Release) & (OPEN | WORKERS) == 1 {
            self.emptied.wake(1);
        }
        true
    }
}

fn is_new_round(state: u64, seen: u64) -> bool {
    state & OPEN != 0 && state / ROUND != seen
}
