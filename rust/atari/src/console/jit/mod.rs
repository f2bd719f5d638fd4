//! Translation of a whole ROM to x86-64 code, once, for every console that runs it.
//!
//! Every byte of the image is taken to be the start of an instruction, so nothing has to be
//! discovered at run time and the code is never written to again. An instruction that does
//! anything unusual leaves the translated code *before* it has any effect, and the interpreter runs
//! it: bank switches, the end of a frame, decimal arithmetic, undocumented opcodes and code
//! outside the ROM.
//!
//! While translated code runs:
//!
//! | Register | Holds |
//! |---|---|
//! | `rbx` | the [`Board`] |
//! | `r12`, `r13`, `r14` | A, X and Y |
//! | `ebp` | [`Cpu::nz`](super::cpu::Cpu::nz) |
//! | `r15` | the counter: cycles above bit 16 and instructions below, so one addition moves both |
//! | `eax`, `esi` | an instruction's operand and its address |

#![allow(clippy::useless_conversion, reason = "dynasm converts every register number")]

/// `dynasm!` on a [`Translator`].
macro_rules! asm {
    ($translator:ident $($code:tt)*) => {
        dynasmrt::dynasm!($translator.code; .arch x64 $($code)*)
    };
}

mod control;
mod memory;
mod operations;
mod runtime;
mod waits;

use std::mem::offset_of;
use std::ops::Range;

use dynasmrt::x64::Assembler;
use dynasmrt::{AssemblyOffset, DynamicLabel, DynasmApi, DynasmLabelApi, ExecutableBuffer};

use self::waits::Wait;
use super::Runner;
use super::board::Board;
use super::cartridge::{BANK, Banking, Rom, SELECT};
use super::cpu::opcodes::{Instruction, Mode, decode};

const A: u8 = 12;
const X: u8 = 13;
const Y: u8 = 14;

const PC: i32 = offset_of!(Board, machine.cpu.pc) as i32;
const PC_HIGH: i32 = offset_of!(Board, pc_high) as i32;
const NZ: i32 = offset_of!(Board, machine.cpu.nz) as i32;
const S: i32 = offset_of!(Board, machine.cpu.s) as i32;
const CARRY: i32 = offset_of!(Board, machine.cpu.carry) as i32;
const OVERFLOW: i32 = offset_of!(Board, machine.cpu.overflow) as i32;
const DECIMAL: i32 = offset_of!(Board, machine.cpu.decimal) as i32;
const INTERRUPT: i32 = offset_of!(Board, machine.cpu.interrupt) as i32;
const RAM: i32 = offset_of!(Board, machine.ram) as i32;
const PAGES: i32 = offset_of!(Board, machine.cartridge.pages) as i32;
const REGISTERS: [(u8, i32); 3] = [
    (A, offset_of!(Board, machine.cpu.a) as i32),
    (X, offset_of!(Board, machine.cpu.x) as i32),
    (Y, offset_of!(Board, machine.cpu.y) as i32),
];

/// One cycle on the counter.
const CYCLE: i32 = 1 << 16;
/// The instruction count starts so that it reaches this, its sign bit, when the budget runs low.
const EXPIRED: u64 = 0x8000;
/// The budget is checked only at jumps and backward branches, which are less than a bank apart.
/// The interpreter runs the last instructions of a step that uses up its budget.
const BUDGET_MARGIN: u32 = BANK as u32 + 8;

pub struct Translation {
    code: ExecutableBuffer,
    /// Where the code for each byte of the image starts.
    entries: Box<[u32]>,
    /// The code holds the addresses of these.
    #[allow(clippy::vec_box, reason = "they must not move")]
    _waits: Vec<Box<Wait>>,
}

impl Translation {
    /// `None` if the system gives no executable memory. The code holds the address of the ROM's
    /// image, so it may run only while that is alive.
    pub fn new(rom: &Rom) -> Option<Self> {
        let mut entries = vec![0; rom.image.len()].into_boxed_slice();
        let mut code = Assembler::new().ok()?;
        let (start, exit) = (code.new_dynamic_label(), code.new_dynamic_label());
        let labels = rom.image.iter().map(|_| code.new_dynamic_label()).collect();
        let mut translator = Translator {
            code,
            rom,
            labels,
            start,
            exit,
            entries: entries.as_ptr() as i64,
            at: 0,
            bail: None,
            later: Vec::new(),
            waits: Vec::new(),
        };
        translator.entrance_and_exit();
        for first in 0..entries.len() {
            // Follow each run of instructions, so that real code lies together.
            let mut next = Some(first).filter(|&at| entries[at] == 0);
            while let Some(at) = next {
                if entries[at] != 0 {
                    let known = translator.labels[at];
                    asm!(translator; jmp =>known);
                    break;
                }
                entries[at] = translator.code.offset().0 as u32;
                next = translator.translate(at);
            }
        }
        for emit in std::mem::take(&mut translator.later) {
            emit(&mut translator);
        }
        Some(Self { code: translator.code.finalize().ok()?, entries, _waits: translator.waits })
    }
}

impl Board {
    /// Runs translated code up to the next instruction that needs the interpreter. At least one
    /// instruction of the budget remains.
    #[inline(always)]
    pub(super) fn run_translated(&mut self, budget: &mut u32) {
        let (pc, allowed) = (self.machine.cpu.pc, budget.saturating_sub(BUDGET_MARGIN));
        let Runner::Translated(translation) = &self.program.runner else { return };
        if allowed == 0 || pc & SELECT == 0 {
            return;
        }
        let entry = translation.entries[self.machine.cartridge.locate(pc)];
        let entry = translation.code.ptr(AssemblyOffset(entry as usize));
        let entrance = translation.code.ptr(AssemblyOffset(0));
        self.pc_high = pc & 0xf000;
        let count = EXPIRED - u64::from(allowed);
        let counter = self.machine.cycle << 16 | count;
        // SAFETY: the code begins with a function of this type, and `entry` is the start of an
        // instruction's code. It writes only to fields of the board, with values valid for them,
        // and reads besides only the image, the entries and the waits, which `self.program` keeps
        // alive. It indexes RAM with 7 bits, and the image and entries as `locate` does.
        let counter = unsafe {
            type Entrance = extern "sysv64" fn(*mut Board, *const u8, u64) -> u64;
            std::mem::transmute::<*const u8, Entrance>(entrance)(self, entry, counter)
        };
        self.machine.cycle = counter >> 16;
        *budget -= ((counter & 0xffff) - count) as u32;
    }
}

/// An instruction in the image.
#[derive(Clone, Copy)]
struct Site {
    opcode: u8,
    instruction: Instruction,
    operand: u16,
    next: usize,
}

impl Site {
    /// What the instruction adds to the counter, penalties aside.
    fn cost(self) -> i32 {
        i32::from(self.instruction.cycles) * CYCLE + 1
    }
}

type Later<'a> = Box<dyn FnOnce(&mut Translator<'a>) + 'a>;

struct Translator<'a> {
    code: Assembler,
    rom: &'a Rom,
    labels: Vec<DynamicLabel>,
    start: DynamicLabel,
    /// Leaves the code, with PC's low 12 bits in `eax`.
    exit: DynamicLabel,
    /// The address of the entry table.
    entries: i64,
    /// The place in the image of the instruction being translated, and its way out.
    at: usize,
    bail: Option<DynamicLabel>,
    /// Rare paths, which go after all the usual ones.
    later: Vec<Later<'a>>,
    #[allow(clippy::vec_box, reason = "they must not move")]
    waits: Vec<Box<Wait>>,
}

impl<'a> Translator<'a> {
    fn entrance_and_exit(&mut self) {
        // Seven pushes align the stack for calls.
        asm!(self
            ; =>self.start
            ; push rbx ; push rbp ; push r12 ; push r13 ; push r14 ; push r15 ; push rax
            ; mov rbx, rdi
            ; mov r15, rdx
            ; movzx ebp, WORD [rbx + NZ]
        );
        for (register, field) in REGISTERS {
            asm!(self; movzx Rd(register), BYTE [rbx + field]);
        }
        asm!(self
            ; jmp rsi
            ; =>self.exit
            ; or ax, [rbx + PC_HIGH]
            ; mov [rbx + PC], ax
            ; mov [rbx + NZ], bp
        );
        for (register, field) in REGISTERS {
            asm!(self; mov [rbx + field], Rb(register));
        }
        asm!(self
            ; mov rax, r15
            ; pop rcx ; pop r15 ; pop r14 ; pop r13 ; pop r12 ; pop rbp ; pop rbx
            ; ret
        );
    }

    /// The part of the image that is sure to be mapped, in order, whenever `self.at` is.
    fn unit(&self) -> Range<usize> {
        let size = if self.rom.banking == Banking::E0 { BANK / 4 } else { BANK };
        let start = self.at - self.at % size;
        start..start + size
    }

    /// Where in the image `address` is, if that is known to be in the present unit.
    fn locate(&self, address: u16) -> Option<usize> {
        let bank = self.at / BANK;
        let same_bank =
            self.rom.banking != Banking::Fe || usize::from(address & 0x2000 == 0) == bank;
        let at = bank * BANK + usize::from(address) % BANK;
        (address & SELECT != 0 && same_bank && self.unit().contains(&at)).then_some(at)
    }

    fn is_plain(&self, at: usize) -> bool {
        self.rom.plain.contains(&((at % BANK) as u16))
    }

    /// The instruction at `at`, if fetching it has no effect and its successor is in this unit.
    fn site(&self, at: usize) -> Option<Site> {
        let opcode = self.rom.image[at];
        let instruction = decode(opcode);
        let next = at
            + match instruction.mode {
                Mode::Imp => 1,
                Mode::Abs | Mode::Abx | Mode::Aby | Mode::Ind => 3,
                _ => 2,
            };
        if !(self.unit().contains(&next) && self.is_plain(at) && self.is_plain(next - 1)) {
            return None;
        }
        let bytes = self.rom.image[at + 1..next].iter().rev();
        let operand = bytes.fold(0, |word, &byte| word << 8 | u16::from(byte));
        Some(Site { opcode, instruction, operand, next })
    }

    /// Emits one instruction, and returns the next if it can be reached from this one.
    fn translate(&mut self, at: usize) -> Option<usize> {
        (self.at, self.bail) = (at, None);
        asm!(self; =>self.labels[at]);
        let site = self.site(at);
        match site.and_then(|site| self.instruction(site)) {
            Some(true) => site.map(|site| site.next),
            Some(false) => None,
            None => {
                self.leave(at);
                None
            }
        }
    }

    fn leave(&mut self, at: usize) {
        asm!(self; mov eax, (at % BANK) as i32; jmp =>self.exit);
    }

    /// A label for code that `emit` writes out of the way.
    fn aside(&mut self, emit: impl FnOnce(&mut Self) + 'a) -> DynamicLabel {
        let label = self.code.new_dynamic_label();
        self.later.push(Box::new(move |translator| {
            asm!(translator; =>label);
            emit(translator);
        }));
        label
    }

    /// A label that hands the present instruction to the interpreter.
    fn bail(&mut self) -> DynamicLabel {
        let at = self.at;
        let label = self.bail.unwrap_or_else(|| self.aside(move |translator| translator.leave(at)));
        *self.bail.insert(label)
    }

    /// Calls a function of the runtime, with the board as its first argument.
    fn call(&mut self, function: *const ()) {
        asm!(self; mov rdi, rbx; mov rax, QWORD function as i64; call rax);
    }
}
