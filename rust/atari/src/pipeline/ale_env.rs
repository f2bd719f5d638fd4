//! What every pipeline is built on: a game, the frames kept for pooling, and the resets and steps
//! of ale-py's `AtariEnv`.

use std::sync::Arc;

use paceline_core::memory::prefetch;
use paceline_core::random::Pcg64;
use paceline_core::{Error, Result, Seed, Value};

use super::config::Shared;
use super::screens::Screens;
use crate::console::{Frame, WIDTH};
use crate::games::Game;
use crate::video::{Colour, LAYERS, View};

// The frames that an observation is the maximum of.
/// The last but one of an agent step.
pub const EARLIER: usize = 0;
pub const LATEST: usize = 1;
/// Needed only for the final observation of some pipelines.
pub const EXTRA: usize = 2;

/// One of ALE's actions, with the paddle's strength.
pub type AleAction = (u8, f32);

#[derive(Clone, Copy, Default)]
pub struct StepResult {
    pub reward: i64,
    pub terminated: bool,
    pub truncated: bool,
}

impl StepResult {
    pub fn ended(self) -> bool {
        self.terminated || self.truncated
    }

    /// Follows this with `next`.
    pub fn extend(&mut self, next: Self) {
        *self = Self { reward: self.reward + next.reward, ..next };
    }
}

pub struct AleEnv {
    pub shared: Arc<Shared>,
    pub game: Game,
    /// `AtariEnv`'s `np_random`.
    pub generator: Pcg64,
    /// The life count that a loss is measured against.
    pub lives: i32,
    pub frames: [Option<Frame>; LAYERS],
    pub view: Option<View>,
    /// What `ALEInterface` draws with, once it has been asked for a screen.
    pub screens: Option<Box<Screens>>,
}

/// Which pooled frame, if any, the frame `index` of an agent step of `count` is.
pub fn layer_of(index: u32, count: u32) -> Option<usize> {
    [LATEST, EARLIER].get((count - 1 - index) as usize).copied()
}

impl AleEnv {
    pub fn new(shared: Arc<Shared>) -> Self {
        let game = shared.loaded.clone();
        let view = |colour| View::new(shared.format, colour, shared.resize.clone());
        let view = shared.options.colour.map(view);
        Self {
            shared,
            game,
            generator: Pcg64::new(&0.into()),
            lives: 0,
            frames: Default::default(),
            view,
            screens: None,
        }
    }

    /// Starts to load what a step uses, which the other envs have pushed out of the cache.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self, size_of::<Self>());
        self.game.prefetch();
    }

    /// The action at an index of the action set.
    pub fn action(&self, index: usize) -> AleAction {
        (self.shared.actions[index], 1.0)
    }

    /// `AtariEnv.load_game`.
    pub fn load_rom(&mut self, seed: u32) -> Result<()> {
        let settings = &self.shared.options.settings;
        self.game.reload(&self.shared.loaded, seed)?;
        self.game.set_variant(settings.mode, settings.difficulty)
    }

    /// Plays one frame. `layer` says that the frame will probably be kept there.
    #[inline]
    pub fn act(&mut self, (action, strength): AleAction, layer: Option<usize>) -> i64 {
        match (&mut self.view, layer) {
            (Some(view), Some(layer)) => {
                self.game.console.prefetch_while_running().with_recording(view.memory(layer));
                self.game.act(action, strength, Some(&mut |f, p| view.prepare(layer, f, p)))
            }
            _ => self.game.act(action, strength, None),
        }
        .into()
    }

    pub fn screen(&self) -> Option<Frame> {
        Some(self.game.console.frame().clone())
    }

    /// Makes the screen the whole observation.
    pub fn keep_only_screen(&mut self) {
        self.frames = [None, self.screen(), None];
    }

    /// The maximum of the kept frames, or the RAM if that is what is observed.
    pub fn image(&mut self) -> &[u8] {
        let console = &self.game.console;
        match &mut self.view {
            Some(view) => view.render(console, self.frames.each_ref().map(Option::as_ref)),
            None => console.ram(),
        }
    }

    pub fn attribute(&self, name: &str) -> Result<Value> {
        let console = &self.game.console;
        match name {
            "ram" => Ok(Value::Bytes { shape: vec![128], data: console.ram().into() }),
            "lives" => Ok(Value::Int(self.game.lives().into())),
            "frame" => {
                let mut view = View::new(console.format(), Colour::Rgb, None);
                let data = view.render(console, [Some(console.frame()), None, None]).into();
                Ok(Value::Bytes { shape: vec![console.format().height.into(), WIDTH, 3], data })
            }
            _ => Err(Error::NoAttribute(format!(
                "an Atari env has no attribute {name:?}; it has \"ram\", \"lives\" and \"frame\""
            ))),
        }
    }

    pub fn check_attribute(name: &str, value: &[f64]) -> Result<()> {
        if name != "ram" {
            return Err(Error::NoAttribute(format!("{name:?} cannot be set; only \"ram\" can")));
        }
        if value.len() != 128 || value.iter().any(|&byte| f64::from(byte as u8) != byte) {
            return Err(Error::Invalid("RAM is 128 whole numbers from 0 to 255".into()));
        }
        Ok(())
    }

    pub fn set_ram(&mut self, value: &[f64]) {
        let ram = self.game.console.ram_mut();
        ram.iter_mut().zip(value).for_each(|(byte, &value)| *byte = value as u8);
    }

    /// `AtariEnv.reset`.
    pub fn reset(&mut self, seed: Option<&Seed>) -> Result<()> {
        if let Some([own, games]) = seed.map(Seed::expand) {
            self.generator = Pcg64::new(&own.into());
            self.load_rom(games)?;
        }
        self.game.reset()
    }

    /// `AtariEnv.step`, which goes on acting after the game has ended.
    pub fn step(&mut self, action: AleAction, layer: Option<usize>) -> StepResult {
        let (low, high) = self.shared.options.frameskip;
        let frames = self.generator.integers(low, high);
        let reward = (1..=frames).map(|n| self.act(action, layer.filter(|_| n == frames))).sum();
        StepResult { reward, terminated: self.game.is_over(), truncated: self.game.is_truncated() }
    }

    /// The no-op reset of gymnasium and SB3, with `step` for their inner env. Returns the reward
    /// that the new game has earned.
    pub fn reset_with_noops(
        &mut self,
        seed: Option<&Seed>,
        noop_max: u32,
        mut step: impl FnMut(&mut Self) -> StepResult,
    ) -> Result<i64> {
        self.reset(seed)?;
        let mut score = 0;
        for _ in 0..if noop_max > 0 { self.generator.integers(1, noop_max + 1) } else { 0 } {
            let result = step(self);
            score += result.reward;
            if result.ended() {
                self.reset(seed)?;
                score = 0;
            }
        }
        Ok(score)
    }

    /// The agent step of gymnasium and of ALE's vector env: up to `count` calls of `step`. Both
    /// stop before they keep the frame on which the episode ends, and both pool in place. So a
    /// final observation is the previous one, merged with the last frame but one if it was reached.
    #[inline]
    pub fn skip_in_place(
        &mut self,
        count: u32,
        pool: bool,
        mut step: impl FnMut(&mut Self, Option<usize>) -> StepResult,
    ) -> StepResult {
        let (mut total, mut earlier) = (StepResult::default(), None);
        for index in 0..count {
            let layer = layer_of(index, count).filter(|&layer| pool || layer == LATEST);
            total.extend(step(self, layer));
            if total.ended() {
                self.frames[EXTRA] = earlier;
                return total;
            }
            if layer == Some(EARLIER) {
                earlier = self.screen();
            }
        }
        self.frames = [earlier, self.screen(), None];
        total
    }
}
