//! Saving and restoring a pool's envs, and trying snapshots out without touching them.

use std::collections::HashMap;

use super::{DynPool, NativePool, check_room_for, idle, with_slots};
use crate::output::Destination;
use crate::slot::{Detail, Slot};
use crate::snapshot::{Header, Reader};
use crate::start_states::{self, StartStates};
use crate::thread_pool::Interrupt;
use crate::{Env, Error, Result, memory};

/// A snapshot to try: the config to try it with, its place in the caller's list, and its body.
type Trial<'a> = (usize, usize, Reader<'a>);

impl<E: Env> NativePool<E> {
    /// The cost of writing or reading one snapshot.
    fn snapshot_nanos(&self) -> u64 {
        4 * self.copy_nanos()
    }

    pub(super) fn save_envs(
        &mut self,
        env_ids: &[usize],
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Vec<u8>>> {
        self.tracker.check_ids(env_ids)?;
        self.wait_for_all(interrupt)?;
        env_ids.iter().try_for_each(|&env| self.tracker.check_started(env))?;
        let nanos = self.snapshot_nanos();
        let Self { threads, slots, tracker, .. } = self;
        with_slots(slots, env_ids, |slots| {
            let mut jobs: Vec<_> = slots.iter_mut().map(|slot| (slot, Vec::new())).collect();
            threads.for_each(&mut jobs, nanos, interrupt, |row, (slot, snapshot)| {
                let env = env_ids[row];
                *snapshot = Error::of_env(env, || slot.snapshot(tracker.is_pending(env)))?;
                Ok(())
            })?;
            Ok(jobs.into_iter().map(|(_, snapshot)| snapshot).collect())
        })
    }

    /// Checks each snapshot's checksum, kind and header, and returns readers of their bodies.
    fn open_all<'a>(
        &mut self,
        snapshots: &[&'a [u8]],
        env_ids: &[usize],
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Reader<'a>>> {
        if snapshots.len() != env_ids.len() {
            let (given, envs) = (snapshots.len(), env_ids.len());
            return Err(Error::Invalid(format!("got {given} snapshots for {envs} envs")));
        }
        check_room_for::<E>(env_ids.len())?;
        let (nanos, lifecycle) = (self.snapshot_nanos(), self.options.lifecycle(None));
        let open = |row: usize| {
            let input = Reader::open(snapshots[row])?;
            input.expect_kind(&self.specs[self.choices[env_ids[row]]].kind)?;
            Header::read(&mut input.clone(), &lifecycle).map(|_| input)
        };
        // Errors are kept until all are in, so that the first in order is the one reported.
        let mut opened: Vec<_> = env_ids.iter().map(|_| None).collect();
        self.threads.for_each(&mut opened, nanos, interrupt, |row, opened| {
            *opened = Some(Error::of_env(env_ids[row], || open(row)));
            Ok(())
        })?;
        opened.into_iter().flatten().collect()
    }

    pub(super) fn load_envs(
        &mut self,
        snapshots: &[&[u8]],
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.tracker.check_ids(env_ids)?;
        let inputs = self.open_all(snapshots, env_ids, interrupt)?;
        self.wait_for_all(interrupt)?;
        self.requests.stop_writing();
        let nanos = self.snapshot_nanos();
        let Self { threads, slots, tracker, .. } = self;
        with_slots(slots, env_ids, |slots| {
            let mut jobs: Vec<_> = slots.iter_mut().map(|slot| (slot, None)).collect();
            let mut outcome = threads.for_each(&mut jobs, nanos, &mut || false, |row, job| {
                job.1 = Some(Error::of_env(env_ids[row], || job.0.restore(inputs[row].clone())));
                Ok(())
            });
            for ((slot, undelivered), &env) in jobs.into_iter().zip(env_ids) {
                match undelivered {
                    None => {}
                    Some(Ok(true)) => tracker.complete(env, slot.lifecycle.status()),
                    Some(Ok(false)) => {
                        tracker.discard(env);
                        tracker.set_status(env, slot.lifecycle.status());
                    }
                    Some(Err(error)) => {
                        tracker.fail(env);
                        outcome = outcome.and(Err(error));
                    }
                }
            }
            outcome
        })?;
        self.write_rows(env_ids, Detail::Infos, out)
    }

    pub(super) fn try_snapshots(&mut self, snapshots: &[&[u8]], env_ids: &[usize]) -> Result<()> {
        env_ids.iter().try_for_each(|&env| self.tracker.check_id(env))?;
        let inputs = self.open_all(snapshots, env_ids, &mut || false)?.into_iter().enumerate();
        let trials = inputs.map(|(row, input)| (self.choices[env_ids[row]], row, input)).collect();
        self.try_on_spare(trials, Slot::restore, |row, error| error.in_env(env_ids[row]))
    }

    fn try_start_states(&mut self, snapshots: &[&[u8]]) -> Result<()> {
        let kinds = self.specs.iter().map(|spec| spec.kind.as_bytes());
        let choices: HashMap<_, _> = kinds.zip(0..).collect();
        let trial = |index: usize| {
            let input = start_states::open(snapshots[index])?;
            let choice = choices.get(input.kind()).copied().unwrap_or(0);
            input.expect_kind(&self.specs[choice].kind).map(|()| (choice, index, input))
        };
        let trials = (0..snapshots.len())
            .map(|index| trial(index).map_err(|error| start_states::about(index, error)))
            .collect::<Result<_>>()?;
        self.try_on_spare(trials, Slot::try_start_state, start_states::about)
    }

    fn try_on_spare<T>(
        &mut self,
        mut trials: Vec<Trial<'_>>,
        load: impl Fn(&mut Slot<E>, Reader<'_>) -> Result<T>,
        name_culprit: impl Fn(usize, Error) -> Error,
    ) -> Result<()> {
        // An env can be large, so there is one spare at a time.
        trials.sort_by_key(|&(choice, ..)| choice);
        for (choice, index, input) in trials {
            let mut spare = match self.spare.take().filter(|&(made, _)| made == choice) {
                Some((_, spare)) => spare,
                None => {
                    let env = Error::catching(|| E::new(&self.configs[choice]))?;
                    let spec = self.specs[choice].clone();
                    Slot::new(env, self.options.lifecycle(spec.max_steps), spec, None)?
                }
            };
            Error::catching(|| load(&mut spare, input)).map_err(|e| name_culprit(index, e))?;
            self.spare = Some((choice, spare));
        }
        Ok(())
    }

    pub(super) fn replace_start_states(
        &mut self,
        snapshots: &[&[u8]],
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.try_start_states(snapshots)?;
        memory::check_room(snapshots.iter().map(|snapshot| snapshot.len() + 64).sum(), 1)?;
        let by_kind = StartStates::by_kind(snapshots)?;
        self.wait_for_all(interrupt)?;
        let by_choice: Vec<_> = self.specs.iter().map(|s| by_kind.get(s.kind.as_bytes())).collect();
        for (slot, &choice) in self.slots.iter_mut().zip(&self.choices) {
            idle(slot).set_starts(by_choice[choice].cloned());
        }
        Ok(())
    }
}
