//! The x86-64 target.
//!
//! | Register | Holds |
//! |---|---|
//! | `rbx` | the address of the RAM, from which all fields of the board are reached |
//! | `r12`, `r13`, `r14`, `ebp` | A, X, Y, and N and Z |
//! | `r10` | the carry flag |
//! | `r15` | the counter |
//! | `r11` | the address of the ROM's image |
//! | `eax`, `esi`, `edx`, `ecx` | the other [`Register`]s |
//! | `rax`, `ecx` | in a TIA write, the bits that it flips and its colour clock |

/// `dynasm!` on an [`X64`].
macro_rules! asm {
    ($target:ident $($code:tt)*) => {
        dynasmrt::dynasm!($target.code; .arch x64 $($code)*)
    };
}

mod arithmetic;
mod memory;
mod subroutines;
mod video;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynamicLabel as Label, DynasmApi, DynasmLabelApi, VecAssembler};

use super::Entry;
use super::layout::{BOARD, CARRY, CPU_REGISTERS, IMAGE, LIMIT, NZ, OVERFLOW, PC, PC_HIGH};
use super::runtime::{self, Wait};
use super::target::{Memory, Register, Target};
use crate::console::cpu::opcodes::Flag;

pub struct X64 {
    code: VecAssembler<X64Relocation>,
    /// The start of all the code.
    start: Label,
    /// Leaves the code, with PC's low 12 bits in `esi`.
    exit: Label,
    /// The subroutines that [`Self::emit_draw`] and [`Self::emit_hmove`] write.
    draw: Label,
    hmove: Label,
}

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;
const RBP: u8 = 5;
const RSI: u8 = 6;
const R15: u8 = 15;

fn number(register: Register) -> u8 {
    match register {
        Register::A => 12,
        Register::X => 13,
        Register::Y => 14,
        Register::Nz => RBP,
        Register::Operand => RAX,
        Register::Address => RSI,
        Register::Stack => RDX,
        Register::RomIndex => RCX,
    }
}

impl X64 {
    fn entrance_and_exit(&mut self) {
        // Seven pushes align the stack for calls.
        asm!(self
            ; =>self.start
            ; push rbx ; push rbp ; push r12 ; push r13 ; push r14 ; push r15 ; push rax
            ; lea rbx, [rdi + -BOARD]
            ; mov r15, rdx
            ; movzx ebp, WORD [BYTE rbx + NZ]
        );
        for (register, field) in CPU_REGISTERS {
            asm!(self; movzx Rd(number(register)), BYTE [BYTE rbx + field]);
        }
        self.load_volatile_registers();
        asm!(self
            ; jmp rsi
            ; =>self.exit
            ; or esi, [rbx + PC_HIGH]
            ; mov [BYTE rbx + PC], si
            ; mov [BYTE rbx + NZ], bp
            ; mov [BYTE rbx + CARRY], r10b
        );
        for (register, field) in CPU_REGISTERS {
            asm!(self; mov [BYTE rbx + field], Rb(number(register)));
        }
        asm!(self
            ; mov rax, r15
            ; pop rcx ; pop r15 ; pop r14 ; pop r13 ; pop r12 ; pop rbp ; pop rbx
            ; ret
        );
    }

    /// Loads the registers that a call does not preserve.
    fn load_volatile_registers(&mut self) {
        asm!(self
            ; movzx r10d, BYTE [BYTE rbx + CARRY]
            ; mov r11, [rbx + IMAGE]
        );
    }

    /// Calls a function of the runtime, with the board as its first argument.
    fn call(&mut self, function: *const ()) {
        asm!(self
            ; mov [BYTE rbx + CARRY], r10b
            ; lea rdi, [rbx + BOARD]
            ; mov rax, QWORD function as i64
            ; call rax
        );
        self.load_volatile_registers();
    }
}

impl Target for X64 {
    type Relocation = X64Relocation;

    fn new() -> Self {
        let mut code = VecAssembler::new(0);
        let [start, exit, draw, hmove] = [(); 4].map(|()| code.new_dynamic_label());
        let mut target = Self { code, start, exit, draw, hmove };
        target.entrance_and_exit();
        target.emit_draw();
        target.emit_hmove();
        target
    }

    fn assembler(&mut self) -> &mut VecAssembler<X64Relocation> {
        &mut self.code
    }

    fn finish(self) -> Option<Vec<u8>> {
        self.code.finalize().ok()
    }

    fn exit(&mut self) {
        asm!(self; jmp =>self.exit);
    }

    fn pay(&mut self, amount: i32) {
        match i8::try_from(amount) {
            Ok(amount) => asm!(self; add r15, BYTE amount),
            Err(_) => asm!(self; add r15, amount),
        }
    }

    fn expect_time(&mut self, otherwise: Label) {
        asm!(self; cmp r15, [rbx + LIMIT]; jge =>otherwise);
    }

    fn jump(&mut self, to: Label) {
        asm!(self; jmp =>to);
    }

    fn branch(&mut self, flag: Flag, wanted: bool, to: Label) {
        match flag {
            Flag::Negative => asm!(self; test ebp, 0x8080),
            Flag::Zero => asm!(self; test bpl, bpl),
            Flag::Carry => asm!(self; test r10d, r10d),
            Flag::Overflow => asm!(self; cmp BYTE [BYTE rbx + OVERFLOW], 0),
        }
        if wanted == (flag == Flag::Zero) {
            asm!(self; jz =>to);
        } else {
            asm!(self; jnz =>to);
        }
    }

    fn set_pc_high(&mut self, pc: u16) {
        asm!(self; mov DWORD [rbx + PC_HIGH], i32::from(pc & 0xf000));
    }

    fn dispatch(&mut self, entries: &[Entry], bank: Option<u16>) {
        asm!(self; mov ecx, esi; and ecx, 0xf000; mov [rbx + PC_HIGH], ecx);
        self.locate(bank);
        asm!(self
            ; mov rax, QWORD entries.as_ptr() as i64
            ; movsxd rcx, DWORD [rax + rsi * 8 + 4]
            ; sub r15, rcx
            ; mov eax, [rax + rsi * 8]
            ; lea rcx, [=>self.start]
            ; add rax, rcx
            ; jmp rax
        );
    }

    fn skip_wait(&mut self, wait: &Wait) {
        asm!(self; mov rsi, QWORD &raw const *wait as i64; mov rdx, r15);
        self.call(runtime::skip_wait as _);
        asm!(self; mov r15, rax);
    }
}
