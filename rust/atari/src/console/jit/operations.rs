//! Translated arithmetic, transfers and flag changes.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::layout::{A, DECIMAL, INTERRUPT, OVERFLOW, RAX, RBP, S, X, Y};
use super::{Site, Translator, memory};
use crate::console::board::Device;
use crate::console::cpu::opcodes::{Access, Mode, Op};
use crate::console::tia::registers::VBLANK;

/// The register that an instruction loads, compares, stores or counts.
fn register(op: Op) -> u8 {
    match op {
        Op::Ldx | Op::Cpx | Op::Stx | Op::Inx | Op::Dex | Op::Tax | Op::Tsx => X,
        Op::Ldy | Op::Cpy | Op::Sty | Op::Iny | Op::Dey | Op::Tay => Y,
        _ => A,
    }
}

impl Translator<'_> {
    /// Emits an instruction and says whether the next can follow it, or emits nothing.
    pub(super) fn instruction(&mut self, site: Site) -> Option<bool> {
        let op = site.instruction.op;
        if !memory::is_supported(site) {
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
        Some(true)
    }

    /// Whether the N and Z that an instruction sets may be looked at before they are set again.
    /// They may after anything that can end the frame or switch banks.
    fn flags_are_needed(&self, mut site: Site) -> bool {
        use Op::*;
        while let Some(next) = self.site(site.next) {
            site = next;
            match site.instruction.op {
                Lda | Ldx | Ldy | And | Eor | Ora | Adc | Sbc | Cmp | Cpx | Cpy | Bit | Asl
                | Lsr | Rol | Ror | Inc | Dec | Inx | Iny | Dex | Dey | Tax | Tay | Txa | Tya
                | Tsx => {
                    return false;
                }
                Sta | Stx | Sty if site.is_direct() && Device::at(site.operand) == Device::Ram => {}
                Clc | Sec | Txs => {}
                _ => break,
            }
        }
        true
    }

    /// Sets N and Z from a register.
    fn note_result(&mut self, site: Site, result: u8) {
        if self.flags_are_needed(site) {
            asm!(self; mov ebp, Rd(result));
        }
    }

    fn consume(&mut self, site: Site) {
        let (op, target) = (site.instruction.op, register(site.instruction.op));
        if matches!(op, Op::Adc | Op::Sbc) {
            let bail = self.bail();
            asm!(self; cmp BYTE [BYTE rbx + DECIMAL], 0; jne =>bail);
        }
        self.skip_wait(site);
        let immediate = site.operand as i8;
        match (op, site.instruction.mode) {
            (Op::Nop, Mode::Imp | Mode::Imm) => return,
            (Op::Cmp | Op::Cpx | Op::Cpy, Mode::Imm) => {
                return asm!(self; mov ebp, Rd(target); sub bpl, immediate; setnc r10b);
            }
            (Op::And, Mode::Imm) => {
                asm!(self; and Rb(A), immediate);
                return self.note_result(site, A);
            }
            (Op::Lda | Op::Ldx | Op::Ldy, _) => self.read(site, target),
            _ => self.read(site, RAX),
        }
        match op {
            Op::Nop => return,
            Op::And => asm!(self; and Rd(A), eax),
            Op::Eor => asm!(self; xor Rd(A), eax),
            Op::Ora => asm!(self; or Rd(A), eax),
            Op::Adc => asm!(self
                ; bt r10d, 0
                ; adc Rb(A), al
                ; setc r10b
                ; seto BYTE [BYTE rbx + OVERFLOW]
            ),
            // Comparing the carry with 1 sets the host's carry to its opposite, the borrow.
            Op::Sbc => asm!(self
                ; cmp r10d, 1
                ; sbb Rb(A), al
                ; setnc r10b
                ; seto BYTE [BYTE rbx + OVERFLOW]
            ),
            Op::Cmp | Op::Cpx | Op::Cpy => {
                return asm!(self; mov ebp, Rd(target); sub bpl, al; setnc r10b);
            }
            Op::Bit => {
                return asm!(self
                    ; mov ebp, eax
                    ; shl ebp, 8
                    ; test al, 0x40
                    ; setnz BYTE [BYTE rbx + OVERFLOW]
                    ; and eax, Rd(A)
                    ; or ebp, eax
                );
            }
            _ => {}
        }
        self.note_result(site, target);
    }

    fn modify(&mut self, site: Site) {
        let (op, register) = (site.instruction.op, site.operand as u8 & 0x3f);
        // A byte of memory is changed in the register that holds N and Z.
        if site.instruction.mode == Mode::Imp {
            self.change(op, A);
            self.note_result(site, A);
        } else if site.is_direct() && Device::at(site.operand) == Device::Tia && register > VBLANK {
            // Games do this to spend five cycles, or to strobe a register that much later.
            let bail = self.bail();
            self.expect_lazy(bail);
            self.read(site, RBP);
            self.change(op, RBP);
            self.write_tia(register, RBP);
        } else {
            let byte = self.expect_ram(site, Self::bail);
            self.load(RBP, byte);
            self.change(op, RBP);
            self.store(byte, RBP);
        }
    }

    fn change(&mut self, op: Op, value: u8) {
        match op {
            Op::Asl => asm!(self; add Rb(value), Rb(value); setc r10b),
            Op::Lsr => asm!(self; shr Rb(value), 1; setc r10b),
            Op::Rol => asm!(self; bt r10d, 0; adc Rb(value), Rb(value); setc r10b),
            Op::Ror => {
                asm!(self; shl r10d, 8; or Rd(value), r10d; xor r10d, r10d; shr Rd(value), 1; setc r10b)
            }
            Op::Inc => asm!(self; add Rb(value), 1),
            _ => asm!(self; sub Rb(value), 1),
        }
    }

    fn internal(&mut self, site: Site) {
        let (op, target) = (site.instruction.op, register(site.instruction.op));
        let mut set = |flag: i8, on: bool| asm!(self; mov BYTE [BYTE rbx + flag], i8::from(on));
        match op {
            Op::Cld | Op::Sed => return set(DECIMAL, op == Op::Sed),
            Op::Cli | Op::Sei => return set(INTERRUPT, op == Op::Sei),
            Op::Clv => return set(OVERFLOW, false),
            Op::Clc => return asm!(self; xor r10d, r10d),
            Op::Sec => return asm!(self; mov r10d, 1),
            Op::Txs => return asm!(self; mov [BYTE rbx + S], Rb(X)),
            Op::Inx | Op::Iny => asm!(self; add Rb(target), 1),
            Op::Dex | Op::Dey => asm!(self; sub Rb(target), 1),
            Op::Tax | Op::Tay => asm!(self; mov Rd(target), Rd(A)),
            Op::Txa => asm!(self; mov Rd(A), Rd(X)),
            Op::Tya => asm!(self; mov Rd(A), Rd(Y)),
            _ => asm!(self; movzx Rd(X), BYTE [BYTE rbx + S]),
        }
        self.note_result(site, target);
    }
}
