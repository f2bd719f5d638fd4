//! Calls on some of a pool's envs, for a pool whose other envs are running as Python objects.

use std::sync::Arc;

use super::{Actions, Berth, NativePool, checks, idle};
use crate::output::{Destination, Rows, Table};
use crate::slot::Slot;
use crate::thread_pool::Interrupt;
use crate::{Env, Error, Result};

impl<E: Env> NativePool<E> {
    pub(super) fn check_step_of(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()> {
        self.tracker.check_ids(env_ids)?;
        env_ids.iter().try_for_each(|&env| self.tracker.check_steppable(env))?;
        self.check_actions(actions, env_ids.iter().copied())
    }

    /// Runs `work` on some idle envs and their rows. After a failure, they need a reset.
    pub(super) fn run_subset(
        &mut self,
        env_ids: &[usize],
        nanos: u64,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
        work: impl Fn(&mut [Berth<E>], Rows<'_>) -> Result<()> + Sync,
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
        let slot = Slot::new(new, lifecycle, spec.clone(), None)?;
        self.tracker.set_status(env, slot.lifecycle.status());
        self.slots[env] = Some(Box::new(slot));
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
