//! The usual cases of `Tia::draw_to` and `Tia::hmove` in AArch64 code, which all of a ROM's writes
//! share. Each hands any other case to the Rust function.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Aarch64, FOR_READING, far};
use crate::console::jit::layout::*;
use crate::console::jit::runtime;
use crate::console::tia::canvas::MAX_SPANS;
use crate::console::tia::collisions::{BOTH_LIVE, INVOLVING};
use crate::console::tia::draw_state::{VISIBLE_BYTES, WIDTH};
use crate::console::tia::registers::{HMBL, HMOVE, HMP0};
use crate::console::tia::{BLANK_END, LINE_CLOCKS, LINE_CYCLES};

/// Multiplying by this brings the top bits of a word's eight bytes together in its top byte.
const GATHER: u64 = 0x0002_0408_1020_4081;

impl Aarch64 {
    /// Emits the subroutine that does `Tia::draw_to` for the clock in `w3`. It keeps `x0`.
    pub(super) fn emit_draw(&mut self) {
        asm!(self
            ; .align 32
            ; gather: ; .u64 GATHER
            ; both_live: ; .u64 BOTH_LIVE.as_ptr() as u64
            ; visible_bytes: ; .u64 VISIBLE_BYTES.as_ptr() as u64
            ; .align 32
            ; =>self.draw
            ; ldur w2, [ram, CURSOR.into()]
            ; cmp w3, w2
            ; b.ls >done
            ; ldur w9, [ram, ONE_SPAN_UNTIL.into()]
            ; cmp w3, w9
            ; b.hi >general
            ; ldr w9, [board, far(FIRST_PIXEL)]
            ; cmp w3, w9
            ; csel w3, w9, w3, lo
            // The graphics go in `x4`, and `TiaDrawState::empty_graphics` in `x5`. Adding 0x7f to a
            // byte's low seven bits sets its top bit unless they are zero.
            ; ldur x4, [ram, GRAPHICS.into()]
            ; orr x10, xzr, 0x7f7f_7f7f_7f7f_7f7f
            ; and x9, x4, x10
            ; add x9, x9, x10
            ; orr x10, x4, x10
            ; orr x9, x9, x10
            ; mvn x9, x9
            ; ldr x10, <gather
            ; mul x9, x9, x10
            ; lsr x5, x9, 56
            // `Collisions::open`.
            ; ldr x10, <both_live
            ; ldrh w1, [x10, x5, lsl 1]
            ; ldurh w9, [ram, UNDECIDED.into()]
            ; ands w1, w1, w9
            ; b.ne >collisions
            ; advance:
            ; stur w3, [ram, CURSOR.into()]
            ; ldr x6, [board, far(SPANS)]
            ; cbnz x6, >record
            ; done:
            ; ret
            // `Canvas::record`, with the new span in `x6` and its mask in `x10`.
            ; record:
            ; ldr w9, [board, far(SPAN_COUNT)]
            ; add w10, w9, 1
            ; str w10, [board, far(SPAN_COUNT)]
            ; and w9, w9, MAX_SPANS as u32 - 1
            ; lsl x9, x9, 5
            ; add x6, x6, x9
            ; ldr x10, [board, far(BESIDE_SPANS)]
            ; ldr x11, [board, far(BESIDE_SPANS + 8)]
            ; prfm FOR_READING, [x10, x9]
            ; prfm FOR_READING, [x11, x9]
            ; ldurb w9, [ram, SCORE.into()]
            ; add w9, w9, w5, lsl 1
            ; ldr x10, <visible_bytes
            ; add x10, x10, x9, lsl 5
            ; ldur w9, [ram, COLOURS.into()]
            ; ldr w11, [x10, 8]
            ; and w9, w9, w11
            ; ldur q0, [ram, i32::from(DRAW_STATE + 16)]
            ; ldr q1, [x10, 16]
            ; and v0.b16, v0.b16, v1.b16
            ; str x4, [x6]
            ; stp w9, w3, [x6, 8]
            ; str q0, [x6, 16]
            ; ret
            ; general:
            ; ldr w9, [board, far(WINDOW_END)]
            ; cmp w2, w9
            ; b.eq <done
            ; stp x0, x30, [sp, -16]!
            ; mov w1, w3
        );
        self.call(runtime::draw_to as _);
        asm!(self
            ; ldp x0, x30, [sp], 16
            ; ret
            ; collisions:
            ; stp x0, x30, [sp, -48]! ; stp x3, x4, [sp, 16] ; str x5, [sp, 32]
        );
        self.call(runtime::latch_collisions as _);
        asm!(self
            ; ldr x5, [sp, 32] ; ldp x3, x4, [sp, 16] ; ldp x0, x30, [sp], 48
            ; b <advance
        );
    }

    /// Emits the subroutine that does an HMOVE at the cycle in `w2`. The usual one comes at the
    /// start of a line of the window, where each object moves by just what its HMxx says.
    pub(super) fn emit_hmove(&mut self) {
        asm!(self
            ; .align 32
            ; object_bits: ; .u16 1, 2, 4, 8, 16, 0, 0, 0
            ; involving: ; .u64 INVOLVING.as_ptr() as u64
            ; .align 32
            ; =>self.hmove
            // The line goes in `w0`, and the clock in `w3`.
            ; movz w9, PER_LINE as u32
            ; mul w0, w2, w9
            ; lsr w0, w0, 22
            ; movz w9, LINE_CYCLES
            ; msub w9, w0, w9, w2
            ; cmp w9, 3
            ; b.hi >general
            ; add w3, w2, w2, lsl 1
            ; ldur w9, [ram, CURSOR.into()]
            ; cmp w3, w9
            ; b.lo >general
            ; ldur w9, [ram, ONE_SPAN_UNTIL.into()]
            ; cmp w3, w9
            ; b.hs >general
            ; ldr w9, [board, far(TURNOVER)]
            ; cmn w9, 1
            ; b.ne >general
            ; str w2, [board, far(LAST_HMOVE)]
            ; ldrb w9, [board, far(HMOVE_BLANK)]
            ; cbz w9, >motions
            // `Tia::start_blank`.
            ; movz w9, LINE_CLOCKS
            ; mul w9, w0, w9
            ; add w9, w9, BLANK_END
            ; str w9, [board, far(BLANK_UNTIL)]
            ; ldrb w9, [board, far(YSTART)]
            ; sub w9, w0, w9
            ; add x9, board, w9, uxtb
            ; movz w10, 0xff
            ; strb w10, [x9, far(BLANKED)]
            ; motions:
            ; ldurb w9, [ram, field(HMP0).into()]
        );
        for register in HMP0 + 1..=HMBL {
            asm!(self; ldurb w10, [ram, field(register).into()]; orr w9, w9, w10);
        }
        asm!(self
            ; cmp w9, 0x10
            ; b.hs >moves
            ; ret
            // `Tia::move_objects`.
            ; moves:
            ; str x30, [sp, -16]!
            ; bl =>self.draw
            ; ldr x30, [sp], 16
            // Each object's distance to the left, which is HMxx's signed high nibble.
            ; ldur x9, [ram, field(HMP0).into()]
            ; and x9, x9, 0xff_ffff_ffff
            ; fmov d0, x9
            ; sshr v0.b8, v0.b8, 4
            ; sxtl v0.h8, v0.b8
            // The old positions, and the new ones wrapped into the line. As unsigned numbers, those
            // outside the line are larger than those inside.
            ; add x10, board, far(POSITIONS)
            ; ldr q1, [x10]
            ; movz w9, WIDTH as u32
            ; dup v4.h8, w9
            ; sub v2.h8, v1.h8, v0.h8
            ; add v3.h8, v2.h8, v4.h8
            ; umin v2.h8, v2.h8, v3.h8
            ; sub v3.h8, v2.h8, v4.h8
            ; umin v2.h8, v2.h8, v3.h8
            ; str q2, [x10]
            ; ldur q3, [ram, i32::from(DRAW_STATE + 16)]
            ; add v3.h8, v3.h8, v1.h8
            ; sub v3.h8, v3.h8, v2.h8
            ; stur q3, [ram, i32::from(DRAW_STATE + 16)]
            // The latches of the objects that moved.
            ; cmeq v1.h8, v1.h8, v2.h8
            ; ldr q3, <object_bits
            ; bic v1.b16, v3.b16, v1.b16
            ; addv h1, v1.h8
            ; fmov w9, s1
            ; ldr x10, <involving
            ; ldrh w9, [x10, x9, lsl 1]
        );
        self.forget_latches();
        asm!(self; ret; general:; str x30, [sp, -16]!);
        self.call(runtime::picture_writer(HMOVE) as _);
        asm!(self; ldr x30, [sp], 16; ret);
    }

    /// `Collisions::forget`, for the set of latches in `w9`.
    pub(super) fn forget_latches(&mut self) {
        asm!(self
            ; ldurh w10, [ram, LATCHED.into()]
            ; bic w9, w9, w10
            ; ldurh w10, [ram, UNDECIDED.into()]
            ; orr w9, w9, w10
            ; sturh w9, [ram, UNDECIDED.into()]
        );
    }
}
