//! Stable-Baselines3's Atari wrappers, which CleanRL uses too. From the inside out: sticky
//! actions, no-op reset, frame skip, life-loss episodes and fire reset.

use paceline_core::lifecycle::Scope;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Result, Seed};
use serde::Deserialize;

use super::Pipeline;
use super::player::{LATEST, Move, Outcome, Player, layer_of};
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
    /// What the present reset has earned, and whether it has begun a new game.
    score: i64,
    new_game: bool,
}

struct Sticky {
    probability: f64,
    action: Move,
}

impl Sticky {
    fn step(&mut self, player: &mut Player, action: Move, layer: Option<usize>) -> Outcome {
        if self.probability == 0.0 || player.generator.uniform(0.0, 1.0) >= self.probability {
            self.action = action;
        }
        player.step(self.action, layer)
    }
}

impl Sb3 {
    pub fn new(options: Options) -> Self {
        let sticky = Sticky { probability: options.action_repeat_probability, action: (NOOP, 1.0) };
        Self { options, sticky, slots: [None, None], game_over: true, score: 0, new_game: false }
    }

    fn skip(&mut self, player: &mut Player, action: Move, watched: bool) -> Outcome {
        let mut total = Outcome::default();
        for index in 0..self.options.frame_skip {
            let layer = layer_of(index, self.options.frame_skip);
            total.extend(self.sticky.step(player, action, layer.filter(|_| watched)));
            if let Some(layer) = layer {
                self.slots[layer] = player.screen();
            }
            if total.ended() {
                break;
            }
        }
        player.frames = [self.slots[0].clone(), self.slots[LATEST].clone(), None];
        total
    }

    fn life_step(&mut self, player: &mut Player, action: Move, watched: bool) -> Outcome {
        let mut outcome = self.skip(player, action, watched);
        self.game_over = outcome.ended();
        let before = std::mem::replace(&mut player.lives, player.game.lives());
        outcome.terminated |=
            self.options.terminal_on_life_loss && (1..before).contains(&player.lives);
        outcome
    }

    /// After a lost life, this only plays one more step.
    fn life_reset(&mut self, player: &mut Player, seed: Option<&Seed>) -> Result<()> {
        let noop = player.action(0);
        let outcome = (!self.game_over).then(|| self.skip(player, noop, false));
        match outcome.filter(|outcome| !outcome.ended()) {
            Some(outcome) => self.score += outcome.reward,
            None => {
                self.sticky.action = (NOOP, 1.0);
                let step = |player: &mut Player| self.sticky.step(player, noop, None);
                self.score = player.reset_with_noops(seed, self.options.noop_max, step)?;
                self.new_game = true;
                player.keep_only_screen();
            }
        }
        player.lives = player.game.lives();
        Ok(())
    }

    fn fire_reset(&mut self, player: &mut Player, seed: Option<&Seed>) -> Result<()> {
        (self.score, self.new_game) = (0, false);
        self.life_reset(player, seed)?;
        if player.shared.actions.contains(&FIRE) {
            for index in [1, 2] {
                let outcome = self.life_step(player, player.action(index), index == 2);
                self.score += outcome.reward;
                if outcome.ended() {
                    // The observation is this step's all the same.
                    let frames = player.frames.clone();
                    self.life_reset(player, seed)?;
                    player.frames = frames;
                }
            }
        }
        Ok(())
    }
}

impl Pipeline for Sb3 {
    fn reset(&mut self, player: &mut Player, seed: Option<&Seed>) -> Result<i64> {
        // SB3 ignores a seed in the middle of a game. Here it always gives the same episode.
        if seed.is_some() {
            self.slots = [None, None];
        }
        self.game_over = true;
        self.fire_reset(player, seed)?;
        Ok(self.score)
    }

    fn resume(&mut self, player: &mut Player) -> Result<Option<(i64, bool)>> {
        if self.game_over || !self.options.terminal_on_life_loss {
            return Ok(None);
        }
        self.fire_reset(player, None)?;
        Ok(Some((self.score, self.new_game)))
    }

    fn step(&mut self, player: &mut Player, action: Move) -> (Outcome, Scope) {
        let outcome = self.life_step(player, action, true);
        (outcome, if self.game_over { Scope::Game } else { Scope::Episode })
    }

    fn save(&self, player: &Player, out: &mut Writer) {
        out.put(self.sticky.action.0).put(self.game_over);
        super::save_frames(&self.slots, player, out);
    }

    fn load(&mut self, player: &mut Player, input: &mut Reader<'_>, _: Generators) -> Result<()> {
        self.sticky.action = (input.within("the sticky action", ..ACTIONS)?, 1.0);
        self.game_over = input.get()?;
        self.slots = super::load_frames(player, input)?;
        Ok(())
    }
}
