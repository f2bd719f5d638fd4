//! The walk over the ROM, and what the translation of every instruction has in common.

mod control;
mod memory;
mod operations;
mod ram_code;
mod tia;
mod waits;

use std::ops::Range;

use dynasmrt::{DynamicLabel as Label, DynasmApi, DynasmLabelApi};

use super::target::{Address, Target};
use super::{Entry, Translation, Wait};
use crate::console::cartridge::{BANK, Banking, Rom, SELECT};
use crate::console::cpu::opcodes::{Instruction, Mode, Op, decode};

/// Checks of the limit see only the counter, so no more cycles than this are owed across a branch.
const MOST_OWED: i32 = 100;

/// An instruction in the image.
#[derive(Clone, Copy)]
struct Site {
    opcode: u8,
    instruction: Instruction,
    operand: u16,
    next: usize,
}

impl Site {
    /// Its cycles, penalties aside.
    fn cost(self) -> i32 {
        self.instruction.cycles.into()
    }

    /// Whether the operand is the address itself.
    fn is_direct(self) -> bool {
        matches!(self.instruction.mode, Mode::Zpg | Mode::Abs)
    }
}

type Later<'a, T> = Box<dyn FnOnce(&mut Translator<'a, T>) + 'a>;

struct Translator<'a, T> {
    code: T,
    rom: &'a Rom,
    /// For each byte of the image, its code and how to enter that.
    labels: Vec<Label>,
    entries: Box<[Entry]>,
    /// For each byte that any code leads to, what is owed when its instruction starts.
    owed_at: Vec<Option<i32>>,
    /// The entry point of code in RAM.
    ram_code: Label,
    /// True while the opcodes for code in RAM are translated.
    in_ram: bool,
    /// The place in the image of the instruction being translated, and its way out.
    at: usize,
    bail: Option<Label>,
    /// What the counter lacks of the time at which the instruction starts, and at which it ends.
    owed_before: i32,
    owed: i32,
    /// Rare paths, which go after the bank's usual ones.
    later: Vec<Later<'a, T>>,
    #[allow(clippy::vec_box, reason = "they must not move")]
    waits: Vec<Box<Wait>>,
}

pub fn translate<T: Target>(rom: &Rom) -> Option<Translation<Vec<u8>>> {
    let mut code = T::new();
    let mut translator = Translator {
        labels: rom.image.iter().map(|_| code.assembler().new_dynamic_label()).collect(),
        entries: vec![Entry::default(); rom.image.len() + ram_code::OPCODES].into(),
        ram_code: code.assembler().new_dynamic_label(),
        in_ram: false,
        owed_at: vec![None; rom.image.len()],
        code,
        rom,
        at: 0,
        bail: None,
        owed_before: 0,
        owed: 0,
        later: Vec::new(),
        waits: Vec::new(),
    };
    translator.translate_opcodes();
    translator.translate_all();
    let Translator { code, entries, waits, .. } = translator;
    Some(Translation { code: code.finish()?, entries, waits })
}

impl<'a, T: Target> Translator<'a, T> {
    fn translate_all(&mut self) {
        let size = self.rom.image.len();
        // A bank's code stays together, because AArch64's conditional branches reach only 1 MB.
        for bank in (0..size).step_by(BANK) {
            // One sweep from instruction to instruction finds nearly all the real code, and keeps
            // it together. The bytes in between come after it.
            let mut at = bank;
            while at < bank + BANK {
                at = self.translate_run(at);
            }
            for at in bank..bank + BANK {
                if self.entries[at].offset == 0 {
                    self.translate_run(at);
                }
            }
            self.emit_rare_paths();
        }
    }

    fn emit_rare_paths(&mut self) {
        while let Some(emit) = self.later.pop() {
            emit(self);
        }
    }

    /// Translates instructions for as long as each leads to the next, and returns where it stopped.
    fn translate_run(&mut self, mut at: usize) -> usize {
        self.owed = self.owed_at[at].unwrap_or(0);
        while self.entries[at].offset == 0 {
            self.arrive_at(at, 0);
            (self.at, self.bail, self.owed_before) = (at, None, self.owed);
            let offset = self.code.assembler().offset().0 as u32;
            self.entries[at] = Entry { offset, owed: self.owed };
            self.place(self.labels[at]);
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
        self.arrive_at(at, 0);
        self.code.jump(self.labels[at]);
        at
    }

    /// Pays the difference between what is owed here, plus `delay`, and what the code of `at` takes
    /// to be owed. The first path to reach `at` sets that amount, so it usually pays nothing.
    fn arrive_at(&mut self, at: usize, delay: i32) {
        let unpaid = self.owed + delay;
        let owed = *self.owed_at[at].get_or_insert(if unpaid < MOST_OWED { unpaid } else { 0 });
        self.pay_down_to(owed - delay);
    }

    /// Adds to the counter, so that only `rest` is still owed.
    fn pay_down_to(&mut self, rest: i32) {
        let payment = std::mem::replace(&mut self.owed, rest) - rest;
        if payment != 0 {
            self.code.pay(payment);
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
        let next = at + instruction.mode.length();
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
        self.code.address(Address::Fixed((self.at % BANK) as u16));
        self.code.exit();
    }

    fn label(&mut self) -> Label {
        self.code.assembler().new_dynamic_label()
    }

    /// Puts a label here.
    fn place(&mut self, label: Label) {
        self.code.assembler().dynamic_label(label);
    }

    /// A label for code that `emit` writes out of the way, as a part of the present instruction.
    fn aside(&mut self, emit: impl FnOnce(&mut Self) + 'a) -> Label {
        let label = self.label();
        let present = (self.at, self.bail, self.owed_before, self.owed);
        self.later.push(Box::new(move |translator| {
            (translator.at, translator.bail, translator.owed_before, translator.owed) = present;
            translator.place(label);
            emit(translator);
        }));
        label
    }

    /// As [`Self::aside`], for code that then goes on at `done`.
    fn detour(&mut self, done: Label, emit: impl FnOnce(&mut Self) + 'a) -> Label {
        self.aside(move |translator| {
            emit(translator);
            translator.code.jump(done);
        })
    }

    /// A label that hands the present instruction to the interpreter.
    fn bail(&mut self) -> Label {
        let label = self.bail.unwrap_or_else(|| self.aside(Self::leave));
        *self.bail.insert(label)
    }
}
