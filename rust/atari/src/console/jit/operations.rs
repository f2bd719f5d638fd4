//! Translated arithmetic, transfers and flag changes.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{A, CARRY, DECIMAL, INTERRUPT, OVERFLOW, RAM, S, Site, Translator, X, Y, memory};
use crate::console::cpu::opcodes::{Access, Mode, Op};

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

    fn consume(&mut self, site: Site) {
        let (op, target) = (site.instruction.op, register(site.instruction.op));
        if matches!(op, Op::Adc | Op::Sbc) {
            let bail = self.bail();
            asm!(self; cmp BYTE [rbx + DECIMAL], 0; jne =>bail);
        }
        self.skip_wait(site);
        self.read(site);
        // Comparing the carry's byte with 1 sets the host's carry to its opposite.
        match op {
            Op::Lda | Op::Ldx | Op::Ldy => asm!(self; mov Rd(target), eax; mov ebp, eax),
            Op::And => asm!(self; and Rd(A), eax; mov ebp, Rd(A)),
            Op::Eor => asm!(self; xor Rd(A), eax; mov ebp, Rd(A)),
            Op::Ora => asm!(self; or Rd(A), eax; mov ebp, Rd(A)),
            Op::Adc => asm!(self
                ; cmp BYTE [rbx + CARRY], 1
                ; cmc
                ; adc Rb(A), al
                ; setc BYTE [rbx + CARRY]
                ; seto BYTE [rbx + OVERFLOW]
                ; mov ebp, Rd(A)
            ),
            Op::Sbc => asm!(self
                ; cmp BYTE [rbx + CARRY], 1
                ; sbb Rb(A), al
                ; setnc BYTE [rbx + CARRY]
                ; seto BYTE [rbx + OVERFLOW]
                ; mov ebp, Rd(A)
            ),
            Op::Cmp | Op::Cpx | Op::Cpy => {
                asm!(self; mov ebp, Rd(target); sub bpl, al; setnc BYTE [rbx + CARRY]);
            }
            Op::Bit => asm!(self
                ; mov ebp, eax
                ; shl ebp, 8
                ; test al, 0x40
                ; setnz BYTE [rbx + OVERFLOW]
                ; and eax, Rd(A)
                ; or ebp, eax
            ),
            _ => {}
        }
    }

    fn modify(&mut self, site: Site) {
        let (op, in_a) = (site.instruction.op, site.instruction.mode == Mode::Imp);
        if in_a {
            asm!(self; mov eax, Rd(A); add r15, site.cost());
        } else {
            self.read_ram(site);
        }
        match op {
            Op::Asl => asm!(self; add al, al),
            Op::Lsr => asm!(self; shr al, 1),
            Op::Rol => asm!(self; cmp BYTE [rbx + CARRY], 1; cmc; adc al, al),
            Op::Ror => asm!(self; cmp BYTE [rbx + CARRY], 1; cmc; rcr al, 1),
            Op::Inc => asm!(self; add al, 1),
            _ => asm!(self; sub al, 1),
        }
        if !matches!(op, Op::Inc | Op::Dec) {
            asm!(self; setc BYTE [rbx + CARRY]);
        }
        asm!(self; mov ebp, eax);
        if in_a {
            asm!(self; mov Rd(A), eax);
        } else {
            asm!(self; mov [rbx + rsi + RAM], al);
        }
    }

    fn internal(&mut self, site: Site) {
        let (op, target) = (site.instruction.op, register(site.instruction.op));
        asm!(self; add r15, site.cost());
        let mut set = |flag: i32, on: bool| asm!(self; mov BYTE [rbx + flag], i8::from(on));
        match op {
            Op::Clc | Op::Sec => return set(CARRY, op == Op::Sec),
            Op::Cld | Op::Sed => return set(DECIMAL, op == Op::Sed),
            Op::Cli | Op::Sei => return set(INTERRUPT, op == Op::Sei),
            Op::Clv => return set(OVERFLOW, false),
            Op::Txs => return asm!(self; mov [rbx + S], Rb(X)),
            Op::Inx | Op::Iny => asm!(self; add Rb(target), 1),
            Op::Dex | Op::Dey => asm!(self; sub Rb(target), 1),
            Op::Tax | Op::Tay => asm!(self; mov Rd(target), Rd(A)),
            Op::Txa => asm!(self; mov Rd(A), Rd(X)),
            Op::Tya => asm!(self; mov Rd(A), Rd(Y)),
            _ => asm!(self; movzx Rd(X), BYTE [rbx + S]),
        }
        asm!(self; mov ebp, Rd(target));
    }
}
