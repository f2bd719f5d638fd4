//! Steps and resets that run in the background, between `send` and `recv`.
//!
//! A sent env's slot is moved into a [`Request`], so a worker owns what it steps. The worker then
//! writes the env's row into a batch that `recv` has only to hand over. Those rows are a cache:
//! the slots keep their results, and whatever could outdate a row stops the cache's use.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::output::{OutputBatch, OutputLayout, OutputPool, Table};
use crate::pending::PendingTracker;
use crate::slot::{Detail, Slot};
use crate::thread_pool::{Interrupt, POLL, Returns, Task};
use crate::{Action, Env, Error, Result, Seed, memory};

/// What a request does. A continuous action or the reset options are in the request's buffers.
enum Operation {
    Reset(Option<Seed>),
    StepDiscrete(u32),
    StepF32,
    StepF64,
}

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
    env: usize,
    operation: Operation,
    singles: Vec<f32>,
    doubles: Vec<f64>,
    place: Place,
    slot: Option<Slot<E>>,
    /// Where to hand the request back, until it has run.
    shared: Option<Arc<Shared<E>>>,
    result: Result<()>,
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
        unsafe {
            Table::write_one(&self.layout, self.batch_size, memory, row, |row| {
                slot.write_row(row, Detail::Full);
            });
        }
    }
}

impl<E: Env> Task for Request<E> {
    fn run(mut self: Box<Self>) {
        let Self { env, operation, singles, doubles, place, slot, shared, result } = &mut *self;
        let (Some(slot), Some(shared)) = (slot, shared.take()) else { return };
        *result = Error::catching(|| {
            memory::check_reserve().and_then(|()| match operation {
                Operation::Reset(seed) => slot.reset(seed.as_ref(), doubles),
                Operation::StepDiscrete(action) => slot.step(Action::Discrete(*action)),
                Operation::StepF32 => slot.step(Action::F32(singles)),
                Operation::StepF64 => slot.step(Action::F64(doubles)),
            })?;
            if *place == Place::Nowhere {
                slot.env().prepare_observation();
            }
            Ok(())
        });
        let ticket = shared.returns.draw_ticket();
        let position = match *place {
            Place::Nowhere => None,
            Place::ByEnv => Some(*env),
            Place::ByTicket(first) => Some(ticket.wrapping_sub(first)),
        };
        if let Some(position) = position.filter(|_| result.is_ok()) {
            *result = Error::catching(|| {
                // SAFETY: no two requests have the same env or ticket. Room is made for each before
                // it is queued, so the requests that drew up to this ticket brought its batch. A
                // batch leaves only when all its rows, or all requests, have come back.
                unsafe { shared.write(position, slot) };
                Ok(())
            });
        }
        shared.returns.put(ticket, self);
    }
}

/// Makes a pool's requests, and takes them back when they have run.
pub(super) struct Requests<E> {
    shared: Arc<Shared<E>>,
    /// Requests are reused, so that a steady loop allocates nothing.
    #[allow(clippy::vec_box, reason = "workers are handed the boxes")]
    unused: Vec<Box<Request<E>>>,
    /// How many requests have been made, and how many taken back.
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

    /// Must come before each `count` new requests.
    pub fn make_room(
        &mut self,
        count: usize,
        slots: &mut [Option<Slot<E>>],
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
    fn restart(&mut self, ready: &[usize], slots: &mut [Option<Slot<E>>]) -> Result<()> {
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

    fn request(&mut self, env: usize, slot: Slot<E>, operation: Operation) -> Box<Request<E>> {
        self.made += 1;
        let (place, slot, shared) = (self.place, Some(slot), Some(self.shared.clone()));
        let Some(mut request) = self.unused.pop() else {
            let (singles, doubles, result) = (Vec::new(), Vec::new(), Ok(()));
            return Box::new(Request {
                env,
                operation,
                singles,
                doubles,
                place,
                slot,
                shared,
                result,
            });
        };
        (request.env, request.operation, request.place) = (env, operation, place);
        (request.slot, request.shared) = (slot, shared);
        request.singles.clear();
        request.doubles.clear();
        request
    }

    pub fn step(&mut self, env: usize, slot: Slot<E>, action: Action<'_>) -> Box<dyn Task> {
        let (operation, singles, doubles) = match action {
            Action::Discrete(action) => (Operation::StepDiscrete(action), &[][..], &[][..]),
            Action::F32(numbers) => (Operation::StepF32, numbers, &[][..]),
            Action::F64(numbers) => (Operation::StepF64, &[][..], numbers),
        };
        let mut request = self.request(env, slot, operation);
        request.singles.extend(singles);
        request.doubles.extend(doubles);
        request
    }

    pub fn reset(
        &mut self,
        env: usize,
        slot: Slot<E>,
        seed: Option<Seed>,
        options: &[f64],
    ) -> Box<dyn Task> {
        let mut request = self.request(env, slot, Operation::Reset(seed));
        request.doubles.extend(options);
        request
    }

    /// Puts completed envs back in their slots, until `count` are ready or none is in flight.
    pub fn collect(
        &mut self,
        count: usize,
        slots: &mut [Option<Slot<E>>],
        tracker: &mut PendingTracker,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        loop {
            let missing = count.saturating_sub(tracker.ready()).min(tracker.in_flight());
            let (returns, ticket) = (&self.shared.returns, self.collected);
            let Some(mut request) = returns.try_take(ticket).or_else(|| {
                (missing > 0).then(|| returns.take(ticket, ticket + missing, Some(POLL)))?
            }) else {
                match missing {
                    0 => return Ok(()),
                    _ if interrupt() => return Err(Error::Interrupted),
                    _ => continue,
                }
            };
            self.collected += 1;
            let env = request.env;
            let slot = slots[env].insert(request.slot.take().expect("a request holds its env"));
            match std::mem::replace(&mut request.result, Ok(())) {
                Ok(()) => tracker.complete(env, slot.lifecycle.status()),
                Err(error) => {
                    slot.lifecycle.invalidate();
                    tracker.fail(env);
                    self.failure.get_or_insert(error.in_env(env));
                    self.stop_writing();
                }
            }
            if self.writes_rows() {
                self.written.push_back(env);
            }
            self.unused.push(request);
        }
    }

    /// Reports, once, that an env failed in the background.
    pub fn take_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
