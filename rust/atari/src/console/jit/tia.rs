//! Translated TIA writes: the lazy form of `Tia::write`, with its frequent cases done in place.
//!
//! A game writes to the TIA about a thousand times a frame. Most writes change nothing, and most
//! others only end a span. Whatever is left calls the same Rust code as the interpreter does.

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi};

use super::layout::*;
use super::{Translator, runtime};
use crate::console::tia::LINE_CYCLES;
use crate::console::tia::collisions::INVOLVING;
use crate::console::tia::draw_state::{M0, PF};
use crate::console::tia::registers::{
    COLUBK, COLUP0, CTRLPF, ENABL, ENAM0, GRP0, GRP1, HMBL, HMCLR, HMM0, HMOVE, HMP0, NUSIZ0,
    NUSIZ1, PF0, PF2, RESMP0, VDELBL, WSYNC, held_bits, is_inert,
};

/// The offset from `rbx` of a TIA register.
pub fn field(register: u8) -> i8 {
    TIA_REGISTERS + register as i8
}

impl Translator<'_> {
    /// Jumps unless a TIA access may be lazy now.
    pub(super) fn expect_lazy(&mut self, otherwise: DynamicLabel) {
        asm!(self; cmp r15, r9; jge =>otherwise);
    }

    /// Writes the CPU register `source` to any TIA register above VBLANK. Writes must be lazy.
    pub(super) fn write_tia(&mut self, register: u8, source: u8) {
        let done = self.code.new_dynamic_label();
        let call = move |translator: &mut Self| translator.call_writer(register, source);
        match register {
            _ if is_inert(register) => {}
            WSYNC => self.wait_for_line(),
            GRP0 | GRP1 => self.write_graphics(register, source, done),
            ENAM0..=ENABL => self.write_enable(register, source, done),
            PF0..=PF2 => self.write_playfield(register, source, done),
            COLUP0..=COLUBK => self.write_colour(register, source, done),
            HMOVE => asm!(self; lea edx, [r15 + self.owed]; shr edx, 16; call =>self.hmove),
            HMM0 => {
                // The starfield can start only if the high nibble was 7.
                let call = self.detour(done, call);
                asm!(self
                    ; cmp BYTE [BYTE rbx + field(HMM0)], 0x70
                    ; jge =>call
                    ; mov [BYTE rbx + field(HMM0)], Rb(source)
                );
            }
            HMP0..=HMBL => asm!(self; mov [BYTE rbx + field(register)], Rb(source)),
            HMCLR => asm!(self
                ; mov DWORD [BYTE rbx + field(HMP0)], 0
                ; mov BYTE [BYTE rbx + field(HMBL)], 0
            ),
            NUSIZ0 | NUSIZ1 | CTRLPF => {
                // The same value again matters only if something waits for the end of the line.
                let call = self.detour(done, call);
                self.expect_held(register, source, 0x37, call);
                asm!(self; cmp DWORD [rbx + TURNOVER], -1; jne =>call);
            }
            _ => match held_bits(register) {
                Some(bits) => {
                    let call = self.detour(done, call);
                    self.expect_held(register, source, bits, call);
                }
                None => call(self),
            },
        }
        asm!(self; =>done);
    }

    /// Jumps unless the register already holds these bits of `source`.
    fn expect_held(&mut self, register: u8, source: u8, bits: u8, otherwise: DynamicLabel) {
        asm!(self
            ; mov eax, Rd(source)
            ; and al, bits as i8
            ; cmp [BYTE rbx + field(register)], al
            ; jne =>otherwise
        );
    }

    /// Jumps unless a PHP to the address in `esi` would leave a missile or the ball as it is. Games
    /// point the stack there, because the Z flag is pushed as the bit that enables them.
    pub(super) fn expect_idle_push(&mut self, otherwise: DynamicLabel) {
        self.expect_lazy(otherwise);
        asm!(self
            ; lea ecx, [BYTE rsi + -(ENAM0 as i8)]
            ; cmp cl, (ENABL - ENAM0) as i8
            ; ja =>otherwise
            ; cmp bpl, 1
            ; sbb eax, eax
            ; and eax, 2
            ; cmp [BYTE rbx + rsi + TIA_REGISTERS], al
            ; jne =>otherwise
        );
    }

    fn call_writer(&mut self, register: u8, source: u8) {
        asm!(self; mov esi, Rd(source); lea edx, [r15 + self.owed]; shr edx, 16);
        self.call(runtime::picture_writer(register) as _);
    }

    /// Puts the write's colour clock plus `delay` in `ecx`.
    fn clock(&mut self, delay: i8) {
        asm!(self; lea ecx, [r15 + self.owed]; shr ecx, 16; lea ecx, [BYTE rcx + rcx * 2 + delay]);
    }

    /// Rounds the counter up to a whole line. After that only instructions are owed to it.
    fn wait_for_line(&mut self) {
        const LINE: i32 = LINE_CYCLES as i32;
        asm!(self
            ; lea eax, [r15 + (self.owed + (LINE - 1) * CYCLE)]
            ; shr eax, 16
            ; imul eax, eax, PER_LINE
            ; shr eax, 22
            ; imul eax, eax, LINE * CYCLE
            ; movzx r15d, r15w
            ; or r15d, eax
        );
        self.owed &= CYCLE - 1;
    }

    /// This and the next three find in `rax` the bits of the draw state that the write flips.
    fn write_graphics(&mut self, register: u8, source: u8, done: DynamicLabel) {
        let (player, other) = ((register - GRP0) as i8, (GRP1 - register) as i8);
        if register == GRP1 {
            // It is rare that the ball's old value has to be brought up to date.
            let call = self.detour(done, move |translator| translator.call_writer(GRP1, source));
            asm!(self
                ; movzx eax, BYTE [BYTE rbx + field(ENABL)]
                ; cmp [BYTE rbx + (DELAYED + 2)], al
                ; jne =>call
            );
        }
        asm!(self
            ; movzx eax, BYTE [BYTE rbx + (field(GRP0) + other)]
            ; mov [BYTE rbx + (DELAYED + other)], al
            ; mov [BYTE rbx + field(register)], Rb(source)
        );
        if register == GRP0 {
            asm!(self; shl eax, 8; or eax, Rd(source));
        } else {
            asm!(self; imul ecx, Rd(source), 256; or eax, ecx);
        }
        asm!(self
            ; xor eax, [BYTE rbx + GRAPHICS]
            ; and eax, [BYTE rbx + (SHOWN_BY_WRITE + 4 * player)]
            ; jz BYTE =>done
        );
        self.clock(1);
        self.draw_and_flip(0);
    }

    fn write_enable(&mut self, register: u8, source: u8, done: DynamicLabel) {
        // A locked missile stays hidden, and a delayed ball shows its old value.
        let (guard, bit) =
            if register == ENABL { (VDELBL, 1) } else { (register - ENAM0 + RESMP0, 2) };
        self.change_held(register, source, done);
        asm!(self; test BYTE [BYTE rbx + field(guard)], bit; jnz BYTE =>done);
        self.clock(0);
        self.draw_and_flip(M0 + usize::from(register - ENAM0));
    }

    fn write_playfield(&mut self, register: u8, source: u8, done: DynamicLabel) {
        self.change_held(register, source, done);
        // The write shows at the first multiple of 4 that is at least two clocks away.
        self.clock(5);
        asm!(self; and ecx, -4);
        self.draw_and_flip(PF + usize::from(register - PF0));
        asm!(self
            // `Collisions::forget`.
            ; movzx eax, WORD [BYTE rbx + LATCHED]
            ; not eax
            ; and eax, i32::from(INVOLVING[1 << PF])
            ; or [BYTE rbx + UNDECIDED], ax
        );
    }

    fn write_colour(&mut self, register: u8, source: u8, done: DynamicLabel) {
        self.change_held(register, source, done);
        // Colours have no bearing on collisions.
        asm!(self; cmp QWORD [rbx + SPANS], 0; je BYTE >unseen);
        self.clock(0);
        asm!(self
            ; call =>self.draw
            ; unseen:
            ; shl eax, 8 * (register - COLUP0) as i8
            ; xor [BYTE rbx + COLOURS], eax
        );
    }

    /// Draws to the clock in `ecx`, and then flips the bits in `rax` of the graphics from `first`.
    /// All eight bytes are stored at once, so that loading them does not have to wait.
    fn draw_and_flip(&mut self, first: usize) {
        asm!(self; call =>self.draw);
        if first > 0 {
            asm!(self; shl rax, 8 * first as i8);
        }
        asm!(self; xor [BYTE rbx + GRAPHICS], rax);
    }

    /// Sets a register and leaves the bits that changed in `rax`, or jumps if there are none.
    fn change_held(&mut self, register: u8, source: u8, unchanged: DynamicLabel) {
        asm!(self; movzx eax, BYTE [BYTE rbx + field(register)]; xor eax, Rd(source));
        if let Some(bits) = held_bits(register).filter(|&bits| bits != 0xff) {
            asm!(self; and al, bits as i8);
        }
        asm!(self; jz BYTE =>unchanged; xor [BYTE rbx + field(register)], al);
    }
}
