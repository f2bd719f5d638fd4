//! Persistent worker threads, for parallel loops and for background tasks.

mod affinity;
mod gate;
mod lanes;
mod returns;
mod signal;
mod tasks;
mod tree;

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

pub use affinity::{available_cores, process_cores};
use crossbeam_utils::CachePadded;
pub use returns::Returns;
pub use signal::Signal;
pub use tasks::Task;

use self::gate::Gate;
use self::lanes::Lanes;
use self::tasks::Tasks;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, fence};
use crate::sync::{Arc, thread};
use crate::{Error, Result, memory};

/// A lane is one thread's share of a loop. It must cost this much to repay handing it over.
const LANE_NANOS: u64 = 10_000;
/// The same while the workers have background tasks. The caller then has no core to spin on.
const CROWDED_LANE_NANOS: u64 = 100_000;
/// A chunk costs about this much, so that claiming it is negligible.
const CHUNK_NANOS: u64 = 4_000;
/// A task takes in items up to this cost, because the caller spends time on each task.
const TASK_NANOS: u64 = 40_000;
/// Tasks are made smaller than that to give each thread one, but only until there are this many.
const SMALL_TASKS: usize = 16;
/// How often a long wait asks whether the user has pressed Ctrl-C.
pub const POLL: Duration = Duration::from_millis(50);

/// Asked every [`POLL`] on the calling thread; `true` abandons the call.
pub type Interrupt<'a> = &'a mut (dyn FnMut() -> bool + Send);

thread_local! {
    static TIME_IN_LOOPS: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// How long this thread has spent in loops that other threads could share. The rest is serial.
pub fn time_in_loops() -> Duration {
    TIME_IN_LOOPS.get()
}

pub struct ThreadPool {
    shared: Arc<Shared>,
    workers: Vec<thread::JoinHandle<()>>,
    threads: usize,
    /// If workers are pinned, the first one's place among the process's cores.
    pin_from: Option<usize>,
    lanes: Lanes,
    /// How many tasks have been queued. The teams get them in turn.
    tasks_queued: usize,
    /// A thread takes at least this many items at a time, unless its share ends first.
    pub(crate) smallest_chunk: usize,
}

/// Worker `i` is node `i + 1` of the gate. The last worker takes the caller's place for tasks. Loops
/// leave it asleep, because the caller works on those, and it would only compete for a core.
struct Shared {
    gate: Gate,
    tasks: Tasks,
    closing: AtomicBool,
}

impl ThreadPool {
    /// A pool that keeps `threads` threads busy and queues up to `max_tasks` tasks. Workers start
    /// when they are first needed.
    pub fn new(threads: usize, max_tasks: usize, pin_from: Option<usize>) -> Result<Self> {
        let threads = threads.max(1);
        let shared = Arc::new(Shared {
            gate: Gate::new(threads + 1),
            tasks: Tasks::new(threads, max_tasks),
            closing: AtomicBool::new(false),
        });
        if pin_from.is_some() && !cfg!(target_os = "linux") {
            return Err(Error::Invalid("thread_affinity_offset is supported on Linux only".into()));
        }
        let (workers, lanes) = (Vec::new(), Lanes::new(threads));
        Ok(Self { shared, workers, threads, pin_from, lanes, tasks_queued: 0, smallest_chunk: 1 })
    }

    fn spawn_workers(&mut self, workers: usize) -> Result<()> {
        if self.workers.len() >= workers {
            return Ok(());
        }
        let (allowed, inherited) = match cfg!(loom) {
            true => Default::default(),
            false => (process_cores(), affinity::thread_cores()),
        };
        for index in self.workers.len()..workers {
            // A thread that starts with no room for more than its stack aborts the process.
            memory::check_not_exhausted()?;
            let shared = self.shared.clone();
            let pinned = self.pin_from.and_then(|first| (first + index).checked_rem(allowed.len()));
            let cores = pinned.map_or_else(|| allowed.clone(), |place| vec![allowed[place]]);
            let cores = (cores != inherited).then_some(cores);
            let worker =
                thread::Builder::new().name(format!("paceline-{index}")).spawn(move || {
                    if let Some(cores) = cores {
                        affinity::confine(&cores);
                    }
                    shared.serve(index);
                });
            self.workers.push(worker.map_err(|error| {
                Error::Failed(format!("cannot start thread {index}: {error}; lower num_threads"))
            })?);
        }
        Ok(())
    }

    /// Whether a loop is so short that it runs on the calling thread, uninterrupted.
    pub fn is_brief(len: usize, item_nanos: u64) -> bool {
        len as u64 * item_nanos < 2 * LANE_NANOS
    }

    /// Calls `work` on chunks that together cover `0..len` once. After an error, a panic or an
    /// interrupt, chunks that have not begun are left out.
    ///
    /// Each thread starts on the same share every time, which keeps its envs in its cache, and
    /// then takes chunks from the others, because a reset can cost as much as many steps.
    pub fn run(
        &mut self,
        len: usize,
        item_nanos: u64,
        interrupt: Interrupt<'_>,
        work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        if Self::is_brief(len, item_nanos) {
            return Error::catching(|| work(0..len));
        }
        let crowded = self.tasks_queued > 0 && self.shared.has_waiting_tasks();
        let lanes = len as u64 * item_nanos / if crowded { CROWDED_LANE_NANOS } else { LANE_NANOS };
        let count = self.threads.min(len).min(lanes.max(1) as usize);
        self.spawn_workers(count - 1)?;
        let chunk = self.smallest_chunk.max((CHUNK_NANOS / item_nanos) as usize);
        // All threads read this, so it must not share a cache line with the rest of the stack.
        let job = CachePadded::new(self.lanes.begin(count, len, chunk, work));
        let began = Instant::now();
        let mut asked = began;
        let mut interrupted = || {
            asked.elapsed() > POLL && {
                asked = Instant::now();
                interrupt()
            }
        };
        let on_worker = |node| job.work_from(node, &mut || false);
        let on_caller = || job.work_from(0, &mut interrupted);
        // SAFETY: only the pool runs rounds, and this method holds it exclusively.
        unsafe { self.shared.gate.run_round(count, &on_worker, crowded, on_caller) };
        TIME_IN_LOOPS.set(time_in_loops() + began.elapsed());
        job.result()
    }

    /// [`Self::run`] over a slice. `work` is given each chunk with the index of its first item.
    pub fn for_chunks<T: Send>(
        &mut self,
        items: &mut [T],
        item_nanos: u64,
        interrupt: Interrupt<'_>,
        work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        struct Items<T>(*mut T);
        // SAFETY: threads use the pointer only to reach items that no other thread is given.
        unsafe impl<T: Send> Sync for Items<T> {}
        let first = &Items(items.as_mut_ptr());
        self.run(items.len(), item_nanos, interrupt, &|chunk| {
            // SAFETY: `run` hands out each index below the length once, and the slice stays
            // borrowed until it returns.
            let items =
                unsafe { std::slice::from_raw_parts_mut(first.0.add(chunk.start), chunk.len()) };
            work(chunk.start, items)
        })
    }

    /// [`Self::run`] over the items of a slice.
    pub fn for_each<T: Send>(
        &mut self,
        items: &mut [T],
        item_nanos: u64,
        interrupt: Interrupt<'_>,
        work: impl Fn(usize, &mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_chunks(items, item_nanos, interrupt, |first, chunk| {
            (first..).zip(chunk).try_for_each(|(index, item)| work(index, item))
        })
    }

    /// Starts the workers that [`Self::spawn`] needs. The caller does not run tasks, so one more
    /// worker takes its place.
    pub fn prepare_tasks(&mut self) -> Result<()> {
        self.spawn_workers(self.threads)
    }

    /// How many of `len` items to put in one task.
    pub fn items_per_task(&self, len: usize, item_nanos: u64) -> usize {
        let [fewest, most] = [LANE_NANOS, TASK_NANOS].map(|nanos| nanos / item_nanos.max(1));
        len.div_ceil(self.threads.min(SMALL_TASKS)).clamp(fewest as usize, most as usize).max(1)
    }

    /// Queues tasks, which start roughly in their order. At most `max_tasks` may be unfinished.
    pub fn spawn(&mut self, tasks: impl IntoIterator<Item = Box<dyn Task>>) {
        let first = self.tasks_queued;
        for task in tasks {
            self.shared.tasks.push(self.tasks_queued, task);
            self.tasks_queued += 1;
        }
        self.shared.wake_for_tasks(first);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.closing.store(true, Relaxed);
        (1..=self.workers.len()).for_each(|node| self.shared.gate.signal(node).wake());
        for worker in self.workers.drain(..) {
            // A worker's panic has been printed, and there is nobody left to tell.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self, worker: usize) {
        let Self { gate, tasks, closing } = self;
        let (node, team) = (worker + 1, tasks.team_of(worker));
        let ready = || gate.has_offer(node) || tasks.waiting(team) > 0 || closing.load(Relaxed);
        let (mut has_slept, mut last_wait) = (false, Duration::ZERO);
        while !closing.load(Relaxed) {
            gate.join_round(node);
            let task = tasks.pop(team);
            if std::mem::take(&mut has_slept) {
                self.wake_for_tasks(team);
            }
            match task {
                Some(task) => task.run(),
                None => {
                    // Beside a network, the next step is too far away for spinning to reach it.
                    let began = Instant::now();
                    let is_ready = last_wait < signal::LONG_WAIT && signal::spin(ready);
                    has_slept = !is_ready && gate.signal(node).sleep(None, ready);
                    last_wait = began.elapsed();
                }
            }
        }
    }

    fn has_waiting_tasks(&self) -> bool {
        self.tasks.teams_from(0).any(|team| self.tasks.waiting(team) > 0)
    }

    /// Wakes a few workers whose teams have tasks. Each of them does the same, so that nobody makes
    /// hundreds of system calls.
    fn wake_for_tasks(&self, first_team: usize) {
        fence(SeqCst);
        let wake = |&worker: &usize| self.gate.signal(worker + 1).wake_after_fence();
        let in_team = |team| self.tasks.members(team).filter(wake).take(self.tasks.waiting(team));
        self.tasks.teams_from(first_team).flat_map(in_team).take(tree::FAN_OUT).for_each(drop);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::sync::{Mutex, lock};

    #[test]
    fn the_extra_worker_for_tasks_stays_out_of_loops() {
        let mut pool = ThreadPool::new(2, 1, None).unwrap();
        pool.prepare_tasks().unwrap();
        let threads = Mutex::new(HashSet::new());
        let work = |_| {
            lock(&threads).insert(std::thread::current().id());
            std::thread::sleep(Duration::from_micros(200));
            Ok(())
        };
        for _ in 0..100 {
            pool.run(4, LANE_NANOS, &mut || false, &work).unwrap();
        }
        assert_eq!(lock(&threads).len(), 2);
    }
}
