//! A counter that one thread sleeps on until other threads or processes have added enough to it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::futex::Futex;
use crate::sync::AtomicU32;

/// Adding this many events wakes the waiter, however many it is waiting for.
pub const URGENT: u32 = (1 << 20) + 1;

/// Valid when zeroed. It has one waiter, which is woken once and not by every event.
#[derive(Default)]
#[repr(C)]
pub struct EventCount {
    count: Futex,
    since: AtomicU32,
    /// How many events after `since` the waiter sleeps for; 0 while it is awake.
    wanted: AtomicU32,
}

impl EventCount {
    /// Read this before looking for work, and pass it to [`Self::wait`] if there is none.
    pub fn count(&self) -> u32 {
        self.count.word.load(SeqCst)
    }

    pub fn notify(&self, events: u32) {
        let count = self.count.word.fetch_add(events, SeqCst).wrapping_add(events);
        let wanted = self.wanted.load(SeqCst);
        if wanted != 0 && count.wrapping_sub(self.since.load(SeqCst)) >= wanted {
            self.count.wake();
        }
    }

    /// Polls for `wanted` events after `since`, for up to `time`. Returns whether they came.
    pub fn spin(&self, since: u32, wanted: u32, time: Duration) -> bool {
        let start = Instant::now();
        while start.elapsed() < time {
            if self.count().wrapping_sub(since) >= wanted.clamp(1, URGENT) {
                return true;
            }
            // The side being waited for may need this very core.
            std::thread::yield_now();
        }
        false
    }

    /// Sleeps until `wanted` events after `since`. Returns `false` on a timeout or a signal.
    pub fn wait(&self, since: u32, wanted: u32, timeout: Option<Duration>) -> bool {
        let (wanted, start) = (wanted.clamp(1, URGENT), Instant::now());
        self.since.store(since, SeqCst);
        self.wanted.store(wanted, SeqCst);
        let came = loop {
            // Both sides update the count, so whichever comes second sees what the other has stored.
            let count = self.count.word.fetch_add(0, SeqCst);
            if count.wrapping_sub(since) >= wanted {
                break true;
            }
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) || !self.count.sleep(count, left) {
                break false;
            }
        };
        self.wanted.store(0, SeqCst);
        came
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_only_after_enough_events_even_when_the_count_wraps() {
        let events = EventCount::default();
        events.notify(u32::MAX - 1);
        let (since, brief) = (events.count(), Duration::from_millis(5));
        events.notify(2);
        assert!(!events.spin(since, 3, brief));
        assert!(!events.wait(since, 3, Some(brief)));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(20));
                events.notify(1);
            });
            assert!(events.wait(since, 3, None));
        });
    }
}
