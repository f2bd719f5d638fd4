//! Lends a closure on the caller's stack to worker threads, for as long as the caller waits.

use std::ptr;

use crossbeam_utils::CachePadded;

use super::signal::{Signal, spin};
use super::tree;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicPtr, AtomicUsize};

/// The work of a round, which each worker calls with its node in the [`tree`].
pub(super) type Work<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Clone, Copy)]
struct Round<'a> {
    work: Work<'a>,
    threads: usize,
}

#[derive(Default)]
struct Seat {
    /// The [`Round`] that the parent has offered, until it is taken or withdrawn.
    offer: AtomicPtr<()>,
    /// How many of this thread and its children's subtrees are still in the round.
    busy: AtomicUsize,
    signal: Signal,
}

/// Each thread offers the round to its children, works, and withdraws the offers that are still
/// there. So a worker that is asleep or has a task delays nobody. Only the caller waits.
pub(super) struct Gate {
    seats: Box<[CachePadded<Seat>]>,
}

impl Gate {
    pub fn new(nodes: usize) -> Self {
        Self { seats: (0..nodes).map(|_| CachePadded::default()).collect() }
    }

    /// What the thread at `node` sleeps on.
    pub fn signal(&self, node: usize) -> &Signal {
        &self.seats[node].signal
    }

    /// The workers below `threads` run `work` while the caller runs `meanwhile`. It returns when
    /// all have finished. `crowded` says that the caller shares its core with a busy worker: were
    /// it to spin and yield, it would get the core back only after a whole time slice.
    ///
    /// # Safety
    /// Only one thread may run a round at a time.
    pub unsafe fn run_round(
        &self,
        threads: usize,
        work: Work<'_>,
        crowded: bool,
        meanwhile: impl FnOnce(),
    ) {
        /// Ends the round and waits for its workers, even if `meanwhile` panics.
        struct Closer<'a> {
            gate: &'a Gate,
            threads: usize,
            crowded: bool,
        }
        impl Drop for Closer<'_> {
            fn drop(&mut self) {
                self.gate.leave(0, self.threads);
                let Seat { busy, signal, .. } = &*self.gate.seats[0];
                let empty = || busy.load(Acquire) == 0;
                if self.crowded || !spin(empty) {
                    while !empty() {
                        signal.sleep(None, empty);
                    }
                }
            }
        }
        assert!(threads <= self.seats.len());
        let round = Round { work, threads };
        let _closer = Closer { gate: self, threads, crowded };
        self.enter(0, threads, (&raw const round).cast_mut().cast());
        meanwhile();
    }

    pub fn has_offer(&self, node: usize) -> bool {
        !self.seats[node].offer.load(Relaxed).is_null()
    }

    /// Does the work of the round that `node` has been offered, if any. It must not unwind.
    pub fn join_round(&self, node: usize) {
        let place = &self.seats[node].offer;
        let seen = place.load(Relaxed);
        if seen.is_null() {
            return;
        }
        let Ok(offer) = place.compare_exchange(seen, ptr::null_mut(), Acquire, Relaxed) else {
            return;
        };
        // SAFETY: the parent counts this subtree as busy until it has left, since the offer can no
        // longer be withdrawn. `run_round` does not return before that, even by unwinding.
        let Round { work, threads } = unsafe { *offer.cast::<Round<'_>>() };
        self.enter(node, threads, offer);
        work(node);
        self.leave(node, threads);
    }

    fn enter(&self, node: usize, threads: usize, round: *mut ()) {
        let children = &self.seats[tree::children(node, threads)];
        self.seats[node].busy.store(1 + children.len(), Relaxed);
        children.iter().for_each(|child| child.offer.store(round, Release));
        children.iter().for_each(|child| child.signal.wake());
    }

    /// The last to leave a subtree reports it to the parent, with all that the others have written.
    fn leave(&self, mut node: usize, threads: usize) {
        let children = self.seats[tree::children(node, threads)].iter();
        let withdrawn =
            children.filter(|child| !child.offer.swap(ptr::null_mut(), Relaxed).is_null());
        let mut leaving = 1 + withdrawn.count();
        while self.seats[node].busy.fetch_sub(leaving, AcqRel) == leaving {
            let Some(parent) = tree::parent(node) else { return self.seats[0].signal.wake() };
            (node, leaving) = (parent, 1);
        }
    }
}
