//! The outcomes of a game's earlier resets.
//!
//! A reset runs at least 68 frames with fixed inputs, and a batch waits for it. But most games
//! clear the RAM in the first of them, so that every reset goes on from one of a few states.

use std::sync::{Mutex, OnceLock};

use super::scoring::ScoreState;
use crate::console::{Arrival, Departure};

/// A power reset gives the timer one of 75 values, and a game may seed itself with that.
const CAPACITY: usize = 96;
/// An outcome takes 3 KB, but up to 70 KB if it holds pixels. Only so many entries can do that.
const CAPACITY_FOR_PIXELS: usize = 12;

/// A reset after its first frame.
#[derive(PartialEq)]
pub struct ResetKey {
    pub mode: u32,
    pub difficulty: u8,
    pub console: Departure,
}

pub struct Outcome {
    pub console: Arrival,
    pub score: ScoreState,
    pub resistance: i32,
    /// How far it advanced the frame numbers.
    pub frames: u64,
}

/// It keeps the first outcomes, and never drops one. No call blocks, so it is safe across a fork.
pub struct KnownResets {
    entries: [OnceLock<Box<(ResetKey, Outcome)>>; CAPACITY],
    adding: Mutex<()>,
}

impl KnownResets {
    pub fn new() -> Self {
        Self { entries: [const { OnceLock::new() }; _], adding: Mutex::new(()) }
    }

    pub fn get(&self, key: &ResetKey) -> Option<&Outcome> {
        let mut entries = self.entries.iter().map_while(OnceLock::get);
        entries.find(|entry| entry.0 == *key).map(|entry| &entry.1)
    }

    pub fn add(&self, key: ResetKey, outcome: Outcome) {
        let Ok(_adding) = self.adding.try_lock() else { return };
        let capacity = if outcome.console.holds_pixels() { CAPACITY_FOR_PIXELS } else { CAPACITY };
        let free = self.entries[..capacity].iter().find(|entry| entry.get().is_none());
        if let Some(free) = free.filter(|_| self.get(&key).is_none()) {
            free.get_or_init(|| Box::new((key, outcome)));
        }
    }
}
