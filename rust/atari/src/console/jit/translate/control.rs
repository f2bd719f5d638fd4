//! Translated branches, jumps and stack operations.

use super::{Site, Translator, ram_code};
use crate::console::board::Device;
use crate::console::cartridge::{BANK, SELECT};
use crate::console::cpu::opcodes::{Mode, Op, condition};
use crate::console::jit::layout::{S, byte, ram};
use crate::console::jit::runtime;
use crate::console::jit::target::{Address, Byte, Read, Register, Target, Test, Value};

impl<T: Target> Translator<'_, T> {
    pub(super) fn control(&mut self, site: Site) -> Option<bool> {
        let (op, target) = (site.instruction.op, site.operand);
        match op {
            Op::Bra => self.branch(site)?,
            Op::Jmp if site.instruction.mode == Mode::Ind => self.jump_indirect(site)?,
            Op::Jsr if self.returns_at_once(site) => {
                self.call_and_return(site);
                return Some(true);
            }
            Op::Jmp | Op::Jsr if target & SELECT != 0 || ram_code::ADDRESSES.contains(&target) => {
                if self.locate(target).is_none_or(|at| at <= self.at) {
                    self.check_limit();
                }
                if op == Op::Jsr {
                    self.push_return_address(site);
                }
                self.jump(target);
            }
            Op::Rts => self.return_from_subroutine(),
            Op::Pha | Op::Php => self.push(site),
            Op::Pla | Op::Plp => self.pull(site),
            _ => return None,
        }
        Some(!matches!(op, Op::Jmp | Op::Jsr | Op::Rts))
    }

    fn check_limit(&mut self) {
        let bail = self.bail();
        self.code.expect_time(bail);
    }

    /// Where a branch goes, if that is in this unit, and the cycles that taking it adds.
    pub(super) fn branch_target(&self, site: Site) -> Option<(usize, i32)> {
        let target = site.next.checked_add_signed((site.operand as i8).into())?;
        self.unit()
            .contains(&target)
            .then_some((target, 1 + i32::from((target ^ site.next) > 0xff)))
    }

    fn branch(&mut self, site: Site) -> Option<()> {
        let (target, penalty) = self.branch_target(site)?;
        if target <= self.at {
            self.check_limit();
        }
        // The counter is paid as if the branch were taken, which is then owed back if it is not.
        self.arrive_at(target, penalty);
        let (flag, wanted) = condition(site.opcode);
        self.code.branch(flag, wanted, self.labels[target]);
        Some(())
    }

    fn jump(&mut self, target: u16) {
        if let Some(at) = self.locate(target) {
            self.arrive_at(at, 0);
            self.code.set_pc_high(target);
            self.code.jump(self.labels[at]);
        } else if ram_code::ADDRESSES.contains(&target) {
            self.jump_into_ram(target);
        } else {
            self.code.address(Address::Fixed(target));
            self.dispatch();
        }
    }

    /// Jumps to the cartridge address that has been computed.
    fn dispatch(&mut self) {
        self.pay_down_to(0);
        let bank = self.only_bank();
        self.code.dispatch(&self.entries, bank);
    }

    fn jump_indirect(&mut self, site: Site) -> Option<()> {
        (Device::at(site.operand) == Device::Ram && site.operand & 0xff != 0xff).then_some(())?;
        self.jump_through(byte(ram(site.operand)));
        Some(())
    }

    /// Jumps to the cartridge address in two bytes of RAM.
    pub(super) fn jump_through(&mut self, pointer: Byte) {
        self.check_limit();
        let bail = self.bail();
        self.code.address(Address::Word(pointer));
        self.code.expect_cartridge(bail);
        self.dispatch();
    }

    fn push_return_address(&mut self, site: Site) {
        let bail = self.bail();
        self.code.expect_stack_in_ram(1, 2, bail);
        self.code.store_pc(0, ((site.next - 1) % BANK) as u16);
        self.code.move_stack(-2);
    }

    /// Games call an RTS to spend twelve cycles.
    fn returns_at_once(&self, call: Site) -> bool {
        let first = self.target(call).and_then(|at| self.site(at));
        first.is_some_and(|first| first.instruction.op == Op::Rts)
    }

    fn call_and_return(&mut self, site: Site) {
        let bail = self.bail();
        // RTS also reads the byte below the two that are pushed.
        self.code.expect_stack_in_ram(2, 3, bail);
        self.code.store_pc(1, ((site.next - 1) % BANK) as u16);
        // It takes as long as JSR.
        self.owed += site.cost();
    }

    fn return_from_subroutine(&mut self) {
        self.check_limit();
        let bail = self.bail();
        self.code.expect_stack_in_ram(0, 3, bail);
        self.code.address(Address::Word(Byte(1, Some(Register::Stack))));
        // RTS reads the byte at the pulled address.
        self.expect_rom(1, bail);
        self.code.move_stack(2);
        self.code.address(Address::Indexed(Register::Address, 1));
        self.dispatch();
    }

    fn push(&mut self, site: Site) {
        let done = self.label();
        let write = move |translator: &mut Self, source: Register| {
            let slowly = translator.detour(done, move |translator| translator.write_slowly(source));
            translator.code.expect(Register::Address, Test::AtLeast(0x80), slowly);
            translator.code.store(Byte(-0x80, Some(Register::Address)), source);
        };
        self.code.copy(Register::Address, byte(S));
        if site.instruction.op == Op::Pha {
            write(self, Register::A);
        } else {
            let general = self.detour(done, move |translator| {
                translator.code.gather_status();
                write(translator, Register::Stack);
            });
            // Games point the stack at a missile or the ball, because the Z flag is pushed as the
            // bit that enables them. Most such pushes leave it as it is.
            self.code.expect_idle_push(general);
        }
        self.place(done);
        self.code.move_stack(-1);
    }

    fn pull(&mut self, site: Site) {
        let (bail, done) = (self.bail(), self.label());
        // Games also pull from the TIA, to move the stack back after a push there. While drawing is
        // lazy, the unused read before the pull has no effect.
        let from_tia = self.detour(done, move |Translator { code, owed, .. }| {
            code.copy(Register::Address, byte(S));
            code.expect(Register::Address, Test::Below(0x7f), bail);
            code.address(Address::Indexed(Register::Address, 1));
            let noise = Value::Constant(site.opcode);
            code.call_read(Read { reader: runtime::read, owed: *owed, penalty: None, noise }, bail);
            code.copy(Register::Nz, Register::Operand);
        });
        self.code.expect_stack_in_ram(0, 2, from_tia);
        self.code.copy(Register::Nz, Byte(1, Some(Register::Stack)));
        self.place(done);
        self.code.move_stack(1);
        if site.instruction.op == Op::Pla {
            self.code.copy(Register::A, Register::Nz);
        } else {
            self.code.scatter_status();
        }
    }
}
