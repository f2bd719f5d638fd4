//! The parts of a lazy TIA write on AArch64.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Aarch64, COUNTER, FOR_READING, FOR_WRITING, Label, far, number};
use crate::console::jit::layout::*;
use crate::console::jit::runtime;
use crate::console::jit::target::{Register, Video};
use crate::console::tia::registers::{COLUP0, ENABL, ENAM0, GRP0, HMBL, HMP0};
use crate::console::tia::{HBLANK, LINE_CYCLES};

impl Video for Aarch64 {
    fn expect_no_turnover(&mut self, otherwise: Label) {
        asm!(self; ldr w9, [board, far(TURNOVER)]; cmn w9, 1; b.ne =>otherwise);
    }

    fn expect_held(&mut self, register: u8, source: Register, bits: u8, otherwise: Label) {
        self.mask(9, number(source), bits.into());
        asm!(self; ldurb w10, [ram, field(register).into()]; cmp w9, w10; b.ne =>otherwise);
    }

    fn expect_idle_push(&mut self, otherwise: Label) {
        asm!(self
            ; sub w9, w1, ENAM0.into()
            ; cmp w9, u32::from(ENABL - ENAM0)
            ; b.hi =>otherwise
            ; add x10, ram, x1
            ; ldurb w10, [x10, TIA_REGISTERS.into()]
            ; tst nz, 0xff
            ; cset w9, eq
            ; cmp w10, w9, lsl 1
            ; b.ne =>otherwise
        );
    }

    fn call_writer(&mut self, register: u8, source: Register, owed: i32) {
        self.load(1, source.into());
        self.add(2, COUNTER, owed);
        self.call(runtime::picture_writer(register) as _);
    }

    fn wait_for_line(&mut self, owed: i32) {
        self.add(9, COUNTER, owed + LINE_CYCLES as i32 - 1);
        asm!(self
            ; movz w10, PER_LINE as u32
            ; mul x9, x9, x10
            ; lsr x9, x9, 22
            ; movz w10, LINE_CYCLES
            ; mul counter, x9, x10
            ; add x9, counter, counter, lsl 1
            ; add w9, w9, HBLANK
            ; str w9, [board, far(FIRST_PIXEL)]
            ; ldr x9, [board, far(PREFETCH_ADDRESS)]
            ; ldr x10, [board, far(PREFETCH_STRIDE)]
            ; ldr x11, [board, far(PREFETCH_DISTANCE)]
            ; add x9, x9, x10
            ; str x9, [board, far(PREFETCH_ADDRESS)]
            ; prfm FOR_READING, [x9, xzr]
            ; prfm FOR_WRITING, [x9, x11]
        );
    }

    fn hmove(&mut self, owed: i32) {
        self.add(2, COUNTER, owed);
        asm!(self; bl =>self.hmove);
    }

    fn set_motion(&mut self, register: u8, source: Register) {
        asm!(self; sturb W(number(source)), [ram, field(register).into()]);
    }

    fn clear_motions(&mut self) {
        asm!(self; stur wzr, [ram, field(HMP0).into()]; sturb wzr, [ram, field(HMBL).into()]);
    }

    fn change_held(&mut self, at: i8, source: Register, bits: u8, unchanged: Label) {
        asm!(self; ldurb w9, [ram, at.into()]; eor w0, w9, W(number(source)));
        if bits != 0xff {
            self.mask(0, 0, bits.into());
        }
        asm!(self; cbz w0, =>unchanged; eor w9, w9, w0; sturb w9, [ram, at.into()]);
    }

    fn change_colour(&mut self, colour: u8, source: Register, unchanged: Label) {
        self.mask(0, number(source), 0xfe);
        asm!(self
            ; sturb w0, [ram, field(COLUP0 + colour).into()]
            ; ldurb w9, [ram, i32::from(COLOURS + colour as i8)]
            ; ldurb w10, [ram, SHOWN_COLOUR_BITS.into()]
            ; eor w0, w0, w9
            ; ands w0, w0, w10
            ; b.eq =>unchanged
        );
    }

    fn change_graphics(&mut self, player: u8, source: Register, unchanged: Label) {
        let (other, source) = (1 - player, number(source));
        let (low, high) = if player == 0 { (source, 0) } else { (0, source) };
        asm!(self
            ; ldurb w0, [ram, field(GRP0 + other).into()]
            ; sturb w0, [ram, i32::from(DELAYED + other as i8)]
            ; sturb W(source), [ram, field(GRP0 + player).into()]
            ; orr w0, W(low), W(high), lsl 8
            ; ldur w9, [ram, GRAPHICS.into()]
            ; ldur w10, [ram, i32::from(SHOWN_BY_WRITE + 4 * player as i8)]
            ; eor w0, w0, w9
            ; ands w0, w0, w10
            ; b.eq =>unchanged
        );
    }

    fn draw(&mut self, owed: i32, delay: i8, step: i8) {
        asm!(self; add x3, counter, counter, lsl 1);
        self.add(3, 3, 3 * owed + i32::from(delay));
        if step > 1 {
            asm!(self; and w3, w3, i32::from(-step) as u32);
        }
        asm!(self; bl =>self.draw);
    }

    fn flip_graphics(&mut self, object: u8) {
        asm!(self
            ; ldur x9, [ram, GRAPHICS.into()]
            ; eor x9, x9, x0, lsl 8 * u32::from(object)
            ; stur x9, [ram, GRAPHICS.into()]
        );
    }

    fn flip_colour(&mut self, colour: u8) {
        asm!(self
            ; ldur w9, [ram, COLOURS.into()]
            ; eor w9, w9, w0, lsl 8 * u32::from(colour)
            ; stur w9, [ram, COLOURS.into()]
        );
    }

    fn forget_collisions(&mut self, latches: u16) {
        self.constant(9, latches.into());
        self.forget_latches();
    }
}
