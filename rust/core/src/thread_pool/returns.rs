//! Hands finished work back from many workers to one caller, in the order of its tickets.

use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::Signal;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicUsize, fence};
use crate::sync::{Mutex, lock};

/// Each ticket has a cell of its own, so workers share only two counters, and never retry.
pub struct Returns<T> {
    cells: Box<[CachePadded<Mutex<Option<T>>>]>,
    tickets: CachePadded<AtomicUsize>,
    returned: CachePadded<AtomicUsize>,
    /// The value of `returned` that the caller is waiting for, so that it is woken only once.
    awaited: CachePadded<AtomicUsize>,
    signal: Signal,
}

impl<T> Returns<T> {
    /// At most `capacity` tickets may be out and not yet taken.
    pub fn new(capacity: usize) -> Self {
        Self {
            cells: (0..capacity).map(|_| CachePadded::new(Mutex::new(None))).collect(),
            tickets: CachePadded::default(),
            returned: CachePadded::default(),
            awaited: CachePadded::new(AtomicUsize::new(usize::MAX)),
            signal: Signal::default(),
        }
    }

    /// The next number from 0. Its holder sees all that earlier holders had seen when they drew.
    pub fn draw_ticket(&self) -> usize {
        self.tickets.fetch_add(1, AcqRel)
    }

    pub fn put(&self, ticket: usize, item: T) {
        *lock(&self.cells[ticket % self.cells.len()]) = Some(item);
        let returned = self.returned.fetch_add(1, Release) + 1;
        // Pairs with the fence in `Signal::sleep`: either this thread sees what is awaited, or the
        // caller sees this return.
        fence(SeqCst);
        if returned >= self.awaited.load(Relaxed) {
            self.signal.wake(1);
        }
    }

    /// Takes what `ticket` returns, or gives up after about `timeout`. If it has to sleep, it does
    /// so until `count` items in all have been returned, which must be bound to happen.
    pub fn take(&self, ticket: usize, count: usize, timeout: Option<Duration>) -> Option<T> {
        loop {
            // Later tickets can come back first, and then `count` is reached without this one.
            let target = count.max(self.returned.load(Acquire) + 1);
            if let Some(item) = self.try_take(ticket) {
                return Some(item);
            }
            self.awaited.store(target, Relaxed);
            let woken = self.signal.sleep(timeout, || self.returned.load(Acquire) >= target);
            self.awaited.store(usize::MAX, Relaxed);
            if !woken {
                return None;
            }
        }
    }

    pub fn try_take(&self, ticket: usize) -> Option<T> {
        lock(&self.cells[ticket % self.cells.len()]).take()
    }
}
