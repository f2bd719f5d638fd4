//! Stable-Baselines3's Atari wrappers, which CleanRL uses too. From the inside out: sticky
//! actions, no-op reset, frame skip, life-loss episodes and fire reset.

use paceline_core::lifecycle::Scope;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Result, Seed};
use serde::Deserialize;

use super::ale_env::{AleAction, AleEnv, LATEST, StepResult, layer_of};
use super::{AfterFrame, Pipeline};
use crate::console::Frame;
use crate::games::controls::{ACTIONS, FIRE, NOOP};

#[derive(Clone, Copy, Deserialize)]
pub struct Options {
    noop_max: u32,
    frame_skip: u32,
    terminal_on_life_loss: bool,
    action_repeat_probability: f64,
}

pub struct Sb3 {
    options: Options,
    sticky: Sticky,
    /// The last two frames that an agent step reached. No reset clears them.
    slots: [Option<Frame>; 2],
    /// The game has ended, and not only a life.
    game_over: bool,
    /// What the present reset has earned in the present game, and in the game that it has left.
    score: i64,
    old_game_score: Option<i64>,
}

struct Sticky {
    probability: f64,
    action: AleAction,
}

impl Sticky {
    fn step(&mut self, env: &mut AleEnv, action: AleAction, layer: Option<usize>) -> StepResult {
        if self.probability == 0.0 || env.generator.uniform(0.0, 1.0) >= self.probability {
            self.action = action;
        }
        env.step(self.action, layer)
    }
}

impl Sb3 {
    pub fn new(options: Options) -> Self {
        let sticky = Sticky { probability: options.action_repeat_probability, action: (NOOP, 1.0) };
        Self {
            options,
            sticky,
            slots: [None, None],
            game_over: true,
            score: 0,
            old_game_score: None,
        }
    }

    fn skip(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        watched: bool,
        after_frame: AfterFrame<'_>,
    ) -> StepResult {
        let mut total = StepResult::default();
        for index in 0..self.options.frame_skip {
            let layer = layer_of(index, self.options.frame_skip);
            total.extend(self.sticky.step(env, action, layer.filter(|_| watched)));
            after_frame(env);
            if let Some(layer) = layer {
                self.slots[layer] = env.screen();
            }
            if total.ended() {
                break;
            }
        }
        env.frames = [self.slots[0].clone(), self.slots[LATEST].clone(), None];
        total
    }

    fn life_step(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        watched: bool,
        after_frame: AfterFrame<'_>,
    ) -> StepResult {
        let mut result = self.skip(env, action, watched, after_frame);
        self.game_over = result.ended();
        let before = std::mem::replace(&mut env.lives, env.game.lives());
        result.terminated |= self.options.terminal_on_life_loss && (1..before).contains(&env.lives);
        result
    }

    /// After a lost life, this only plays one more step.
    fn life_reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<()> {
        let noop = env.action(0);
        let result = (!self.game_over).then(|| self.skip(env, noop, false, &mut |_| {}));
        let reward = result.as_ref().map_or(0, |result| result.reward);
        match result.filter(|result| !result.ended()) {
            Some(_) => self.score += reward,
            None => {
                self.old_game_score.get_or_insert(self.score + reward);
                self.sticky.action = (NOOP, 1.0);
                let step = |env: &mut AleEnv| self.sticky.step(env, noop, None);
                self.score = env.reset_with_noops(seed, self.options.noop_max, step)?;
                env.keep_only_screen();
            }
        }
        env.lives = env.game.lives();
        Ok(())
    }

    fn fire_reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<()> {
        (self.score, self.old_game_score) = (0, None);
        self.life_reset(env, seed)?;
        if env.shared.actions.contains(&FIRE) {
            for index in [1, 2] {
                let result = self.life_step(env, env.action(index), index == 2, &mut |_| {});
                self.score += result.reward;
                if result.ended() {
                    // The observation is this step's all the same.
                    let frames = env.frames.clone();
                    self.life_reset(env, seed)?;
                    env.frames = frames;
                }
            }
        }
        Ok(())
    }
}

impl Pipeline for Sb3 {
    fn reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<i64> {
        // SB3 ignores a seed in the middle of a game. Here it always gives the same episode.
        if seed.is_some() {
            self.slots = [None, None];
        }
        self.game_over = true;
        self.fire_reset(env, seed)?;
        Ok(self.score)
    }

    fn resume(&mut self, env: &mut AleEnv) -> Result<Option<(i64, Option<i64>)>> {
        if self.game_over || !self.options.terminal_on_life_loss {
            return Ok(None);
        }
        self.fire_reset(env, None)?;
        Ok(Some((self.score, self.old_game_score)))
    }

    fn step(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        after_frame: AfterFrame<'_>,
    ) -> (StepResult, Scope) {
        let result = self.life_step(env, action, true, after_frame);
        (result, if self.game_over { Scope::Game } else { Scope::Episode })
    }

    fn save(&self, env: &AleEnv, out: &mut Writer) {
        out.put(self.sticky.action.0).put(self.game_over);
        super::save_frames(&self.slots, env, out);
    }

    fn load(&mut self, env: &mut AleEnv, input: &mut Reader<'_>, _: Generators) -> Result<()> {
        self.sticky.action = (input.within("the sticky action", ..ACTIONS)?, 1.0);
        self.game_over = input.get()?;
        self.slots = super::load_frames(env, input)?;
        Ok(())
    }
}
