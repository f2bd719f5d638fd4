//! ALE's environment layer: a console with a game's controls, sticky actions, scoring and resets.

mod ale_py_state;
mod ale_state;
mod catalog;
pub mod controls;
mod known_resets;
mod reset;
mod scoring;
mod special;

use std::sync::Arc;

pub use ale_state::StateSummary;
pub use catalog::CARTRIDGES_JSON;
use catalog::{CARTRIDGES, Cartridge};
use controls::{ACTIONS, NOOP};
use known_resets::KnownResets;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Error, Result};
use scoring::ScoreTracker;
use serde::{Deserialize, Serialize};

use crate::console::{Console, Emulation, Frame, Picture, Program};
use crate::mt19937::Mt19937;

/// Takes the picture of a frame as it is made.
pub type FrameCallback<'a> = &'a mut dyn FnMut(&Frame, Picture<'_>);

#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    /// ale-py's ROM id.
    pub game: String,
    /// The ROM, whose checksum the caller has verified.
    pub rom: Vec<u8>,
    pub emulation: Emulation,
    pub mode: Option<u32>,
    pub difficulty: Option<u8>,
    /// The probability that a frame repeats the previous action.
    pub sticky: f32,
    /// The episode frame number at which the game is truncated.
    pub max_frames: Option<u64>,
}

/// The settings that ALE reads when it loads a ROM.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct LoadSettings {
    pub sticky: f64,
    /// The episode frame number at which the game is truncated.
    pub max_frames: u64,
    pub truncate_on_loss_of_life: bool,
    /// The frames of one [`Game::act_repeatedly`], and the limits of its reward.
    pub frame_skip: u32,
    pub reward_min: i32,
    pub reward_max: i32,
    pub color_averaging: bool,
}

#[derive(Clone)]
pub struct Game {
    pub console: Console,
    pub cartridge: &'static Cartridge,
    pub name: &'static str,
    tracker: ScoreTracker,
    known_resets: Arc<KnownResets>,
    /// Decides which actions stick.
    generator: Mt19937,
    pub settings: LoadSettings,
    /// The settings from the next `reload` on.
    pub next_settings: LoadSettings,
    /// The mode from the next reset on.
    mode: u32,
    mode_in_play: u32,
    difficulty: u8,
    /// The action and paddle strength that stick.
    sticky_action: (u8, f32),
    /// The paddle's position, as its resistance in ohms.
    resistance: i32,
    pub frame_number: u64,
    pub episode_frame_number: u64,
}

impl Game {
    /// A game as `loadROM` leaves it before its reset. Clones share the ROM, its translation and
    /// their known resets.
    pub fn new(settings: &Settings) -> Result<Self> {
        let Settings { game, rom, mode, difficulty, .. } = settings;
        let known = CARTRIDGES.get_key_value(game).zip(ScoreTracker::new(game));
        let ((name, cartridge), tracker) =
            known.ok_or_else(|| Error::Invalid(format!("unknown game {game:?}")))?;
        cartridge.check_variant(game, *mode, *difficulty)?;
        let program = Program::shared(rom, cartridge.banking, settings.emulation)?;
        let settings = LoadSettings {
            sticky: settings.sticky.into(),
            max_frames: settings.max_frames.unwrap_or(u64::MAX),
            truncate_on_loss_of_life: false,
            frame_skip: 1,
            reward_min: i32::MIN,
            reward_max: i32::MAX,
            color_averaging: false,
        };
        Ok(Self {
            console: Console::load(program, cartridge.format, cartridge.probe_inputs()),
            cartridge,
            name,
            tracker,
            known_resets: Arc::new(KnownResets::new()),
            generator: Mt19937::new(0),
            settings,
            next_settings: settings,
            mode: cartridge.modes[0],
            mode_in_play: cartridge.modes[0],
            difficulty: 0,
            sticky_action: (NOOP, 1.0),
            resistance: 0,
            frame_number: 0,
            episode_frame_number: 0,
        })
    }

    /// ALE's `loadROM`. `loaded` is a game fresh from `new`.
    pub fn reload(&mut self, loaded: &Self, seed: u32) -> Result<()> {
        let settings = self.next_settings;
        self.assign(loaded);
        (self.generator, self.settings, self.next_settings) =
            (Mt19937::new(seed), settings, settings);
        self.reset()
    }

    /// Becomes a copy of `other`, whose frames get new serial numbers.
    pub fn assign(&mut self, other: &Self) {
        let mut console = self.console.clone();
        console.assign(&other.console);
        *self = Self { console, ..other.clone() };
    }

    /// ALE's `setMode` and `setDifficulty`, for those that are given.
    pub fn set_variant(&mut self, mode: Option<u32>, difficulty: Option<u8>) -> Result<()> {
        self.cartridge.check_variant(self.name, mode, difficulty)?;
        self.mode = mode.unwrap_or(self.mode);
        self.difficulty = difficulty.unwrap_or(self.difficulty);
        Ok(())
    }

    /// Starts to load what the next frames use, besides the game's own fields.
    #[inline]
    pub fn prefetch(&self) {
        self.generator.prefetch();
        self.console.prefetch_frames();
    }

    pub fn is_over(&self) -> bool {
        self.tracker.state.over
    }

    pub fn is_truncated(&self) -> bool {
        self.episode_frame_number >= self.settings.max_frames
            || (self.settings.truncate_on_loss_of_life && self.lives() < self.tracker.start_lives())
    }

    pub fn lives(&self) -> i32 {
        if self.is_over() && self.name != "adventure" { 0 } else { self.tracker.state.lives }
    }

    /// One frame of play, unless the game has ended. Returns the reward.
    #[inline]
    pub fn act(&mut self, action: u8, strength: f32, on_frame: Option<FrameCallback<'_>>) -> i32 {
        if f64::from(self.generator.next()) / 2f64.powi(32) >= self.settings.sticky {
            self.sticky_action = (action, strength);
        }
        // This draw is the second player's.
        self.generator.next();
        if self.is_over() || self.is_truncated() {
            return 0;
        }
        let (action, strength) = self.sticky_action;
        let legal = !self.cartridge.illegal_actions.contains(&action);
        self.emulate(if legal { action } else { NOOP }, strength, on_frame);
        self.count_frame();
        self.tracker.state.reward
    }

    /// ALE's `act`, with its `frame_skip`. `on_frame` gets the last frame.
    pub fn act_repeatedly(
        &mut self,
        action: u8,
        strength: f32,
        on_frame: Option<FrameCallback<'_>>,
    ) -> i32 {
        let LoadSettings { frame_skip, reward_min, reward_max, .. } = self.settings;
        let earlier: i64 =
            (1..frame_skip).map(|_| i64::from(self.act(action, strength, None))).sum();
        let total = earlier + i64::from(self.act(action, strength, on_frame));
        total.max(reward_min.into()).min(reward_max.into()) as i32
    }

    fn count_frame(&mut self) {
        self.frame_number += 1;
        self.episode_frame_number += 1;
    }

    fn emulate(&mut self, action: u8, strength: f32, on_frame: Option<FrameCallback<'_>>) {
        if let Some(paddles) = self.cartridge.paddles {
            self.resistance = paddles.turned(self.resistance, action, strength);
        }
        let inputs = self.cartridge.inputs(action, self.resistance, self.difficulty);
        match on_frame {
            Some(on_frame) => self.console.step_seen(inputs, on_frame),
            None => self.console.step(inputs),
        }
        self.tracker.run(&self.console, self.mode_in_play);
    }

    /// The mode and the difficulty are options, and are left out.
    pub fn save(&self, out: &mut Writer) {
        self.console.save(out);
        self.generator.save(out);
        out.put(self.tracker.state)
            .put(self.sticky_action.0)
            .put(self.sticky_action.1)
            .put(self.resistance);
        out.put(self.frame_number).put(self.episode_frame_number);
    }

    pub fn load(
        &mut self,
        input: &mut Reader<'_>,
        generators: Generators,
        settings: &Settings,
    ) -> Result<()> {
        self.mode = settings.mode.unwrap_or(self.cartridge.modes[0]);
        self.mode_in_play = self.mode;
        self.difficulty = settings.difficulty.unwrap_or(0);
        self.console.restore(input)?;
        let generator = Mt19937::load(input)?;
        if generators == Generators::Restore {
            self.generator = generator;
        }
        self.tracker.state = input.get()?;
        self.sticky_action = (input.within("the held action", ..ACTIONS)?, input.get()?);
        self.resistance = input.get()?;
        self.frame_number = input.within("the frame number", ..1 << 62)?;
        self.episode_frame_number = input.within("the frame number", ..1 << 62)?;
        Ok(())
    }
}
