//! What `ALEInterface` does to the console between steps: `setRAM`, `cloneState` and
//! `restoreState`.

use paceline_core::Result;
use paceline_core::snapshot::{Reader, Writer};

use super::stored::{load_machine, save_machine};
use super::{Console, Frame};
use crate::mt19937::Mt19937;

impl Console {
    /// Writes a byte of RAM over the data bus, where it stays.
    pub fn poke(&mut self, index: usize, value: u8) {
        self.board.machine.ram[index] = value;
        self.board.machine.bus = value;
    }

    /// The frame buffer that is not on the screen.
    pub fn previous_frame(&self) -> &Frame {
        &self.buffers[1 - self.front]
    }

    /// As [`Self::save`], without the frame buffers.
    pub fn save_without_frames(&self, out: &mut Writer) {
        save_machine(&self.whole_machine(), &self.board.program.rom, out);
        self.generator.save(out);
    }

    /// The screen goes on showing what it showed.
    pub fn restore_without_frames(&mut self, input: &mut Reader<'_>) -> Result<()> {
        let mut machine = load_machine(self.format(), &self.board.program.rom, input)?;
        // ALE does not save whether a frame is open, so replays of Q*bert and Tetris can diverge.
        let present = &self.board.machine;
        (machine.frame_open, machine.greyed) = (present.frame_open, present.greyed);
        // ALE then reads all of RAM over the bus.
        machine.bus = machine.ram[127];
        self.generator = Mt19937::load(input)?;
        self.board.machine = machine;
        Ok(())
    }
}
