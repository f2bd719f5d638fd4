//! The walk over the ROM, and what the translation of every instruction has in common.

use std::ops::Range;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi};

use super::layout::{BOARD, CARRY, CPU_REGISTERS, CYCLE, IMAGE, LAZY_UNTIL, NZ, PC, PC_HIGH};
use super::{Entry, MAX_OWED, Translation, Wait};
use crate::console::cartridge::{BANK, Banking, Rom, SELECT};
use crate::console::cpu::opcodes::{Instruction, Mode, Op, decode};

/// An instruction in the image.
#[derive(Clone, Copy)]
pub struct Site {
    pub opcode: u8,
    pub instruction: Instruction,
    pub operand: u16,
    pub next: usize,
}

impl Site {
    /// What the instruction adds to the counter, penalties aside.
    pub fn cost(self) -> i32 {
        i32::from(self.instruction.cycles) * CYCLE + 1
    }

    /// Whether the operand is the address itself.
    pub fn is_direct(self) -> bool {
        matches!(self.instruction.mode, Mode::Zpg | Mode::Abs)
    }
}

type Later<'a> = Box<dyn FnOnce(&mut Translator<'a>) + 'a>;

pub struct Translator<'a> {
    pub code: dynasmrt::Assembler<X64Relocation>,
    pub rom: &'a Rom,
    /// For each byte of the image, its code and how to enter that.
    pub labels: Vec<DynamicLabel>,
    pub entries: Box<[Entry]>,
    /// The start of all the code.
    pub start: DynamicLabel,
    /// Leaves the code, with PC's low 12 bits in `eax`.
    exit: DynamicLabel,
    /// The subroutines that [`Self::emit_draw`] and [`Self::emit_hmove`] write.
    pub draw: DynamicLabel,
    pub hmove: DynamicLabel,
    /// The place in the image of the instruction being translated, and its way out.
    pub at: usize,
    bail: Option<DynamicLabel>,
    /// What the counter lacks of the time at which the instruction starts, and at which it ends.
    pub owed_before: i32,
    pub owed: i32,
    /// Rare paths, which go after all the usual ones.
    later: Vec<Later<'a>>,
    #[allow(clippy::vec_box, reason = "they must not move")]
    pub waits: Vec<Box<Wait>>,
}

impl Translation {
    /// `None` if the system gives no executable memory.
    pub fn new(rom: &Rom) -> Option<Self> {
        let mut code = dynasmrt::Assembler::new().ok()?;
        let [start, exit, draw, hmove] = [(); 4].map(|()| code.new_dynamic_label());
        let mut translator = Translator {
            labels: rom.image.iter().map(|_| code.new_dynamic_label()).collect(),
            entries: vec![Entry::default(); rom.image.len()].into(),
            code,
            rom,
            start,
            exit,
            draw,
            hmove,
            at: 0,
            bail: None,
            owed_before: 0,
            owed: 0,
            later: Vec::new(),
            waits: Vec::new(),
        };
        translator.entrance_and_exit();
        translator.emit_draw();
        translator.emit_hmove();
        translator.translate_all();
        let Translator { code, entries, waits, .. } = translator;
        Some(Self { code: code.finalize().ok()?, entries, _waits: waits })
    }
}

impl<'a> Translator<'a> {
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
            asm!(self; movzx Rd(register), BYTE [BYTE rbx + field]);
        }
        self.load_volatile_registers();
        asm!(self
            ; jmp rsi
            ; =>self.exit
            ; or eax, [rbx + PC_HIGH]
            ; mov [BYTE rbx + PC], ax
            ; mov [BYTE rbx + NZ], bp
            ; mov [BYTE rbx + CARRY], r10b
        );
        for (register, field) in CPU_REGISTERS {
            asm!(self; mov [BYTE rbx + field], Rb(register));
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
            ; mov r9, [rbx + LAZY_UNTIL]
            ; movzx r10d, BYTE [BYTE rbx + CARRY]
            ; mov r11, [rbx + IMAGE]
        );
    }

    fn translate_all(&mut self) {
        let size = self.rom.image.len();
        let mut is_target = vec![false; size];
        for at in 0..size {
            self.at = at;
            self.site(at).and_then(|site| self.target(site)).inspect(|&at| is_target[at] = true);
        }
        // One sweep from instruction to instruction finds nearly all the real code, and keeps it
        // together. The bytes in between come after it.
        let mut at = 0;
        while at < size {
            at = self.translate_run(at, &is_target);
        }
        for at in 0..size {
            if self.entries[at].offset == 0 {
                self.translate_run(at, &is_target);
            }
        }
        while let Some(emit) = self.later.pop() {
            emit(self);
        }
    }

    /// Translates instructions for as long as each leads to the next, and returns where it stopped.
    fn translate_run(&mut self, mut at: usize, is_target: &[bool]) -> usize {
        self.owed = 0;
        while self.entries[at].offset == 0 {
            // Nothing is owed where a branch or a jump can land. No instruction costs 8 cycles.
            let (cycles, instructions) = (self.owed >> 16, self.owed & (CYCLE - 1));
            if is_target[at] || cycles.max(instructions) + 8 > MAX_OWED as i32 {
                self.pay_down_to(0);
            }
            (self.at, self.bail, self.owed_before) = (at, None, self.owed);
            self.entries[at] = Entry { offset: self.code.offset().0 as u32, owed: self.owed };
            asm!(self; =>self.labels[at]);
            let Some(site) = self.site(at) else {
                self.leave();
                return at + 1;
            };
            self.owed += site.cost();
            let continues = self.instruction(site);
            if continues.is_none() {
                self.leave();
            }
            if continues != Some(true) {
                return site.next;
            }
            at = site.next;
        }
        self.pay_down_to(self.entries[at].owed);
        asm!(self; jmp =>self.labels[at]);
        at
    }

    /// Adds to the counter, so that only `rest` is still owed.
    pub fn pay_down_to(&mut self, rest: i32) {
        let payment = std::mem::replace(&mut self.owed, rest) - rest;
        if payment != 0 {
            asm!(self; add r15, payment);
        }
    }

    /// Where in the image a branch or jump goes, if that is known to be in the present unit.
    fn target(&self, site: Site) -> Option<usize> {
        match (site.instruction.op, site.instruction.mode) {
            (Op::Bra, _) => self.branch_target(site).map(|(target, _)| target),
            (Op::Jmp | Op::Jsr, Mode::Abs) => self.locate(site.operand),
            _ => None,
        }
    }

    /// The part of the image that is sure to be mapped, in order, whenever `self.at` is.
    pub fn unit(&self) -> Range<usize> {
        let size = if self.rom.banking == Banking::E0 { BANK / 4 } else { BANK };
        let start = self.at - self.at % size;
        start..start + size
    }

    /// Where in the image `address` is, if that is known to be in the present unit.
    pub fn locate(&self, address: u16) -> Option<usize> {
        let bank = self.at / BANK;
        let same_bank =
            self.rom.banking != Banking::Fe || usize::from(address & 0x2000 == 0) == bank;
        let at = bank * BANK + usize::from(address) % BANK;
        (address & SELECT != 0 && same_bank && self.unit().contains(&at)).then_some(at)
    }

    pub fn is_plain(&self, at: usize) -> bool {
        self.rom.plain.contains(&((at % BANK) as u16))
    }

    /// The instruction at `at`, if fetching it has no effect and its successor is in this unit.
    pub fn site(&self, at: usize) -> Option<Site> {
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

    /// Hands the present instruction to the interpreter.
    fn leave(&mut self) {
        self.owed = self.owed_before;
        self.pay_down_to(0);
        asm!(self; mov eax, (self.at % BANK) as i32; jmp =>self.exit);
    }

    /// A label for code that `emit` writes out of the way, as a part of the present instruction.
    pub fn aside(&mut self, emit: impl FnOnce(&mut Self) + 'a) -> DynamicLabel {
        let label = self.code.new_dynamic_label();
        let present = (self.at, self.bail, self.owed_before, self.owed);
        self.later.push(Box::new(move |translator| {
            (translator.at, translator.bail, translator.owed_before, translator.owed) = present;
            asm!(translator; =>label);
            emit(translator);
        }));
        label
    }

    /// As [`Self::aside`], for code that then goes on at `done`.
    pub fn detour(
        &mut self,
        done: DynamicLabel,
        emit: impl FnOnce(&mut Self) + 'a,
    ) -> DynamicLabel {
        self.aside(move |translator| {
            emit(translator);
            asm!(translator; jmp =>done);
        })
    }

    /// A label that hands the present instruction to the interpreter.
    pub fn bail(&mut self) -> DynamicLabel {
        let label = self.bail.unwrap_or_else(|| self.aside(Self::leave));
        *self.bail.insert(label)
    }

    /// Calls a function of the runtime, with the board as its first argument.
    pub fn call(&mut self, function: *const ()) {
        asm!(self
            ; mov [BYTE rbx + CARRY], r10b
            ; lea rdi, [rbx + BOARD]
            ; mov rax, QWORD function as i64
            ; call rax
        );
        self.load_volatile_registers();
    }
}
