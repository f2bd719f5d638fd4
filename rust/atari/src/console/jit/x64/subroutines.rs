//! The usual cases of `Tia::draw_to` and `Tia::hmove` in machine code, which all of a ROM's writes
//! share. Each hands any other case to the Rust function.

use dynasmrt::{DynasmApi, DynasmLabelApi};
use wide::i16x8;

use super::X64;
use crate::console::jit::layout::*;
use crate::console::jit::runtime;
use crate::console::tia::canvas::MAX_SPANS;
use crate::console::tia::collisions::{BOTH_LIVE, INVOLVING};
use crate::console::tia::draw_state::{VISIBLE_BYTES, WIDTH};
use crate::console::tia::registers::{HMOVE, HMP0, MOTION_BITS};
use crate::console::tia::{BLANK_END, HBLANK, LINE_CLOCKS, LINE_CYCLES};

/// The line's width, and its last pixel.
static LINE_ENDS: [i16x8; 2] = [i16x8::new([WIDTH as i16; 8]), i16x8::new([WIDTH as i16 - 1; 8])];

impl X64 {
    /// Emits the subroutine that does `Tia::draw_to` for the clock in `ecx`, which is past the
    /// cursor. It keeps `rax`.
    pub(super) fn emit_draw(&mut self) {
        // The eight bytes above the graphics always count as empty.
        const EMPTY: i64 = 0xff00;
        let both_live = BOTH_LIVE.as_ptr() as i64 - 2 * EMPTY;
        let visible_bytes = VISIBLE_BYTES.as_ptr() as i64 - 64 * EMPTY;
        asm!(self
            ; .align 64
            ; =>self.draw
            ; cmp ecx, [BYTE rbx + ONE_SPAN_UNTIL]
            ; ja >general
            ; cmp ecx, [rbx + FIRST_PIXEL]
            ; cmovb ecx, [rbx + FIRST_PIXEL]
            // `Collisions::open`, with `TiaDrawState::empty_graphics` in `dl`.
            ; movq xmm0, QWORD [BYTE rbx + GRAPHICS]
            ; pxor xmm1, xmm1
            ; pcmpeqb xmm1, xmm0
            ; pmovmskb edx, xmm1
            ; mov rsi, QWORD both_live
            ; movzx esi, WORD [rsi + rdx * 2]
            ; test [BYTE rbx + UNDECIDED], si
            ; jnz >collisions
            ; advance:
            ; mov [BYTE rbx + CURSOR], ecx
            ; mov rdi, [rbx + SPANS]
            ; test rdi, rdi
            ; jnz BYTE >record
            ; done:
            ; ret
            // `Canvas::record`, with the new span at `rdi + rsi` and its mask at `r8 + rdx`.
            ; record:
            ; movzx esi, BYTE [BYTE rbx + SCORE]
            ; lea edx, [rsi + rdx * 2]
            ; shl edx, 5
            ; mov esi, [rbx + SPAN_COUNT]
            ; add DWORD [rbx + SPAN_COUNT], 1
            ; and esi, MAX_SPANS as i32 - 1
            ; shl esi, 5
            ; mov r8, [rbx + BESIDE_SPANS]
            ; prefetcht1 [r8 + rsi]
            ; mov r8, [rbx + (BESIDE_SPANS + 8)]
            ; prefetcht1 [r8 + rsi]
            ; mov r8, QWORD visible_bytes
            ; movq QWORD [rdi + rsi], xmm0
            ; mov [rdi + rsi + 12], ecx
            ; mov ecx, [BYTE rbx + COLOURS]
            ; and ecx, [r8 + rdx + 8]
            ; mov [rdi + rsi + 8], ecx
            ; movups xmm1, [BYTE rbx + (DRAW_STATE + 16)]
            ; andps xmm1, [r8 + rdx + 16]
            ; movups [rdi + rsi + 16], xmm1
            ; ret
            ; general:
            ; mov esi, [BYTE rbx + CURSOR]
            ; cmp esi, [rbx + WINDOW_END]
            ; je <done
            ; push rax
            ; mov esi, ecx
        );
        self.call(runtime::draw_to as _);
        asm!(self
            ; pop rax
            ; ret
            ; collisions:
            ; push rax ; push rcx ; push rdx
            ; and si, [BYTE rbx + UNDECIDED]
            ; mov edx, [BYTE rbx + CURSOR]
        );
        self.call(runtime::latch_collisions as _);
        asm!(self
            ; pop rdx ; pop rcx ; pop rax
            ; movq xmm0, QWORD [BYTE rbx + GRAPHICS]
            ; jmp <advance
        );
    }

    /// Emits the subroutine that does an HMOVE at the cycle in `edx`. The usual one comes at the
    /// start of a line of the window, where each object moves by just what its HMxx says.
    pub(super) fn emit_hmove(&mut self) {
        asm!(self
            ; .align 32
            ; =>self.hmove
            // The clock of the line's first pixel goes in `ecx`. Right after a WSYNC it is known.
            ; lea ecx, [BYTE rdx + rdx * 2 + (HBLANK as i8 - 9)]
            ; cmp ecx, [rbx + FIRST_PIXEL]
            ; jne >find_line
            ; in_blank:
            ; cmp ecx, [BYTE rbx + CURSOR]
            ; jb >general
            ; cmp ecx, [BYTE rbx + ONE_SPAN_UNTIL]
            ; jae >general
            ; cmp DWORD [rbx + TURNOVER], -1
            ; jne >general
            ; mov [rbx + LAST_HMOVE], edx
            ; cmp BYTE [rbx + HMOVE_BLANK], 0
            ; je BYTE >motions
            // `Tia::start_blank`.
            ; lea eax, [BYTE rcx + (BLANK_END - HBLANK) as i8]
            ; mov [rbx + BLANK_UNTIL], eax
            ; imul eax, edx, PER_LINE
            ; shr eax, 22
            ; sub al, [rbx + YSTART]
            ; movzx eax, al
            ; mov BYTE [rbx + rax + BLANKED], -1
            ; motions:
            ; mov rax, QWORD MOTION_BITS as i64
            ; and rax, [BYTE rbx + field(HMP0)]
            ; jnz BYTE >moves
            ; ret
            // `Tia::move_objects`. A byte of the minimum is not 0 if its object shows and moves.
            ; moves:
            ; movq xmm0, rax
            ; movq xmm1, QWORD [BYTE rbx + GRAPHICS]
            ; pminub xmm1, xmm0
            ; movq rdx, xmm1
            ; test rdx, rdx
            ; jz BYTE >drawn
            ; cmp ecx, [BYTE rbx + CURSOR]
            ; je BYTE >drawn
            // The push keeps the stack aligned.
            ; push rax
            ; call =>self.draw
            ; pop rax
            ; movq xmm0, rax
            ; drawn:
            // `Collisions::forget`, for the objects that move.
            ; pxor xmm1, xmm1
            ; pcmpeqb xmm1, xmm0
            ; pmovmskb ecx, xmm1
            ; xor ecx, 0xffff
            ; mov rax, QWORD INVOLVING.as_ptr() as i64
            ; movzx edx, WORD [BYTE rbx + LATCHED]
            ; not edx
            ; and dx, [rax + rcx * 2]
            ; or [BYTE rbx + UNDECIDED], dx
            // Each object's distance to the left, which is HMxx's signed high nibble.
            ; punpcklbw xmm0, xmm0
            ; psraw xmm0, 12
            // Each position is wrapped into the line, and its offset changes by the same amount.
            ; mov rax, QWORD LINE_ENDS.as_ptr() as i64
            ; movdqu xmm1, [rbx + POSITIONS]
            ; psubw xmm1, xmm0
            ; movdqa xmm2, xmm1
            ; pcmpgtw xmm2, [rax + 16]
            ; movdqa xmm3, xmm1
            ; psraw xmm3, 15
            ; psubw xmm3, xmm2
            ; pmullw xmm3, [rax]
            ; psubw xmm1, xmm3
            ; movdqu [rbx + POSITIONS], xmm1
            ; paddw xmm0, xmm3
            ; paddw xmm0, [BYTE rbx + (DRAW_STATE + 16)]
            ; movdqa [BYTE rbx + (DRAW_STATE + 16)], xmm0
            ; ret
            ; find_line:
            ; imul eax, edx, PER_LINE
            ; shr eax, 22
            ; imul ecx, eax, -(LINE_CYCLES as i32)
            ; add ecx, edx
            ; cmp ecx, 3
            ; ja BYTE >general
            ; imul ecx, eax, LINE_CLOCKS as i32
            ; add ecx, BYTE HBLANK as i8
            ; jmp <in_blank
            ; general:
            ; push rax
        );
        self.call(runtime::picture_writer(HMOVE) as _);
        asm!(self; pop rax; ret);
    }
}
