//! The engine's options.

use std::collections::BTreeMap;

use paceline_core::{Error, Result};
use serde::Deserialize;

use crate::libenv::Setting;

pub const ACTIONS: u32 = 15;

/// The switches that the engine knows.
const FLAGS: [&str; 7] = [
    "center_agent",
    "paint_vel_info",
    "restrict_themes",
    "use_backgrounds",
    "use_generated_assets",
    "use_monochrome_assets",
    "use_sequential_levels",
];

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Easy = 0,
    Hard = 1,
    Extreme = 2,
    Memory = 10,
}

/// The Python side has checked that the game has the mode, and that the files are whole.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub kind: String,
    pub library: String,
    /// The folder of images, with a separator at its end.
    pub assets: String,
    pub game: String,
    mode: Mode,
    num_levels: i32,
    start_level: i32,
    debug_mode: i32,
    flags: BTreeMap<String, bool>,
    /// Whether `render()` gives the large picture.
    pub large_picture: bool,
    /// The steps after which the engine abandons a level.
    pub time_limit: u32,
    pub max_steps: Option<u64>,
}

impl Config {
    pub fn check(&self) -> Result<()> {
        let last_level = self.start_level.checked_add(self.num_levels);
        let levels = self.start_level >= 0 && self.num_levels >= 0 && last_level.is_some();
        if levels && self.flags.keys().eq(FLAGS) {
            return Ok(());
        }
        Err(Error::Invalid(format!("{} has levels or switches that Procgen lacks", self.kind)))
    }

    /// The engine cannot read or write its state when it generates its images.
    pub fn has_states(&self) -> bool {
        !self.flags["use_generated_assets"]
    }

    pub fn settings(&self, seed: i32) -> Vec<(&str, Setting<'_>)> {
        let mut settings = vec![
            ("env_name", Setting::Text(&self.game)),
            ("resource_root", Setting::Text(&self.assets)),
            ("num_actions", Setting::Int(ACTIONS as i32)),
            ("num_threads", Setting::Int(0)),
            ("rand_seed", Setting::Int(seed)),
            ("num_levels", Setting::Int(self.num_levels)),
            ("start_level", Setting::Int(self.start_level)),
            ("distribution_mode", Setting::Int(self.mode as i32)),
            ("debug_mode", Setting::Int(self.debug_mode)),
            ("render_human", Setting::Flag(self.large_picture)),
        ];
        settings.extend(self.flags.iter().map(|(name, &on)| (name.as_str(), Setting::Flag(on))));
        settings
    }
}
