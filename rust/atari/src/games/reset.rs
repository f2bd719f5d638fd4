//! ALE's `reset_game`: power on, choose the mode with the SELECT switch, and start the game.

use paceline_core::{Error, Result};

use super::Game;
use super::catalog::{FirstStep, ModeSelect};
use super::controls::{DOWN, LEFT, NOOP, RESET, RIGHT, SELECT, UP_FIRE};
use super::known_resets::{Outcome, ResetKey};
use crate::console::from_bcd;

/// No game needs nearly this many presses. ALE would go on for ever, as it can after RAM is set.
const MAX_PRESSES: usize = 2_000;

impl Game {
    pub fn reset(&mut self) -> Result<()> {
        (self.episode_frame_number, self.mode_in_play) = (0, self.mode);
        self.resistance = self.cartridge.paddles.map_or(0, |paddles| paddles.centre());
        self.console.power_reset();
        self.hold(NOOP, 1);
        let Self { mode, difficulty, .. } = *self;
        let key = ResetKey { mode, difficulty, console: self.console.departure() };
        if let Some(outcome) = self.known_resets.get(&key) {
            self.console.skip_to(&outcome.console);
            (self.tracker.state, self.resistance) = (outcome.score, outcome.resistance);
            (self.sticky_action.0, self.episode_frame_number) = (NOOP, outcome.frames);
            self.frame_number += outcome.frames;
            return Ok(());
        }
        self.hold(NOOP, 59);
        let (has_redrawn, generator) = (self.console.has_redrawn_buffers(), self.generator.clone());
        self.start_game()?;
        // Only the few games that choose their mode with sticky actions draw from the generator.
        if has_redrawn && self.generator == generator {
            self.known_resets.add(
                key,
                Outcome {
                    console: self.console.arrival(),
                    score: self.tracker.state,
                    resistance: self.resistance,
                    frames: self.episode_frame_number,
                },
            );
        }
        Ok(())
    }

    fn start_game(&mut self) -> Result<()> {
        self.restart(4);
        self.tracker.clear();
        match (self.name, &self.cartridge.mode_select) {
            ("adventure", _) => self.select_adventure()?,
            ("double_dunk", _) => self.select_double_dunk()?,
            ("video_cube", _) => self.select_video_cube()?,
            (_, Some(rule)) => self.select_by_rule(rule)?,
            _ => {}
        }
        self.restart(4);
        for &(action, steps) in &self.cartridge.start_actions {
            self.hold(action, steps);
        }
        Ok(())
    }

    /// Steps that are neither sticky nor counted.
    fn hold(&mut self, action: u8, steps: u32) {
        (0..steps).for_each(|_| self.emulate(action, 1.0, None));
    }

    /// Presses the console's RESET switch.
    fn restart(&mut self, steps: u32) {
        self.hold(RESET, steps);
        self.sticky_action.0 = NOOP;
    }

    /// Presses the console's SELECT switch, and lets go.
    fn select(&mut self, steps: u32) {
        for _ in 0..steps {
            self.console.step(self.cartridge.inputs(SELECT, self.resistance, self.difficulty));
        }
        self.hold(NOOP, 1);
        self.count_frame();
    }

    fn play(&mut self, action: u8) {
        self.act_repeatedly(action, 1.0, None);
    }

    /// Repeats `press` until `done`.
    fn until(
        &mut self,
        done: impl Fn(&Self) -> bool,
        mut press: impl FnMut(&mut Self),
    ) -> Result<()> {
        for _ in 0..MAX_PRESSES {
            if done(self) {
                return Ok(());
            }
            press(self);
        }
        Err(Error::Failed(format!(
            "{} never showed mode {}; reset with a seed",
            self.name, self.mode
        )))
    }

    fn select_until(&mut self, steps: u32, done: impl Fn(&Self) -> bool) -> Result<()> {
        self.until(done, |game| game.select(steps))?;
        self.restart(4);
        Ok(())
    }

    fn select_by_rule(&mut self, rule: &ModeSelect) -> Result<()> {
        match rule.first {
            Some(FirstStep::Select(steps)) => self.select(steps),
            Some(FirstStep::ResetSwitch(steps)) => self.restart(steps),
            Some(FirstStep::ActNoop(acts)) => (0..acts).for_each(|_| self.play(NOOP)),
            None => {}
        }
        let index = self.cartridge.modes.iter().position(|&mode| mode == self.mode).unwrap_or(0);
        self.select_until(rule.hold, |game| {
            rule.until.iter().all(|(at, values)| values[index].contains(&game.console.peek(*at)))
        })
    }

    fn select_adventure(&mut self) -> Result<()> {
        let chosen = |game: &Self| u32::from(game.console.peek(0xdd) >> 1 & 3) == game.mode;
        self.until(chosen, |game| {
            let steps = 2 + game.generator.next() % 256;
            game.select(steps);
            game.play(NOOP);
        })?;
        self.restart(4);
        Ok(())
    }

    fn tap(&mut self, action: u8) {
        self.play(action);
        self.play(NOOP);
    }

    /// Double Dunk's options are a menu, and each bit of the mode is one of its lines.
    fn select_double_dunk(&mut self) -> Result<()> {
        let next_line = |game: &mut Self| {
            let line = game.console.peek(0xb0);
            game.until(|game| game.console.peek(0xb0) != line, |game| game.tap(DOWN))
        };
        self.select(1);
        next_line(self)?;
        for (bit, mask) in [0x08, 0x10, 0x04, 0x20].into_iter().enumerate() {
            next_line(self)?;
            let wanted = self.mode >> bit & 1 != 0;
            let set = |game: &Self| (game.console.peek(0x80) & mask != 0) == wanted;
            self.until(set, |game| game.tap(if wanted { RIGHT } else { LEFT }))?;
        }
        self.restart(4);
        self.tap(UP_FIRE);
        Ok(())
    }

    /// Video Cube's mode is 100 times the cube's number, plus the variant.
    fn select_video_cube(&mut self) -> Result<()> {
        let (variant, cube) = ([0, 2, 8][self.mode as usize % 100], (self.mode / 100).max(1));
        self.select_until(2, |game| game.console.peek(0xfb) % 32 == variant)?;
        let shown = |game: &Self| from_bcd(game.console.peek(0x9f)) as u32 == cube;
        self.until(shown, |game| game.play(RIGHT))
    }
}
