//! The engine's own serialised state, of which only the head is understood here.
//!
//! ```text
//! version | game: string | 17 options | level generator | in-level generator | 4 fields | limit | ...
//! ```
//!
//! Fields are 4 little-endian bytes. A string is a length and its bytes, and a generator is a
//! field and a string.

use std::ops::Range;

use paceline_core::snapshot::{Reader, Writer, damaged};
use paceline_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_128;

const FIELD: usize = 4;

/// Bytes that the engine wrote.
#[derive(Clone)]
pub struct State {
    bytes: Vec<u8>,
    game: Range<usize>,
    level_generator: Range<usize>,
    limit: usize,
}

impl State {
    pub fn from_engine(bytes: Vec<u8>) -> Result<Self> {
        let unknown = || Error::Failed("this engine's states are not those of 0.10.7".into());
        Self::parse(bytes).ok_or_else(unknown)
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let string = |at: usize| {
            let length = u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?);
            Some(at + FIELD..(at + FIELD).checked_add(length as usize)?)
        };
        let game = string(FIELD)?;
        let start = game.end + 17 * FIELD;
        let level_generator = start..string(start + FIELD)?.end;
        let limit = string(level_generator.end + FIELD)?.end + 4 * FIELD;
        (limit + FIELD <= bytes.len()).then_some(Self { bytes, game, level_generator, limit })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn without_time_limit(&self) -> Self {
        let mut copy = self.clone();
        copy.bytes[self.limit..][..FIELD].copy_from_slice(&i32::MAX.to_le_bytes());
        copy
    }

    /// This state, but followed by the levels that would follow `other`.
    pub fn with_levels_of(mut self, other: &Self) -> Result<Self> {
        let generator = &other.bytes[other.level_generator.clone()];
        self.bytes.splice(self.level_generator, generator.iter().copied());
        Self::from_engine(self.bytes)
    }

    /// The engine trusts every count and index in a state, and they cannot be range-checked from
    /// outside. So the bytes carry a digest of their own, far stronger than a snapshot's CRC.
    pub fn save(&self, out: &mut Writer) {
        out.blob(&self.bytes).put(xxh3_128(&self.bytes));
    }

    pub fn load(input: &mut Reader<'_>, game: &str) -> Result<Self> {
        let bytes = input.blob()?;
        if input.get::<u128>()? != xxh3_128(bytes) {
            return Err(damaged("the engine's state is not as the engine wrote it"));
        }
        Self::parse(bytes.to_vec())
            .filter(|state| &state.bytes[state.game.clone()] == game.as_bytes())
            .ok_or_else(|| damaged(format!("it holds no state of {game}")))
    }
}
