//! Loops that only wait for the timer. All their turns but the last are counted, not run.

use super::{Site, Translator};
use crate::console::board::Device;
use crate::console::cpu::Cpu;
use crate::console::cpu::opcodes::{Flag, Mode, Op, condition};
use crate::console::jit::runtime::Wait;
use crate::console::jit::target::Target;

impl<T: Target> Translator<'_, T> {
    /// If a wait starts with this read, emits the call that skips it.
    pub(super) fn skip_wait(&mut self, read: Site) {
        if let Some(wait) = self.recognise_wait(read).map(Box::new) {
            self.code.pay(self.owed_before);
            self.code.skip_wait(&wait);
            self.code.pay(-self.owed_before);
            self.waits.push(wait);
        }
    }

    fn recognise_wait(&self, read: Site) -> Option<Wait> {
        let reads_timer = Device::at(read.operand) == Device::Ports && read.operand & 4 != 0;
        (read.instruction.mode == Mode::Abs && reads_timer).then_some(())?;
        let test = self.site(read.next).filter(|site| site.instruction.op != Op::Bra);
        let branch = self.site(test.unwrap_or(read).next)?;
        let (target, penalty) = self.branch_target(branch)?;
        let (flag, wanted) = condition(branch.opcode);
        // The branch must depend on the value read, and on nothing else.
        let decided = match (read.instruction.op, test.map(|test| test.instruction.op)) {
            (Op::Bit, None) => matches!(flag, Flag::Negative | Flag::Overflow),
            (Op::Lda | Op::Ldx | Op::Ldy, None) | (Op::Lda, Some(Op::And)) => {
                matches!(flag, Flag::Negative | Flag::Zero)
            }
            (Op::Lda, Some(Op::Cmp)) | (Op::Ldx, Some(Op::Cpx)) | (Op::Ldy, Some(Op::Cpy)) => {
                flag != Flag::Overflow
            }
            _ => false,
        };
        let immediate = test.is_none_or(|test| test.instruction.mode == Mode::Imm);
        (decided && immediate && branch.instruction.op == Op::Bra && target == self.at)
            .then_some(())?;
        let mut lowest = None;
        let floor = std::array::from_fn(|value| {
            let mut cpu = Cpu::POWER_ON;
            cpu.consume(read.instruction.op, value as u8);
            test.inspect(|test| cpu.consume(test.instruction.op, test.operand as u8));
            lowest = (cpu.flag(flag) == wanted).then(|| lowest.unwrap_or(value as u8));
            lowest
        });
        let turn = read.cost() + test.map_or(0, Site::cost) + branch.cost() + penalty;
        Some(Wait { reads_flag: read.operand & 1 != 0, turn: turn as u32, floor })
    }
}
