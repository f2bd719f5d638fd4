//! Code that runs from RAM, which games write there so that they can change its operands.
//!
//! It is not known beforehand. So each opcode has one translation, which takes its operand from
//! RAM, and ends by jumping to the next opcode's. Meanwhile PC stays in the machine, and
//! [`Register::Stack`] has a copy at the start of each instruction. Only straight code without
//! indexing runs this way. The interpreter takes over at anything else, until the code leaves RAM.

use dynasmrt::DynasmApi;

use super::{Entry, Site, Translator};
use crate::console::cpu::opcodes::{Access, Mode, Op, decode};
use crate::console::jit::layout::{PC, byte};
use crate::console::jit::target::{Address, Byte, Register, Target, Test, Value};

/// Where a translated instruction may start. Past this, the next fetch could reach the TIA at $100.
pub const ADDRESSES: std::ops::Range<u16> = 0x80..0xfb;
pub const OPCODES: usize = 256;

/// A byte of the present instruction.
fn instruction_byte(index: i8) -> Byte {
    // The register holds an address, and the RAM starts at $80.
    Byte(index + i8::MIN, Some(Register::Stack))
}

impl<T: Target> Translator<'_, T> {
    /// Fills the [`OPCODES`] entries after those of the image.
    pub(super) fn translate_opcodes(&mut self) {
        let (bail, unknown) = (self.label(), self.here());
        self.place(bail);
        self.code.copy(Register::Address, byte(PC));
        self.code.exit();
        (self.in_ram, self.bail, self.owed_before) = (true, Some(bail), 0);
        self.place(self.ram_code);
        self.fetch_opcode();
        for opcode in 0..=u8::MAX {
            let site = Site { opcode, instruction: decode(opcode), operand: 0, next: 0 };
            let start = self.here();
            self.owed = site.cost();
            self.entries[self.rom.image.len() + usize::from(opcode)] =
                self.instruction_in_ram(site).map_or(unknown, |()| start);
        }
        self.emit_rare_paths();
        self.in_ram = false;
    }

    fn here(&mut self) -> Entry {
        Entry { offset: self.code.assembler().offset().0 as u32, owed: 0 }
    }

    pub(super) fn jump_into_ram(&mut self, target: u16) {
        self.pay_down_to(0);
        self.code.set_pc_high(target);
        self.code.copy(Register::Address, Value::Constant(target as u8));
        self.code.jump(self.ram_code);
    }

    /// Goes to the instruction at [`Register::Address`].
    fn fetch_opcode(&mut self) {
        let bail = self.bail();
        self.code.store(byte(PC), Register::Address);
        self.code.copy(Register::Stack, Register::Address);
        self.code.expect(Register::Stack, Test::Below(ADDRESSES.end as u8), bail);
        self.code.copy(Register::Address, instruction_byte(0));
        self.code.dispatch(&self.entries[self.rom.image.len()..], Some(0));
    }

    /// Emits an opcode's code, or returns `None` if the interpreter has to run it.
    fn instruction_in_ram(&mut self, site: Site) -> Option<()> {
        let instruction = site.instruction;
        match (instruction.op, instruction.mode, instruction.access) {
            (Op::Jmp, Mode::Abs, _) => {
                self.jump_through(instruction_byte(1));
                return Some(());
            }
            (Op::Rts, ..) => return self.control(site).map(drop),
            (op, _, Access::Other) if (op as u8) < Op::Clc as u8 => return None,
            (_, Mode::Imp | Mode::Imm, _)
            | (_, Mode::Zpg | Mode::Abs, Access::Read | Access::Write) => self.instruction(site)?,
            _ => return None,
        };
        self.pay_down_to(0);
        self.code.copy(Register::Address, byte(PC));
        self.code.address(Address::Indexed(Register::Address, instruction.mode.length() as u16));
        self.fetch_opcode();
        Some(())
    }

    fn address_in_ram_code(&mut self, site: Site) {
        match site.instruction.mode {
            Mode::Abs => self.code.address(Address::Word(instruction_byte(1))),
            _ => self.code.copy(Register::Address, instruction_byte(1)),
        }
    }

    pub(super) fn read_in_ram_code(&mut self, site: Site, into: Register) {
        if site.instruction.mode == Mode::Imm {
            return self.code.copy(into, instruction_byte(1));
        }
        let (bail, done) = (self.bail(), self.label());
        let from_ram = move |Translator { code, .. }: &mut Self| {
            code.expect_ram(bail);
            code.copy(into, Byte(0, Some(Register::Address)));
        };
        self.address_in_ram_code(site);
        if site.instruction.mode == Mode::Abs {
            let from_ram = self.detour(done, from_ram);
            self.load_rom(into, from_ram);
        } else {
            from_ram(self);
        }
        self.place(done);
    }

    pub(super) fn write_in_ram_code(&mut self, site: Site, source: Register) {
        let done = self.label();
        let slowly = self.detour(done, move |translator| translator.write_slowly(source));
        self.address_in_ram_code(site);
        self.code.expect_ram(slowly);
        self.code.store(Byte(0, Some(Register::Address)), source);
        self.place(done);
    }
}
