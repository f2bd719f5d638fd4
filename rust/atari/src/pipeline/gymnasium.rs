//! ale-py's `AtariEnv`, bare and under gymnasium's `AtariPreprocessing`.

use paceline_core::lifecycle::Scope;
use paceline_core::{Result, Seed};
use serde::Deserialize;

use super::Pipeline;
use super::player::{LATEST, Move, Outcome, Player};

pub struct Raw;

impl Pipeline for Raw {
    fn reset(&mut self, player: &mut Player, seed: Option<&Seed>) -> Result<i64> {
        player.reset(seed)?;
        player.keep_only_screen();
        Ok(0)
    }

    fn step(&mut self, player: &mut Player, action: Move) -> (Outcome, Scope) {
        let outcome = player.step(action, Some(LATEST));
        player.keep_only_screen();
        (outcome, Scope::Game)
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Options {
    noop_max: u32,
    frame_skip: u32,
    terminal_on_life_loss: bool,
}

impl Pipeline for Options {
    fn reset(&mut self, player: &mut Player, seed: Option<&Seed>) -> Result<i64> {
        let noop = player.action(0);
        let score =
            player.reset_with_noops(seed, self.noop_max, |player| player.step(noop, None))?;
        player.lives = player.game.lives();
        player.keep_only_screen();
        Ok(score)
    }

    fn step(&mut self, player: &mut Player, action: Move) -> (Outcome, Scope) {
        let outcome = player.skip_in_place(self.frame_skip, true, |player, layer| {
            let mut outcome = player.step(action, layer);
            let before = std::mem::replace(&mut player.lives, player.game.lives());
            outcome.terminated |= self.terminal_on_life_loss && player.lives < before;
            outcome
        });
        (outcome, Scope::Game)
    }
}
