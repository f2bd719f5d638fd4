//! The plain 6507 interpreter: the reference for translated code, and what runs whatever that
//! leaves out.
//!
//! ALE times whole instructions: all of an instruction's cycles are added right after its opcode
//! is fetched, and addressing modes make no dummy accesses.

mod ahead;
mod alu;
pub mod opcodes;

pub use ahead::Lookahead;
pub use alu::{Cpu, from_bcd};
use opcodes::{Access, Instruction, Mode, Op, condition, decode};

use super::board::{Board, Store};

const STACK: u16 = 0x100;
const BREAK_VECTOR: u16 = 0xfffe;

/// Where the bytes of an instruction come from.
trait Code {
    fn byte(&mut self, board: &mut Board) -> u8;

    #[inline(always)]
    fn word(&mut self, board: &mut Board) -> u16 {
        u16::from_le_bytes([self.byte(board), self.byte(board)])
    }
}

struct Bus;

impl Code for Bus {
    #[inline(always)]
    fn byte(&mut self, board: &mut Board) -> u8 {
        board.fetch()
    }
}

impl Board {
    /// Runs one instruction.
    #[inline(never)]
    pub fn interpret(&mut self) {
        self.dispatch(Bus);
    }

    #[inline(always)]
    fn dispatch(&mut self, mut code: impl Code) {
        seq_macro::seq!(N in 0..=255 {
            match code.byte(self) {
                #(N => self.execute::<N>(&mut code),)*
            }
        });
    }

    #[inline(always)]
    fn fetch(&mut self) -> u8 {
        let pc = self.machine.cpu.pc;
        self.machine.cpu.pc = pc.wrapping_add(1);
        self.read(pc)
    }

    /// A pointer at `$FF` takes its high byte from `$100`, not from `$00`.
    #[inline(always)]
    pub fn read_word(&mut self, address: u16) -> u16 {
        u16::from_le_bytes([self.read(address), self.read(address + 1)])
    }

    fn push(&mut self, value: u8, store: Store) {
        let s = self.machine.cpu.s;
        self.machine.cpu.s = s.wrapping_sub(1);
        self.write(STACK + u16::from(s), value, store);
    }

    fn push_pc(&mut self) {
        let [low, high] = self.machine.cpu.pc.to_le_bytes();
        self.push(high, Store::FirstOfSeveral);
        self.push(low, Store::AfterAnother);
    }

    fn read_stack(&mut self) -> u8 {
        self.read(STACK + u16::from(self.machine.cpu.s))
    }

    fn pull(&mut self) -> u8 {
        self.machine.cpu.s = self.machine.cpu.s.wrapping_add(1);
        self.read_stack()
    }

    #[inline(always)]
    fn address(
        &mut self,
        Instruction { mode, access, .. }: Instruction,
        code: &mut impl Code,
    ) -> u16 {
        let Cpu { x, y, .. } = self.machine.cpu;
        let (base, index) = match mode {
            Mode::Zpx => return code.byte(self).wrapping_add(x).into(),
            Mode::Zpy => return code.byte(self).wrapping_add(y).into(),
            Mode::Abs | Mode::Ind => return code.word(self),
            Mode::Abx => (code.word(self), x),
            Mode::Aby => (code.word(self), y),
            Mode::Izx => {
                let pointer = code.byte(self).wrapping_add(x);
                return self.read_word(pointer.into());
            }
            Mode::Izy => {
                let pointer = code.byte(self);
                (self.read_word(pointer.into()), y)
            }
            _ => return code.byte(self).into(),
        };
        let address = base.wrapping_add(index.into());
        self.machine.cycle += u64::from(access == Access::Read && (address ^ base) > 0xff);
        address
    }

    #[inline(always)]
    fn execute<const OPCODE: u8>(&mut self, code: &mut impl Code) {
        let instruction = const { decode(OPCODE) };
        let Instruction { op, mode, access, cycles } = instruction;
        self.machine.cycle += u64::from(cycles);
        match (access, mode) {
            (Access::Other, _) => self.control(OPCODE, instruction, code),
            (Access::Read, Mode::Imp) => {}
            (Access::Read, Mode::Imm) => {
                let value = code.byte(self);
                self.machine.cpu.consume(op, value);
            }
            (Access::Read, _) => {
                let address = self.address(instruction, code);
                let value = self.read(address);
                self.machine.cpu.consume(op, value);
            }
            (Access::Write, _) => {
                let address = self.address(instruction, code);
                let value = self.machine.cpu.produce(op, address);
                self.write(address, value, Store::Only);
            }
            (Access::Modify, Mode::Imp) => {
                self.machine.cpu.a = self.machine.cpu.modify(op, self.machine.cpu.a);
            }
            (Access::Modify, _) => {
                let address = self.address(instruction, code);
                let value = self.read(address);
                let value = self.machine.cpu.modify(op, value);
                self.write(address, value, Store::Only);
            }
        }
    }

    /// The reads whose values go unused here still reach hotspots and the TIA.
    #[inline(always)]
    fn control(
        &mut self,
        opcode: u8,
        Instruction { op, mode, .. }: Instruction,
        code: &mut impl Code,
    ) {
        match op {
            Op::Bra => {
                let (offset, (flag, wanted)) = (code.byte(self) as i8, condition(opcode));
                let cpu = &mut self.machine.cpu;
                if cpu.flag(flag) == wanted {
                    let target = cpu.pc.wrapping_add_signed(offset.into());
                    self.machine.cycle += 1 + u64::from((target ^ cpu.pc) > 0xff);
                    cpu.pc = target;
                }
            }
            Op::Jmp if mode == Mode::Abs => self.machine.cpu.pc = code.word(self),
            Op::Jmp => {
                let pointer = code.word(self);
                let next = pointer & 0xff00 | pointer.wrapping_add(1) & 0xff;
                self.machine.cpu.pc = u16::from_le_bytes([self.read(pointer), self.read(next)]);
            }
            Op::Jsr => {
                let low = code.byte(self);
                self.read_stack();
                self.push_pc();
                self.machine.cpu.pc = u16::from_le_bytes([low, code.byte(self)]);
            }
            Op::Rts | Op::Rti => {
                self.read_stack();
                if op == Op::Rti {
                    let status = self.pull();
                    self.machine.cpu.set_status(status);
                }
                self.machine.cpu.pc = u16::from_le_bytes([self.pull(), self.pull()]);
                if op == Op::Rts {
                    self.fetch();
                }
            }
            Op::Brk => {
                code.byte(self);
                self.push_pc();
                self.push(self.machine.cpu.status(), Store::AfterAnother);
                self.machine.cpu.interrupt = true;
                self.machine.cpu.pc = self.read_word(BREAK_VECTOR);
            }
            Op::Pha => self.push(self.machine.cpu.a, Store::Only),
            Op::Php => self.push(self.machine.cpu.status(), Store::Only),
            Op::Pla | Op::Plp => {
                self.read_stack();
                let value = self.pull();
                match op {
                    Op::Pla => self.machine.cpu.consume(Op::Lda, value),
                    _ => self.machine.cpu.set_status(value),
                }
            }
            _ => self.machine.cpu.internal(op),
        }
    }
}
