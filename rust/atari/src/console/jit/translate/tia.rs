//! Translated TIA writes: the lazy form of `Tia::write`, with its frequent cases done in place.
//!
//! A game writes to the TIA about a thousand times a frame. Most writes change nothing, and most
//! others only end a span. Whatever is left calls the same Rust code as the interpreter does.

use super::{Label, Translator};
use crate::console::jit::layout::{DELAYED, byte, field};
use crate::console::jit::target::{Register, Target, Test, Value};
use crate::console::tia::collisions::INVOLVING;
use crate::console::tia::draw_state::{BL, M0, PF};
use crate::console::tia::registers::{
    COLUBK, COLUP0, CTRLPF, ENABL, ENAM0, GRP0, GRP1, HMBL, HMCLR, HMM0, HMOVE, HMP0, NUSIZ0,
    NUSIZ1, PF0, PF2, RESMP0, VDELBL, WSYNC, held_bits, is_inert,
};

impl<T: Target> Translator<'_, T> {
    /// Writes `source` to any TIA register above VBLANK.
    pub(super) fn write_tia(&mut self, register: u8, source: Register) {
        let done = self.label();
        let call = move |Translator { code, owed, .. }: &mut Self| {
            code.call_writer(register, source, *owed)
        };
        match (register, held_bits(register)) {
            _ if is_inert(register) => {}
            (WSYNC, _) => {
                self.code.wait_for_line(self.owed);
                self.owed = 0;
            }
            (GRP0 | GRP1, _) => {
                if register == GRP1 {
                    self.delay_ball();
                }
                self.code.change_graphics(register - GRP0, source, done);
                self.code.draw(self.owed, 1, 1);
                self.code.flip_graphics(0);
            }
            (ENAM0..=ENABL, Some(bits)) => {
                self.code.change_held(field(register), source, bits, done);
                self.show_enable(register, done);
            }
            (PF0..=PF2, Some(bits)) => {
                self.code.change_held(field(register), source, bits, done);
                // The write shows at the first multiple of 4 that is at least two clocks away.
                self.code.draw(self.owed, 5, 4);
                self.code.flip_graphics(PF as u8 + register - PF0);
                self.code.forget_collisions(INVOLVING[1 << PF]);
            }
            (COLUP0..=COLUBK, _) => {
                self.code.change_colour(register - COLUP0, source, done);
                self.code.draw(self.owed, 0, 1);
                self.code.flip_colour(register - COLUP0);
            }
            (HMOVE, _) => self.code.hmove(self.owed),
            (HMP0..=HMBL, _) => {
                if register == HMM0 {
                    // The starfield can start only if the high nibble was 7.
                    let call = self.detour(done, call);
                    self.code.expect(byte(field(HMM0)), Test::Less(0x70), call);
                }
                self.code.set_motion(register, source);
            }
            (HMCLR, _) => self.code.clear_motions(),
            (NUSIZ0 | NUSIZ1 | CTRLPF, _) => {
                // The same value again matters only if something waits for the end of the line.
                let call = self.detour(done, call);
                self.code.expect_held(register, source, 0x37, call);
                self.code.expect_no_turnover(call);
            }
            (_, Some(bits)) => {
                let call = self.detour(done, call);
                self.code.expect_held(register, source, bits, call);
            }
            (_, None) => call(self),
        }
        self.place(done);
    }

    /// A write to GRP1 brings the ball's old value up to date, which it usually is.
    fn delay_ball(&mut self) {
        let (old, new, rest) = (byte(DELAYED + 2), byte(field(ENABL)), self.label());
        let stale = self.detour(rest, move |translator| {
            let unseen = translator.label();
            let Translator { code, owed, .. } = translator;
            code.copy(Register::Address, new);
            code.change_held(old.0, Register::Address, 0x02, unseen);
            code.expect(byte(field(VDELBL)), Test::AtLeast(1), unseen);
            code.draw(*owed, 1, 1);
            code.flip_graphics(BL as u8);
            translator.place(unseen);
        });
        self.code.expect(old, Test::Equal(new.into()), stale);
        self.place(rest);
    }

    fn show_enable(&mut self, register: u8, done: Label) {
        // A locked missile stays hidden, and a delayed ball shows its old value.
        let guard = if register == ENABL { VDELBL } else { register - ENAM0 + RESMP0 };
        self.code.expect(byte(field(guard)), Test::Equal(Value::Constant(0)), done);
        self.code.draw(self.owed, 0, 1);
        self.code.flip_graphics(M0 as u8 + register - ENAM0);
    }
}
