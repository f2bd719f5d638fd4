//! Where translated code keeps things.
//!
//! | Register | Holds |
//! |---|---|
//! | `rbx` | the address of the RAM, from which all fields of the [`Board`] are reached |
//! | `r12`, `r13`, `r14` | A, X and Y |
//! | `ebp` | [`Cpu::nz`](crate::console::cpu::Cpu::nz) |
//! | `r10` | the carry flag |
//! | `r15` | the counter: cycles above bit 16 and instructions below, so one addition moves both |
//! | `r9` | [`Context::lazy_until`](super::Context) |
//! | `r11` | the address of the ROM's image |
//! | `eax`, `esi` | an instruction's operand and its address |

use std::mem::offset_of;

use crate::console::board::Board;
use crate::console::tia::LINE_CYCLES;

// Register numbers.
pub const RAX: u8 = 0;
pub const RDX: u8 = 2;
pub const RBP: u8 = 5;
pub const A: u8 = 12;
pub const X: u8 = 13;
pub const Y: u8 = 14;

/// One cycle on the counter.
pub const CYCLE: i32 = 1 << 16;

/// Multiplying a cycle of a frame by this, and shifting right by 22, gives its line.
pub const PER_LINE: i32 = (1 << 22) / LINE_CYCLES as i32 + 1;

/// The offset from `rbx` of the board itself.
pub const BOARD: i32 = -(offset_of!(Board, machine.ram) as i32);

/// The offset from `rbx` of a field of the board.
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

pub const CPU_REGISTERS: [(u8, i8); 3] =
    [(A, near!(machine.cpu.a)), (X, near!(machine.cpu.x)), (Y, near!(machine.cpu.y))];
pub const S: i8 = near!(machine.cpu.s);
pub const PC: i8 = near!(machine.cpu.pc);
pub const NZ: i8 = near!(machine.cpu.nz);
pub const CARRY: i8 = near!(machine.cpu.carry);
pub const OVERFLOW: i8 = near!(machine.cpu.overflow);
pub const DECIMAL: i8 = near!(machine.cpu.decimal);
pub const INTERRUPT: i8 = near!(machine.cpu.interrupt);
pub const PAGES: i32 = far!(machine.cartridge.pages);

pub const TIA_REGISTERS: i8 = near!(machine.tia.registers);
pub const DELAYED: i8 = near!(machine.tia.delayed);
pub const SHOWN_BY_WRITE: i8 = near!(machine.tia.shown_by_write);
pub const DRAW_STATE: i8 = near!(machine.tia.state);
pub const GRAPHICS: i8 = near!(machine.tia.state.graphics);
pub const COLOURS: i8 = near!(machine.tia.state.colours);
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
pub const SPANS: i32 = far!(canvas.spans);
pub const SPAN_COUNT: i32 = far!(canvas.span_count);

pub const PC_HIGH: i32 = far!(jit.pc_high);
pub const LAZY_UNTIL: i32 = far!(jit.lazy_until);
pub const IMAGE: i32 = far!(jit.image);

/// The offset from `rbx` of the RAM byte at `address`.
pub fn ram(address: u16) -> i8 {
    (address & 0x7f) as i8
}
