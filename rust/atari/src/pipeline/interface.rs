//! The calls of ale-py's `ALEInterface`, on a game of its own or on the game of an env in a pool.

use std::any::Any;

use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Env, Error, Result};

use super::AtariEnv;
use super::ale_env::AleEnv;
use super::envpool::EnvPoolEnv;
use super::screens::Screens;
use crate::chain::ChainEnv;
use crate::console::WIDTH;
use crate::games::controls::ACTIONS;
use crate::games::{Game, LoadSettings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScreenKind {
    /// Pixel values, with no palette.
    Index,
    Gray,
    Rgb,
}

impl ScreenKind {
    pub fn channels(self) -> usize {
        if self == Self::Rgb { 3 } else { 1 }
    }
}

/// An Atari env, seen as an `ALEInterface`.
pub struct Ale<'a>(&'a mut AleEnv);

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::Invalid(format!("bad settings: {error}")))
}

impl<'a> Ale<'a> {
    /// Builds an env outside any pool, from the JSON of its config. It needs [`Self::load_rom`].
    pub fn new_env(config: &str) -> Result<Box<dyn Any + Send>> {
        Ok(Box::new(AtariEnv::new(&parse(config)?)?))
    }

    pub fn of(env: &'a mut dyn Any) -> Result<Self> {
        let inner = if env.is::<ChainEnv>() {
            env.downcast_mut().map(ChainEnv::ale)
        } else if env.is::<AtariEnv>() {
            env.downcast_mut::<AtariEnv>().map(|env| &mut *env.inner)
        } else {
            env.downcast_mut::<EnvPoolEnv>().map(|env| &mut *env.inner)
        };
        inner.map(Self).ok_or_else(|| Error::Invalid("this env is not an Atari game".into()))
    }

    pub fn game(&self) -> Game {
        self.0.game.clone()
    }

    pub fn assign(&mut self, game: &Game) -> Result<()> {
        if game.name != self.0.game.name {
            return Err(Error::Invalid(format!("{} is not {}", game.name, self.0.game.name)));
        }
        self.0.game.assign(game);
        // The frames that were kept are of another game.
        self.0.keep_only_screen();
        Ok(())
    }

    /// This text is stored in pickles, and must not change.
    fn kind(&self) -> String {
        format!("ALEInterface of {}", self.0.game.name)
    }

    /// Unlike [`Self::clone_state`], it leaves out nothing but [`Self::setup`].
    pub fn save(&self) -> Vec<u8> {
        let mut out = Writer::new(&self.kind(), 8_000);
        self.0.game.save(&mut out);
        out.finish()
    }

    /// A state that starts an episode leaves the generator alone, and has its whole frame limit.
    pub fn load(&mut self, saved: &[u8], as_start: bool) -> Result<()> {
        let mut input = Reader::open(saved)?;
        input.expect_kind(&self.kind())?;
        let generators = if as_start { Generators::Keep } else { Generators::Restore };
        let game = &mut self.0.game;
        game.load(&mut input, generators, &self.0.shared.options.settings)?;
        if as_start && game.settings.max_frames != u64::MAX {
            game.episode_frame_number = 0;
        }
        input.finish()
    }

    /// Whether [`Self::act`] and the screens are those that an env's own steps have.
    pub fn is_plain(&self) -> bool {
        let LoadSettings { frame_skip, reward_min, reward_max, color_averaging, .. } =
            self.0.game.settings;
        (frame_skip, reward_min, reward_max, color_averaging) == (1, i32::MIN, i32::MAX, false)
    }

    /// Sets what the next `load_rom` or seeded reset reads, from the JSON of `LoadSettings`.
    pub fn configure(&mut self, settings: &str) -> Result<()> {
        self.0.game.next_settings = parse(settings)?;
        Ok(())
    }

    pub fn load_rom(&mut self, seed: u32) -> Result<()> {
        self.0.game.reload(&self.0.shared.loaded, seed)
    }

    pub fn reset_game(&mut self) -> Result<()> {
        self.0.game.reset()
    }

    pub fn set_variant(&mut self, mode: Option<u32>, difficulty: Option<u8>) -> Result<()> {
        self.0.game.set_variant(mode, difficulty)
    }

    /// The settings, the mode and the difficulty, as JSON.
    pub fn setup(&self) -> String {
        serde_json::json!(self.0.game.setup()).to_string()
    }

    pub fn set_up(&mut self, setup: &str) -> Result<()> {
        self.0.game.set_up(&parse(setup)?)
    }

    pub fn act(&mut self, action: u8, strength: f32) -> Result<i32> {
        if action >= ACTIONS {
            return Err(Error::Invalid(format!("action {action} is not one of ALE's 0 to 17")));
        }
        let AleEnv { game, screens, .. } = &mut *self.0;
        Ok(match screens.as_mut().and_then(|s| s.expects_request().then_some(s)) {
            Some(s) => game.act_repeatedly(action, strength, Some(&mut |f, p| s.prepare(f, p))),
            None => game.act_repeatedly(action, strength, None),
        })
    }

    pub fn lives(&self) -> i32 {
        self.0.game.lives()
    }

    /// Whether the game is over, and whether it is truncated.
    pub fn ending(&self) -> (bool, bool) {
        (self.0.game.is_over(), self.0.game.is_truncated())
    }

    /// The frames since the ROM was loaded, and since the last reset.
    pub fn frame_numbers(&self) -> (u64, u64) {
        (self.0.game.frame_number, self.0.game.episode_frame_number)
    }

    pub fn ram(&self) -> &[u8; 128] {
        self.0.game.console.ram()
    }

    pub fn set_ram(&mut self, index: usize, value: u8) -> Result<()> {
        if index >= self.ram().len() {
            return Err(Error::Failed(format!("setRAM index {index} is outside 0 to 127")));
        }
        self.0.game.console.poke(index, value);
        Ok(())
    }

    pub fn write_screen(&mut self, kind: ScreenKind, out: &mut [u8]) -> Result<()> {
        let AleEnv { game, screens, .. } = &mut *self.0;
        let format = game.console.format();
        let bytes = usize::from(format.height) * WIDTH * kind.channels();
        if out.len() != bytes {
            return Err(Error::Invalid(format!("the screen has {bytes} bytes, not {}", out.len())));
        }
        let screens = screens.get_or_insert_with(|| Box::new(Screens::new(format)));
        if game.settings.color_averaging {
            screens.write_averaged(&game.console, kind, out);
        } else {
            screens.write(&game.console, kind, out);
        }
        Ok(())
    }

    pub fn clone_state(&self, include_generator: bool) -> Vec<u8> {
        self.0.game.clone_state(include_generator)
    }

    /// A state that ale-py can restore too.
    pub fn clone_ale_py_state(&self, include_generator: bool) -> Result<Vec<u8>> {
        self.0.game.clone_ale_py_state(include_generator)
    }

    pub fn restore_ale_py_state(&mut self, state: &[u8]) -> Result<()> {
        self.0.game.restore_ale_py_state(state)
    }

    pub fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        self.0.game.restore_state(state)
    }
}
