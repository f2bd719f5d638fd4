//! What is known of each game's cartridge: `data/cartridges.json`, keyed by ale-py's ROM id.

use std::collections::HashMap;
use std::sync::LazyLock;

use paceline_core::{Error, Result};
use serde::Deserialize;

use crate::console::{Banking, Format};

pub const CARTRIDGES_JSON: &str = include_str!("../../data/cartridges.json");

pub static CARTRIDGES: LazyLock<HashMap<String, Cartridge>> =
    LazyLock::new(|| serde_json::from_str(CARTRIDGES_JSON).expect("the table is valid"));

#[derive(Debug, Deserialize)]
pub struct Cartridge {
    /// The ROM's checksum, which the Python side checks.
    pub md5: String,
    pub banking: Banking,
    #[serde(flatten)]
    pub format: Format,
    /// SWCHB while ALE probes the video format.
    pub probe_swchb: u8,
    pub paddles: Option<Paddles>,
    /// The agent's joystick is in the right port.
    #[serde(default)]
    pub swap_ports: bool,
    pub minimal_actions: Vec<u8>,
    /// These are played as NOOP.
    #[serde(default)]
    pub illegal_actions: Vec<u8>,
    /// The first is the default.
    pub modes: Vec<u32>,
    pub difficulties: Vec<u8>,
    /// Each action, and for how many steps, that a reset ends with.
    #[serde(default)]
    pub start_actions: Vec<(u8, u32)>,
    pub mode_select: Option<ModeSelect>,
}

impl Cartridge {
    pub fn check_variant(
        &self,
        game: &str,
        mode: Option<u32>,
        difficulty: Option<u8>,
    ) -> Result<()> {
        if mode.is_some_and(|mode| !self.modes.contains(&mode))
            || difficulty.is_some_and(|difficulty| !self.difficulties.contains(&difficulty))
        {
            return Err(Error::Invalid(format!("{game} has no such mode or difficulty")));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Paddles {
    /// The limits of the resistance.
    pub range: (i32, i32),
    /// The agent has the second paddle of the pair.
    pub swapped: bool,
    /// The right port has paddles too, with no resistance.
    pub right_port: bool,
}

/// Do `first`; press SELECT for `hold` steps at a time, until RAM shows the mode; restart.
#[derive(Debug, Deserialize)]
pub struct ModeSelect {
    pub first: Option<FirstStep>,
    pub hold: u32,
    /// Addresses, each with the values that it may hold in each of `modes`.
    pub until: Vec<(u16, Vec<Vec<u8>>)>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FirstStep {
    Select(u32),
    ResetSwitch(u32),
    ActNoop(u32),
}
