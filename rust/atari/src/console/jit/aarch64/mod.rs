//! The AArch64 target. It needs nothing later than Armv8.0, and never touches `x18`, which Apple
//! and Windows reserve.
//!
//! | Register | Name | Holds |
//! |---|---|---|
//! | `x19` | `ram` | the address of the RAM, from which `ldur` reaches the near fields |
//! | `x20` | `board` | the address of the board, for the [`far`] ones |
//! | `w21`, `w22`, `w23` | | A, X and Y |
//! | `w24`, `w25` | `nz`, `carry` | N and Z, and the carry flag |
//! | `x26` | `counter` | the counter |
//! | `x27`, `x28` | `image`, `start` | the addresses of the ROM's image and of the code |
//! | `x15` | `time_limit` | [`Context::limit`](super::Context) |
//! | `w0` to `w3` | | the other [`Register`]s |
//! | `x0`, `w3` | | in a TIA write, the bits that it flips and its colour clock |
//! | `x9` to `x11` | | what one operation needs for itself |
//!
//! Conditional branches reach 1 MB, which covers a bank's code. `tbz` reaches only 32 KB, and is
//! not used. Whatever all banks share is reached by `b` or `bl`.

/// `dynasm!` on an [`Aarch64`].
macro_rules! asm {
    ($target:ident $($code:tt)*) => {
        dynasmrt::dynasm!($target.code
            ; .arch aarch64
            ; .alias ram, x19 ; .alias board, x20 ; .alias nz, w24 ; .alias carry, w25
            ; .alias counter, x26 ; .alias image, x27 ; .alias start, x28 ; .alias time_limit, x15
            $($code)*
        )
    };
}

mod arithmetic;
mod memory;
mod subroutines;
mod video;

use std::collections::BTreeMap;

use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynamicLabel as Label, DynasmApi, DynasmLabelApi, VecAssembler};

use super::Entry;
use super::layout::{BOARD, CARRY, CPU_REGISTERS, IMAGE, LIMIT, NZ, OVERFLOW, PC, PC_HIGH};
use super::runtime::{self, Wait};
use super::target::{Memory, Register, Target};
use crate::console::board::Board;
use crate::console::cpu::opcodes::Flag;

pub struct Aarch64 {
    code: VecAssembler<Aarch64Relocation>,
    /// Leaves the code, with PC's low 12 bits in `w1`.
    exit: Label,
    /// The subroutines that [`Self::emit_draw`] and [`Self::emit_hmove`] write.
    draw: Label,
    hmove: Label,
    /// For the address of each function that the code calls, the few instructions that go there.
    veneers: BTreeMap<usize, Label>,
}

const COUNTER: u8 = 26;
/// The top bit of both bytes of `nz`, as a pattern that an instruction can hold.
const SIGNS: u32 = 0x8080_8080;
// The prefetches into the second cache that Arm calls PLDL2KEEP and PSTL2KEEP.
const FOR_READING: u32 = 0b00010;
const FOR_WRITING: u32 = 0b10010;

fn number(register: Register) -> u8 {
    match register {
        Register::A => 21,
        Register::X => 22,
        Register::Y => 23,
        Register::Nz => 24,
        Register::Operand => 0,
        Register::Address => 1,
        Register::Stack => 2,
        Register::RomIndex => 3,
    }
}

/// Turns an offset from the RAM into one from the board.
fn far(offset: i32) -> u32 {
    const { assert!(size_of::<Board>() <= 4096, "a load's offset has 12 bits") };
    (offset - BOARD) as u32
}

impl Aarch64 {
    fn entrance_and_exit(&mut self) {
        asm!(self
            ; entrance:
            ; stp x29, x30, [sp, -96]!
            ; mov x29, sp
            ; stp x19, x20, [sp, 16] ; stp x21, x22, [sp, 32] ; stp x23, x24, [sp, 48]
            ; stp x25, x26, [sp, 64] ; stp x27, x28, [sp, 80]
            ; mov board, x0
            ; add ram, x0, far(0)
            ; mov counter, x2
            ; adr start, <entrance
            ; ldr image, [board, far(IMAGE)]
            ; ldr time_limit, [board, far(LIMIT)]
            ; ldurh nz, [ram, NZ.into()]
            ; ldurb carry, [ram, CARRY.into()]
        );
        for (register, field) in CPU_REGISTERS {
            asm!(self; ldurb W(number(register)), [ram, field.into()]);
        }
        asm!(self
            ; br x1
            ; =>self.exit
            ; ldr w9, [board, far(PC_HIGH)]
            ; orr w0, w1, w9
            ; sturh w0, [ram, PC.into()]
            ; sturh nz, [ram, NZ.into()]
            ; sturb carry, [ram, CARRY.into()]
        );
        for (register, field) in CPU_REGISTERS {
            asm!(self; sturb W(number(register)), [ram, field.into()]);
        }
        asm!(self
            ; mov x0, counter
            ; ldp x19, x20, [sp, 16] ; ldp x21, x22, [sp, 32] ; ldp x23, x24, [sp, 48]
            ; ldp x25, x26, [sp, 64] ; ldp x27, x28, [sp, 80]
            ; ldp x29, x30, [sp], 96
            ; ret
        );
    }

    /// Calls a function of the runtime, with the board as its first argument.
    fn call(&mut self, function: *const ()) {
        let veneer = self.veneers.entry(function as usize);
        let veneer = *veneer.or_insert_with(|| self.code.new_dynamic_label());
        asm!(self; bl =>veneer; ldr time_limit, [board, far(LIMIT)]);
    }

    fn constant(&mut self, into: u8, value: u64) {
        asm!(self; movz X(into), (value & 0xffff) as u32);
        for shift in [16, 32, 48] {
            let part = (value >> shift & 0xffff) as u32;
            if part != 0 {
                asm!(self; movk X(into), part, lsl shift);
            }
        }
    }

    /// Sets `to` to `from + amount`, in 64 bits. An instruction holds 12 of the amount's 24 bits.
    fn add(&mut self, to: u8, mut from: u8, amount: i32) {
        let size = amount.unsigned_abs();
        for (part, shift) in [(size & 0xfff, 0), (size >> 12, 12)] {
            match (part, amount > 0) {
                (0, _) => continue,
                (_, true) => asm!(self; add XSP(to), XSP(from), part, lsl shift),
                (_, false) => asm!(self; sub XSP(to), XSP(from), part, lsl shift),
            }
            from = to;
        }
        if from != to {
            asm!(self; mov X(to), X(from));
        }
    }
}

impl Target for Aarch64 {
    type Relocation = Aarch64Relocation;

    fn new() -> Self {
        let mut code = VecAssembler::new(0);
        let [exit, draw, hmove] = [(); 3].map(|()| code.new_dynamic_label());
        let mut target = Self { code, exit, draw, hmove, veneers: BTreeMap::new() };
        target.entrance_and_exit();
        target.emit_draw();
        target.emit_hmove();
        target
    }

    fn assembler(&mut self) -> &mut VecAssembler<Aarch64Relocation> {
        &mut self.code
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        // A function that is guarded by BTI accepts a jump only through `x16` or `x17`.
        for (function, veneer) in std::mem::take(&mut self.veneers) {
            asm!(self
                ; .align 8
                ; address: ; .u64 function as u64
                ; =>veneer
                ; mov x0, board
                ; ldr x16, <address
                ; br x16
            );
        }
        self.code.finalize().ok()
    }

    fn exit(&mut self) {
        asm!(self; b =>self.exit);
    }

    fn pay(&mut self, amount: i32) {
        self.add(COUNTER, COUNTER, amount);
    }

    fn expect_time(&mut self, otherwise: Label) {
        asm!(self; cmp counter, time_limit; b.ge =>otherwise);
    }

    fn jump(&mut self, to: Label) {
        asm!(self; b =>to);
    }

    fn branch(&mut self, flag: Flag, wanted: bool, to: Label) {
        match flag {
            Flag::Negative => asm!(self; tst nz, SIGNS),
            Flag::Zero => asm!(self; tst nz, 0xff),
            Flag::Carry if wanted => return asm!(self; cbnz carry, =>to),
            Flag::Carry => return asm!(self; cbz carry, =>to),
            Flag::Overflow => asm!(self; ldurb w9, [ram, OVERFLOW.into()]; cmp w9, 0),
        }
        if wanted == (flag == Flag::Zero) {
            asm!(self; b.eq =>to);
        } else {
            asm!(self; b.ne =>to);
        }
    }

    fn set_pc_high(&mut self, pc: u16) {
        asm!(self; movz w9, u32::from(pc & 0xf000); str w9, [board, far(PC_HIGH)]);
    }

    fn dispatch(&mut self, entries: &[Entry], bank: Option<u16>) {
        asm!(self; and w9, w1, 0xf000; str w9, [board, far(PC_HIGH)]);
        self.locate(bank);
        self.constant(9, entries.as_ptr() as u64);
        asm!(self
            ; add x9, x9, x1, lsl 3
            ; ldpsw x10, x11, [x9]
            ; sub counter, counter, x11
            ; add x10, start, x10
            ; br x10
        );
    }

    fn skip_wait(&mut self, wait: &Wait) {
        self.constant(1, &raw const *wait as u64);
        asm!(self; mov x2, counter);
        self.call(runtime::skip_wait as _);
        asm!(self; mov counter, x0);
    }
}
