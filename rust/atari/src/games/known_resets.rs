//! The outcomes of a game's earlier resets.
//!
//! A reset runs at least 68 frames with fixed inputs, and a batch waits for it. But most games
//! clear the RAM in the first of them, so that every reset goes on from one of a few states.

use std::sync::{Mutex, OnceLock};

use super::scoring::ScoreState;
use crate::console::{Arrival, Departure};

/// A power reset gives the timer one of 75 values, and a game may seed itself with that.
const CAPACITY: usize = 96;

/// A reset after its first frame.
#[derive(PartialEq)]
pub struct Beginning {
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

/// It keeps the first that it is given. Nobody ever waits for it, so it is safe to fork.
pub struct KnownResets {
    entries: [OnceLock<Box<(Beginning, Outcome)>>; CAPACITY],
    adding: Mutex<()>,
}

impl KnownResets {
    pub fn new() -> Self {
        Self { entries: [const { OnceLock::new() }; _], adding: Mutex::new(()) }
    }

    pub fn get(&self, beginning: &Beginning) -> Option<&Outcome> {
        let mut entries = self.entries.iter().map_while(OnceLock::get);
        entries.find(|entry| entry.0 == *beginning).map(|entry| &entry.1)
    }

    pub fn add(&self, beginning: Beginning, outcome: impl FnOnce() -> Outcome) {
        let Ok(_adding) = self.adding.try_lock() else { return };
        let free = self.entries.iter().find(|entry| entry.get().is_none());
        if let Some(free) = free.filter(|_| self.get(&beginning).is_none()) {
            free.get_or_init(|| Box::new((beginning, outcome())));
        }
    }
}
