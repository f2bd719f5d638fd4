//! The parts of a lazy TIA write on x86-64.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Label, X64, number};
use crate::console::jit::layout::*;
use crate::console::jit::runtime;
use crate::console::jit::target::{Register, Video};
use crate::console::tia::registers::{COLUP0, ENABL, ENAM0, GRP0, HMBL, HMP0};
use crate::console::tia::{HBLANK, LINE_CYCLES};

impl Video for X64 {
    fn expect_no_turnover(&mut self, otherwise: Label) {
        asm!(self; cmp DWORD [rbx + TURNOVER], -1; jne =>otherwise);
    }

    fn expect_held(&mut self, register: u8, source: Register, bits: u8, otherwise: Label) {
        asm!(self
            ; mov eax, Rd(number(source))
            ; and al, bits as i8
            ; cmp [BYTE rbx + field(register)], al
            ; jne =>otherwise
        );
    }

    fn expect_idle_push(&mut self, otherwise: Label) {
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

    fn call_writer(&mut self, register: u8, source: Register, owed: i32) {
        asm!(self; mov esi, Rd(number(source)); lea edx, [r15 + owed]);
        self.call(runtime::picture_writer(register) as _);
    }

    fn wait_for_line(&mut self, owed: i32) {
        const LINE: i32 = LINE_CYCLES as i32;
        asm!(self
            ; lea rax, [r15 + (owed + LINE - 1)]
            ; imul rax, rax, PER_LINE
            ; shr rax, 22
            ; imul r15d, eax, BYTE LINE as i8
            ; lea ecx, [BYTE r15 + r15 * 2 + HBLANK as i8]
            ; mov [rbx + FIRST_PIXEL], ecx
            ; mov rax, [rbx + PREFETCH_ADDRESS]
            ; add rax, [rbx + PREFETCH_STRIDE]
            ; mov [rbx + PREFETCH_ADDRESS], rax
            ; prefetcht1 [rax]
            ; add rax, [rbx + PREFETCH_DISTANCE]
            ; prefetchw [rax]
        );
    }

    fn hmove(&mut self, owed: i32) {
        asm!(self; lea edx, [r15 + owed]; call =>self.hmove);
    }

    /// All five are stored at once, so that HMOVE's load of them does not have to wait.
    fn set_motion(&mut self, register: u8, source: Register) {
        asm!(self; movzx eax, BYTE [BYTE rbx + field(register)]; xor eax, Rd(number(source)));
        if register > HMP0 {
            asm!(self; shl rax, 8 * (register - HMP0) as i8);
        }
        asm!(self; xor [BYTE rbx + field(HMP0)], rax);
    }

    fn clear_motions(&mut self) {
        asm!(self; mov rax, QWORD -1 << (8 * (HMBL + 1 - HMP0)); and [BYTE rbx + field(HMP0)], rax);
    }

    fn change_held(&mut self, at: i8, source: Register, bits: u8, unchanged: Label) {
        asm!(self; movzx eax, BYTE [BYTE rbx + at]; xor eax, Rd(number(source)));
        if bits != 0xff {
            asm!(self; and al, bits as i8);
        }
        asm!(self; jz BYTE =>unchanged; xor [BYTE rbx + at], al);
    }

    fn change_colour(&mut self, colour: u8, source: Register, unchanged: Label) {
        asm!(self
            ; mov eax, Rd(number(source))
            ; and al, !1
            ; mov [BYTE rbx + field(COLUP0 + colour)], al
            ; xor al, [BYTE rbx + (COLOURS + colour as i8)]
            ; and al, [BYTE rbx + SHOWN_COLOUR_BITS]
            ; jz BYTE =>unchanged
        );
    }

    fn change_graphics(&mut self, player: u8, source: Register, unchanged: Label) {
        let (other, source) = (1 - player, number(source));
        asm!(self
            ; movzx eax, BYTE [BYTE rbx + field(GRP0 + other)]
            ; mov [BYTE rbx + (DELAYED + other as i8)], al
            ; mov [BYTE rbx + field(GRP0 + player)], Rb(source)
        );
        if player == 0 {
            asm!(self; shl eax, 8; or eax, Rd(source));
        } else {
            asm!(self; imul ecx, Rd(source), 256; or eax, ecx);
        }
        asm!(self
            ; xor eax, [BYTE rbx + GRAPHICS]
            ; and eax, [BYTE rbx + (SHOWN_BY_WRITE + 4 * player as i8)]
            ; jz BYTE =>unchanged
        );
    }

    fn draw(&mut self, owed: i32, delay: i8, step: i8) {
        asm!(self; lea ecx, [r15 + r15 * 2 + (3 * owed + i32::from(delay))]);
        if step > 1 {
            asm!(self; and ecx, BYTE -step);
        }
        asm!(self; cmp ecx, [BYTE rbx + CURSOR]; jbe BYTE >drawn; call =>self.draw; drawn:);
    }

    /// All eight bytes are stored at once, so that loading them does not have to wait.
    fn flip_graphics(&mut self, object: u8) {
        if object > 0 {
            asm!(self; shl rax, 8 * object as i8);
        }
        asm!(self; xor [BYTE rbx + GRAPHICS], rax);
    }

    fn flip_colour(&mut self, colour: u8) {
        if colour > 0 {
            asm!(self; shl eax, 8 * colour as i8);
        }
        asm!(self; xor [BYTE rbx + COLOURS], eax);
    }

    fn forget_collisions(&mut self, latches: u16) {
        asm!(self
            ; movzx eax, WORD [BYTE rbx + LATCHED]
            ; not eax
            ; and eax, latches.into()
            ; or [BYTE rbx + UNDECIDED], ax
        );
    }
}
