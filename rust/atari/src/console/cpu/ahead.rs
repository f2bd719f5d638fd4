//! The quick way to interpret, where there is no translated code: an instruction in plain ROM is
//! read in one load, and not a byte at a time over the bus.

use super::Code;
use crate::console::Runner;
use crate::console::board::Board;
use crate::console::cartridge::{BANK, Rom, SELECT};

/// No banking scheme maps less than this at once.
const PAGE: usize = BANK / 4;
const PRESENT: u32 = 1 << 24;

/// For each place in the image, the three bytes from there, if fetching them has no effect.
pub struct Lookahead(Box<[u32]>);

impl Lookahead {
    pub fn new(rom: &Rom) -> Self {
        let is_plain = |at: usize| rom.plain.contains(&((at % BANK) as u16));
        let entry = |at: usize| match rom.image[at..] {
            [a, b, c, ..] if is_plain(at) && is_plain(at + 2) && at % PAGE + 2 < PAGE => {
                u32::from_le_bytes([a, b, c, 0]) | PRESENT
            }
            _ => 0,
        };
        Self((0..rom.image.len()).map(entry).collect())
    }
}

struct Fetched(u32);

impl Code for Fetched {
    #[inline(always)]
    fn byte(&mut self, board: &mut Board) -> u8 {
        let (machine, byte) = (&mut board.machine, self.0 as u8);
        (self.0, machine.cpu.pc, machine.bus) = (self.0 >> 8, machine.cpu.pc.wrapping_add(1), byte);
        byte
    }
}

impl Board {
    /// Runs instructions until one has to be fetched over the bus, or the step is over. Returns
    /// what is left of the budget.
    #[inline(never)]
    pub fn run_ahead(&mut self, mut budget: u32) -> u32 {
        while self.is_running(budget) && self.machine.cpu.pc & SELECT != 0 {
            let Runner::Ahead(lookahead) = &self.program.runner else { break };
            match lookahead.0.get(self.machine.cartridge.locate(self.machine.cpu.pc)) {
                Some(&bytes @ PRESENT..) => self.dispatch(Fetched(bytes)),
                _ => break,
            }
            budget -= 1;
        }
        budget
    }
}
