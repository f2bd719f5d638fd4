//! The checks that come before any env moves.

use super::{Actions, Batch};
use crate::lifecycle::Phase;
use crate::{Action, ActionSpace, Env, Error, Result, Seed, Spec};

/// Refuses an env whose rows would not fit beside the first env's.
pub(super) fn check_compatible(first: &Spec, other: &Spec) -> Result<()> {
    let layout = |s: &Spec| (s.stack.map(|s| s.depth), s.frame_shape.clone(), s.dtype, s.infos);
    let width = |s: &Spec| match s.actions {
        ActionSpace::Discrete(_) => None,
        ActionSpace::Continuous(width) => Some(width),
    };
    if layout(first) == layout(other) && width(first) == width(other) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "\"{}\" and \"{}\" differ in observations, actions or infos, and cannot share a batch",
        first.kind, other.kind
    )))
}

impl<E: Env> Batch<E> {
    /// Numbers per action.
    pub(super) fn action_width(&self) -> usize {
        match self.specs[0].actions {
            ActionSpace::Discrete(_) => 1,
            ActionSpace::Continuous(width) => width,
        }
    }

    pub(super) fn check_actions(
        &self,
        actions: Actions<'_>,
        envs: impl ExactSizeIterator<Item = usize>,
    ) -> Result<()> {
        let width = self.action_width();
        let (count, discrete) = match actions {
            Actions::Discrete(all) => (all.len(), true),
            Actions::F32(all) => (all.len(), false),
            Actions::F64(all) => (all.len(), false),
        };
        if count != envs.len() * width || discrete == self.action_counts.is_empty() {
            let space = self.specs[0].actions;
            return Err(Error::Invalid(format!("expected {} actions from {space:?}", envs.len())));
        }
        let refuse = |env: usize, what: String| {
            let kind = &self.specs[env].kind;
            Err(Error::Invalid(format!("env {env}: {what} for {kind}. No env was stepped.")))
        };
        if let Actions::Discrete(all) = actions {
            // The branch-free pass is the only one that most batches need.
            let fewest = u64::from(self.fewest_actions);
            if all.iter().fold(true, |ok, &action| ok & ((action as u64) < fewest)) {
                return Ok(());
            }
            for (env, &action) in envs.zip(all) {
                let n = self.action_counts[env];
                if action as u64 >= u64::from(n) {
                    return refuse(env, format!("action {action} is outside Discrete({n})"));
                }
            }
            return Ok(());
        }
        for (row, env) in envs.enumerate() {
            match actions.get(row, width) {
                Action::F32(a) if a.iter().any(|x| !x.is_finite()) => {
                    return refuse(env, format!("action {a:?} is not finite"));
                }
                Action::F64(a) if a.iter().any(|x| !x.is_finite()) => {
                    return refuse(env, format!("action {a:?} is not finite"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn check_ids(&self, env_ids: &[usize], distinct: bool) -> Result<()> {
        let mut seen = vec![false; self.slots.len()];
        for &env in env_ids {
            let Some(seen) = seen.get_mut(env) else {
                let last = self.slots.len() - 1;
                return Err(Error::Invalid(format!("env id {env} is outside 0 to {last}")));
            };
            if std::mem::replace(seen, true) && distinct {
                return Err(Error::Invalid(format!("env id {env} is given twice")));
            }
        }
        Ok(())
    }

    pub(super) fn check_idle(&self, env: usize) -> Result<()> {
        if self.traffic.is_pending(env) { Err(Error::Pending(env)) } else { Ok(()) }
    }

    pub(super) fn check_steppable(&self, env: usize) -> Result<()> {
        self.check_idle(env)?;
        self.slot(env).lifecycle.check_step(env)
    }

    pub(super) fn check_started(&self, env: usize) -> Result<()> {
        match self.slot(env).lifecycle.phase() {
            Phase::Unstarted => Err(Error::ResetNeeded(env)),
            _ => Ok(()),
        }
    }

    pub(super) fn check_reset(&self, seeds: &[Option<Seed>], mask: Option<&[bool]>) -> Result<()> {
        let envs = self.slots.len();
        if seeds.len() == envs && mask.is_none_or(|mask| mask.len() == envs) {
            return Ok(());
        }
        Err(Error::Invalid(format!("seeds and reset_mask need one entry for each of {envs} envs")))
    }
}
