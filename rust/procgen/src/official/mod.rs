//! The official library, for generated images and for the smoothed large picture. It is loaded only
//! when one of them is asked for.
//!
//! It ends the process on anything that it dislikes. The Python side has checked the processor,
//! the files and their path, `libenv` checks for memory, and a state is checked before it is sent.

mod huge_pages;
mod libenv;

use libenv::{Handle, Library};
use paceline_core::Result;

use crate::config::Config;
use crate::draw::FRAME_BYTES;
use crate::play::{Ending, Play};
use crate::state::Form;

pub const PICTURE_SIDE: usize = 512;

/// Has the official engine draw the states of one of our games.
#[derive(Default)]
pub struct LargePictures {
    handle: Option<Handle>,
    /// The library could not be had, and is not tried again.
    is_missing: bool,
}

impl LargePictures {
    /// `None` if the official engine cannot draw this one.
    pub fn draw(&mut self, config: &Config, play: &mut Play) -> Option<Vec<u8>> {
        if self.handle.is_none() && !self.is_missing {
            self.handle = Library::load(config).and_then(|lib| Handle::new(lib, config, 0)).ok();
            self.is_missing = self.handle.is_none();
        }
        let handle = self.handle.as_mut()?;
        let state = play.write_state(Form::Official).ok()?;
        play.read_state(&state, Form::Official).ok()?;
        handle.set_state(&state);
        handle.picture().ok()
    }
}

/// A game with `use_generated_assets`. The engine cannot save one, so nothing can find out why an
/// episode ended on its very last step, or see the frame of a time-out.
pub struct GeneratedGame {
    library: &'static Library,
    /// The engine cannot be reseeded, so each seed makes a new handle.
    handle: Handle,
    time: i32,
    time_limit: i32,
    frame_before: Box<[u8; FRAME_BYTES]>,
}

impl GeneratedGame {
    pub fn new(config: &Config, time_limit: i32) -> Result<Self> {
        let library = Library::load(config)?;
        let (handle, frame_before) = (Handle::new(library, config, 0)?, Box::new([0; FRAME_BYTES]));
        Ok(Self { library, handle, time: 0, time_limit, frame_before })
    }

    pub fn seed(&mut self, config: &Config, seed: i32) -> Result<()> {
        (self.handle, self.time) = (Handle::new(self.library, config, seed)?, 0);
        Ok(())
    }

    /// As [`Play::step`], with the reward.
    pub fn step(&mut self, action: Option<u32>) -> Result<(Ending, f32)> {
        *self.frame_before = self.handle.outputs().frame;
        self.handle.act(action);
        let outputs = self.handle.outputs();
        let (ended, complete) = (outputs.first != 0, outputs.prev_level_complete != 0);
        let is_cut_short = self.time + 1 >= self.time_limit || action.is_none();
        // With sequential levels, a completed one restarts the clock but not the episode.
        self.time = if ended || complete { 0 } else { self.time + 1 };
        let ending = match ended {
            false => Ending::GoesOn,
            true if is_cut_short && !complete => Ending::Truncated,
            true => Ending::Terminated,
        };
        Ok((ending, outputs.reward))
    }

    pub fn frame(&self, ended: bool) -> &[u8] {
        if ended { &*self.frame_before } else { &self.handle.outputs().frame }
    }

    /// The level of the latest step, whether that step completed it, and the present level.
    pub fn levels(&self) -> (i32, bool, i32) {
        let outputs = self.handle.outputs();
        (outputs.prev_level_seed, outputs.prev_level_complete != 0, outputs.level_seed)
    }

    pub fn picture(&mut self) -> Result<Vec<u8>> {
        self.handle.picture()
    }
}
