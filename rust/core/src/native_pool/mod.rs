//! Many envs of one family, stepped together or asynchronously on a [`ThreadPool`].

mod checks;
mod dyn_pool;
mod lockstep;
mod orders;
mod requests;
mod snapshots;
mod subsets;

use std::ops::Range;
use std::sync::Arc;

pub use dyn_pool::{Actions, DynPool, Options, ResetRequest};

use self::orders::Orders;
use self::requests::Requests;
use crate::arena::Arena;
use crate::lifecycle::Lifecycle;
use crate::output::{Destination, OutputBatch, OutputLayout, Rows, Table};
use crate::pending::PendingTracker;
use crate::slot::{Detail, DynSlot, Slot};
use crate::thread_pool::{Interrupt, ThreadPool};
use crate::{ActionSpace, Autoreset, Env, Error, Result, Spec, Value, memory};

/// Building or resetting an env is taken to cost this many steps.
const RESET_STEPS: u64 = 16;
/// A bound on what the pool allocates for each env that a call addresses, besides its slot.
const BOOKKEEPING_BYTES: usize = 256;

/// An env's slot, or `None` while it is with a worker, between `send` and `recv`. It is boxed so that
/// the caller can hand it over without touching it.
type Berth<E> = Option<Box<Slot<E>>>;

pub struct NativePool<E: Env> {
    /// It comes first, so that the workers have ended when the rest is dropped.
    threads: ThreadPool,
    slots: Vec<Berth<E>>,
    /// Each env's index in `configs` and `specs`.
    choices: Vec<usize>,
    configs: Vec<E::Config>,
    specs: Vec<Arc<Spec>>,
    /// The size of the smallest discrete action space.
    fewest_actions: u32,
    outputs: OutputLayout,
    tracker: PendingTracker,
    requests: Requests<E>,
    /// An env on which snapshots are tried out, with the index of its config.
    spare: Option<(usize, Slot<E>)>,
    options: Options,
}

/// The slot of an env that is not in flight.
#[inline]
fn idle<E>(slot: &mut Berth<E>) -> &mut Slot<E> {
    slot.as_mut().expect("the env is not with a worker")
}

#[inline]
fn check_room_for<E>(envs: usize) -> Result<()> {
    memory::check_room(envs, size_of::<Slot<E>>() + BOOKKEEPING_BYTES)
}

/// Lends `work` the slots of some distinct envs that are not in flight, in the order given.
fn with_slots<E, T>(
    slots: &mut [Berth<E>],
    env_ids: &[usize],
    work: impl FnOnce(&mut [Box<Slot<E>>]) -> Result<T>,
) -> Result<T> {
    check_room_for::<E>(env_ids.len())?;
    let take = |&env: &usize| slots[env].take().expect("the env is not with a worker");
    let mut taken: Vec<_> = env_ids.iter().map(take).collect();
    let result = Error::catching(|| work(&mut taken));
    env_ids.iter().zip(taken).for_each(|(&env, slot)| slots[env] = Some(slot));
    result
}

impl Options {
    fn lifecycle(&self, max_steps: Option<u64>) -> Lifecycle {
        Lifecycle::new(self.autoreset, max_steps, self.statistics)
    }
}

impl<E: Env> NativePool<E> {
    /// Builds env `i` from `configs[choices[i]]`.
    pub fn new(
        configs: Vec<E::Config>,
        choices: &[usize],
        options: Options,
        interrupt: Interrupt<'_>,
    ) -> Result<Self> {
        let count = choices.len();
        // The envs are built in one list and then moved to another.
        check_room_for::<E>(2 * count)?;
        let tracker = PendingTracker::new(count, options.batch_size)?;
        let mut threads = ThreadPool::new(options.threads.min(count), count, options.pin_from)?;
        threads.smallest_chunk = E::LANES;
        let (configs, choices) = in_order_of_use(configs, choices);
        let mut envs: Vec<Option<E>> = choices.iter().map(|_| None).collect();
        // One env is built alone, so that a bad config fails once and shared data loads once.
        let first = envs[0].insert(Error::catching(|| E::new(&configs[0]))?).spec();
        threads.for_each(&mut envs, first.step_nanos * RESET_STEPS, interrupt, |index, env| {
            if env.is_none() {
                *env = Some(Error::of_env(index, || E::new(&configs[choices[index]]))?);
            }
            Ok(())
        })?;
        check_room_for::<E>(count)?;
        let (mut slots, mut specs) = (Vec::with_capacity(count), Vec::new());
        let arena = Arena::for_total(count.saturating_mul(first.obs_bytes()));
        for (env, &choice) in envs.into_iter().flatten().zip(&choices) {
            memory::check_reserve()?;
            if choice == specs.len() {
                specs.push(Arc::new(env.spec()));
                checks::check_compatible(&first, &specs[choice])?;
            }
            let spec: &Arc<Spec> = &specs[choice];
            let lifecycle = options.lifecycle(spec.max_steps);
            slots.push(Slot::new(env, lifecycle, spec.clone(), arena.as_ref())?);
        }
        // Boxes that are allocated one after another lie side by side, which cheap envs need.
        check_room_for::<E>(count)?;
        let slots = slots.into_iter().map(|slot| Some(Box::new(slot))).collect();
        let action_counts = specs.iter().map(|spec| match spec.actions {
            ActionSpace::Discrete(count) => count,
            ActionSpace::Continuous(_) => 0,
        });
        let outputs = OutputLayout::new(&first, E::OBSERVES_TUPLE, &options);
        Ok(Self {
            threads,
            slots,
            choices,
            configs,
            fewest_actions: action_counts.min().unwrap_or(0),
            specs,
            tracker,
            requests: Requests::new(count, options.batch_size, &outputs),
            outputs,
            spare: None,
            options,
        })
    }

    /// The cost of copying an env's observation.
    fn copy_nanos(&self) -> u64 {
        10 + self.outputs.obs_bytes as u64 / 8
    }

    /// Runs `work` on all envs and their rows. After a failure, those that it `moves` need a reset.
    #[inline]
    fn run_all(
        &mut self,
        nanos: u64,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
        moves: impl Fn(usize) -> bool,
        work: impl Fn(&mut [Berth<E>], Rows<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let Self { threads, slots, outputs, .. } = self;
        let table = Table::new(outputs, slots.len(), out);
        let result = table.fill(threads, slots, nanos, interrupt, work);
        if result.is_err() {
            let moved = slots.iter_mut().enumerate().filter(|&(env, _)| moves(env));
            moved.for_each(|(_, slot)| idle(slot).lifecycle.invalidate());
        }
        result
    }

    fn idle_slot(&mut self, env: usize) -> Result<&mut Slot<E>> {
        self.tracker.check_id(env)?;
        self.tracker.check_idle(env).map(|()| idle(&mut self.slots[env]))
    }

    fn update_statuses(&mut self) {
        for (env, slot) in self.slots.iter_mut().enumerate() {
            self.tracker.set_status(env, idle(slot).lifecycle.status());
        }
    }

    /// Writes the latest results of some envs.
    fn write_rows(
        &mut self,
        env_ids: &[usize],
        detail: Detail,
        out: Destination<'_>,
    ) -> Result<()> {
        let nanos = self.copy_nanos();
        let table = Table::new(&self.outputs, env_ids.len(), out);
        with_slots(&mut self.slots, env_ids, |slots| {
            table.fill(&mut self.threads, slots, nanos, &mut || false, |slots, rows| {
                slots.iter_mut().zip(rows).for_each(|(slot, row)| slot.write_row(row, detail));
                Ok(())
            })
        })
    }

    /// Hands idle envs to the workers, a few in each request. `give` writes a request's orders, and
    /// is told the places of its envs in `env_ids`.
    fn send_orders(
        &mut self,
        env_ids: &[usize],
        nanos: u64,
        give: impl Fn(&mut Orders, Range<usize>),
    ) -> Result<()> {
        let Self { threads, requests, slots, tracker, .. } = self;
        requests.make_room(env_ids.len(), slots, tracker)?;
        env_ids.iter().for_each(|&env| tracker.submit(env));
        let size = threads.items_per_task(env_ids.len(), nanos);
        threads.spawn(env_ids.chunks(size).enumerate().map(|(index, envs)| {
            let rows = index * size..index * size + envs.len();
            requests.request(envs, slots, |orders| give(orders, rows))
        }));
        Ok(())
    }

    /// A full reset drops what is pending, and a masked one needs its envs idle.
    fn prepare_reset(&mut self, mask: Option<&[bool]>, interrupt: Interrupt<'_>) -> Result<()> {
        if let Some(mask) = mask {
            let mut chosen = (0..mask.len()).filter(|&env| mask[env]);
            return chosen.try_for_each(|env| self.tracker.check_idle(env));
        }
        self.wait_for_all(interrupt)?;
        self.tracker.clear();
        self.requests.stop_writing();
        // The env that failed is about to be reset, so its error no longer matters.
        let _ = self.requests.take_failure();
        Ok(())
    }
}

/// Drops unused configs and renumbers the others, so that each first appears after the one before.
fn in_order_of_use<C>(configs: Vec<C>, choices: &[usize]) -> (Vec<C>, Vec<usize>) {
    let mut entries: Vec<_> = configs.into_iter().map(|config| (Some(config), 0)).collect();
    let mut used = Vec::new();
    let renumber = |&choice: &usize| {
        let (config, number) = &mut entries[choice];
        if let Some(config) = config.take() {
            *number = used.len();
            used.push(config);
        }
        *number
    };
    let choices = choices.iter().map(renumber).collect();
    (used, choices)
}

impl<E: Env> DynPool for NativePool<E> {
    fn spec(&self, env: usize) -> &Spec {
        &self.specs[self.choices[env]]
    }

    fn outputs(&self) -> &OutputLayout {
        &self.outputs
    }

    fn tracker(&self) -> &PendingTracker {
        &self.tracker
    }

    fn is_brief(&self) -> bool {
        ThreadPool::is_brief(self.slots.len(), self.specs[0].step_nanos)
    }

    fn reset(
        &mut self,
        request: ResetRequest<'_>,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.check_reset(request)?;
        let includes = |env| request.includes(env);
        for env in (0..self.slots.len()).filter(|&env| !includes(env)) {
            self.tracker.check_idle(env)?;
            self.tracker.check_started(env)?;
        }
        self.prepare_reset(request.mask, interrupt)?;
        let nanos = self.specs[0].step_nanos * RESET_STEPS;
        let others = if self.options.dense_infos { Detail::Infos } else { Detail::NoInfos };
        let result = self.run_all(nanos, out, interrupt, includes, |slots, rows| {
            lockstep::each(slots, rows, |env, slot| {
                if !includes(env) {
                    return Ok(others);
                }
                slot.reset(request.seeds[env].as_ref(), request.options).map(|()| Detail::Full)
            })
        });
        self.update_statuses();
        result
    }

    fn step(
        &mut self,
        actions: Actions<'_>,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.tracker.check_all_steppable()?;
        self.check_actions(actions, 0..self.slots.len())?;
        let width = self.action_width();
        let step = |slots: &mut _, rows: Rows<'_>| lockstep::step(slots, rows, actions, width);
        let result = self.run_all(self.specs[0].step_nanos, out, interrupt, |_| true, step);
        // Otherwise no status has changed, and looking would pull in the workers' cache lines.
        if result.is_err() || self.options.autoreset == Autoreset::Disabled {
            self.update_statuses();
        }
        result
    }

    fn send_reset(&mut self, request: ResetRequest<'_>, interrupt: Interrupt<'_>) -> Result<()> {
        self.check_reset(request)?;
        check_room_for::<E>(2 * self.slots.len())?;
        self.threads.prepare_tasks()?;
        self.prepare_reset(request.mask, interrupt)?;
        let chosen: Vec<_> = (0..self.slots.len()).filter(|&env| request.includes(env)).collect();
        let nanos = self.specs[0].step_nanos * RESET_STEPS;
        self.send_orders(&chosen, nanos, |orders, rows| {
            let seeds = chosen[rows].iter().map(|&env| request.seeds[env].clone());
            orders.reset(seeds, request.options);
        })
    }

    fn send(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()> {
        self.check_step_of(actions, env_ids)?;
        check_room_for::<E>(2 * env_ids.len())?;
        self.threads.prepare_tasks()?;
        let (nanos, width) = (self.specs[0].step_nanos, self.action_width());
        self.send_orders(env_ids, nanos, |orders, rows| orders.step(actions, rows, width))
    }

    fn wait(&mut self, interrupt: Interrupt<'_>) -> Result<usize> {
        self.requests.take_failure()?;
        let wanted = self.tracker.wanted()?;
        self.requests.collect(wanted, &mut self.slots, &mut self.tracker, interrupt)?;
        self.requests.take_failure().map(|()| wanted)
    }

    fn wait_for_all(&mut self, interrupt: Interrupt<'_>) -> Result<()> {
        self.requests.collect(usize::MAX, &mut self.slots, &mut self.tracker, interrupt)
    }

    fn recv(&mut self, out: Destination<'_>) -> Result<Vec<usize>> {
        let env_ids = self.tracker.deliver()?;
        self.write_rows(&env_ids, Detail::Full, out).map(|()| env_ids)
    }

    fn recv_batch(&mut self) -> Result<(OutputBatch, Vec<usize>)> {
        let mark = self.tracker.deliveries();
        let env_ids = self.tracker.deliver()?;
        if let Some(batch) = self.requests.hand_over(&env_ids) {
            return Ok((batch, env_ids));
        }
        let mut batch = self.requests.lend(env_ids.len()).inspect_err(|_| self.redeliver(mark))?;
        self.write_rows(&env_ids, Detail::Full, batch.destination()).map(|()| (batch, env_ids))
    }

    fn redeliver(&mut self, mark: u64) {
        self.tracker.redeliver(mark);
    }

    fn set_last_delivery(&mut self, env_ids: &[usize]) -> Result<()> {
        self.tracker.set_last_delivery(env_ids)
    }

    fn final_observation(&self, env: usize) -> &[u8] {
        self.slots[env].as_ref().expect("the env is not with a worker").final_observation()
    }

    fn snapshot(&mut self, env_ids: &[usize], interrupt: Interrupt<'_>) -> Result<Vec<Vec<u8>>> {
        self.save_envs(env_ids, interrupt)
    }

    fn restore(
        &mut self,
        snapshots: &[&[u8]],
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.load_envs(snapshots, env_ids, out, interrupt)
    }

    fn check_snapshots(&mut self, snapshots: &[&[u8]], env_ids: &[usize]) -> Result<()> {
        self.try_snapshots(snapshots, env_ids)
    }

    fn set_start_states(&mut self, snapshots: &[&[u8]], interrupt: Interrupt<'_>) -> Result<()> {
        self.replace_start_states(snapshots, interrupt)
    }

    fn check_step(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()> {
        self.check_step_of(actions, env_ids)
    }

    fn step_subset(
        &mut self,
        actions: Actions<'_>,
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.check_step_of(actions, env_ids)?;
        let (nanos, width) = (self.specs[0].step_nanos, self.action_width());
        self.run_subset(env_ids, nanos, out, interrupt, |slots, rows| {
            lockstep::step(slots, rows, actions, width)
        })
    }

    fn reset_subset(
        &mut self,
        mask: &[bool],
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.tracker.check_ids(env_ids)?;
        env_ids.iter().try_for_each(|&env| self.tracker.check_idle(env))?;
        if mask.len() != env_ids.len() {
            return Err(Error::Invalid("the mask needs one entry for each env id".into()));
        }
        let nanos = self.specs[0].step_nanos * RESET_STEPS;
        self.run_subset(env_ids, nanos, out, interrupt, |slots, rows| {
            lockstep::each(slots, rows, |row, slot| match mask[row] {
                true => slot.reset(None, &[]).map(|()| Detail::Full),
                false => Ok(Detail::NoInfos),
            })
        })
    }

    fn repeat_rows(&mut self, env_ids: &[usize], out: Destination<'_>) -> Result<()> {
        self.tracker.check_ids(env_ids)?;
        env_ids.iter().try_for_each(|&env| self.tracker.check_idle(env))?;
        self.write_rows(env_ids, Detail::Full, out)
    }

    fn take_ready(&mut self) -> Result<Vec<usize>> {
        self.requests.take_failure().map(|()| self.tracker.deliver_ready())
    }

    fn with_slot(&mut self, env: usize, work: &mut dyn FnMut(&mut dyn DynSlot)) -> Result<()> {
        self.tracker.check_id(env)?;
        let slot = self.slots[env].as_mut().ok_or(Error::Pending(env))?;
        work(&mut **slot);
        let status = slot.lifecycle.status();
        self.tracker.set_status(env, status);
        Ok(())
    }

    fn replace(&mut self, env: usize, config: &str) -> Result<()> {
        self.replace_env(env, crate::engine::parse_config::<E>(config)?)
    }

    fn episode_steps(&mut self, env: usize) -> Result<u64> {
        Ok(self.idle_slot(env)?.lifecycle.episode_steps())
    }

    fn reopen(&mut self, env: usize) -> Result<()> {
        let lifecycle = &mut self.idle_slot(env)?.lifecycle;
        lifecycle.reopen();
        let status = lifecycle.status();
        self.tracker.set_status(env, status);
        Ok(())
    }

    fn get(&mut self, name: &str, interrupt: Interrupt<'_>) -> Result<Vec<Value>> {
        self.wait_for_all(interrupt)?;
        check_room_for::<E>(self.slots.len())?;
        let mut jobs: Vec<_> = self.slots.iter_mut().map(|slot| (idle(slot), None)).collect();
        let nanos = self.specs[0].step_nanos;
        self.threads.for_each(&mut jobs, nanos, interrupt, |env, (slot, value)| {
            *value = Some(Error::of_env(env, || slot.env().get(name))?);
            Ok(())
        })?;
        Ok(jobs.into_iter().filter_map(|(_, value)| value).collect())
    }

    fn set(
        &mut self,
        name: &str,
        values: &[Option<Value>],
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.wait_for_all(interrupt)?;
        self.requests.stop_writing();
        let chosen = (0..self.slots.len()).zip(values);
        let chosen = chosen.filter_map(|(env, value)| Some((env, value.as_ref()?)));
        for (env, value) in chosen.clone() {
            Error::of_env(env, || idle(&mut self.slots[env]).env().check_set(name, value))?;
        }
        for (env, value) in chosen {
            Error::of_env(env, || idle(&mut self.slots[env]).env().set(name, value))?;
        }
        Ok(())
    }
}
