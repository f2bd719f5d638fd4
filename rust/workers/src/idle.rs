//! How a worker waits for its next job.

use std::time::{Duration, Instant};

use crate::{EventCount, os};

pub struct IdleWait {
    spin: Duration,
    home_core: Option<usize>,
    /// Whether the last job came within `spin`. If not, the next probably will not either.
    last_was_short: bool,
}

impl IdleWait {
    /// The worker polls for up to `spin` before it sleeps, which saves the parent a system call.
    ///
    /// With a `home_core` it waits on that core. When there is a worker for every core, the parent
    /// occupies one core while it wakes them, so the kernel often queues two workers on another,
    /// and the step takes twice as long. The worker is not pinned while it works, so the kernel can
    /// still move it, and the threads and processes that its envs start can use every core.
    pub fn new(spin: Duration, home_core: Option<usize>) -> Self {
        Self { spin, home_core, last_was_short: true }
    }

    /// Waits for an event after `since`. Returns `false` if a signal came first.
    pub fn wait(&mut self, events: &EventCount, since: u32) -> bool {
        let start = Instant::now();
        if self.home_core.is_some() && self.home_core != os::current_core() {
            // Pinning moves the thread at once.
            drop(self.home_core.and_then(os::Pinned::to));
        }
        let came = (self.last_was_short && events.spin(since, 1, self.spin)) || {
            let _pinned = self.home_core.and_then(os::Pinned::to);
            events.wait(since, 1, None)
        };
        self.last_was_short = start.elapsed() < self.spin;
        came
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::thread::{gettid, sched_getaffinity};

    use super::*;

    #[test]
    fn a_worker_is_pinned_only_while_it_sleeps() {
        let (events, worker) = (EventCount::default(), gettid());
        let (allowed, home) = (sched_getaffinity(None).unwrap(), os::current_core().unwrap());
        std::thread::scope(|scope| {
            let waker = scope.spawn(|| {
                let deadline = Instant::now() + Duration::from_secs(20);
                let mut cores = allowed;
                while cores.count() > 1 && Instant::now() < deadline {
                    cores = sched_getaffinity(Some(worker)).unwrap();
                }
                events.notify(1);
                cores
            });
            assert!(IdleWait::new(Duration::ZERO, Some(home)).wait(&events, 0));
            let asleep = waker.join().unwrap();
            assert!(asleep.count() == 1 && asleep.is_set(home));
        });
        assert_eq!(sched_getaffinity(None).unwrap(), allowed);
    }
}
