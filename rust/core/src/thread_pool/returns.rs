//! Hands finished work back from many workers to one caller, in the order of its tickets.

use std::ops::Range;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::Signal;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicUsize, fence};
use crate::sync::{Mutex, lock};

/// An item covers a run of tickets, and goes into the cell of the first.
struct Cell<T> {
    item: Mutex<Option<T>>,
    /// Where the tickets of the latest item end. Those of an earlier round of the cells end at or
    /// before the ticket that is looked for.
    end: AtomicUsize,
}

/// The ticket counter is all that workers write in common, once for an item and with no retry.
pub struct Returns<T> {
    cells: Box<[CachePadded<Cell<T>>]>,
    drawn: CachePadded<AtomicUsize>,
    /// The start and the end of the tickets that the caller waited for last.
    awaited: CachePadded<[AtomicUsize; 2]>,
    signal: CachePadded<Signal>,
}

impl<T> Returns<T> {
    /// At most `capacity` tickets may be out and not yet taken.
    pub fn new(capacity: usize) -> Self {
        let cell = |_| CachePadded::new(Cell { item: Mutex::new(None), end: AtomicUsize::new(0) });
        Self {
            cells: (0..capacity).map(cell).collect(),
            drawn: CachePadded::default(),
            awaited: CachePadded::default(),
            signal: CachePadded::default(),
        }
    }

    fn cell(&self, ticket: usize) -> &Cell<T> {
        &self.cells[ticket % self.cells.len()]
    }

    /// The next numbers from 0. Their holder sees all that earlier holders had seen when they drew.
    pub fn draw_tickets(&self, count: usize) -> Range<usize> {
        let first = self.drawn.fetch_add(count, AcqRel);
        first..first + count
    }

    pub fn put(&self, tickets: Range<usize>, item: T) {
        let cell = self.cell(tickets.start);
        *lock(&cell.item) = Some(item);
        cell.end.store(tickets.end, Release);
        // Of the caller in `Signal::sleep` and the workers here, the last to pass its fence sees
        // both what is awaited and that all of it is back.
        fence(SeqCst);
        let [start, end] = self.awaited.each_ref().map(|bound| bound.load(Relaxed));
        if tickets.start < end && self.drawn.load(Relaxed) >= end && self.are_back(start..end) {
            self.signal.wake_after_fence();
        }
    }

    fn are_back(&self, mut tickets: Range<usize>) -> bool {
        while !tickets.is_empty() {
            match self.cell(tickets.start).end.load(Acquire) {
                end if end > tickets.start => tickets.start = end,
                _ => return false,
            }
        }
        true
    }

    /// Sleeps until all of `tickets` are back, which must be bound to happen, so that the caller is
    /// woken only once. Returns `false` after about `timeout`. An item must begin at the first.
    pub fn wait(&self, tickets: Range<usize>, timeout: Option<Duration>) -> bool {
        self.awaited[0].store(tickets.start, Relaxed);
        self.awaited[1].store(tickets.end, Relaxed);
        let are_back = || self.are_back(tickets.clone());
        while !are_back() {
            if !self.signal.sleep(timeout, are_back) {
                return false;
            }
        }
        true
    }

    /// The item that begins at `ticket`, if it is back.
    pub fn take(&self, ticket: usize) -> Option<T> {
        let cell = self.cell(ticket);
        (cell.end.load(Acquire) > ticket).then(|| lock(&cell.item).take())?
    }

    /// Drops the items that nobody has taken.
    pub fn clear(&self) {
        self.cells.iter().for_each(|cell| *lock(&cell.item) = None);
    }
}
