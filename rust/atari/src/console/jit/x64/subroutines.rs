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
use crate::console::tia::registers::{HMBL, HMOVE, HMP0};
use crate::console::tia::{BLANK_END, HBLANK, LINE_CLOCKS, LINE_CYCLES};

/// The lanes that are objects, the line's width, and its last pixel.
static MOTION_CONSTANTS: [i16x8; 3] = [
    i16x8::new([-1, -1, -1, -1, -1, 0, 0, 0]),
    i16x8::new([WIDTH as i16; 8]),
    i16x8::new([WIDTH as i16 - 1; 8]),
];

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
            // One load of all five would have to wait for a store to any of them.
            ; movzx eax, BYTE [BYTE rbx + field(HMP0)]
        );
        for register in HMP0 + 1..=HMBL {
            asm!(self; or al, [BYTE rbx + field(register)]);
        }
        asm!(self
            ; cmp al, 0x10
            ; jae BYTE >moves
            ; ret
            // `Tia::move_objects`. The push keeps the stack aligned.
            ; moves:
            ; cmp ecx, [BYTE rbx + CURSOR]
            ; je BYTE >drawn
            ; push rax
            ; call =>self.draw
            ; pop rax
            ; drawn:
            ; mov rax, QWORD MOTION_CONSTANTS.as_ptr() as i64
            // Each object's distance to the left, which is HMxx's signed high nibble.
            ; movq xmm0, QWORD [BYTE rbx + field(HMP0)]
            ; punpcklbw xmm0, xmm0
            ; psraw xmm0, 12
            ; pand xmm0, [rax]
            // The old positions, and the new ones wrapped into the line.
            ; movdqu xmm1, [rbx + POSITIONS]
            ; movdqa xmm2, xmm1
            ; psubw xmm2, xmm0
            ; movdqa xmm3, xmm2
            ; psraw xmm3, 15
            ; pand xmm3, [rax + 16]
            ; paddw xmm2, xmm3
            ; movdqa xmm3, xmm2
            ; pcmpgtw xmm3, [rax + 32]
            ; pand xmm3, [rax + 16]
            ; psubw xmm2, xmm3
            ; movdqu [rbx + POSITIONS], xmm2
            ; movdqu xmm3, [BYTE rbx + (DRAW_STATE + 16)]
            ; paddw xmm3, xmm1
            ; psubw xmm3, xmm2
            ; movdqu [BYTE rbx + (DRAW_STATE + 16)], xmm3
            // `Collisions::forget`, for the objects that moved.
            ; pcmpeqw xmm1, xmm2
            ; packsswb xmm1, xmm1
            ; pmovmskb ecx, xmm1
            ; not ecx
            ; and ecx, 0x1f
            ; mov rax, QWORD INVOLVING.as_ptr() as i64
            ; movzx edx, WORD [BYTE rbx + LATCHED]
            ; not edx
            ; and dx, [rax + rcx * 2]
            ; or [BYTE rbx + UNDECIDED], dx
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
