//! Reward, lives and game-over from RAM, by the rules in `data/scoring.json`. Many look wrong for
//! their game, with missing digits or early ends. They are ALE's, and must be kept.

use std::collections::HashMap;
use std::sync::LazyLock;

use paceline_core::Result;
use paceline_core::snapshot::{Field, Reader, Writer};
use serde::Deserialize;

use super::special::{self, SpecialRule};
use crate::ale_py_format::FALSE;
use crate::console::{Console, from_bcd};

pub static RULES: LazyLock<HashMap<String, Rules>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../data/scoring.json")).expect("the table is valid")
});

/// How a byte is read as a number.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    Bcd,
    /// A blank digit, 10, counts as 0.
    LowDigit,
    HighDigit,
    /// The masked bits, shifted down to bit 0.
    #[serde(untagged)]
    Mask(u8),
}

impl Encoding {
    #[inline]
    fn of(self, byte: u8) -> i32 {
        let digit = |nibble: u8| if nibble == 10 { 0 } else { nibble.into() };
        match self {
            Self::Bcd => from_bcd(byte),
            Self::LowDigit => digit(byte & 15),
            Self::HighDigit => digit(byte >> 4),
            Self::Mask(mask) => ((byte & mask) >> mask.trailing_zeros()).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Comparison {
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "!=")]
    Unequal,
    #[serde(rename = ">=")]
    AtLeast,
}

impl Comparison {
    fn holds(self, value: i32, other: i32) -> bool {
        match self {
            Self::Equal => value == other,
            Self::Unequal => value != other,
            Self::AtLeast => value >= other,
        }
    }
}

/// Addresses with weights, summed.
type WeightedSum = Vec<(u16, Encoding, i32)>;
/// Conditions that must all hold.
type Conditions = Vec<(u16, Encoding, Comparison, i32)>;

fn sum(terms: &WeightedSum, console: &Console) -> i32 {
    terms
        .iter()
        .map(|&(address, encoding, weight)| encoding.of(console.peek(address)) * weight)
        .sum()
}

fn all_hold(conditions: &Conditions, console: &Console) -> bool {
    conditions
        .iter()
        .all(|&(address, encoding, is, other)| is.holds(encoding.of(console.peek(address)), other))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    score: WeightedSum,
    /// The score counts as 0 while these hold.
    zero_if: Option<Conditions>,
    /// Added once to a negative reward.
    wrap: i32,
    /// The limits of a reward.
    floor: Option<i32>,
    ceiling: Option<i32>,
    /// The reward is 0 whenever the game is over.
    silent_end: bool,
    lives: Option<WeightedSum>,
    lives_add: i32,
    /// Unless these hold, the life count stays.
    lives_if: Conditions,
    start_lives: i32,
    /// Any one of these ends the game.
    end: Vec<Conditions>,
    end_score: Option<(Comparison, i32)>,
    /// No end counts until these have held.
    armed_by: Conditions,
    /// The fields that one of ale-py's states holds, if they are not the usual ones.
    pub saved: Option<String>,
}

/// What the tracker remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScoreState {
    pub score: i32,
    pub reward: i32,
    pub lives: i32,
    /// Decided afresh on each frame, unless a special rule says otherwise.
    pub over: bool,
    /// The conditions of `armed_by` have held, so the game can end.
    pub armed: bool,
    /// The variables of a special rule, all 0 at first.
    pub memory: [i32; 5],
}

impl Field for ScoreState {
    fn write(self, out: &mut Writer) {
        out.put([self.score, self.reward, self.lives])
            .put(self.memory)
            .put([self.over, self.armed]);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        let usual = -(1 << 29)..1 << 29;
        let score = input.within("a score", usual.clone())?;
        let (reward, lives) = (input.get()?, input.within("a score", usual.clone())?);
        // Miniature Golf can have the code of a flag here, and then any reward.
        let mut memory = [0; 5];
        for number in &mut memory {
            *number = input.within("a score", FALSE as i32..usual.end)?;
        }
        let [over, armed] = input.get()?;
        Ok(Self { score, reward, lives, over, armed, memory })
    }
}

#[derive(Clone, Copy)]
pub struct ScoreTracker {
    pub rules: &'static Rules,
    special: Option<SpecialRule>,
    pub state: ScoreState,
}

impl ScoreTracker {
    pub fn new(game: &str) -> Option<Self> {
        Some(Self {
            rules: RULES.get(game)?,
            special: special::find(game),
            state: ScoreState::default(),
        })
    }

    pub fn start_lives(&self) -> i32 {
        self.rules.start_lives
    }

    pub fn clear(&mut self) {
        self.state = ScoreState { lives: self.rules.start_lives, ..ScoreState::default() };
    }

    /// Updates the score, the lives and game-over from the memory after a frame.
    pub fn run(&mut self, console: &Console, mode: u32) {
        let (rules, before) = (self.rules, self.state);
        let zeroed = rules.zero_if.as_ref().is_some_and(|conditions| all_hold(conditions, console));
        let score = if zeroed { 0 } else { sum(&rules.score, console) };
        let armed = before.armed || all_hold(&rules.armed_by, console);
        let ended = rules.end.iter().any(|conditions| all_hold(conditions, console))
            || rules.end_score.is_some_and(|(is, other)| is.holds(score, other));
        let lives = match &rules.lives {
            Some(terms) if all_hold(&rules.lives_if, console) => {
                sum(terms, console) + rules.lives_add
            }
            _ => before.lives,
        };
        let change = score - before.score;
        let reward = (change + rules.wrap * i32::from(change < 0))
            .clamp(rules.floor.unwrap_or(i32::MIN), rules.ceiling.unwrap_or(i32::MAX));
        self.state = ScoreState { score, reward, lives, over: armed && ended, armed, ..before };
        if let Some(special) = self.special {
            special(&mut special::RuleContext { now: &mut self.state, before, console, mode });
        }
        if rules.silent_end && self.state.over {
            self.state.reward = 0;
        }
    }
}
