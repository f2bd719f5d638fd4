//! Frames that leave out the collisions which the game does not read.
//!
//! Most games read a few of the 15 latches, and clear them all in every frame. The others then
//! matter only to a saved state, and running the last frame again gives their values. Which
//! latches to ignore is a guess from the past, and a frame that proves it wrong is done over.

use super::board::Board;
use super::machine::Machine;
use super::tia::collisions::LatchUse;
use super::{Console, Source};

/// How a game has used the latches so far.
#[derive(Clone, Copy, Default)]
pub struct LatchHistory {
    read: u16,
    /// A bit for each of the last frames, set if it cleared them.
    cleared: u32,
}

impl LatchHistory {
    pub fn add(&mut self, frame: LatchUse) {
        self.read |= frame.read;
        self.cleared = self.cleared << 1 | u32::from(frame.cleared);
    }

    /// The latches that the next frame can probably ignore.
    pub fn unneeded(self) -> u16 {
        if self.cleared == u32::MAX { !self.read } else { 0 }
    }
}

impl Console {
    /// The machine, with the true value in every latch.
    pub(super) fn whole_machine(&self) -> Machine {
        let mut machine = self.board.machine;
        if machine.tia.ignored_latches != 0 {
            let Source::Replay(start) = &self.frame().source else {
                unreachable!("only a frame that can be run again ignores latches")
            };
            let mut board = Board::new(**start, self.board.program.clone());
            board.run_step();
            (machine.tia.collisions, machine.tia.ignored_latches) =
                (board.machine.tia.collisions, 0);
        }
        machine
    }

    /// Gives every latch its true value.
    pub(super) fn complete_latches(&mut self) {
        if self.board.machine.tia.ignored_latches != 0 {
            self.board.machine = self.whole_machine();
        }
    }
}
