//! Many envs of one family, stepped together or asynchronously on a [`Pool`].

mod checks;
mod lockstep;
mod traffic;
mod vector;

use std::sync::Arc;

pub use vector::{Actions, Ending, Options, Output, Vector};

use self::traffic::Traffic;
use crate::lifecycle::Phase;
use crate::pool::{Interrupt, Pool};
use crate::sheet::{Rows, Sheets};
use crate::slot::{Slot, StartStates, check_start_state};
use crate::snapshot::Reader;
use crate::{ActionSpace, Autoreset, Env, Error, Result, Seed, Sheet, Spec, Value};

/// Building or resetting an env is taken to cost this many steps.
const RESET_STEPS: u64 = 16;

pub struct Batch<E> {
    pool: Pool,
    /// `None` while the env is with a worker, between `send` and `recv`.
    slots: Vec<Option<Slot<E>>>,
    specs: Vec<Arc<Spec>>,
    /// The size of each env's discrete action space; empty if actions are continuous.
    action_counts: Vec<u32>,
    fewest_actions: u32,
    sheets: Sheets,
    traffic: Traffic<E>,
    options: Options,
    /// Every env is known to be steppable. Looking at each would pull the workers' cache lines.
    steady: bool,
}

fn home<E>(slot: &mut Option<Slot<E>>) -> &mut Slot<E> {
    slot.as_mut().expect("the env is not with a worker")
}

/// The slots of distinct envs, in the order given.
fn pick<'a, E>(slots: &'a mut [Option<Slot<E>>], env_ids: &[usize]) -> Vec<&'a mut Slot<E>> {
    let mut all: Vec<_> = slots.iter_mut().map(Some).collect();
    env_ids.iter().map(|&env| home(all[env].take().expect("ids are distinct"))).collect()
}

impl<E: Env> Batch<E> {
    /// Builds env `i` from `configs[choices[i]]`.
    pub fn new(
        configs: &[E::Config],
        choices: &[usize],
        options: Options,
        interrupt: Interrupt<'_>,
    ) -> Result<Self> {
        let count = choices.len();
        if !(1..=count).contains(&options.batch_size) {
            return Err(Error::Invalid(format!("batch_size must be from 1 to num_envs ({count})")));
        }
        let mut pool = Pool::new(options.threads.min(count), count, options.pin_from)?;
        let mut envs: Vec<Option<E>> = choices.iter().map(|_| None).collect();
        // One env is built alone, so that a bad config fails once and shared data loads once.
        let first = Error::catching(|| E::new(&configs[choices[0]]))?;
        let first_spec = first.spec();
        envs[0] = Some(first);
        pool.for_each(&mut envs, first_spec.step_nanos * RESET_STEPS, interrupt, |index, env| {
            if env.is_none() {
                *env = Some(E::new(&configs[choices[index]])?);
            }
            Ok(())
        })?;
        let mut known: Vec<Option<Arc<Spec>>> = vec![None; configs.len()];
        let (mut slots, mut specs, mut action_counts) = (Vec::new(), Vec::new(), Vec::new());
        for (env, &choice) in envs.into_iter().flatten().zip(choices) {
            if known[choice].is_none() {
                checks::check_compatible(&first_spec, &env.spec())?;
            }
            let spec = known[choice].get_or_insert_with(|| Arc::new(env.spec()));
            if let ActionSpace::Discrete(count) = spec.actions {
                action_counts.push(count);
            }
            specs.push(spec.clone());
            slots.push(Some(Slot::new(env, spec.clone(), options.autoreset, options.statistics)));
        }
        Ok(Self {
            pool,
            slots,
            specs,
            fewest_actions: action_counts.iter().copied().min().unwrap_or(0),
            action_counts,
            sheets: Sheets::new(&first_spec, options.batch_size),
            traffic: Traffic::new(count),
            options,
            steady: false,
        })
    }

    fn slot(&self, env: usize) -> &Slot<E> {
        self.slots[env].as_ref().expect("the env is not with a worker")
    }

    /// The cost of copying an env's observation, or its state, which is of that order.
    fn copy_nanos(&self) -> u64 {
        10 + self.specs[0].obs_bytes() as u64 / 8
    }

    /// Waits until every env is back in its slot.
    fn settle(&mut self, interrupt: Interrupt<'_>) -> Result<()> {
        self.traffic.collect(usize::MAX, &mut self.slots, interrupt)
    }

    /// Moves every env and returns its row. After a failure, those that were `moved` need a reset.
    #[inline]
    fn sweep(
        &mut self,
        nanos: u64,
        interrupt: Interrupt<'_>,
        moved: impl Fn(usize) -> bool,
        work: impl Fn(&mut [Option<Slot<E>>], Rows<'_>) -> Result<()> + Sync,
    ) -> Result<Sheet> {
        let Self { pool, slots, sheets, .. } = self;
        let mut sheet = sheets.blank(slots.len())?;
        let result = sheets.fill(&mut sheet, pool, slots, nanos, interrupt, work);
        self.steady = result.is_ok() && self.options.autoreset != Autoreset::Disabled;
        if result.is_err() {
            let affected = slots.iter_mut().enumerate().filter(|&(env, _)| moved(env));
            affected.for_each(|(_, slot)| home(slot).lifecycle.invalidate());
        }
        result.map(|()| sheet)
    }

    /// Fills a sheet with the latest outcomes of some envs.
    fn emit(&mut self, mut sheet: Sheet, env_ids: Vec<usize>) -> Result<Output> {
        let nanos = self.copy_nanos();
        let Self { pool, slots, sheets, .. } = self;
        let mut picked = pick(slots, &env_ids);
        sheets.fill(&mut sheet, pool, &mut picked, nanos, &mut || false, |slots, rows| {
            slots.iter_mut().zip(rows).for_each(|(slot, row)| slot.emit(row));
            Ok(())
        })?;
        Ok(without_endings(sheet, Some(env_ids)))
    }

    fn with_endings(&self, mut output: Output) -> Output {
        if self.options.autoreset != Autoreset::SameStep && !self.options.statistics {
            return output;
        }
        let Output { sheet, env_ids, endings, final_obs } = &mut output;
        let flags = |column| &sheet.scalars.bytes()[column..][..sheet.rows];
        let ends = flags(sheet.columns.terminated()).iter().zip(flags(sheet.columns.truncated()));
        for (row, _) in ends.enumerate().filter(|&(_, (a, b))| a | b != 0) {
            let slot = self.slot(env_ids.as_ref().map_or(row, |ids| ids[row]));
            let final_info = slot.last_final().map(|(obs, info)| {
                final_obs.extend_from_slice(obs);
                info
            });
            endings.push(Ending { row, final_info, statistics: slot.lifecycle.last_game() });
        }
        output
    }

    /// A full reset drops what is on its way; a masked one needs its envs idle.
    fn prepare_reset(&mut self, mask: Option<&[bool]>, interrupt: Interrupt<'_>) -> Result<()> {
        match mask {
            Some(mask) => (0..mask.len()).filter(|&e| mask[e]).try_for_each(|e| self.check_idle(e)),
            None => self.settle(interrupt).map(|()| self.traffic.clear()),
        }
    }
}

fn without_endings(sheet: Sheet, env_ids: Option<Vec<usize>>) -> Output {
    Output { sheet, env_ids, endings: Vec::new(), final_obs: Vec::new() }
}

impl<E: Env> Vector for Batch<E> {
    fn num_envs(&self) -> usize {
        self.slots.len()
    }

    fn spec(&self) -> &Spec {
        &self.specs[0]
    }

    fn is_brief(&self) -> bool {
        Pool::is_brief(self.slots.len(), self.specs[0].step_nanos)
    }

    fn reset(
        &mut self,
        seeds: &[Option<Seed>],
        mask: Option<&[bool]>,
        options: &[f64],
        interrupt: Interrupt<'_>,
    ) -> Result<Output> {
        self.check_reset(seeds, mask)?;
        let chosen = |env: usize| mask.is_none_or(|mask| mask[env]);
        for env in (0..seeds.len()).filter(|&env| !chosen(env)) {
            self.check_idle(env)?;
            self.check_started(env)?;
        }
        self.prepare_reset(mask, interrupt)?;
        let nanos = self.specs[0].step_nanos * RESET_STEPS;
        let sheet = self.sweep(nanos, interrupt, chosen, |slots, rows| {
            lockstep::each(slots, rows, |env, slot| {
                if chosen(env) { slot.reset(seeds[env].as_ref(), options) } else { Ok(()) }
            })
        })?;
        Ok(without_endings(sheet, None))
    }

    fn step(&mut self, actions: Actions<'_>, interrupt: Interrupt<'_>) -> Result<Output> {
        let envs = 0..self.slots.len();
        if !self.steady {
            envs.clone().try_for_each(|env| self.check_steppable(env))?;
        }
        self.check_actions(actions, envs)?;
        let width = self.action_width();
        let step = |slots: &mut _, rows: Rows<'_>| lockstep::step(slots, rows, actions, width);
        let sheet = self.sweep(self.specs[0].step_nanos, interrupt, |_| true, step)?;
        Ok(self.with_endings(without_endings(sheet, None)))
    }

    fn send_reset(
        &mut self,
        seeds: &[Option<Seed>],
        mask: Option<&[bool]>,
        options: &[f64],
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.check_reset(seeds, mask)?;
        self.pool.prepare_tasks()?;
        self.prepare_reset(mask, interrupt)?;
        self.steady = false;
        let chosen = (0..seeds.len()).filter(|&env| mask.is_none_or(|mask| mask[env]));
        self.pool.spawn(chosen.map(|env| {
            let slot = self.slots[env].take().expect("the env is idle");
            self.traffic.reset_task(env, slot, seeds[env].clone(), options)
        }));
        Ok(())
    }

    fn send(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()> {
        self.check_ids(env_ids, true)?;
        env_ids.iter().try_for_each(|&env| self.check_steppable(env))?;
        self.check_actions(actions, env_ids.iter().copied())?;
        self.pool.prepare_tasks()?;
        self.steady = false;
        let width = self.action_width();
        self.pool.spawn(env_ids.iter().enumerate().map(|(row, &env)| {
            let slot = self.slots[env].take().expect("the env is idle");
            self.traffic.step_task(env, slot, actions.get(row, width))
        }));
        Ok(())
    }

    fn recv(&mut self, interrupt: Interrupt<'_>) -> Result<Output> {
        self.traffic.take_failure()?;
        let (size, sent) = (self.options.batch_size, self.traffic.pending_count());
        let wanted = if size == self.slots.len() && sent > 0 { sent } else { size };
        if sent < wanted {
            return Err(Error::NothingSent { wanted, sent });
        }
        self.traffic.collect(wanted, &mut self.slots, interrupt)?;
        self.traffic.take_failure()?;
        let sheet = self.sheets.blank(wanted)?;
        let mut env_ids = self.traffic.deliver(wanted);
        // Sorting a smaller batch would send its low ids first, and so give them more turns.
        if size == self.slots.len() {
            env_ids.sort_unstable();
        }
        self.emit(sheet, env_ids).map(|output| self.with_endings(output))
    }

    fn started(&mut self, interrupt: Interrupt<'_>) -> Result<Vec<bool>> {
        self.settle(interrupt)?;
        Ok(self.slots.iter_mut().map(|s| home(s).lifecycle.phase() != Phase::Unstarted).collect())
    }

    fn snapshot(&mut self, env_ids: &[usize], interrupt: Interrupt<'_>) -> Result<Vec<Vec<u8>>> {
        self.check_ids(env_ids, true)?;
        self.settle(interrupt)?;
        env_ids.iter().try_for_each(|&env| self.check_started(env))?;
        let nanos = 4 * self.copy_nanos();
        let mut jobs: Vec<_> = pick(&mut self.slots, env_ids)
            .into_iter()
            .zip(env_ids)
            .map(|(slot, &env)| (slot, self.traffic.is_pending(env), Vec::new()))
            .collect();
        self.pool.for_each(&mut jobs, nanos, interrupt, |_, (slot, undelivered, out)| {
            *out = slot.snapshot(*undelivered)?;
            Ok(())
        })?;
        Ok(jobs.into_iter().map(|(_, _, snapshot)| snapshot).collect())
    }

    fn restore(
        &mut self,
        snapshots: &[&[u8]],
        env_ids: &[usize],
        interrupt: Interrupt<'_>,
    ) -> Result<Output> {
        self.check_ids(env_ids, true)?;
        if snapshots.len() != env_ids.len() {
            let (given, envs) = (snapshots.len(), env_ids.len());
            return Err(Error::Invalid(format!("got {given} snapshots for {envs} envs")));
        }
        self.settle(interrupt)?;
        let nanos = 4 * self.copy_nanos();
        let mut verdicts: Vec<_> = env_ids.iter().map(|_| None).collect();
        self.pool.for_each(&mut verdicts, nanos, interrupt, |row, verdict| {
            let input = Reader::open(snapshots[row]);
            let kind = &self.specs[env_ids[row]].kind;
            *verdict = Some(input.and_then(|input| input.expect_kind(kind).map(|()| input)));
            Ok(())
        })?;
        let sheet = self.sheets.blank(env_ids.len())?;
        let mut jobs = Vec::new();
        let slots = pick(&mut self.slots, env_ids);
        for ((slot, verdict), &env) in
            slots.into_iter().zip(verdicts.into_iter().flatten()).zip(env_ids)
        {
            jobs.push((slot, verdict.map_err(|error| error.in_env(env))?, Ok(false)));
        }
        self.steady = false;
        self.pool.for_each(&mut jobs, nanos, &mut || false, |_, (slot, input, undelivered)| {
            *undelivered = Error::catching(|| slot.restore(input.clone()));
            Ok(())
        })?;
        let mut outcome = Ok(());
        for ((_, _, undelivered), &env) in jobs.into_iter().zip(env_ids) {
            self.traffic.set_ready(env, matches!(undelivered, Ok(true)));
            outcome = outcome.and(undelivered.map(drop).map_err(|error| error.in_env(env)));
        }
        outcome?;
        self.emit(sheet, env_ids.to_vec())
    }

    fn set_start_states(&mut self, snapshots: &[&[u8]], interrupt: Interrupt<'_>) -> Result<()> {
        let about = |index: usize| move |error| Error::Invalid(format!("state {index}: {error}"));
        let mut states = Vec::new();
        for (index, &snapshot) in snapshots.iter().enumerate() {
            let input = Reader::open(snapshot).map_err(about(index))?;
            if !self.specs.iter().any(|spec| input.expect_kind(&spec.kind).is_ok()) {
                input.expect_kind(&self.specs[0].kind).map_err(about(index))?;
            }
            check_start_state(input.clone()).map_err(about(index))?;
            states.push((input, Arc::<[u8]>::from(snapshot)));
        }
        self.settle(interrupt)?;
        let mut by_kind = std::collections::HashMap::<&str, StartStates>::new();
        for (slot, spec) in self.slots.iter_mut().zip(&self.specs) {
            let starts = by_kind.entry(&spec.kind).or_insert_with(|| {
                let own = states.iter().filter(|(input, _)| input.expect_kind(&spec.kind).is_ok());
                own.map(|(_, bytes)| bytes.clone()).collect()
            });
            home(slot).set_starts((!starts.is_empty()).then(|| starts.clone()));
        }
        Ok(())
    }

    fn get(&mut self, name: &str, interrupt: Interrupt<'_>) -> Result<Vec<Value>> {
        self.settle(interrupt)?;
        let mut jobs: Vec<_> = self.slots.iter_mut().map(|slot| (home(slot), None)).collect();
        self.pool.for_each(
            &mut jobs,
            self.specs[0].step_nanos,
            interrupt,
            |_, (slot, value)| {
                *value = Some(slot.env().get(name)?);
                Ok(())
            },
        )?;
        Ok(jobs.into_iter().filter_map(|(_, value)| value).collect())
    }

    fn set(&mut self, name: &str, values: &[Vec<f64>], interrupt: Interrupt<'_>) -> Result<()> {
        self.settle(interrupt)?;
        for (env, (slot, value)) in self.slots.iter_mut().zip(values).enumerate() {
            Error::catching(|| home(slot).env().set(name, value)).map_err(|e| e.in_env(env))?;
        }
        Ok(())
    }
}
