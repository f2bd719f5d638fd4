//! What each of the 256 opcodes does, and what it costs.

#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub enum Op {
    // These read their operand.
    Adc, And, Bit, Cmp, Cpx, Cpy, Eor, Lda, Ldx, Ldy, Nop, Ora, Sbc,
    Anc, Ane, Arr, Asr, Las, Lax, Lxa, Sbx,
    // These write it.
    Sta, Stx, Sty, Sax, Sha, Shs, Shx, Shy,
    // These read and write it, or else A.
    Asl, Dec, Inc, Lsr, Rol, Ror, Dcp, Isb, Rla, Rra, Slo, Sre,
    // The rest. `Bra` is any of the eight branches.
    Bra, Brk, Jam, Jmp, Jsr, Pha, Php, Pla, Plp, Rti, Rts,
    Clc, Cld, Cli, Clv, Sec, Sed, Sei, Dex, Dey, Inx, Iny, Tax, Tay, Tsx, Txa, Txs, Tya,
}

/// `Izx` is `(zp,X)`, `Izy` is `(zp),Y`, and `Imp` has no operand.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub enum Mode { Imp, Imm, Zpg, Zpx, Zpy, Abs, Abx, Aby, Izx, Izy, Ind }

impl Mode {
    /// The bytes of an instruction.
    pub fn length(self) -> usize {
        match self {
            Self::Imp => 1,
            Self::Abs | Self::Abx | Self::Aby | Self::Ind => 3,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    Modify,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub op: Op,
    pub mode: Mode,
    pub access: Access,
    /// Before any penalty for crossing a page or taking a branch.
    pub cycles: u8,
}

#[rustfmt::skip]
const OPS: [Op; 256] = { use Op::*; [
    Brk, Ora, Jam, Slo, Nop, Ora, Asl, Slo, Php, Ora, Asl, Anc, Nop, Ora, Asl, Slo,
    Bra, Ora, Jam, Slo, Nop, Ora, Asl, Slo, Clc, Ora, Nop, Slo, Nop, Ora, Asl, Slo,
    Jsr, And, Jam, Rla, Bit, And, Rol, Rla, Plp, And, Rol, Anc, Bit, And, Rol, Rla,
    Bra, And, Jam, Rla, Nop, And, Rol, Rla, Sec, And, Nop, Rla, Nop, And, Rol, Rla,
    Rti, Eor, Jam, Sre, Nop, Eor, Lsr, Sre, Pha, Eor, Lsr, Asr, Jmp, Eor, Lsr, Sre,
    Bra, Eor, Jam, Sre, Nop, Eor, Lsr, Sre, Cli, Eor, Nop, Sre, Nop, Eor, Lsr, Sre,
    Rts, Adc, Jam, Rra, Nop, Adc, Ror, Rra, Pla, Adc, Ror, Arr, Jmp, Adc, Ror, Rra,
    Bra, Adc, Jam, Rra, Nop, Adc, Ror, Rra, Sei, Adc, Nop, Rra, Nop, Adc, Ror, Rra,
    Nop, Sta, Nop, Sax, Sty, Sta, Stx, Sax, Dey, Nop, Txa, Ane, Sty, Sta, Stx, Sax,
    Bra, Sta, Jam, Sha, Sty, Sta, Stx, Sax, Tya, Sta, Txs, Shs, Shy, Sta, Shx, Sha,
    Ldy, Lda, Ldx, Lax, Ldy, Lda, Ldx, Lax, Tay, Lda, Tax, Lxa, Ldy, Lda, Ldx, Lax,
    Bra, Lda, Jam, Lax, Ldy, Lda, Ldx, Lax, Clv, Lda, Tsx, Las, Ldy, Lda, Ldx, Lax,
    Cpy, Cmp, Nop, Dcp, Cpy, Cmp, Dec, Dcp, Iny, Cmp, Dex, Sbx, Cpy, Cmp, Dec, Dcp,
    Bra, Cmp, Jam, Dcp, Nop, Cmp, Dec, Dcp, Cld, Cmp, Nop, Dcp, Nop, Cmp, Dec, Dcp,
    Cpx, Sbc, Nop, Isb, Cpx, Sbc, Inc, Isb, Inx, Sbc, Nop, Sbc, Cpx, Sbc, Inc, Isb,
    Bra, Sbc, Jam, Isb, Nop, Sbc, Inc, Isb, Sed, Sbc, Nop, Isb, Nop, Sbc, Inc, Isb,
]};

/// The mode follows from an opcode's low five bits, with the exceptions in `mode`.
#[rustfmt::skip]
const MODES: [Mode; 32] = { use Mode::*; [
    Imm, Izx, Imm, Izx, Zpg, Zpg, Zpg, Zpg, Imp, Imm, Imp, Imm, Abs, Abs, Abs, Abs,
    Imm, Izy, Imp, Izy, Zpx, Zpx, Zpx, Zpx, Imp, Aby, Imp, Aby, Abx, Abx, Abx, Abx,
]};

const fn mode(opcode: u8) -> Mode {
    match opcode {
        0x00 | 0x02 | 0x22 | 0x40 | 0x42 | 0x60 | 0x62 => Mode::Imp,
        0x20 => Mode::Abs,
        0x6c => Mode::Ind,
        0x96 | 0x97 | 0xb6 | 0xb7 => Mode::Zpy,
        0x9e | 0x9f | 0xbe | 0xbf => Mode::Aby,
        _ => MODES[opcode as usize % 32],
    }
}

pub const fn decode(opcode: u8) -> Instruction {
    let (op, mode) = (OPS[opcode as usize], mode(opcode));
    let access = if op as u8 <= Op::Sbx as u8 {
        Access::Read
    } else if op as u8 <= Op::Shy as u8 {
        Access::Write
    } else if op as u8 <= Op::Sre as u8 {
        Access::Modify
    } else {
        Access::Other
    };
    let (reading, indexed) = match mode {
        Mode::Imp | Mode::Imm => (2, 0),
        Mode::Zpg => (3, 0),
        Mode::Zpx | Mode::Zpy | Mode::Abs => (4, 0),
        Mode::Abx | Mode::Aby => (4, 1),
        Mode::Ind => (5, 0),
        Mode::Izy => (5, 1),
        Mode::Izx => (6, 0),
    };
    let cycles = match (op, mode, access) {
        // The hardware takes 3.
        (Op::Lax, Mode::Zpg, _) => 4,
        (Op::Pha | Op::Php, ..) | (Op::Jmp, Mode::Abs, _) => 3,
        (Op::Pla | Op::Plp, ..) => 4,
        (Op::Jsr | Op::Rti | Op::Rts, ..) => 6,
        (Op::Brk, ..) => 7,
        (_, Mode::Imp, _) | (_, _, Access::Read | Access::Other) => reading,
        (_, _, Access::Write) => reading + indexed,
        (_, _, Access::Modify) => reading + indexed + 2,
    };
    Instruction { op, mode, access, cycles }
}

/// The flag that a branch tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Negative,
    Overflow,
    Carry,
    Zero,
}

/// A branch is taken when this flag has this value.
pub const fn condition(opcode: u8) -> (Flag, bool) {
    let flags = [Flag::Negative, Flag::Overflow, Flag::Carry, Flag::Zero];
    (flags[opcode as usize >> 6], opcode & 0x20 != 0)
}
