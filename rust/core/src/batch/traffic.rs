//! Envs on their way to and from the workers, between `send` and `recv`.
//!
//! A sent env's slot is moved into a [`Flight`], so a worker owns what it steps.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_queue::ArrayQueue;

use crate::pool::{Interrupt, POLL, Signal, Task};
use crate::slot::Slot;
use crate::{Action, Env, Error, Result, Seed};

/// What a flight does, with its numbers in the flight's buffers.
enum Order {
    Reset(Option<Seed>),
    Discrete(u32),
    F32,
    F64,
}

struct Flight<E> {
    env: usize,
    cargo: Option<(Slot<E>, Arc<Airfield<E>>)>,
    order: Order,
    singles: Vec<f32>,
    doubles: Vec<f64>,
    landed: Option<(Slot<E>, Result<()>)>,
}

struct Airfield<E> {
    landed: ArrayQueue<Box<Flight<E>>>,
    /// How many landed flights the caller is waiting for, so that it is woken only once.
    awaited: AtomicUsize,
    signal: Signal,
}

impl<E: Env> Task for Flight<E> {
    fn run(mut self: Box<Self>) {
        let Some((mut slot, airfield)) = self.cargo.take() else { return };
        let result = Error::catching(|| match &self.order {
            Order::Reset(seed) => slot.reset(seed.as_ref(), &self.doubles),
            Order::Discrete(action) => slot.step(Action::Discrete(*action)),
            Order::F32 => slot.step(Action::F32(&self.singles)),
            Order::F64 => slot.step(Action::F64(&self.doubles)),
        });
        self.landed = Some((slot, result));
        // The queue has room for every env.
        let _ = airfield.landed.push(self);
        std::sync::atomic::fence(Ordering::SeqCst);
        if airfield.landed.len() >= airfield.awaited.load(Ordering::SeqCst) {
            airfield.signal.wake(1);
        }
    }
}

pub(super) struct Traffic<E> {
    airfield: Arc<Airfield<E>>,
    /// Flights are reused, so that a steady loop allocates nothing.
    #[allow(clippy::vec_box, reason = "the boxes are what travels")]
    spare: Vec<Box<Flight<E>>>,
    flying: usize,
    /// Envs that are back in their slots with a result to deliver, oldest first.
    ready: VecDeque<usize>,
    /// Whether each env is flying or ready.
    pending: Vec<bool>,
    failure: Option<Error>,
}

impl<E: Env> Traffic<E> {
    pub fn new(envs: usize) -> Self {
        let airfield = Arc::new(Airfield {
            landed: ArrayQueue::new(envs),
            awaited: AtomicUsize::new(0),
            signal: Signal::default(),
        });
        let (ready, pending) = (VecDeque::new(), vec![false; envs]);
        Self { airfield, spare: Vec::new(), flying: 0, ready, pending, failure: None }
    }

    pub fn is_pending(&self, env: usize) -> bool {
        self.pending[env]
    }

    pub fn pending_count(&self) -> usize {
        self.flying + self.ready.len()
    }

    fn board(&mut self, env: usize, slot: Slot<E>, order: Order) -> Box<Flight<E>> {
        self.flying += 1;
        self.pending[env] = true;
        let cargo = Some((slot, self.airfield.clone()));
        let Some(mut flight) = self.spare.pop() else {
            let (singles, doubles) = (Vec::new(), Vec::new());
            return Box::new(Flight { env, cargo, order, singles, doubles, landed: None });
        };
        (flight.env, flight.cargo, flight.order) = (env, cargo, order);
        flight.singles.clear();
        flight.doubles.clear();
        flight
    }

    pub fn step_task(&mut self, env: usize, slot: Slot<E>, action: Action<'_>) -> Box<dyn Task> {
        let (order, singles, doubles) = match action {
            Action::Discrete(action) => (Order::Discrete(action), &[][..], &[][..]),
            Action::F32(numbers) => (Order::F32, numbers, &[][..]),
            Action::F64(numbers) => (Order::F64, &[][..], numbers),
        };
        let mut flight = self.board(env, slot, order);
        flight.singles.extend(singles);
        flight.doubles.extend(doubles);
        flight
    }

    pub fn reset_task(
        &mut self,
        env: usize,
        slot: Slot<E>,
        seed: Option<Seed>,
        options: &[f64],
    ) -> Box<dyn Task> {
        let mut flight = self.board(env, slot, Order::Reset(seed));
        flight.doubles.extend(options);
        flight
    }

    /// Puts landed envs back in their slots, until `count` are ready or none is flying.
    pub fn collect(
        &mut self,
        count: usize,
        slots: &mut [Option<Slot<E>>],
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let Airfield { landed, awaited, signal } = &*self.airfield;
        loop {
            while let Some(mut flight) = landed.pop() {
                let (env, (slot, result)) = (flight.env, flight.landed.take().expect("it ran"));
                slots[env] = Some(slot);
                self.spare.push(flight);
                self.flying -= 1;
                match result {
                    Ok(()) => self.ready.push_back(env),
                    Err(error) => {
                        self.pending[env] = false;
                        self.failure.get_or_insert(error.in_env(env));
                    }
                }
            }
            let missing = count.saturating_sub(self.ready.len()).min(self.flying);
            if missing == 0 {
                return Ok(());
            }
            awaited.store(missing, Ordering::SeqCst);
            if !signal.sleep(Some(POLL), || landed.len() >= missing) && interrupt() {
                return Err(Error::Interrupted);
            }
        }
    }

    /// Reports, once, that an env failed in the background.
    pub fn take_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Removes the `count` envs that have been ready longest, so that none starves.
    pub fn deliver(&mut self, count: usize) -> Vec<usize> {
        let envs: Vec<usize> = self.ready.drain(..count).collect();
        envs.iter().for_each(|&env| self.pending[env] = false);
        envs
    }

    /// Says whether an env that is not flying has a result to deliver.
    pub fn set_ready(&mut self, env: usize, ready: bool) {
        if std::mem::replace(&mut self.pending[env], ready) {
            self.ready.retain(|&other| other != env);
        }
        if ready {
            self.ready.push_back(env);
        }
    }

    /// Drops every result. No env may be flying.
    pub fn clear(&mut self) {
        self.ready.clear();
        self.pending.fill(false);
        self.failure = None;
    }
}
