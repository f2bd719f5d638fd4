//! Translated TIA writes: the lazy form of `Tia::write`, with its frequent cases done in place.
//!
//! A game writes to the TIA about a thousand times a frame. Most writes change nothing, and most
//! others only end a span. Whatever is left calls the same Rust code as the interpreter does.

use std::mem::offset_of;

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi};

use super::layout::*;
use super::{Translator, runtime};
use crate::console::tia::collisions::{BOTH_LIVE, INVOLVING};
use crate::console::tia::draw_state::{PF, TiaDrawState, VISIBLE_BYTES};
use crate::console::tia::registers::{
    COLUBK, COLUP0, CTRLPF, ENABL, ENAM0, GRP0, GRP1, HMBL, HMCLR, HMM0, HMP0, NUSIZ0, NUSIZ1, PF0,
    PF2, WSYNC, held_bits, is_inert,
};
use crate::console::tia::{LINE_CYCLES, MAX_SPANS};

// `emit_draw` copies a state in these four parts.
const _: () = assert!(
    offset_of!(TiaDrawState, graphics) == 0
        && offset_of!(TiaDrawState, colours) == 8
        && offset_of!(TiaDrawState, end) == 12
        && size_of::<TiaDrawState>() == 32
);

fn field(register: u8) -> i8 {
    TIA_REGISTERS + register as i8
}

impl Translator<'_> {
    /// Emits the subroutine that does `Tia::draw_to` for the clock in `ecx`. It keeps `rax`.
    pub(super) fn emit_draw(&mut self) {
        asm!(self
            ; .align 32
            ; =>self.draw
            ; cmp ecx, [BYTE rbx + CURSOR]
            ; jbe BYTE >done
            ; cmp ecx, [BYTE rbx + ONE_SPAN_UNTIL]
            ; ja >general
            // `Collisions::open`, with `TiaDrawState::empty_graphics` in `edx`.
            ; movq xmm0, QWORD [BYTE rbx + GRAPHICS]
            ; pxor xmm1, xmm1
            ; pcmpeqb xmm1, xmm0
            ; pmovmskb esi, xmm1
            ; movzx edx, sil
            ; mov rsi, QWORD BOTH_LIVE.as_ptr() as i64
            ; movzx esi, WORD [rsi + rdx * 2]
            ; test [BYTE rbx + UNDECIDED], si
            ; jnz BYTE >general
            ; mov [BYTE rbx + CURSOR], ecx
            ; mov rdi, [rbx + SPANS]
            ; test rdi, rdi
            ; jnz BYTE >record
            ; done:
            ; ret
            // `Canvas::record`, with the new span in `rdi` and its mask in `rdx`.
            ; record:
            ; mov esi, [rbx + SPAN_COUNT]
            ; lea r8d, [rsi + 1]
            ; mov [rbx + SPAN_COUNT], r8d
            ; and esi, MAX_SPANS as i32 - 1
            ; shl esi, 5
            ; add rdi, rsi
            ; movzx esi, BYTE [BYTE rbx + SCORE]
            ; lea edx, [rsi + rdx * 2]
            ; shl edx, 5
            ; mov rsi, QWORD VISIBLE_BYTES.as_ptr() as i64
            ; mov r8d, [BYTE rbx + COLOURS]
            ; and r8d, [rsi + rdx + 8]
            ; movups xmm1, [BYTE rbx + (DRAW_STATE + 16)]
            ; andps xmm1, [rsi + rdx + 16]
            ; movq QWORD [rdi], xmm0
            ; mov [rdi + 8], r8d
            ; mov [rdi + 12], ecx
            ; movups [rdi + 16], xmm1
            ; ret
            ; general:
            ; push rax
            ; mov esi, ecx
        );
        self.call(runtime::draw_to as _);
        asm!(self; pop rax; ret);
    }

    /// Jumps unless a TIA access may be lazy now.
    pub(super) fn expect_lazy(&mut self, otherwise: DynamicLabel) {
        asm!(self; cmp r15, r9; jge =>otherwise);
    }

    /// Writes the CPU register `source` to any TIA register above VBLANK. `done` follows this code.
    pub(super) fn write_tia(&mut self, register: u8, source: u8, done: DynamicLabel) {
        let call = move |translator: &mut Self| translator.call_writer(register, source);
        match register {
            _ if is_inert(register) => {}
            WSYNC => self.wait_for_line(),
            GRP0 | GRP1 => self.write_graphics(register, source, done),
            PF0..=PF2 => self.write_playfield(register, source, done),
            COLUP0..=COLUBK => self.write_colour(register, source, done),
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
        /// Dividing by 76 is multiplying by this and shifting, for any cycle of a frame.
        const RECIPROCAL: i32 = (1 << 22) / LINE + 1;
        asm!(self
            ; lea eax, [r15 + (self.owed + (LINE - 1) * CYCLE)]
            ; shr eax, 16
            ; imul eax, eax, RECIPROCAL
            ; shr eax, 22
            ; imul eax, eax, LINE * CYCLE
            ; movzx r15d, r15w
            ; or r15d, eax
        );
        self.owed &= CYCLE - 1;
    }

    /// Each of the next three finds in `rax` the bits of the draw state that the write flips.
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
        asm!(self; call =>self.draw; xor [BYTE rbx + GRAPHICS], rax);
    }

    fn write_playfield(&mut self, register: u8, source: u8, done: DynamicLabel) {
        self.change_held(register, source, done);
        // The write shows at the first multiple of 4 that is at least two clocks away.
        self.clock(5);
        asm!(self
            ; and ecx, -4
            ; call =>self.draw
            ; shl rax, 8 * (PF as u8 + register - PF0) as i8
            ; xor [BYTE rbx + GRAPHICS], rax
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
            ; xor [BYTE rbx + (COLOURS + (register - COLUP0) as i8)], al
        );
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
