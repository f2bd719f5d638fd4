//! The quick way to interpret: an instruction in plain ROM or
//! in RAM is read in one load, and not a byte at a time over the bus.

use super::Code;
use crate::console::board::Board;
use crate::console::cartridge::{BANK, Rom, SELECT};

/// No banking scheme maps less than this at once.
const PAGE: usize = BANK / 4;
/// The address lines that select the RAM, and those within it.
const RAM_LINES: u16 = 0x12ff;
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
    /// what is left of the budget. Unless `in_rom`, it runs only those in RAM.
    #[inline(never)]
    pub fn run_ahead(&mut self, mut budget: u32, in_rom: bool) -> u32 {
        while self.is_running(budget) {
            let Some(bytes) = self.look_ahead(in_rom) else { break };
            self.dispatch(Fetched(bytes));
            budget -= 1;
        }
        budget
    }

    #[inline(always)]
    fn look_ahead(&self, in_rom: bool) -> Option<u32> {
        /// JSR pushes before it fetches its last byte, which the push may change.
        const JSR: u8 = 0x20;
        let pc = self.machine.cpu.pc;
        let offset = usize::from(pc & RAM_LINES).wrapping_sub(0x80);
        if offset < self.machine.ram.len() - 2 {
            let [a, b, c] = std::array::from_fn(|byte| self.machine.ram[offset + byte]);
            return (a != JSR).then_some(u32::from_le_bytes([a, b, c, 0]));
        }
        let lookahead = self.program.lookahead.as_ref().filter(|_| in_rom && pc & SELECT != 0)?;
        let bytes = lookahead.0.get(self.machine.cartridge.locate(pc));
        bytes.copied().filter(|&bytes| bytes >= PRESENT)
    }
}
