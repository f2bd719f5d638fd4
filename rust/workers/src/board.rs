//! The shared memory of a pool's control traffic: the parent's bell, and a desk for each worker.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;

use crate::ring::Ring;
use crate::{Bell, Region, URGENT};

/// What the parent shares with one worker. Valid when zeroed.
#[repr(C)]
pub struct Desk {
    pub bell: CachePadded<Bell>,
    /// A count of marks in the high half; the env at work plus one, or 0, in the low half.
    progress: CachePadded<AtomicU64>,
    cancelled: AtomicU64,
    dismissed: AtomicBool,
    /// Whether the parent's port, and the worker's, is open.
    pub(crate) taken: [AtomicBool; 2],
    /// The rings that the parent, and the worker, writes.
    pub(crate) rings: [Ring; 2],
}

impl Desk {
    /// The worker says which env it is about to run, so that one that hangs can be named.
    pub fn mark(&self, env: Option<usize>) {
        let marks = (self.progress.load(Relaxed) >> 32) % u64::from(u32::MAX) + 1;
        self.progress.store(marks << 32 | env.map_or(0, |env| env as u64 + 1), Relaxed);
    }

    /// A number that changes with each mark and is 0 before the first, and the env marked last.
    pub fn progress(&self) -> (u32, Option<usize>) {
        let progress = self.progress.load(Relaxed);
        ((progress >> 32) as u32, (progress as u32 as usize).checked_sub(1))
    }

    /// Lets the worker skip what is left of `job`.
    pub fn cancel(&self, job: u64) {
        self.cancelled.store(job, SeqCst);
    }

    pub fn is_cancelled(&self, job: u64) -> bool {
        self.cancelled.load(Relaxed) == job || self.is_dismissed()
    }

    /// Tells the worker to drop its work and leave.
    pub fn dismiss(&self) {
        self.dismissed.store(true, SeqCst);
        self.bell.ring(URGENT);
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissed.load(SeqCst)
    }

    /// Readies the desk for the successor of a worker that has died.
    pub(crate) fn clear(&self) {
        self.rings.iter().for_each(Ring::clear);
        self.progress.store(0, SeqCst);
        self.dismissed.store(false, SeqCst);
        self.taken[1].store(false, SeqCst);
    }
}

pub struct Board {
    region: Region,
    workers: usize,
}

const FIRST_DESK: usize = size_of::<CachePadded<Bell>>();

impl Board {
    /// Maps the board in `file`, which is empty or already a board. Threads need no file.
    pub fn new(workers: usize, file: Option<&File>) -> io::Result<Self> {
        Ok(Self { region: Region::new(FIRST_DESK + workers * size_of::<Desk>(), file)?, workers })
    }

    /// The parent's bell.
    pub fn bell(&self) -> &Bell {
        // SAFETY: the region is aligned and outlives the borrow. A bell is atomics, valid as zeros.
        unsafe { &*self.region.at(0, FIRST_DESK).cast() }
    }

    pub fn desk(&self, worker: usize) -> &Desk {
        assert!(worker < self.workers, "there is no such worker");
        let desk = self.region.at(FIRST_DESK + worker * size_of::<Desk>(), size_of::<Desk>());
        // SAFETY: as for the bell. The offset is a multiple of the desk's alignment, and every byte
        // of a desk that is ever written is in an atomic or a cell.
        unsafe { &*desk.cast() }
    }

    /// Dismisses this worker process when `parent` ends, and kills it if it does not leave. The
    /// thread needs nothing from the interpreter, so an env that hangs cannot hold it up.
    #[cfg(unix)]
    pub fn follow(self: std::sync::Arc<Self>, worker: usize, parent: u32) -> io::Result<()> {
        let watch = move || {
            crate::os::outlive(parent);
            self.desk(worker).dismiss();
            std::thread::sleep(std::time::Duration::from_millis(500));
            crate::os::die();
        };
        std::thread::Builder::new().name("paceline-watch".into()).spawn(watch).map(drop)
    }
}
