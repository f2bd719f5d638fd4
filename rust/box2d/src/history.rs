//! How an episode began, and what has been done since.
//!
//! Box2D's contacts and impulses cannot be set from Python. So the only way to put gymnasium's env
//! into the state of ours is to play the episode again there, which `box2d/replay.py` does.

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Reader, damaged};
use paceline_core::{Action, ActionSpace, Result};

/// The tags of entries, each followed by little-endian numbers. A lower tag is a discrete action.
const SINGLES: u8 = 253;
const DOUBLES: u8 = 254;
/// The state and the increment as `u128`, and then whether there is a spare word, and that, as `u32`.
const GENERATOR: u8 = 255;
const GENERATOR_BYTES: usize = 40;

/// The generator before the reset, and then each action. A generator that was replaced in the
/// meantime, as by a start state, has another entry.
#[derive(Default)]
pub struct History {
    entries: Vec<u8>,
    /// The generator that a replay of the entries ends with.
    pub generator: Pcg64,
    /// Whether the latest action was in single precision. A reset leaves this alone.
    pub had_float32: bool,
}

impl History {
    pub fn begin(&mut self, generator: Pcg64) {
        self.entries.clear();
        self.add_generator(generator);
    }

    fn add_generator(&mut self, generator: Pcg64) {
        let (state, increment, spare) = generator.parts();
        self.entries.push(GENERATOR);
        self.entries.extend([state, increment].map(u128::to_le_bytes).as_flattened());
        let words = [spare.is_some().into(), spare.unwrap_or(0)];
        self.entries.extend(words.map(u32::to_le_bytes).as_flattened());
    }

    /// `generator` is the env's, before the step.
    pub fn add(&mut self, action: Action<'_>, generator: Pcg64) {
        if generator != self.generator {
            self.add_generator(generator);
        }
        self.had_float32 = matches!(action, Action::F32(_));
        match action {
            Action::Discrete(index) => self.entries.push(index as u8),
            Action::F32(numbers) => {
                self.entries.push(SINGLES);
                numbers.iter().for_each(|number| self.entries.extend(number.to_le_bytes()));
            }
            Action::F64(numbers) => {
                self.entries.push(DOUBLES);
                numbers.iter().for_each(|number| self.entries.extend(number.to_le_bytes()));
            }
        }
    }

    pub fn entries(&self) -> &[u8] {
        &self.entries
    }

    /// Reads the entries as a blob, and then the generator. Returns the generator before the reset.
    pub fn load(&mut self, input: &mut Reader<'_>, actions: ActionSpace) -> Result<Pcg64> {
        let entries = input.blob()?;
        let mut rest = entries;
        while let Some(&tag) = rest.split_off_first() {
            let size = match (tag, actions) {
                (GENERATOR, _) => GENERATOR_BYTES,
                (SINGLES, ActionSpace::Continuous(width)) => 4 * width,
                (DOUBLES, ActionSpace::Continuous(width)) => 8 * width,
                (_, ActionSpace::Discrete(count)) if u32::from(tag) < count => 0,
                _ => usize::MAX,
            };
            rest.split_off(..size).ok_or_else(|| damaged("its list of actions makes no sense"))?;
        }
        let [GENERATOR, first @ ..] = entries else {
            return Err(damaged("its episode has no start"));
        };
        entries.clone_into(&mut self.entries);
        self.generator = input.get()?;
        let number = |at: usize, size: usize| {
            first[at..][..size].iter().rev().fold(0, |sum, &byte| sum << 8 | u128::from(byte))
        };
        let spare = (number(32, 4) != 0).then_some(number(36, 4) as u32);
        Ok(Pcg64::from_parts(number(0, 16), number(16, 16), spare))
    }
}
