//! The calls of ale-py's `ALEInterface`, on a game of its own or on the game of an env in a pool.

use std::any::Any;

use paceline_core::{Env, Error, Result};

use super::AtariEnv;
use super::ale_env::AleEnv;
use super::envpool::EnvPoolEnv;
use super::screens::Screens;
use crate::console::WIDTH;
use crate::games::controls::ACTIONS;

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
        let inner = match env.is::<AtariEnv>() {
            true => env.downcast_mut::<AtariEnv>().map(|env| &mut *env.inner),
            false => env.downcast_mut::<EnvPoolEnv>().map(|env| &mut *env.inner),
        };
        inner.map(Self).ok_or_else(|| Error::Invalid("this env is not an Atari game".into()))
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
