//! ale-py's `AtariEnv`, bare and under gymnasium's `AtariPreprocessing`.

use paceline_core::lifecycle::Scope;
use paceline_core::{Result, Seed};
use serde::Deserialize;

use super::ale_env::{AleAction, AleEnv, LATEST, StepResult};
use super::{AfterFrame, Pipeline};

pub struct Raw;

impl Pipeline for Raw {
    fn reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<i64> {
        env.reset(seed)?;
        env.keep_only_screen();
        Ok(0)
    }

    fn step(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        _: AfterFrame<'_>,
    ) -> (StepResult, Scope) {
        let result = env.step(action, Some(LATEST));
        env.keep_only_screen();
        (result, Scope::Game)
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Options {
    noop_max: u32,
    frame_skip: u32,
    terminal_on_life_loss: bool,
}

impl Pipeline for Options {
    fn reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<i64> {
        let noop = env.action(0);
        let score = env.reset_with_noops(seed, self.noop_max, |env| env.step(noop, None))?;
        env.lives = env.game.lives();
        env.keep_only_screen();
        Ok(score)
    }

    fn step(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        after_frame: AfterFrame<'_>,
    ) -> (StepResult, Scope) {
        let result = env.skip_in_place(self.frame_skip, true, |env, layer| {
            let mut result = env.step(action, layer);
            after_frame(env);
            let before = std::mem::replace(&mut env.lives, env.game.lives());
            result.terminated |= self.terminal_on_life_loss && env.lives < before;
            result
        });
        (result, Scope::Game)
    }
}
