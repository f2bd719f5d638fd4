//! Sharing a large batch between cores.
//!
//! Threads last for one call. That costs little next to the work each is given, and leaves
//! nothing to spin against the envs' own pool or to go missing after a fork.

use std::sync::{Mutex, OnceLock, PoisonError};

/// Touching this many bytes takes about ten times as long as starting a thread.
const BYTES_PER_THREAD: usize = 2 << 20;

/// Memory bandwidth runs out before the cores of a large machine do.
const MAX_THREADS: usize = 16;

/// Runs `work` on every job. `bytes` is roughly how much memory all of them touch.
pub fn for_each<J>(jobs: impl Iterator<Item = J> + Send, bytes: usize, work: impl Fn(J) + Sync) {
    static CORES: OnceLock<usize> = OnceLock::new();
    if bytes < 2 * BYTES_PER_THREAD {
        return jobs.for_each(work);
    }
    let cores = *CORES.get_or_init(paceline_core::thread_pool::available_cores);
    let jobs = Mutex::new(jobs);
    let claim = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || std::iter::from_fn(claim).for_each(&work);
    std::thread::scope(|scope| {
        for _ in 1..(bytes / BYTES_PER_THREAD).min(cores).min(MAX_THREADS) {
            // If the system refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_job_runs_once_however_the_batch_is_split() {
        for bytes in [0, usize::MAX] {
            let mut runs = vec![0; 1000];
            super::for_each(runs.iter_mut(), bytes, |count| *count += 1);
            assert_eq!(runs, vec![1; 1000]);
        }
    }
}
