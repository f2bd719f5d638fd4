//! ALE's `cloneState` and `restoreState`. Unlike a snapshot, such a state leaves out the screen,
//! the action that sticks and parts of some games' scoring. Those keep their values in a restore.

use paceline_core::Result;
use paceline_core::snapshot::{Reader, Writer};
use serde::{Deserialize, Serialize};

use super::scoring::ScoreState;
use super::{Game, LoadSettings};
use crate::ale_py_format::{FALSE, TRUE};
use crate::mt19937::Mt19937;

/// What a state says of itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StateSummary {
    pub mode: u32,
    pub difficulty: u8,
    pub frame_number: u64,
    pub episode_frame_number: u64,
}

impl StateSummary {
    pub fn of(state: &[u8]) -> Result<Self> {
        Self::read(&mut Reader::open(state)?)
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        Ok(Self {
            mode: input.get()?,
            difficulty: input.within("the difficulty", ..4)?,
            frame_number: input.within("the frame number", ..1 << 62)?,
            episode_frame_number: input.within("the frame number", ..1 << 62)?,
        })
    }
}

/// What `ALEInterface` can change in an env, and a snapshot leaves out. Pickles hold it as JSON.
#[derive(Deserialize, Serialize)]
pub struct Setup {
    settings: LoadSettings,
    next_settings: LoadSettings,
    mode: u32,
    mode_in_play: u32,
    difficulty: u8,
}

impl Game {
    pub fn setup(&self) -> Setup {
        let Self { settings, next_settings, mode, mode_in_play, difficulty, .. } = *self;
        Setup { settings, next_settings, mode, mode_in_play, difficulty }
    }

    pub fn set_up(&mut self, setup: &Setup) -> Result<()> {
        self.set_variant(Some(setup.mode), None)?;
        (self.settings, self.next_settings) = (setup.settings, setup.next_settings);
        (self.mode_in_play, self.difficulty) = (setup.mode_in_play, setup.difficulty & 3);
        Ok(())
    }

    /// This text is stored in states, and must not change.
    fn state_kind(&self) -> String {
        format!("ALEState of {}", self.name)
    }

    pub fn clone_state(&self, include_generator: bool) -> Vec<u8> {
        let mut out = Writer::new(&self.state_kind(), 6_000);
        out.put(self.mode).put(self.difficulty);
        out.put(self.frame_number).put(self.episode_frame_number);
        out.put(self.tracker.state).put(self.resistance).put(include_generator);
        if include_generator {
            self.generator.save(&mut out);
        }
        self.console.save_without_frames(&mut out);
        out.finish()
    }

    /// After an error, the game is as it was.
    pub fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        let input = &mut Reader::open(state)?;
        input.expect_kind(&self.state_kind())?;
        let summary = StateSummary::read(input)?;
        self.cartridge.check_variant(self.name, Some(summary.mode), None)?;
        let (score, resistance) = (input.get()?, input.get()?);
        let generator = input.get::<bool>()?.then(|| Mt19937::load(input)).transpose()?;
        self.console.restore_without_frames(input)?;
        if let Some(generator) = generator {
            self.generator = generator;
        }
        (self.mode, self.difficulty, self.resistance) =
            (summary.mode, summary.difficulty, resistance);
        self.frame_number = summary.frame_number;
        self.episode_frame_number = summary.episode_frame_number;
        self.tracker.state = self.as_ale_restores(score);
        Ok(())
    }

    fn as_ale_restores(&self, saved: ScoreState) -> ScoreState {
        let present = self.tracker.state;
        match self.name {
            "atlantis2" => ScoreState { lives: present.lives, ..saved },
            "chopper_command" => ScoreState { armed: present.armed, ..saved },
            "hangman" | "video_cube" => ScoreState { memory: present.memory, ..saved },
            // ALE saves these counts as flags, and reads the flags' codes back as the counts.
            "miniature_golf" => {
                let code = |count| if count == 0 { FALSE } else { TRUE } as i32;
                ScoreState { memory: saved.memory.map(code), ..saved }
            }
            _ => saved,
        }
    }
}
