//! A counter that one side sleeps on, until the others have added enough to it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::os;

/// A ring that wakes the listener, however many it is waiting for.
pub const URGENT: u32 = (1 << 20) + 1;

/// Valid when zeroed. It has one listener, who is woken once and not by every ring.
#[derive(Default)]
#[repr(C)]
pub struct Bell {
    count: AtomicU32,
    since: AtomicU32,
    /// How many rings after `since` the listener sleeps for; 0 while it is awake.
    wanted: AtomicU32,
}

impl Bell {
    /// Read this before looking for work, and pass it to [`Self::wait`] if there is none.
    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    pub fn ring(&self, times: u32) {
        let count = self.count.fetch_add(times, SeqCst).wrapping_add(times);
        let wanted = self.wanted.load(SeqCst);
        if wanted != 0 && count.wrapping_sub(self.since.load(SeqCst)) >= wanted {
            os::wake(&self.count);
        }
    }

    /// Waits for `wanted` rings after `since`. Returns `false` on a timeout or a signal.
    pub fn wait(&self, since: u32, wanted: u32, spin: Duration, timeout: Option<Duration>) -> bool {
        let wanted = wanted.clamp(1, URGENT);
        let enough = |count: u32| count.wrapping_sub(since) >= wanted;
        let start = Instant::now();
        while start.elapsed() < spin {
            if enough(self.count()) {
                return true;
            }
            // The side being waited for may need this very core.
            std::thread::yield_now();
        }
        self.since.store(since, SeqCst);
        self.wanted.store(wanted, SeqCst);
        let rung = loop {
            let count = self.count();
            if enough(count) {
                break true;
            }
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) || !os::sleep(&self.count, count, left) {
                break false;
            }
        };
        self.wanted.store(0, SeqCst);
        rung
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_only_after_enough_rings_even_across_the_wrap() {
        let bell = Bell::default();
        bell.ring(u32::MAX - 1);
        let (since, brief) = (bell.count(), Some(Duration::from_millis(5)));
        bell.ring(2);
        assert!(!bell.wait(since, 3, Duration::ZERO, brief));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(20));
                bell.ring(1);
            });
            assert!(bell.wait(since, 3, Duration::ZERO, None));
        });
    }
}
