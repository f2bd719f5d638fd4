//! States in ale-py's own format, so that a program can exchange them with ale-py or store them.
//!
//! A state written here ends with this emulator's own state, which ale-py does not read as far as.

use paceline_core::Result;

use super::Game;
use super::catalog::Paddles;
use super::scoring::ScoreState;
use crate::ale_py_format::{Transcript, unreadable};
use crate::console::from_bcd;

/// What ALE stores for a game that has no paddles.
const NO_PADDLES: Paddles = Paddles { range: (27_450, 790_196), swapped: false, right_port: false };
const USUAL_SCORE_FIELDS: &str = "reward score over lives";
/// The words before the inner part of a state.
const HEADER_BYTES: usize = 6 * 4;
/// It follows our own state and that state's length.
const TRAILER_MARK: &[u8] = b"paceline";

/// This emulator's own state, if the inner part of a state ends with one.
fn own_state(inner: &[u8]) -> Option<&[u8]> {
    let (rest, &length) = inner.strip_suffix(TRAILER_MARK)?.split_last_chunk()?;
    rest.get(rest.len().checked_sub(u32::from_le_bytes(length) as usize)?..)
}

impl Game {
    pub fn clone_ale_py_state(&self, include_generator: bool) -> Result<Vec<u8>> {
        let (mut game, own) = (self.clone(), self.clone_state(include_generator));
        let [mut outer, mut inner] = [(); 2].map(|()| Transcript::Writing(Vec::new()));
        game.transcribe_inner(&mut inner, include_generator)?;
        game.transcribe_header(&mut outer)?;
        let length = (own.len() as u32).to_le_bytes();
        outer.text(&[inner.contents(), &own, &length, TRAILER_MARK].concat())?;
        let (least, most) = self.cartridge.paddles.unwrap_or(NO_PADDLES).range;
        outer.signed(least)?;
        outer.signed(most)?;
        Ok(outer.contents().into())
    }

    /// After an error, the game is as it was.
    pub fn restore_ale_py_state(&mut self, state: &[u8]) -> Result<()> {
        let (header, rest) = state.split_at_checked(HEADER_BYTES).ok_or_else(unreadable)?;
        let inner = Transcript::Reading(rest).text(&[])?;
        if let Some(own) = own_state(inner) {
            return self.restore_state(own);
        }
        let mut game = self.clone();
        game.transcribe_header(&mut Transcript::Reading(header))?;
        let has_generator = game.transcribe_inner(&mut Transcript::Reading(inner), false)?;
        // Restoring checks every value.
        self.restore_state(&game.clone_state(has_generator))
    }

    fn transcribe_header(&mut self, io: &mut Transcript<'_>) -> Result<()> {
        let centre = self.cartridge.paddles.unwrap_or(NO_PADDLES).centre();
        if self.cartridge.paddles.is_some() {
            self.resistance = io.signed(self.resistance)?;
        } else {
            io.signed(centre)?;
        }
        io.signed(centre)?;
        self.frame_number = io.word(self.frame_number as u32)?.into();
        self.episode_frame_number = io.word(self.episode_frame_number as u32)?.into();
        self.mode = io.word(self.mode)?;
        io.byte(&mut self.difficulty)
    }

    /// Returns whether the state has the generator of sticky actions.
    fn transcribe_inner(&mut self, io: &mut Transcript<'_>, with_generator: bool) -> Result<bool> {
        io.name(&self.cartridge.md5)?;
        self.console.transcribe(io)?;
        if let Transcript::Reading(_) = io {
            // Whatever the state does not name follows from the RAM.
            self.tracker.clear();
            self.tracker.run(&self.console, self.mode);
        }
        for field in self.tracker.rules.saved.as_deref().unwrap_or(USUAL_SCORE_FIELDS).split(' ') {
            self.transcribe_score(field, io)?;
        }
        let with_generator = io.flag(with_generator)?;
        if with_generator {
            io.generator(&mut self.generator)?;
        }
        Ok(with_generator)
    }

    fn transcribe_score(&mut self, field: &str, io: &mut Transcript<'_>) -> Result<()> {
        let ScoreState { score, reward, lives, over, armed, memory } = &mut self.tracker.state;
        let index = |digit: &u8| usize::from(digit - b'0');
        match field.as_bytes() {
            b"reward" => *reward = io.signed(*reward)?,
            b"score" => *score = io.signed(*score)?,
            b"-score" => *score = io.signed(-*score)?.wrapping_neg(),
            b"lives" => *lives = io.signed(*lives)?,
            b"over" => *over = io.flag(*over)?,
            b"armed" => *armed = io.flag(*armed)?,
            b"memory0+2" => memory[0] = io.signed(memory[0] + 2)?.wrapping_sub(2),
            [b'm', .., n] => memory[index(n)] = io.signed(memory[index(n)])?,
            [b'f', .., n] => memory[index(n)] = io.flag(memory[index(n)] != 0)?.into(),
            // The two decimal digits at an address.
            [b'$', ..] => {
                let address = u16::from_str_radix(&field[1..], 16).map_err(|_| unreadable())?;
                io.signed(from_bcd(self.console.peek(address)))?;
            }
            _ => _ = io.word(field.parse().map_err(|_| unreadable())?)?,
        }
        Ok(())
    }
}
