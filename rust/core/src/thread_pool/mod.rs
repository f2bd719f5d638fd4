//! Persistent worker threads, for parallel loops and for background tasks.

mod affinity;
mod gate;
mod returns;
mod signal;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use affinity::{available_cores, process_cores};
use crossbeam_queue::ArrayQueue;
use crossbeam_utils::CachePadded;
pub use returns::Returns;
pub use signal::Signal;

use self::gate::Gate;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{Arc, Mutex, lock, thread};
use crate::{Error, Result, memory};

/// A lane is one thread's share of a loop. It must cost this much to repay handing it over.
const LANE_NANOS: u64 = 10_000;
/// The same while the workers have background tasks. The caller then has no core to spin on.
const CROWDED_LANE_NANOS: u64 = 100_000;
/// A chunk costs about this much, so that claiming it is negligible.
const CHUNK_NANOS: u64 = 4_000;
/// How often a long wait asks whether the user has pressed Ctrl-C.
pub const POLL: Duration = Duration::from_millis(50);

/// Asked every [`POLL`] on the calling thread; `true` abandons the call.
pub type Interrupt<'a> = &'a mut (dyn FnMut() -> bool + Send);

/// Background work. It must not unwind.
pub trait Task: Send {
    fn run(self: Box<Self>);
}

pub struct ThreadPool {
    shared: Arc<Shared>,
    workers: Vec<thread::JoinHandle<()>>,
    threads: usize,
    /// If workers are pinned, the first one's place among the process's cores.
    pin_from: Option<usize>,
    /// The next unclaimed item of each thread's share of the present loop.
    lanes: Box<[CachePadded<AtomicUsize>]>,
    /// A thread takes at least this many items at a time, unless its share ends first.
    pub(crate) smallest_chunk: usize,
}

struct Shared {
    gate: Gate,
    tasks: ArrayQueue<Box<dyn Task>>,
    closing: AtomicBool,
    work_arrived: Signal,
    /// Wakes the worker that takes the caller's place for tasks. Loops leave it asleep, because the
    /// caller works on those itself, and one more thread would only compete for a core.
    task_arrived: Signal,
}

impl ThreadPool {
    /// A pool that keeps `threads` threads busy and queues up to `max_tasks` tasks. Workers start
    /// when they are first needed.
    pub fn new(threads: usize, max_tasks: usize, pin_from: Option<usize>) -> Result<Self> {
        let shared = Arc::new(Shared {
            gate: Gate::default(),
            tasks: ArrayQueue::new(max_tasks.max(1)),
            closing: AtomicBool::new(false),
            work_arrived: Signal::default(),
            task_arrived: Signal::default(),
        });
        let threads = threads.max(1);
        if pin_from.is_some() && !cfg!(target_os = "linux") {
            return Err(Error::Invalid("thread_affinity_offset is supported on Linux only".into()));
        }
        let lanes = (0..threads).map(|_| CachePadded::default()).collect();
        Ok(Self { shared, workers: Vec::new(), threads, pin_from, lanes, smallest_chunk: 1 })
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
            let joins_loops = index + 1 < self.threads;
            let worker =
                thread::Builder::new().name(format!("paceline-{index}")).spawn(move || {
                    if let Some(cores) = cores {
                        affinity::confine(&cores);
                    }
                    shared.serve(index, joins_loops);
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
        let crowded = !self.shared.tasks.is_empty();
        let lanes = len as u64 * item_nanos / if crowded { CROWDED_LANE_NANOS } else { LANE_NANOS };
        let count = self.threads.min(len).min(lanes.max(1) as usize);
        self.spawn_workers(count - 1)?;
        let job = Loop {
            lanes: &self.lanes[..count],
            len,
            chunk: self.smallest_chunk.max((CHUNK_NANOS / item_nanos) as usize),
            work,
            stopped: AtomicBool::new(false),
            error: Mutex::new(None),
        };
        for (lane, cursor) in job.lanes.iter().enumerate() {
            cursor.store(job.lane_start(lane), Relaxed);
        }
        let Shared { gate, work_arrived, .. } = &*self.shared;
        // There may be more workers than lanes, and any of them may be the one that is woken.
        let vacancies = AtomicUsize::new(count - 1);
        let on_worker = |index: usize| {
            if let Ok(vacant) = vacancies.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)) {
                // Each thread wakes two more, so that nobody makes hundreds of system calls.
                work_arrived.wake(2.min(vacant - 1));
                job.work_from(1 + index % (count - 1), || false);
            }
        };
        let on_caller = || {
            work_arrived.wake(2.min(count - 1));
            let mut asked = Instant::now();
            job.work_from(0, || {
                asked.elapsed() > POLL && {
                    asked = Instant::now();
                    interrupt()
                }
            });
        };
        // SAFETY: only the pool runs rounds, and this method holds it exclusively.
        unsafe { gate.run_round(&on_worker, crowded, on_caller) };
        lock(&job.error).take().map_or(Ok(()), Err)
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

    /// Queues tasks, first come first served. At most `max_tasks` may be unfinished.
    pub fn spawn(&self, tasks: impl IntoIterator<Item = Box<dyn Task>>) {
        for task in tasks {
            assert!(self.shared.tasks.push(task).is_ok(), "more tasks than the pool was made for");
        }
        self.shared.task_arrived.wake(1);
        self.shared.work_arrived.wake(1);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.closing.store(true, Release);
        self.shared.work_arrived.wake(self.workers.len());
        self.shared.task_arrived.wake(1);
        for worker in self.workers.drain(..) {
            // A worker's panic has been printed, and there is nobody left to tell.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self, index: usize, joins_loops: bool) {
        let signal = if joins_loops { &self.work_arrived } else { &self.task_arrived };
        let mut seen = 0;
        while !self.closing.load(Acquire) {
            if joins_loops && self.gate.join_round(&mut seen, index) {
                continue;
            }
            if let Some(task) = self.tasks.pop() {
                if !self.tasks.is_empty() {
                    self.work_arrived.wake(2);
                }
                task.run();
                continue;
            }
            signal.wait(None, || {
                (joins_loops && self.gate.has_new_round(seen))
                    || !self.tasks.is_empty()
                    || self.closing.load(Relaxed)
            });
        }
    }
}

struct Loop<'a> {
    lanes: &'a [CachePadded<AtomicUsize>],
    len: usize,
    chunk: usize,
    work: &'a (dyn Fn(Range<usize>) -> Result<()> + Sync),
    stopped: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl Loop<'_> {
    fn lane_start(&self, lane: usize) -> usize {
        self.len * lane / self.lanes.len()
    }

    fn work_from(&self, own_lane: usize, mut interrupted: impl FnMut() -> bool) {
        for lane in (own_lane..self.lanes.len()).chain(0..own_lane) {
            let (cursor, end) = (&self.lanes[lane], self.lane_start(lane + 1));
            while cursor.load(Relaxed) < end && !self.stopped.load(Relaxed) {
                let start = cursor.fetch_add(self.chunk, Relaxed);
                if start >= end {
                    break;
                }
                let result = Error::catching(|| {
                    memory::check_reserve()?;
                    (self.work)(start..end.min(start + self.chunk))?;
                    if interrupted() { Err(Error::Interrupted) } else { Ok(()) }
                });
                if let Err(error) = result {
                    self.stopped.store(true, Relaxed);
                    lock(&self.error).get_or_insert(error);
                }
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashSet;

    use super::*;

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
