//! The options of an Atari env, as the Python side writes them once it has checked them.

use std::sync::{Arc, Mutex};

use paceline_core::Result;
use serde::Deserialize;

use super::{ale, gymnasium, sb3};
use crate::console::Format;
use crate::games::controls::ACTIONS;
use crate::games::{Game, Settings};
use crate::video::{Colour, Resize};

#[derive(Deserialize)]
pub struct Config {
    options: Options,
    #[serde(skip)]
    shared: Mutex<Option<Arc<Shared>>>,
}

#[derive(Clone, Deserialize)]
pub struct Options {
    /// The env's `Spec::kind`.
    pub kind: String,
    pub settings: Settings,
    pub full_action_space: bool,
    /// An action is two numbers: one of ALE's 18, and the paddle's strength.
    pub continuous: bool,
    /// `AtariEnv`'s frames a step, drawn from this range with its end left out.
    pub frameskip: (u32, u32),
    pub steps: Steps,
    /// `None` to observe the RAM.
    pub colour: Option<Colour>,
    /// The height and width to resize to.
    pub size: Option<(usize, usize)>,
    /// Use only this many rows from the top of the screen.
    #[serde(default)]
    pub crop: Option<u8>,
    /// Resize with OpenCV's `INTER_LINEAR`, and not `INTER_AREA`.
    #[serde(default)]
    pub bilinear: bool,
    pub frame_shape: Vec<usize>,
    /// The depth of the stack, and whether it is padded with zeros.
    pub stack: Option<(usize, bool)>,
    /// Observations are float32, divided by 255.
    pub scale_obs: bool,
    pub clip_reward: bool,
    pub max_episode_steps: Option<u64>,
}

/// Whose resets and steps to follow.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Steps {
    Raw,
    Ale(ale::Options),
    Gymnasium(gymnasium::Options),
    Sb3(sb3::Options),
}

/// What the envs of one config have in common.
pub struct Shared {
    pub options: Options,
    pub loaded: Game,
    pub actions: Vec<u8>,
    /// The console's format, cropped to the rows that are observed.
    pub format: Format,
    pub resize: Option<Arc<Resize>>,
}

impl Config {
    /// Loads the game on the first call.
    pub fn shared(&self) -> Result<Arc<Shared>> {
        let mut shared = self.shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(shared) = &*shared {
            return Ok(shared.clone());
        }
        let options = self.options.clone();
        let loaded = Game::new(&options.settings)?;
        let actions = if options.full_action_space {
            (0..ACTIONS)
                .filter(|action| !loaded.cartridge.illegal_actions.contains(action))
                .collect()
        } else {
            loaded.cartridge.minimal_actions.clone()
        };
        let mut format = loaded.console.format();
        format.height = format.height.min(options.crop.unwrap_or(u8::MAX));
        let method = if options.bilinear { Resize::bilinear } else { Resize::new };
        let resize = options.size.map(|(h, w)| Arc::new(method(format.height.into(), h, w)));
        Ok(shared.insert(Arc::new(Shared { options, loaded, actions, format, resize })).clone())
    }
}
