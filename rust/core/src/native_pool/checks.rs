//! The checks that come before any env moves.

use super::{Actions, DynPool, NativePool, ResetRequest};
use crate::{Action, ActionSpace, Env, Error, Result, Spec};

/// Refuses an env whose rows would not fit beside the first env's.
pub(super) fn check_compatible(first: &Spec, other: &Spec) -> Result<()> {
    let layout = |s: &Spec| (s.stack.map(|s| s.depth), s.frame_shape.clone(), s.dtype);
    let width = |s: &Spec| match s.actions {
        ActionSpace::Discrete(_) => None,
        ActionSpace::Continuous(width) => Some(width),
    };
    if layout(first) == layout(other) && first.infos == other.infos && width(first) == width(other)
    {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "\"{}\" and \"{}\" differ in observations, actions or infos, and cannot share a pool",
        first.kind, other.kind
    )))
}

impl<E: Env> NativePool<E> {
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
        let space = self.specs[0].actions;
        if count != envs.len() * width || discrete != matches!(space, ActionSpace::Discrete(_)) {
            return Err(Error::Invalid(format!("expected {} actions from {space:?}", envs.len())));
        }
        let refuse = |env: usize, what: String| {
            let kind = &self.spec(env).kind;
            Err(Error::Invalid(format!("{what} for {kind}. No env was stepped.")).in_env(env))
        };
        if let Actions::Discrete(all) = actions {
            // The branch-free pass is the only one that most batches need.
            let fewest = u64::from(self.fewest_actions);
            if all.iter().fold(true, |ok, &action| ok & ((action as u64) < fewest)) {
                return Ok(());
            }
            for (env, &action) in envs.zip(all) {
                if let ActionSpace::Discrete(n) = self.spec(env).actions
                    && action as u64 >= u64::from(n)
                {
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

    pub(super) fn check_reset(
        &self,
        ResetRequest { seeds, mask, .. }: ResetRequest<'_>,
    ) -> Result<()> {
        let envs = self.slots.len();
        if seeds.len() == envs && mask.is_none_or(|mask| mask.len() == envs) {
            return Ok(());
        }
        Err(Error::Invalid(format!("seeds and reset_mask need one entry for each of {envs} envs")))
    }
}
