//! Steps and resets that run in the background, between `send` and `recv`.
//!
//! A sent env's slot is moved into a [`Request`], so a worker owns what it steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_queue::ArrayQueue;

use crate::pending::PendingTracker;
use crate::slot::Slot;
use crate::thread_pool::{Interrupt, POLL, Signal, Task};
use crate::{Action, Env, Error, Result, Seed, memory};

/// What a request does. A continuous action or the reset options are in the request's buffers.
enum Operation {
    Reset(Option<Seed>),
    StepDiscrete(u32),
    StepF32,
    StepF64,
}

struct Request<E> {
    env: usize,
    operation: Operation,
    singles: Vec<f32>,
    doubles: Vec<f64>,
    /// The env and where to hand it back, until the request has run.
    input: Option<(Slot<E>, Arc<CompletionQueue<E>>)>,
    output: Option<(Slot<E>, Result<()>)>,
}

struct CompletionQueue<E> {
    completed: ArrayQueue<Box<Request<E>>>,
    /// How many completed requests the caller is waiting for, so that it is woken only once.
    awaited: AtomicUsize,
    signal: Signal,
}

impl<E: Env> Task for Request<E> {
    fn run(mut self: Box<Self>) {
        let Some((mut slot, queue)) = self.input.take() else { return };
        let result = Error::catching(|| {
            memory::check_reserve().and_then(|()| match &self.operation {
                Operation::Reset(seed) => slot.reset(seed.as_ref(), &self.doubles),
                Operation::StepDiscrete(action) => slot.step(Action::Discrete(*action)),
                Operation::StepF32 => slot.step(Action::F32(&self.singles)),
                Operation::StepF64 => slot.step(Action::F64(&self.doubles)),
            })?;
            slot.env().prepare_observation();
            Ok(())
        });
        self.output = Some((slot, result));
        // The queue has room for every env.
        let _ = queue.completed.push(self);
        std::sync::atomic::fence(Ordering::SeqCst);
        if queue.completed.len() >= queue.awaited.load(Ordering::SeqCst) {
            queue.signal.wake(1);
        }
    }
}

/// Makes a pool's requests, and takes them back when they have run.
pub(super) struct Requests<E> {
    queue: Arc<CompletionQueue<E>>,
    /// Requests are reused, so that a steady loop allocates nothing.
    #[allow(clippy::vec_box, reason = "workers are handed the boxes")]
    unused: Vec<Box<Request<E>>>,
    /// The first failure that `recv` has yet to report.
    failure: Option<Error>,
}

impl<E: Env> Requests<E> {
    pub fn new(envs: usize) -> Self {
        let queue = Arc::new(CompletionQueue {
            completed: ArrayQueue::new(envs),
            awaited: AtomicUsize::new(0),
            signal: Signal::default(),
        });
        Self { queue, unused: Vec::new(), failure: None }
    }

    fn request(&mut self, env: usize, slot: Slot<E>, operation: Operation) -> Box<Request<E>> {
        let input = Some((slot, self.queue.clone()));
        let Some(mut request) = self.unused.pop() else {
            let (singles, doubles) = (Vec::new(), Vec::new());
            return Box::new(Request { env, operation, singles, doubles, input, output: None });
        };
        (request.env, request.input, request.operation) = (env, input, operation);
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
        let CompletionQueue { completed, awaited, signal } = &*self.queue;
        loop {
            while let Some(mut request) = completed.pop() {
                let (env, (slot, result)) = (request.env, request.output.take().expect("it ran"));
                let slot = slots[env].insert(slot);
                self.unused.push(request);
                match result {
                    Ok(()) => tracker.complete(env, slot.lifecycle.status()),
                    Err(error) => {
                        slot.lifecycle.invalidate();
                        tracker.fail(env);
                        self.failure.get_or_insert(error.in_env(env));
                    }
                }
            }
            let missing = count.saturating_sub(tracker.ready()).min(tracker.in_flight());
            if missing == 0 {
                return Ok(());
            }
            awaited.store(missing, Ordering::SeqCst);
            if !signal.sleep(Some(POLL), || completed.len() >= missing) && interrupt() {
                return Err(Error::Interrupted);
            }
        }
    }

    /// Reports, once, that an env failed in the background.
    pub fn take_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
