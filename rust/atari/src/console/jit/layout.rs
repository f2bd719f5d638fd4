//! Where translated code finds things. Offsets are from the start of the RAM.

use std::mem::offset_of;

use super::target::{Byte, Register};
use crate::console::board::Board;
use crate::console::tia::LINE_CYCLES;
use crate::console::tia::draw_state::TiaDrawState;

/// Multiplying a cycle of a frame by this, and shifting right by 22, gives its line.
pub const PER_LINE: i32 = (1 << 22) / LINE_CYCLES as i32 + 1;

/// The offset of the board itself.
pub const BOARD: i32 = -(offset_of!(Board, machine.ram) as i32);

/// The offset of a field of the board.
macro_rules! far {
    ($($field:tt)+) => { offset_of!(Board, $($field)+) as i32 + BOARD };
}

/// The same for a field that is near enough for a one-byte offset, which keeps the code small.
macro_rules! near {
    ($($field:tt)+) => {{
        let offset = far!($($field)+);
        assert!(offset as i8 as i32 == offset);
        offset as i8
    }};
}

pub const CPU_REGISTERS: [(Register, i8); 3] = [
    (Register::A, near!(machine.cpu.a)),
    (Register::X, near!(machine.cpu.x)),
    (Register::Y, near!(machine.cpu.y)),
];
pub const S: i8 = near!(machine.cpu.s);
pub const PC: i8 = near!(machine.cpu.pc);
pub const NZ: i8 = near!(machine.cpu.nz);
pub const CARRY: i8 = near!(machine.cpu.carry);
pub const OVERFLOW: i8 = near!(machine.cpu.overflow);
pub const DECIMAL: i8 = near!(machine.cpu.decimal);
pub const INTERRUPT: i8 = near!(machine.cpu.interrupt);
/// The flags that are kept in a byte each, with their bits in P.
pub const FLAG_BYTES: [(i8, u8); 3] = [(INTERRUPT, 2), (DECIMAL, 3), (OVERFLOW, 6)];
pub const PAGES: i32 = far!(machine.cartridge.pages);

pub const TIA_REGISTERS: i8 = near!(machine.tia.registers);
pub const DELAYED: i8 = near!(machine.tia.delayed);
pub const SHOWN_BY_WRITE: i8 = near!(machine.tia.shown_by_write);
pub const DRAW_STATE: i8 = near!(machine.tia.state);
pub const GRAPHICS: i8 = near!(machine.tia.state.graphics);
pub const COLOURS: i8 = near!(machine.tia.state.colours);
pub const SHOWN_COLOUR_BITS: i8 = near!(machine.tia.shown_colour_bits);
pub const SCORE: i8 = near!(machine.tia.state.score);
pub const CURSOR: i8 = near!(machine.tia.cursor);
pub const ONE_SPAN_UNTIL: i8 = near!(machine.tia.one_span_until);
pub const LATCHED: i8 = near!(machine.tia.collisions.latched);
pub const UNDECIDED: i8 = near!(machine.tia.collisions.undecided);
pub const TURNOVER: i32 = far!(machine.tia.turnover);
pub const POSITIONS: i32 = far!(machine.tia.positions);
pub const WINDOW_END: i32 = far!(machine.tia.window_end);
pub const YSTART: i32 = far!(machine.tia.format.ystart);
pub const HMOVE_BLANK: i32 = far!(machine.tia.format.hmove_blank);
pub const BLANK_UNTIL: i32 = far!(machine.tia.blank_until);
pub const LAST_HMOVE: i32 = far!(machine.tia.last_hmove);
pub const BLANKED: i32 = far!(canvas.blanked);
pub const FIRST_PIXEL: i32 = far!(canvas.first_pixel);
pub const SPANS: i32 = far!(canvas.spans);
pub const SPAN_COUNT: i32 = far!(canvas.span_count);

pub const PC_HIGH: i32 = far!(jit.pc_high);
pub const LIMIT: i32 = far!(jit.limit);
pub const IMAGE: i32 = far!(jit.image);
pub const PREFETCH_ADDRESS: i32 = far!(jit.prefetch.address);
pub const PREFETCH_DISTANCE: i32 = far!(jit.prefetch.distance);
pub const PREFETCH_STRIDE: i32 = far!(jit.prefetch.stride);
pub const BESIDE_SPANS: i32 = far!(jit.prefetch.beside_spans);

// The targets' `draw` subroutines copy a state in these four parts.
const _: () = assert!(
    offset_of!(TiaDrawState, graphics) == 0
        && offset_of!(TiaDrawState, colours) == 8
        && offset_of!(TiaDrawState, end) == 12
        && offset_of!(TiaDrawState, offsets) == 16
        && size_of::<TiaDrawState>() == 32
);

/// The byte at a fixed offset.
pub fn byte(offset: i8) -> Byte {
    Byte(offset, None)
}

/// The offset of a TIA register.
pub fn field(register: u8) -> i8 {
    TIA_REGISTERS + register as i8
}

/// The offset of the RAM byte at `address`.
pub fn ram(address: u16) -> i8 {
    (address & 0x7f) as i8
}
