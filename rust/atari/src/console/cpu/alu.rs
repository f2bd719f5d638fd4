//! The 6507's registers and arithmetic, with ALE's results for invalid decimal digits.

use super::opcodes::{Flag, Op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cpu {
    pub a: u8,
    pub x: u8,
    pub y: u8,
    pub s: u8,
    pub pc: u16,
    /// N and Z, lazily: Z is set if the low byte is 0, and N if either byte has its top bit set.
    /// Most instructions just store their result here.
    pub nz: u16,
    pub carry: bool,
    pub overflow: bool,
    pub decimal: bool,
    pub interrupt: bool,
    /// A jam opcode has run.
    pub halted: bool,
}

/// The value of two packed digits, valid or not.
pub fn from_bcd(byte: u8) -> i32 {
    i32::from(byte >> 4) * 10 + i32::from(byte & 15)
}

fn to_bcd(number: u8) -> u8 {
    (number % 100 / 10) << 4 | number % 10
}

impl Cpu {
    /// ALE clears every flag at power-on, I included.
    pub const POWER_ON: Self = Self {
        a: 0,
        x: 0,
        y: 0,
        s: 0xff,
        pc: 0,
        nz: 1,
        carry: false,
        overflow: false,
        decimal: false,
        interrupt: false,
        halted: false,
    };

    #[inline(always)]
    pub fn flag(&self, flag: Flag) -> bool {
        match flag {
            Flag::Negative => self.nz & 0x8080 != 0,
            Flag::Overflow => self.overflow,
            Flag::Carry => self.carry,
            Flag::Zero => self.nz as u8 == 0,
        }
    }

    /// P as it is pushed.
    pub fn status(&self) -> u8 {
        let (n, z) = (self.flag(Flag::Negative), self.flag(Flag::Zero));
        let flags = [n, self.overflow, true, true, self.decimal, self.interrupt, z, self.carry];
        flags.into_iter().fold(0, |status, flag| status << 1 | u8::from(flag))
    }

    pub fn set_status(&mut self, status: u8) {
        self.nz = u16::from(status & 0x80) << 8 | u16::from(status & 2 == 0);
        (self.overflow, self.decimal) = (status & 0x40 != 0, status & 8 != 0);
        (self.interrupt, self.carry) = (status & 4 != 0, status & 1 != 0);
    }

    /// Sets N and Z from `value`, and returns it.
    #[inline(always)]
    pub fn noted(&mut self, value: u8) -> u8 {
        self.nz = value.into();
        value
    }

    #[inline(always)]
    fn compare(&mut self, register: u8, value: u8) -> u8 {
        self.carry = register >= value;
        self.noted(register.wrapping_sub(value))
    }

    #[inline(always)]
    fn add(&mut self, value: u8) {
        let sum = u16::from(self.a) + u16::from(value) + u16::from(self.carry);
        self.finish_sum(sum as u8, value, sum > 0xff);
    }

    #[inline(always)]
    fn finish_sum(&mut self, result: u8, value: u8, carry: bool) {
        (self.carry, self.overflow) = (carry, (self.a ^ result) & (value ^ result) & 0x80 != 0);
        self.a = self.noted(result);
    }

    fn add_decimal(&mut self, value: u8) {
        let sum = from_bcd(self.a) + from_bcd(value) + i32::from(self.carry);
        self.finish_sum(to_bcd(sum as u8), value, sum > 99);
    }

    fn subtract_decimal(&mut self, value: u8) {
        let borrow = i32::from(!self.carry);
        let mut rest = from_bcd(self.a) - from_bcd(value) - borrow;
        if rest < 0 {
            rest += 100;
        }
        let result = if rest < 0 { from_bcd(rest as u8) as u8 } else { to_bcd(rest as u8) };
        self.finish_sum(result, value, i32::from(self.a) >= i32::from(value) + borrow);
    }

    fn and_rotate(&mut self, value: u8) {
        let masked = self.a & value;
        self.a = self.noted(masked >> 1 | u8::from(self.carry) << 7);
        self.overflow = (masked ^ self.a) & 0x40 != 0;
        self.carry = self.a & 0x40 != 0;
        if self.decimal {
            if (masked & 15) + (masked & 1) > 5 {
                self.a = self.a & 0xf0 | self.a.wrapping_add(6) & 15;
            }
            self.carry = (masked >> 4) + (masked >> 4 & 1) > 5;
            self.a = self.a.wrapping_add(0x60 * u8::from(self.carry));
        }
    }

    /// Does an instruction that reads its operand.
    #[inline(always)]
    pub fn consume(&mut self, op: Op, value: u8) {
        /// What ALE takes the unstable bits of ANE and LXA to be.
        const UNSTABLE: u8 = 0xee;
        match op {
            Op::Adc if self.decimal => self.add_decimal(value),
            Op::Sbc if self.decimal => self.subtract_decimal(value),
            Op::Adc => self.add(value),
            Op::Sbc => self.add(!value),
            Op::And => self.a = self.noted(self.a & value),
            Op::Eor => self.a = self.noted(self.a ^ value),
            Op::Ora => self.a = self.noted(self.a | value),
            Op::Bit => {
                self.nz = u16::from(value) << 8 | u16::from(self.a & value);
                self.overflow = value & 0x40 != 0;
            }
            Op::Cmp => _ = self.compare(self.a, value),
            Op::Cpx => _ = self.compare(self.x, value),
            Op::Cpy => _ = self.compare(self.y, value),
            Op::Lda => self.a = self.noted(value),
            Op::Ldx => self.x = self.noted(value),
            Op::Ldy => self.y = self.noted(value),
            Op::Anc => {
                self.a = self.noted(self.a & value);
                self.carry = self.a >= 0x80;
            }
            Op::Ane => self.a = self.noted((self.a | UNSTABLE) & self.x & value),
            Op::Arr => self.and_rotate(value),
            Op::Asr => self.a = self.shift(Op::Lsr, self.a & value),
            Op::Las => {
                self.s = self.noted(self.s & value);
                (self.a, self.x) = (self.s, self.s);
            }
            Op::Lax => (self.a, self.x) = (value, self.noted(value)),
            Op::Lxa => {
                self.a = self.noted((self.a | UNSTABLE) & value);
                self.x = self.a;
            }
            Op::Sbx => self.x = self.compare(self.a & self.x, value),
            _ => {}
        }
    }

    /// The byte that a writing instruction stores at `address`.
    #[inline(always)]
    pub fn produce(&mut self, op: Op, address: u16) -> u8 {
        let page = ((address >> 8) as u8).wrapping_add(1);
        match op {
            Op::Stx => self.x,
            Op::Sty => self.y,
            Op::Sax => self.a & self.x,
            Op::Sha => self.a & self.x & page,
            Op::Shx => self.x & page,
            Op::Shy => self.y & page,
            Op::Shs => {
                self.s = self.a & self.x;
                self.s & page
            }
            _ => self.a,
        }
    }

    #[inline(always)]
    fn shift(&mut self, op: Op, value: u8) -> u8 {
        let carry = u8::from(self.carry);
        let result;
        (result, self.carry) = match op {
            Op::Asl | Op::Slo => (value << 1, value >= 0x80),
            Op::Rol | Op::Rla => (value << 1 | carry, value >= 0x80),
            Op::Lsr | Op::Sre => (value >> 1, value & 1 != 0),
            Op::Ror | Op::Rra => (value >> 1 | carry << 7, value & 1 != 0),
            Op::Dec | Op::Dcp => (value.wrapping_sub(1), self.carry),
            _ => (value.wrapping_add(1), self.carry),
        };
        self.noted(result)
    }

    /// Does a read-modify-write instruction, and returns the byte to write back.
    #[inline(always)]
    pub fn modify(&mut self, op: Op, value: u8) -> u8 {
        let result = self.shift(op, value);
        let second = match op {
            Op::Dcp => Op::Cmp,
            Op::Isb => Op::Sbc,
            Op::Rla => Op::And,
            Op::Rra => Op::Adc,
            Op::Slo => Op::Ora,
            Op::Sre => Op::Eor,
            _ => Op::Nop,
        };
        self.consume(second, result);
        result
    }

    /// Does an instruction that touches only registers.
    #[inline(always)]
    pub fn internal(&mut self, op: Op) {
        match op {
            Op::Clc | Op::Sec => self.carry = op == Op::Sec,
            Op::Cld | Op::Sed => self.decimal = op == Op::Sed,
            Op::Cli | Op::Sei => self.interrupt = op == Op::Sei,
            Op::Clv => self.overflow = false,
            Op::Dex => self.x = self.noted(self.x.wrapping_sub(1)),
            Op::Dey => self.y = self.noted(self.y.wrapping_sub(1)),
            Op::Inx => self.x = self.noted(self.x.wrapping_add(1)),
            Op::Iny => self.y = self.noted(self.y.wrapping_add(1)),
            Op::Tax => self.x = self.noted(self.a),
            Op::Tay => self.y = self.noted(self.a),
            Op::Tsx => self.x = self.noted(self.s),
            Op::Txa => self.a = self.noted(self.x),
            Op::Txs => self.s = self.x,
            Op::Tya => self.a = self.noted(self.y),
            Op::Jam => self.halted = true,
            _ => {}
        }
    }
}
