//! Calls on some of a pool's envs, for a pool whose other envs are running as Python objects.

use std::sync::Arc;

use super::{Actions, NativePool, RESET_STEPS, checks, idle, lockstep};
use crate::output::{Destination, Rows, Table};
use crate::slot::{Detail, Slot};
use crate::thread_pool::Interrupt;
use crate::{Env, Error, Result};

impl<E: Env> NativePool<E> {
    pub(super) fn check_step_of(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()> {
        self.tracker.check_ids(env_ids)?;
        env_ids.iter().try_for_each(|&env| self.tracker.check_steppable(env))?;
        self.check_actions(actions, env_ids.iter().copied())
    }

    pub(super) fn step_subset(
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

    pub(super) fn reset_subset(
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

    /// Runs `work` on some idle envs and their rows. After a failure, they need a reset.
    fn run_subset(
        &mut self,
        env_ids: &[usize],
        nanos: u64,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
        work: impl Fn(&mut [Option<Slot<E>>], Rows<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let Self { threads, slots, outputs, tracker, .. } = self;
        let mut taken: Vec<_> = env_ids.iter().map(|&env| slots[env].take()).collect();
        let table = Table::new(outputs, env_ids.len(), out);
        let result = Error::catching(|| table.fill(threads, &mut taken, nanos, interrupt, work));
        for (&env, slot) in env_ids.iter().zip(taken) {
            slots[env] = slot;
            let lifecycle = &mut idle(&mut slots[env]).lifecycle;
            if result.is_err() {
                lifecycle.invalidate();
            }
            tracker.set_status(env, lifecycle.status());
        }
        result.map_err(|error| match error {
            Error::InEnv(row, cause) => Error::InEnv(env_ids[row], cause),
            other => other,
        })
    }

    pub(super) fn replace_env(&mut self, env: usize, config: E::Config) -> Result<()> {
        self.idle_slot(env)?;
        let new = Error::catching(|| E::new(&config))?;
        let spec = Arc::new(new.spec());
        checks::check_compatible(&self.specs[0], &spec)?;
        if let crate::ActionSpace::Discrete(count) = spec.actions {
            self.fewest_actions = self.fewest_actions.min(count);
        }
        let lifecycle = self.options.lifecycle(spec.max_steps);
        self.tracker.set_status(env, lifecycle.status());
        self.slots[env] = Some(Slot::new(new, lifecycle, spec.clone()));
        // A config that no other env has is overwritten, so that the lists stay short.
        let choice = self.choices[env];
        if self.choices.iter().filter(|&&other| other == choice).count() == 1 {
            (self.configs[choice], self.specs[choice], self.spare) = (config, spec, None);
        } else {
            self.choices[env] = self.configs.len();
            self.configs.push(config);
            self.specs.push(spec);
        }
        Ok(())
    }
}
