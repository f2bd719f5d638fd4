//! Steps and resets that run in the background, between `send` and `recv`.
//!
//! The slots of a few sent envs are moved into a [`Request`], so a worker owns what it steps. It
//! writes their rows into a batch that `recv` has only to hand over. Those rows are a cache:
//! the slots keep their results, and whatever could outdate a row stops the cache's use.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Berth, Orders};
use crate::output::{OutputBatch, OutputLayout, OutputPool, Rows, Table};
use crate::pending::{EnvStatus, PendingTracker};
use crate::slot::{Detail, Slot};
use crate::thread_pool::{Interrupt, POLL, Returns, Task};
use crate::{Env, Error, Result, memory};

/// Where a result is written. Positions run on from each batch into the next.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Nowhere,
    /// At the env's id, when `recv` takes all envs.
    ByEnv,
    /// In the order in which envs finish: at the ticket's number less this.
    ByTicket(usize),
}

struct Request<E> {
    envs: Vec<Sent<E>>,
    orders: Orders,
    place: Place,
    /// The error of the first env that failed.
    failure: Option<Error>,
    /// Where to hand the request back. The outer count is its own, so that workers share none.
    #[allow(clippy::redundant_allocation)]
    shared: Arc<Arc<Shared<E>>>,
}

struct Sent<E> {
    env: usize,
    slot: Box<Slot<E>>,
    /// `None` after a failure. The worker notes this, so that the slot stays in its cache.
    status: Option<EnvStatus>,
}

struct Shared<E> {
    returns: Returns<Box<Request<E>>>,
    layout: OutputLayout,
    batch_size: usize,
    /// The batches being written, oldest first. Only the caller locks this. It is kept here so that
    /// the memory lives as long as any request.
    batches: Mutex<VecDeque<OutputBatch>>,
    /// The memory of batch `i`, at `i` modulo the length.
    addresses: Box<[[AtomicPtr<u8>; 2]]>,
}

impl<E: Env> Shared<E> {
    fn batches(&self) -> MutexGuard<'_, VecDeque<OutputBatch>> {
        self.batches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// The position is the caller's alone, and its batch is in `batches` until this has returned.
    unsafe fn write(&self, position: usize, slot: &mut Slot<E>) {
        let (batch, row) = (position / self.batch_size, position % self.batch_size);
        let memory =
            self.addresses[batch % self.addresses.len()].each_ref().map(|a| a.load(Relaxed));
        // SAFETY: `Requests::add_batches` stored the addresses of that batch, for this layout.
        let table = unsafe { Table::at(&self.layout, self.batch_size, memory) };
        let write = |rows: Rows<'_>| rows.for_each(|row| slot.write_row(row, Detail::Full));
        // SAFETY: the row is the caller's alone.
        unsafe { table.write(row..row + 1, write) }
    }
}

impl<E: Env> Task for Request<E> {
    fn run(mut self: Box<Self>) {
        let (shared, place) = (self.shared.clone(), self.place);
        for (index, Sent { env, slot, status }) in self.envs.iter_mut().enumerate() {
            let result = Error::catching(|| {
                memory::check_reserve()?;
                self.orders.carry_out(index, slot)?;
                if place == Place::Nowhere {
                    slot.env().prepare_observation();
                }
                Ok(slot.lifecycle.status())
            });
            // The usual result is there already. Writing it would take the memory from the caller.
            match result {
                Ok(EnvStatus::Running) => {}
                Ok(other) => *status = Some(other),
                Err(error) => {
                    *status = None;
                    self.failure.get_or_insert(error.in_env(*env));
                }
            }
        }
        let tickets = shared.returns.draw_tickets(self.envs.len());
        for (ticket, Sent { env, slot, status }) in tickets.clone().zip(&mut self.envs) {
            let position = match place {
                Place::ByEnv if status.is_some() => *env,
                Place::ByTicket(first) if status.is_some() => ticket.wrapping_sub(first),
                _ => continue,
            };
            let written = Error::catching(|| {
                // SAFETY: no env or ticket is in two requests. Room is made for each env before it
                // is queued, so the requests that drew up to this ticket brought its batch. A batch
                // leaves only when all its rows, or all requests, have come back.
                unsafe { shared.write(position, slot) };
                Ok(())
            });
            if let Err(error) = written {
                *status = None;
                self.failure.get_or_insert(error.in_env(*env));
            }
        }
        shared.returns.put(tickets, self);
    }
}

/// Makes a pool's requests, and takes them back when they have run.
pub(super) struct Requests<E> {
    shared: Arc<Shared<E>>,
    /// Requests are reused, so that a steady loop allocates nothing.
    #[allow(clippy::vec_box, reason = "workers are handed the boxes")]
    unused: Vec<Box<Request<E>>>,
    /// How many envs have been sent, and how many taken back.
    made: usize,
    collected: usize,
    /// The first failure that `recv` has yet to report.
    failure: Option<Error>,
    outputs: OutputPool,
    /// False while results are taken by another way than [`Self::hand_over`], as XLA takes them.
    caller_takes_batches: bool,
    /// Where new requests write. Once it is nowhere, it stays so until no request is out.
    place: Place,
    /// How many batches have been handed over since then.
    handed_over: usize,
    /// The env of each row that has been written and not yet handed over, in order of return.
    written: VecDeque<usize>,
}

impl<E> Drop for Requests<E> {
    /// A request that has come back and the place where it waits would keep each other alive.
    fn drop(&mut self) {
        self.shared.returns.clear();
    }
}

impl<E: Env> Requests<E> {
    pub fn new(envs: usize, batch_size: usize, layout: &OutputLayout) -> Self {
        let shared = Arc::new(Shared {
            returns: Returns::new(envs),
            layout: layout.clone(),
            batch_size,
            batches: Mutex::default(),
            addresses: (0..envs.div_ceil(batch_size)).map(|_| Default::default()).collect(),
        });
        Self {
            shared,
            unused: Vec::new(),
            made: 0,
            collected: 0,
            failure: None,
            outputs: OutputPool::new(batch_size),
            caller_takes_batches: true,
            place: Place::Nowhere,
            handed_over: 0,
            written: VecDeque::new(),
        }
    }

    fn writes_rows(&self) -> bool {
        self.place != Place::Nowhere
    }

    /// Gives up the rows that have been written, or are about to be. Call it before changing an
    /// env whose result is waiting.
    pub fn stop_writing(&mut self) {
        self.place = Place::Nowhere;
    }

    /// Must come before new requests for `count` envs.
    pub fn make_room(
        &mut self,
        count: usize,
        slots: &mut [Berth<E>],
        tracker: &PendingTracker,
    ) -> Result<()> {
        if self.writes_rows() && self.written.len() != tracker.ready() {
            (self.place, self.caller_takes_batches) = (Place::Nowhere, false);
        }
        if self.shared.batch_size == slots.len() && count < slots.len() {
            self.stop_writing(); // `recv` may deliver any number of envs.
        } else if self.caller_takes_batches && !self.writes_rows() && self.made == self.collected {
            self.restart(&tracker.ready_envs(), slots)?;
        }
        let pending = self.written.len() + self.made - self.collected;
        if self.writes_rows() { self.add_batches(pending + count) } else { Ok(()) }
    }

    /// Writes rows from now on, beginning with those of `ready`.
    fn restart(&mut self, ready: &[usize], slots: &mut [Berth<E>]) -> Result<()> {
        assert_eq!(self.made, self.collected);
        self.shared.batches().clear();
        self.handed_over = 0;
        self.written = ready.iter().copied().collect();
        self.add_batches(ready.len())?;
        for (position, &env) in ready.iter().enumerate() {
            // SAFETY: no request is out, and there are batches for all these positions.
            unsafe { self.shared.write(position, super::idle(&mut slots[env])) };
        }
        self.place = match self.shared.batch_size == slots.len() {
            true => Place::ByEnv,
            false => Place::ByTicket(self.made.wrapping_sub(ready.len())),
        };
        Ok(())
    }

    fn add_batches(&mut self, rows: usize) -> Result<()> {
        let Shared { layout, batch_size, addresses, .. } = &*self.shared;
        assert!(rows <= addresses.len() * batch_size);
        let mut batches = self.shared.batches();
        while batches.len() * batch_size < rows {
            let mut batch = self.outputs.lend(layout, *batch_size)?;
            let cells = &addresses[(self.handed_over + batches.len()) % addresses.len()];
            let memory = batch.destination().addresses(layout, *batch_size);
            // The task queue and the tickets publish this to the workers.
            cells.iter().zip(memory).for_each(|(cell, address)| cell.store(address, Relaxed));
            batches.push_back(batch);
        }
        Ok(())
    }

    /// The oldest batch, if it holds the rows of just these envs.
    pub fn hand_over(&mut self, env_ids: &[usize]) -> Option<OutputBatch> {
        let rows = self.shared.batch_size;
        self.caller_takes_batches = true;
        let fits = match self.place {
            Place::Nowhere => false,
            Place::ByEnv => self.written.len() == rows && env_ids.len() == rows,
            Place::ByTicket(_) => {
                env_ids.len() == rows && self.written.iter().take(rows).eq(env_ids)
            }
        };
        if !fits {
            self.stop_writing();
            return None;
        }
        self.written.drain(..rows);
        self.handed_over += 1;
        self.shared.batches().pop_front()
    }

    /// Memory for rows that the caller writes itself.
    pub fn lend(&self, rows: usize) -> Result<OutputBatch> {
        self.outputs.lend(&self.shared.layout, rows)
    }

    /// Takes these envs out of their slots. `give` writes what they are to do.
    pub fn request(
        &mut self,
        env_ids: &[usize],
        slots: &mut [Berth<E>],
        give: impl FnOnce(&mut Orders),
    ) -> Box<dyn Task> {
        let mut request = self.unused.pop().unwrap_or_else(|| {
            let (orders, shared) = (Orders::default(), Arc::new(self.shared.clone()));
            Box::new(Request { envs: Vec::new(), orders, place: self.place, failure: None, shared })
        });
        request.envs.extend(env_ids.iter().map(|&env| {
            let slot = slots[env].take().expect("the env is idle");
            Sent { env, slot, status: Some(EnvStatus::Running) }
        }));
        give(&mut request.orders);
        request.place = self.place;
        self.made += env_ids.len();
        request
    }

    /// Puts completed envs back in their slots, until `count` are ready or none is in flight.
    pub fn collect(
        &mut self,
        count: usize,
        slots: &mut [Berth<E>],
        tracker: &mut PendingTracker,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        loop {
            while let Some(mut request) = self.shared.returns.take(self.collected) {
                self.put_back(&mut request, slots, tracker);
                self.unused.push(request);
            }
            let missing = count.saturating_sub(tracker.ready()).min(tracker.in_flight());
            if missing == 0 {
                return Ok(());
            }
            let tickets = self.collected..self.collected + missing;
            if !self.shared.returns.wait(tickets, Some(POLL)) && interrupt() {
                return Err(Error::Interrupted);
            }
        }
    }

    fn put_back(
        &mut self,
        request: &mut Request<E>,
        slots: &mut [Berth<E>],
        tracker: &mut PendingTracker,
    ) {
        self.collected += request.envs.len();
        if let Some(error) = request.failure.take() {
            self.failure.get_or_insert(error);
            self.stop_writing();
        }
        if self.writes_rows() {
            self.written.extend(request.envs.iter().map(|sent| sent.env));
        }
        for Sent { env, slot, status } in request.envs.drain(..) {
            let slot = slots[env].insert(slot);
            match status {
                Some(status) => tracker.complete(env, status),
                None => {
                    slot.lifecycle.invalidate();
                    tracker.fail(env);
                }
            }
        }
    }

    /// Reports, once, that an env failed in the background.
    pub fn take_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
