//! Translated arithmetic, transfers and flag changes.

use super::{Site, Translator};
use crate::console::board::Device;
use crate::console::cartridge::BANK;
use crate::console::cpu::opcodes::{Access, Flag, Mode, Op, condition};
use crate::console::jit::layout::{DECIMAL, INTERRUPT, OVERFLOW, S, byte};
use crate::console::jit::target::Register::{self, A, Nz, X, Y};
use crate::console::jit::target::{Target, Test, Value};
use crate::console::tia::registers::VBLANK;

/// The register that an instruction loads, compares, stores or counts.
fn register(op: Op) -> Register {
    match op {
        Op::Ldx | Op::Cpx | Op::Stx | Op::Inx | Op::Dex | Op::Tax | Op::Tsx => X,
        Op::Ldy | Op::Cpy | Op::Sty | Op::Iny | Op::Dey | Op::Tay => Y,
        _ => A,
    }
}

impl<T: Target> Translator<'_, T> {
    /// Emits an instruction and says whether the next can follow it, or emits nothing.
    pub(super) fn instruction(&mut self, site: Site) -> Option<bool> {
        let op = site.instruction.op;
        if self.is_interpreted(site) {
            return None;
        }
        match (site.instruction.access, op) {
            (Access::Read, _) if op as u8 <= Op::Sbc as u8 => self.consume(site),
            (_, Op::Sta | Op::Stx | Op::Sty) => self.write(site, register(op)),
            (_, Op::Asl | Op::Dec | Op::Inc | Op::Lsr | Op::Rol | Op::Ror) => self.modify(site),
            (Access::Other, _) if op as u8 >= Op::Clc as u8 => self.internal(site),
            (Access::Other, _) => return self.control(site),
            _ => return None,
        }
        let Some(bank) = self.next_bank(site) else { return Some(true) };
        let next = bank + site.next % BANK;
        self.code.map_bank(bank as u16);
        self.arrive_at(next, 0);
        self.code.jump(self.labels[next]);
        Some(false)
    }

    /// Whether N and Z may be looked at from `at` on, before they are set again. They may after
    /// anything that can leave the code. It looks past no more than `branches` branches.
    fn flags_are_needed(&self, mut at: usize, branches: u8) -> bool {
        use Op::*;
        while let Some(site) = self.site(at) {
            let is_harmless = match Device::at(site.operand) {
                Device::Tia => site.operand as u8 & 0x3f > VBLANK,
                device => device == Device::Ram,
            };
            let needed_from = |at: usize| branches == 0 || self.flags_are_needed(at, branches - 1);
            match site.instruction.op {
                Lda | Ldx | Ldy | And | Eor | Ora | Adc | Sbc | Cmp | Cpx | Cpy | Bit | Asl
                | Lsr | Rol | Ror | Inc | Dec | Inx | Iny | Dex | Dey | Tax | Tay | Txa | Tya
                | Tsx => {
                    return false;
                }
                Sta | Stx | Sty if site.is_direct() && is_harmless => {}
                Clc | Sec | Txs => {}
                Nop if site.instruction.mode == Mode::Imp => {}
                Bra if matches!(condition(site.opcode).0, Flag::Carry | Flag::Overflow) => {
                    let forward = self.target(site).filter(|&target| target > at);
                    return forward.is_none_or(needed_from) || needed_from(site.next);
                }
                _ => break,
            }
            at = site.next;
        }
        true
    }

    /// Sets N and Z from a register.
    fn note_result(&mut self, site: Site, result: Register) {
        let is_next_unknown = self.in_ram || self.next_bank(site).is_some();
        if is_next_unknown || self.flags_are_needed(site.next, 2) {
            self.code.copy(Nz, result);
        }
    }

    fn consume(&mut self, site: Site) {
        let (op, target) = (site.instruction.op, register(site.instruction.op));
        if matches!(op, Op::Adc | Op::Sbc) {
            let bail = self.bail();
            self.code.expect(byte(DECIMAL), Test::Equal(Value::Constant(0)), bail);
        }
        self.skip_wait(site);
        match (op, site.instruction.mode) {
            (Op::Nop, Mode::Imp | Mode::Imm) => {}
            (Op::Nop, _) => self.read(site, Register::Operand),
            (Op::Lda | Op::Ldx | Op::Ldy, _) => self.read(site, target),
            (_, Mode::Imm) if !self.in_ram => {
                self.code.combine(op, target, Some(site.operand as u8))
            }
            _ => {
                self.read(site, Register::Operand);
                self.code.combine(op, target, None);
            }
        }
        if !matches!(op, Op::Nop | Op::Bit | Op::Cmp | Op::Cpx | Op::Cpy) {
            self.note_result(site, target);
        }
    }

    fn modify(&mut self, site: Site) {
        let (op, register) = (site.instruction.op, site.operand as u8 & 0x3f);
        // A byte of memory is changed in the register that holds N and Z.
        if site.instruction.mode == Mode::Imp {
            self.code.change(op, A);
            self.note_result(site, A);
        } else if site.is_direct() && Device::at(site.operand) == Device::Tia && register > VBLANK {
            // Games do this to spend five cycles, or to strobe a register that much later.
            self.read(site, Nz);
            self.code.change(op, Nz);
            self.write_tia(register, Nz);
        } else {
            let byte = self.expect_ram(site, Self::bail);
            self.code.copy(Nz, byte);
            self.code.change(op, Nz);
            self.code.store(byte, Nz);
        }
    }

    fn internal(&mut self, site: Site) {
        let (op, target) = (site.instruction.op, register(site.instruction.op));
        let mut set = |flag: i8, on: bool| self.code.store(byte(flag), Value::Constant(on.into()));
        match op {
            Op::Cld | Op::Sed => return set(DECIMAL, op == Op::Sed),
            Op::Cli | Op::Sei => return set(INTERRUPT, op == Op::Sei),
            Op::Clv => return set(OVERFLOW, false),
            Op::Clc | Op::Sec => return self.code.set_carry(op == Op::Sec),
            Op::Txs => return self.code.store(byte(S), X),
            Op::Inx | Op::Iny => self.code.change(Op::Inc, target),
            Op::Dex | Op::Dey => self.code.change(Op::Dec, target),
            Op::Tax | Op::Tay => self.code.copy(target, A),
            Op::Txa => self.code.copy(A, X),
            Op::Tya => self.code.copy(A, Y),
            _ => self.code.copy(X, byte(S)),
        }
        self.note_result(site, target);
    }
}
