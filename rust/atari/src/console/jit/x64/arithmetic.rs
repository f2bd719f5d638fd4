//! Arithmetic on x86-64, whose byte operations set the flags that the 6507 does.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Label, RAX, X64, number};
use crate::console::cpu::opcodes::Op;
use crate::console::jit::layout::{FLAG_BYTES, OVERFLOW};
use crate::console::jit::target::{Arithmetic, Byte, Register, Test, Value};

impl X64 {
    pub(super) fn load(&mut self, into: u8, value: Value) {
        match value {
            Value::Constant(constant) => asm!(self; mov Rd(into), constant.into()),
            Value::Register(from) => asm!(self; mov Rd(into), Rd(number(from))),
            Value::Byte(Byte(at, None)) => asm!(self; movzx Rd(into), BYTE [BYTE rbx + at]),
            Value::Byte(Byte(at, Some(index))) => {
                asm!(self; movzx Rd(into), BYTE [BYTE rbx + Rq(number(index)) + at])
            }
            Value::Page => asm!(self; mov Rd(into), esi; shr Rd(into), 8),
        }
    }

    /// The register that holds `value`, which is `eax` unless it was in one.
    pub(super) fn in_register(&mut self, value: Value) -> u8 {
        if let Value::Register(register) = value {
            return number(register);
        }
        self.load(RAX, value);
        RAX
    }

    fn compare(&mut self, left: Value, right: Value) {
        match (left, right) {
            (Value::Byte(Byte(at, None)), Value::Constant(constant)) => {
                asm!(self; cmp BYTE [BYTE rbx + at], constant as i8)
            }
            (_, Value::Constant(constant)) => match (self.in_register(left), constant) {
                (left, 0) => asm!(self; test Rd(left), Rd(left)),
                (left, _) => asm!(self; cmp Rb(left), constant as i8),
            },
            (Value::Byte(Byte(at, None)), _) => {
                let right = self.in_register(right);
                asm!(self; cmp [BYTE rbx + at], Rb(right));
            }
            _ => unreachable!("only a fixed byte is compared with what is not constant"),
        }
    }
}

impl Arithmetic for X64 {
    fn copy(&mut self, to: Register, value: impl Into<Value>) {
        self.load(number(to), value.into());
    }

    fn expect(&mut self, value: impl Into<Value>, test: Test, otherwise: Label) {
        self.compare(value.into(), test.operand());
        match test {
            Test::Equal(_) => asm!(self; jne =>otherwise),
            Test::Below(_) => asm!(self; jae =>otherwise),
            Test::AtLeast(_) => asm!(self; jb =>otherwise),
            Test::Less(_) => asm!(self; jge =>otherwise),
        }
    }

    fn combine(&mut self, op: Op, register: Register, constant: Option<u8>) {
        let register = number(register);
        match (op, constant) {
            (Op::Cmp | Op::Cpx | Op::Cpy, Some(constant)) => {
                return asm!(self; mov ebp, Rd(register); sub bpl, constant as i8; setnc r10b);
            }
            (Op::And, Some(constant)) => return asm!(self; and Rb(register), constant as i8),
            (_, Some(constant)) => self.load(RAX, Value::Constant(constant)),
            (_, None) => {}
        }
        match op {
            Op::And => asm!(self; and Rd(register), eax),
            Op::Eor => asm!(self; xor Rd(register), eax),
            Op::Ora => asm!(self; or Rd(register), eax),
            Op::Adc => asm!(self
                ; bt r10d, 0
                ; adc Rb(register), al
                ; setc r10b
                ; seto BYTE [BYTE rbx + OVERFLOW]
            ),
            // Comparing the carry with 1 sets the host's carry to its opposite, the borrow.
            Op::Sbc => asm!(self
                ; cmp r10d, 1
                ; sbb Rb(register), al
                ; setnc r10b
                ; seto BYTE [BYTE rbx + OVERFLOW]
            ),
            Op::Bit => asm!(self
                ; mov ebp, eax
                ; shl ebp, 8
                ; test al, 0x40
                ; setnz BYTE [BYTE rbx + OVERFLOW]
                ; and eax, Rd(register)
                ; or ebp, eax
            ),
            _ => asm!(self; mov ebp, Rd(register); sub bpl, al; setnc r10b),
        }
    }

    fn change(&mut self, op: Op, register: Register) {
        let value = number(register);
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

    fn set_carry(&mut self, carry: bool) {
        if carry {
            asm!(self; mov r10d, 1);
        } else {
            asm!(self; xor r10d, r10d);
        }
    }

    fn gather_status(&mut self) {
        asm!(self
            ; xor eax, eax
            ; xor ecx, ecx
            ; test bpl, bpl
            ; setz al
            ; test ebp, 0x8080
            ; setnz cl
            ; shl ecx, 7
            ; lea edx, [rcx + rax * 2 + 0x30]
            ; or edx, r10d
        );
        for (flag, bit) in FLAG_BYTES {
            asm!(self; movzx eax, BYTE [BYTE rbx + flag]; shl eax, bit as i8; or edx, eax);
        }
    }

    fn scatter_status(&mut self) {
        for (flag, bit) in FLAG_BYTES {
            asm!(self; bt ebp, bit as i8; setc BYTE [BYTE rbx + flag]);
        }
        asm!(self; mov r10d, ebp; and r10d, 1);
        // N goes to the high byte, and the low byte is zero exactly if Z is set.
        asm!(self; mov eax, ebp; not eax; and eax, 2; shl ebp, 8; or ebp, eax);
    }
}
