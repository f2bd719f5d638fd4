//! An env's options, as the Python side writes them.

use std::ops::Range;
use std::path::PathBuf;

use paceline_core::{Error, Result};
use serde::Deserialize;

pub const ACTIONS: u32 = 15;

/// The values are the official engine's.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Easy = 0,
    Hard = 1,
    Extreme = 2,
    Memory = 10,
}

impl Mode {
    /// The value for this mode. `other` serves extreme and memory.
    pub fn choose<T>(self, easy: T, hard: T, other: T) -> T {
        match self {
            Self::Easy => easy,
            Self::Hard => hard,
            Self::Extreme | Self::Memory => other,
        }
    }

    /// The value for this mode, where only easy differs.
    pub fn easy_or<T>(self, easy: T, other: T) -> T {
        if self == Self::Easy { easy } else { other }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flags {
    pub center_agent: bool,
    pub paint_vel_info: bool,
    pub restrict_themes: bool,
    pub use_backgrounds: bool,
    pub use_generated_assets: bool,
    pub use_monochrome_assets: bool,
    pub use_sequential_levels: bool,
}

/// The official package's options. The Python side has checked that the game has the mode.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub game: String,
    pub mode: Mode,
    pub num_levels: i32,
    pub start_level: i32,
    pub debug_mode: i32,
    pub flags: Flags,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        let Self { start_level: start, num_levels: count, .. } = *self;
        if start < 0 || count < 0 || start.checked_add(count).is_none() {
            return Err(Error::Invalid(format!("Procgen has no {count} levels from {start} on")));
        }
        Ok(())
    }

    /// The seeds that levels are drawn from.
    pub fn levels(&self) -> Range<i32> {
        match self.num_levels {
            0 => 0..i32::MAX,
            count => self.start_level..self.start_level + count,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub kind: String,
    pub options: Options,
    /// The folder of images, as `os.fsencode` gives it.
    images: Vec<u8>,
    /// A checksum of the images. Envs share decoded ones, and snapshots, only if it is the same.
    pub images_checksum: u32,
    /// The official engine, if it is wanted. The Python side checks it before each use that can
    /// load it.
    pub official: Option<OfficialFiles>,
    /// Whether `render()` gives the large picture.
    pub large_picture: bool,
    /// A seed is the level picker's own, and not the official `rand_seed`.
    pub direct_seeds: bool,
    pub max_steps: Option<u64>,
}

impl Config {
    pub fn image_folder(&self) -> PathBuf {
        #[cfg(unix)]
        return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&self.images).into();
        #[cfg(not(unix))]
        return String::from_utf8_lossy(&self.images).into_owned().into();
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OfficialFiles {
    pub library: String,
    /// The folder of images, with a separator at its end.
    pub images: String,
}
