//! Loops that only wait for the timer. All their turns but the last are counted, not run.

use dynasmrt::DynasmApi;

use super::layout::CYCLE;
use super::runtime::guarded;
use super::{EXPIRED, Site, Translator};
use crate::console::board::{Board, Device};
use crate::console::cpu::Cpu;
use crate::console::cpu::opcodes::{Flag, Mode, Op, condition};

/// A read of the timer, perhaps a test of the value, and a branch back to the read.
pub struct Wait {
    reads_flag: bool,
    /// What one turn adds to the counter.
    turn: u64,
    /// For a value that keeps the loop going, the lowest to which the count can fall while it does.
    floor: [Option<u8>; 256],
}

/// Returns the counter after the turns that are sure to be taken before the timer expires. Such
/// turns change nothing that the next turn does not set again.
extern "sysv64" fn skip(board: &mut Board, wait: &Wait, counter: u64) -> u64 {
    guarded(board, counter, |board| after_wait(board, wait, counter))
}

fn after_wait(board: &Board, wait: &Wait, counter: u64) -> u64 {
    const READ_CYCLES: u64 = 4;
    let timer = &board.machine.timer;
    let elapsed = timer.elapsed((counter >> 16) + READ_CYCLES);
    if elapsed >= timer.duration() {
        return counter;
    }
    let value = if wait.reads_flag { 0 } else { timer.value - 1 - (elapsed >> timer.shift) as u8 };
    let Some(floor) = wait.floor[usize::from(value)] else { return counter };
    let remaining = (u32::from(timer.value - floor) << timer.shift) - elapsed;
    let turns = remaining.div_ceil((wait.turn >> 16) as u32);
    let affordable = EXPIRED.saturating_sub(counter & 0xffff) as u32 / u32::from(wait.turn as u16);
    counter + u64::from(turns.min(affordable)) * wait.turn
}

impl Translator<'_> {
    /// If a wait starts with this read, emits the call that skips it.
    pub(super) fn skip_wait(&mut self, read: Site) {
        if let Some(wait) = self.recognise_wait(read).map(Box::new) {
            debug_assert_eq!(self.owed_before, 0, "the loop branches to here");
            asm!(self; mov rsi, QWORD &raw const *wait as i64; mov rdx, r15);
            self.call(skip as _);
            asm!(self; mov r15, rax);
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
        let turn = read.cost() + test.map_or(0, Site::cost) + branch.cost() + penalty * CYCLE;
        Some(Wait { reads_flag: read.operand & 1 != 0, turn: turn as u64, floor })
    }
}
