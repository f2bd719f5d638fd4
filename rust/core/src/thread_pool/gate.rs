//! Shows a value on the caller's stack to worker threads, for as long as the caller waits.

use super::Signal;
use crate::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

// The state word: a round number, whether the round is open, and how many guests are inside.
const GUESTS: u64 = (1 << 20) - 1;
const OPEN: u64 = 1 << 20;
const ROUND: u64 = 1 << 21;

/// The work of a round, which a guest does with its own index.
pub(super) type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// The host never waits for a guest to arrive, only for those inside to leave. So a worker that
/// is asleep or busy delays nobody.
#[derive(Default)]
pub(super) struct Gate {
    state: AtomicU64,
    work: AtomicPtr<()>,
    emptied: Signal,
}

impl Gate {
    /// Lets guests call `work` while `meanwhile` runs, and returns when all have left. A
    /// `crowded` host shares its core with a busy worker.
    ///
    /// # Safety
    /// Only one thread may host at a time.
    pub unsafe fn host(&self, work: Work<'_>, crowded: bool, meanwhile: impl FnOnce()) {
        struct Closer<'a>(&'a Gate, bool);
        impl Drop for Closer<'_> {
            fn drop(&mut self) {
                let Gate { state, emptied, .. } = self.0;
                state.fetch_and(!OPEN, Ordering::Relaxed);
                let empty = || state.load(Ordering::Acquire) & GUESTS == 0;
                match self.1 {
                    true => emptied.sleep(None, empty),
                    false => emptied.wait(None, empty),
                };
            }
        }
        self.work.store((&raw const work).cast_mut().cast(), Ordering::Relaxed);
        self.state.fetch_add(ROUND | OPEN, Ordering::Release);
        let _closer = Closer(self, crowded);
        meanwhile();
    }

    /// Whether a round other than `seen` is open.
    pub fn has_news(&self, seen: u64) -> bool {
        is_news(self.state.load(Ordering::Relaxed), seen)
    }

    /// Does the open round's work, which must not unwind, unless that round is `seen`.
    pub fn visit(&self, seen: &mut u64, index: usize) -> bool {
        let enter = |state| is_news(state, *seen).then_some(state + 1);
        let Ok(state) = self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter) else {
            return false;
        };
        *seen = state / ROUND;
        // SAFETY: the pointer was stored before this round opened, and `host` does not return,
        // even by unwinding, while this thread counts as a guest.
        let work = unsafe { *self.work.load(Ordering::Relaxed).cast::<Work<'_>>() };
        work(index);
        if self.state.fetch_sub(1, Ordering::Release) & (OPEN | GUESTS) == 1 {
            self.emptied.wake(1);
        }
        true
    }
}

fn is_news(state: u64, seen: u64) -> bool {
    state & OPEN != 0 && state / ROUND != seen
}
