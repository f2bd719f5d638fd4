//! The shared memory through which a parent controls its workers.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;

use crate::ring::Ring;
use crate::{EventCount, Region, URGENT};

/// What the parent shares with one worker. Valid when zeroed.
#[repr(C)]
pub struct WorkerControl {
    /// The worker waits on this.
    pub events: CachePadded<EventCount>,
    /// The high half counts the updates. The low half is the running env plus one, or 0.
    progress: CachePadded<AtomicU64>,
    cancelled_job: AtomicU64,
    stop_requested: AtomicBool,
    /// The core on which the worker waits plus one, or 0.
    home_core: AtomicUsize,
    /// Whether the parent's end of the channel, and the worker's, is open.
    pub(crate) opened: [AtomicBool; 2],
    /// The ring buffers that the parent, and the worker, writes.
    pub(crate) rings: [Ring; 2],
}

impl WorkerControl {
    /// The worker says which env it is about to run, so that one that hangs can be named.
    pub fn set_running(&self, env: Option<usize>) {
        let updates = (self.progress.load(Relaxed) >> 32) % u64::from(u32::MAX) + 1;
        self.progress.store(updates << 32 | env.map_or(0, |env| env as u64 + 1), Relaxed);
    }

    /// A number that is 0 until the first [`Self::set_running`] and changes with each, and the env
    /// that is running.
    pub fn progress(&self) -> (u32, Option<usize>) {
        let progress = self.progress.load(Relaxed);
        ((progress >> 32) as u32, (progress as u32 as usize).checked_sub(1))
    }

    /// The worker says which core it has given to [`crate::IdleWait`].
    pub fn set_home_core(&self, core: Option<usize>) {
        self.home_core.store(core.map_or(0, |core| core + 1), Relaxed);
    }

    pub fn home_core(&self) -> Option<usize> {
        self.home_core.load(Relaxed).checked_sub(1)
    }

    /// Lets the worker skip what is left of `job`.
    pub fn cancel(&self, job: u64) {
        self.cancelled_job.store(job, SeqCst);
    }

    pub fn is_cancelled(&self, job: u64) -> bool {
        self.cancelled_job.load(Relaxed) == job || self.should_stop()
    }

    /// Tells the worker to drop its work and exit.
    pub fn request_stop(&self) {
        self.stop_requested.store(true, SeqCst);
        self.events.notify(URGENT);
    }

    pub fn should_stop(&self) -> bool {
        self.stop_requested.load(SeqCst)
    }

    /// Prepares for the replacement of a worker that has died.
    pub(crate) fn clear(&self) {
        self.rings.iter().for_each(Ring::clear);
        self.progress.store(0, SeqCst);
        self.stop_requested.store(false, SeqCst);
        self.opened[1].store(false, SeqCst);
    }
}

/// The event count that the parent waits on, followed by a [`WorkerControl`] for each worker.
pub struct ControlBlock {
    region: Region,
    workers: usize,
}

const FIRST_WORKER: usize = size_of::<CachePadded<EventCount>>();

impl ControlBlock {
    /// Maps the block in `file`, which is empty or already holds it. Threads need no file.
    pub fn new(workers: usize, file: Option<File>) -> io::Result<Self> {
        let bytes = FIRST_WORKER + workers * size_of::<WorkerControl>();
        Ok(Self { region: Region::new(bytes, file)?, workers })
    }

    pub fn parent_events(&self) -> &EventCount {
        // SAFETY: the region is aligned and outlives the borrow. An event count is made of atomics,
        // which are valid as zeros.
        unsafe { &*self.region.at(0, FIRST_WORKER).cast() }
    }

    pub fn worker(&self, worker: usize) -> &WorkerControl {
        assert!(worker < self.workers, "there is no such worker");
        let size = size_of::<WorkerControl>();
        // SAFETY: as for the event count. The offset is a multiple of the type's alignment, and
        // every byte of it that is ever written is in an atomic or a cell.
        unsafe { &*self.region.at(FIRST_WORKER + worker * size, size).cast() }
    }

    /// Stops this worker process when `parent` ends, and kills it if it does not exit. The thread
    /// needs nothing from the interpreter, so an env that hangs cannot hold it up.
    pub fn exit_with_parent(
        self: std::sync::Arc<Self>,
        worker: usize,
        parent: u32,
    ) -> io::Result<()> {
        let watch = move || {
            crate::os::wait_for_exit(parent);
            self.worker(worker).request_stop();
            std::thread::sleep(std::time::Duration::from_millis(500));
            crate::os::kill_this_process();
        };
        std::thread::Builder::new().name("paceline-watch".into()).spawn(watch).map(drop)
    }
}
