//! Arithmetic on AArch64. It has no byte operations, so a carry is bit 8 of a wider result.

use dynasmrt::aarch64::encode_logical_immediate_32bit;
use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Aarch64, Label, SIGNS, number};
use crate::console::cpu::opcodes::Op;
use crate::console::jit::layout::{FLAG_BYTES, OVERFLOW};
use crate::console::jit::target::{Arithmetic, Byte, Register, Test, Value};

impl Aarch64 {
    pub(super) fn load(&mut self, into: u8, value: Value) {
        match value {
            Value::Constant(constant) => self.constant(into, constant.into()),
            Value::Register(from) => asm!(self; mov W(into), W(number(from))),
            Value::Byte(Byte(at, None)) => asm!(self; ldurb W(into), [ram, at.into()]),
            Value::Byte(Byte(at, Some(index))) => {
                asm!(self; add x11, ram, X(number(index)); ldurb W(into), [x11, at.into()])
            }
            Value::Page => asm!(self; lsr W(into), w1, 8),
        }
    }

    /// The register that holds `value`, which is `spare` unless it was in one.
    pub(super) fn in_register(&mut self, value: Value, spare: u8) -> u8 {
        if let Value::Register(register) = value {
            return number(register);
        }
        self.load(spare, value);
        spare
    }

    /// Sets `to` to `from & bits`. An instruction can hold only some patterns of bits.
    pub(super) fn mask(&mut self, to: u8, from: u8, bits: u16) {
        if encode_logical_immediate_32bit(bits.into()).is_some() {
            asm!(self; and WSP(to), W(from), bits.into());
        } else {
            asm!(self; movz w11, bits.into(); and W(to), W(from), w11);
        }
    }

    /// Adds `w0` and the carry to a register.
    fn add_with_carry(&mut self, register: u8) {
        asm!(self
            ; add w9, W(register), w0
            ; add w9, w9, carry
            // It overflows if the sum's sign differs from both of the others.
            ; eor w10, w9, W(register)
            ; eor w11, w9, w0
            ; and w10, w10, w11
            ; ubfx w10, w10, 7, 1
            ; sturb w10, [ram, OVERFLOW.into()]
            ; lsr carry, w9, 8
            ; and WSP(register), w9, 0xff
        );
    }
}

impl Arithmetic for Aarch64 {
    fn copy(&mut self, to: Register, value: impl Into<Value>) {
        self.load(number(to), value.into());
    }

    fn expect(&mut self, value: impl Into<Value>, test: Test, otherwise: Label) {
        let left = self.in_register(value.into(), 9);
        match (test, test.operand()) {
            (Test::Equal(_), Value::Constant(0)) => return asm!(self; cbnz W(left), =>otherwise),
            (Test::Less(limit), _) => {
                asm!(self; sxtb w9, W(left); cmp w9, limit.into())
            }
            (_, Value::Constant(constant)) => asm!(self; cmp WSP(left), constant.into()),
            (_, right) => {
                let right = self.in_register(right, 10);
                asm!(self; cmp W(left), W(right));
            }
        }
        match test {
            Test::Equal(_) => asm!(self; b.ne =>otherwise),
            Test::Below(_) => asm!(self; b.hs =>otherwise),
            Test::AtLeast(_) => asm!(self; b.lo =>otherwise),
            Test::Less(_) => asm!(self; b.ge =>otherwise),
        }
    }

    fn combine(&mut self, op: Op, register: Register, constant: Option<u8>) {
        let register = number(register);
        match (op, constant) {
            (Op::Cmp | Op::Cpx | Op::Cpy, Some(constant)) => {
                return asm!(self
                    ; subs w9, WSP(register), constant.into()
                    ; and nz, w9, 0xff
                    ; cset carry, hs
                );
            }
            (Op::And, Some(constant)) => return self.mask(register, register, constant.into()),
            (_, Some(constant)) => self.constant(0, constant.into()),
            (_, None) => {}
        }
        match op {
            Op::And => asm!(self; and W(register), W(register), w0),
            Op::Eor => asm!(self; eor W(register), W(register), w0),
            Op::Ora => asm!(self; orr W(register), W(register), w0),
            Op::Adc => self.add_with_carry(register),
            Op::Sbc => {
                asm!(self; eor w0, w0, 0xff);
                self.add_with_carry(register);
            }
            Op::Bit => asm!(self
                ; and w9, w0, W(register)
                ; orr nz, w9, w0, lsl 8
                ; ubfx w9, w0, 6, 1
                ; sturb w9, [ram, OVERFLOW.into()]
            ),
            _ => asm!(self; subs w9, W(register), w0; and nz, w9, 0xff; cset carry, hs),
        }
    }

    fn change(&mut self, op: Op, register: Register) {
        let value = number(register);
        match op {
            Op::Asl => asm!(self; lsr carry, W(value), 7; ubfiz W(value), W(value), 1, 7),
            Op::Lsr => asm!(self; and carry, W(value), 1; lsr W(value), W(value), 1),
            Op::Rol => asm!(self
                ; orr w9, carry, W(value), lsl 1
                ; lsr carry, w9, 8
                ; and WSP(value), w9, 0xff
            ),
            Op::Ror => asm!(self
                ; orr w9, W(value), carry, lsl 8
                ; and carry, w9, 1
                ; lsr W(value), w9, 1
            ),
            Op::Inc => asm!(self; add w9, WSP(value), 1; and WSP(value), w9, 0xff),
            _ => asm!(self; sub w9, WSP(value), 1; and WSP(value), w9, 0xff),
        }
    }

    fn set_carry(&mut self, set: bool) {
        asm!(self; movz carry, set.into());
    }

    fn gather_status(&mut self) {
        asm!(self
            ; orr w2, carry, 0x30
            ; tst nz, 0xff
            ; cset w9, eq
            ; orr w2, w2, w9, lsl 1
            ; tst nz, SIGNS
            ; cset w9, ne
            ; orr w2, w2, w9, lsl 7
        );
        for (flag, bit) in FLAG_BYTES {
            asm!(self; ldurb w9, [ram, flag.into()]; orr w2, w2, w9, lsl bit.into());
        }
    }

    fn scatter_status(&mut self) {
        for (flag, bit) in FLAG_BYTES {
            asm!(self; lsr w9, nz, u32::from(bit); and w9, w9, 1; sturb w9, [ram, flag.into()]);
        }
        // N goes to the high byte, and the low byte is zero exactly if Z is set.
        asm!(self; and carry, nz, 1; mvn w9, nz; and w9, w9, 2; orr nz, w9, nz, lsl 8);
    }
}
