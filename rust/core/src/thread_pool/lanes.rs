//! Sharing out the items of a loop. A lane is one thread's share, which the others help to finish.

use std::ops::Range;

use crossbeam_utils::CachePadded;

use super::tree;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Mutex, lock};
use crate::{Error, Result, memory};

/// Each loop counts from a higher origin than any earlier one reached, so nobody resets the lanes.
#[derive(Default)]
struct Lane {
    /// The origin plus the number of items claimed. A lower value means none.
    claimed: AtomicU64,
    /// The origin of the last loop in which all of this lane's subtree was found to be claimed.
    drained: AtomicU64,
}

pub(super) struct Lanes {
    lanes: Box<[CachePadded<Lane>]>,
    next_origin: u64,
}

impl Lanes {
    pub fn new(threads: usize) -> Self {
        Self { lanes: (0..threads).map(|_| CachePadded::default()).collect(), next_origin: 1 }
    }

    /// A loop over `0..len` on `count` lanes.
    pub fn begin<'a>(
        &'a mut self,
        count: usize,
        len: usize,
        chunk: usize,
        work: Body<'a>,
    ) -> Loop<'a> {
        let origin = self.next_origin;
        // Each thread can claim one chunk beyond a lane's end.
        self.next_origin += (len + (count + 1) * chunk) as u64;
        let (stopped, error) = (AtomicBool::new(false), Mutex::new(None));
        Loop { lanes: &self.lanes[..count], origin, len, chunk, work, stopped, error }
    }
}

pub(super) type Body<'a> = &'a (dyn Fn(Range<usize>) -> Result<()> + Sync);

pub(super) struct Loop<'a> {
    lanes: &'a [CachePadded<Lane>],
    origin: u64,
    len: usize,
    chunk: usize,
    work: Body<'a>,
    stopped: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl Loop<'_> {
    /// Works on the thread's own lane and then on ever larger parts of the [`tree`], until all items
    /// are claimed. It passes over a finished subtree with one look.
    pub fn work_from(&self, own: usize, interrupted: &mut impl FnMut() -> bool) {
        for top in std::iter::successors(Some(own), |&lane| tree::parent(lane)) {
            self.drain_subtree(top, own, interrupted);
        }
    }

    pub fn result(&self) -> Result<()> {
        lock(&self.error).take().map_or(Ok(()), Err)
    }

    fn drain_subtree(&self, top: usize, own: usize, interrupted: &mut impl FnMut() -> bool) {
        let drained = &self.lanes[top].drained;
        if drained.load(Relaxed) == self.origin {
            return;
        }
        while let Some(chunk) = self.claim(top) {
            let result = Error::catching(|| {
                memory::check_reserve()?;
                (self.work)(chunk)?;
                if interrupted() { Err(Error::Interrupted) } else { Ok(()) }
            });
            if let Err(error) = result {
                self.stopped.store(true, Relaxed);
                lock(&self.error).get_or_insert(error);
            }
        }
        // Threads take the children in different orders, so that they do not all meet in one lane.
        let children = tree::children(top, self.lanes.len());
        for turn in 0..children.len() {
            let child = children.start + (own + turn) % children.len();
            self.drain_subtree(child, own / tree::FAN_OUT, interrupted);
        }
        if drained.load(Relaxed) != self.origin {
            drained.store(self.origin, Relaxed);
        }
    }

    fn claim(&self, lane: usize) -> Option<Range<usize>> {
        let [first, end] = [lane, lane + 1].map(|lane| self.len * lane / self.lanes.len());
        let claimed = &self.lanes[lane].claimed;
        let seen = claimed.load(Relaxed);
        if seen >= self.origin + (end - first) as u64 || self.stopped.load(Relaxed) {
            return None;
        }
        if seen < self.origin {
            claimed.fetch_max(self.origin, Relaxed);
        }
        let start = first + (claimed.fetch_add(self.chunk as u64, Relaxed) - self.origin) as usize;
        (start < end).then(|| start..end.min(start + self.chunk))
    }
}
