//! Translated branches, jumps and stack operations.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::memory::ram;
use super::{A, CARRY, CYCLE, DECIMAL, INTERRUPT, OVERFLOW, PC_HIGH, RAM, S, Site, Translator};
use crate::console::board::Device;
use crate::console::cartridge::{BANK, SELECT};
use crate::console::cpu::opcodes::{Flag, Mode, Op, condition};

const EDX: u8 = 2;
/// The flags that are kept a byte each, with their bits in P.
const FLAG_BYTES: [(i32, i8); 4] = [(CARRY, 0), (INTERRUPT, 2), (DECIMAL, 3), (OVERFLOW, 6)];

impl Translator<'_> {
    pub(super) fn control(&mut self, site: Site) -> Option<bool> {
        let (op, target) = (site.instruction.op, site.operand);
        match op {
            Op::Bra => self.branch(site)?,
            Op::Jmp if site.instruction.mode == Mode::Ind => self.jump_indirect(site)?,
            Op::Jmp | Op::Jsr if target & SELECT != 0 => {
                self.check_budget();
                if op == Op::Jsr {
                    self.push_return_address(site);
                }
                asm!(self; add r15, site.cost());
                self.jump(target);
            }
            Op::Rts => self.return_from_subroutine(site),
            Op::Pha | Op::Php => self.push(site),
            Op::Pla | Op::Plp => self.pull(site),
            _ => return None,
        }
        Some(!matches!(op, Op::Jmp | Op::Jsr | Op::Rts))
    }

    fn check_budget(&mut self) {
        let bail = self.bail();
        asm!(self; test r15w, r15w; js =>bail);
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
            self.check_budget();
        }
        asm!(self; add r15, site.cost() + penalty * CYCLE);
        let (flag, wanted) = condition(site.opcode);
        match flag {
            Flag::Negative => asm!(self; test ebp, 0x8080),
            Flag::Zero => asm!(self; test bpl, bpl),
            Flag::Carry => asm!(self; cmp BYTE [rbx + CARRY], 0),
            Flag::Overflow => asm!(self; cmp BYTE [rbx + OVERFLOW], 0),
        }
        if wanted == (flag == Flag::Zero) {
            asm!(self; jz =>self.labels[target]);
        } else {
            asm!(self; jnz =>self.labels[target]);
        }
        asm!(self; sub r15, penalty * CYCLE);
        Some(())
    }

    fn jump(&mut self, target: u16) {
        asm!(self; mov esi, i32::from(target));
        match self.locate(target) {
            Some(at) => asm!(self; and esi, 0xf000; mov [rbx + PC_HIGH], si; jmp =>self.labels[at]),
            None => self.dispatch(),
        }
    }

    /// Jumps to the cartridge address in `esi`.
    fn dispatch(&mut self) {
        asm!(self; mov ecx, esi; and ecx, 0xf000; mov [rbx + PC_HIGH], cx);
        self.locate_dynamically();
        asm!(self
            ; mov rax, QWORD self.entries
            ; mov eax, [rax + rsi * 4]
            ; lea rcx, [=>self.start]
            ; add rax, rcx
            ; jmp rax
        );
    }

    /// Puts the two bytes at the RAM index in a register, plus `offset`, in `esi`. They were
    /// probably just written one by one, and a load of both at once would have to wait for that.
    fn load_word(&mut self, index: u8, offset: i32) {
        asm!(self
            ; movzx esi, BYTE [rbx + Rq(index) + offset + 1]
            ; movzx ecx, BYTE [rbx + Rq(index) + offset]
            ; shl esi, 8
            ; or esi, ecx
        );
    }

    fn jump_indirect(&mut self, site: Site) -> Option<()> {
        (Device::at(site.operand) == Device::Ram && site.operand & 0xff != 0xff).then_some(())?;
        self.check_budget();
        let bail = self.bail();
        asm!(self; xor edx, edx);
        self.load_word(EDX, ram(site.operand));
        asm!(self; test esi, i32::from(SELECT); jz =>bail; add r15, site.cost());
        self.dispatch();
        Some(())
    }

    /// Puts in `edx` the RAM index of the lowest of `count` stack bytes, which starts `below` S.
    fn expect_stack_in_ram(&mut self, below: i32, count: i32) {
        let bail = self.bail();
        asm!(self
            ; movzx edx, BYTE [rbx + S]
            ; sub edx, 0x80 + below
            ; cmp edx, 0x80 - count
            ; ja =>bail
        );
    }

    fn push_return_address(&mut self, site: Site) {
        self.expect_stack_in_ram(1, 2);
        asm!(self
            ; movzx eax, WORD [rbx + PC_HIGH]
            ; or eax, ((site.next - 1) % BANK) as i32
            ; mov [rbx + rdx + RAM], ax
            ; sub BYTE [rbx + S], 2
        );
    }

    fn return_from_subroutine(&mut self, site: Site) {
        self.check_budget();
        self.expect_stack_in_ram(0, 3);
        self.load_word(EDX, RAM + 1);
        let bail = self.bail();
        // RTS reads the byte at the pulled address.
        self.expect_rom(1, bail);
        asm!(self; add BYTE [rbx + S], 2; add r15, site.cost(); add esi, 1);
        self.dispatch();
    }

    fn push(&mut self, site: Site) {
        let source = if site.instruction.op == Op::Pha { A } else { self.gather_status() };
        let (bail, done) = (self.bail(), self.code.new_dynamic_label());
        // Games point the stack at the TIA, to enable a missile in three cycles.
        let slowly = self.aside(move |translator| {
            translator.write_slowly(site, source, bail);
            asm!(translator; jmp =>done);
        });
        asm!(self
            ; movzx esi, BYTE [rbx + S]
            ; test sil, sil
            ; jns =>slowly
            ; mov [rbx + rsi + RAM - 0x80], Rb(source)
            ; add r15, site.cost()
            ; =>done
            ; sub BYTE [rbx + S], 1
        );
    }

    /// Puts P in a register, and returns which.
    fn gather_status(&mut self) -> u8 {
        asm!(self
            ; xor eax, eax
            ; xor ecx, ecx
            ; test bpl, bpl
            ; setz al
            ; test ebp, 0x8080
            ; setnz cl
            ; shl ecx, 7
            ; lea edx, [rcx + rax * 2 + 0x30]
        );
        for (flag, bit) in FLAG_BYTES {
            asm!(self; movzx eax, BYTE [rbx + flag]; shl eax, bit; or edx, eax);
        }
        EDX
    }

    fn pull(&mut self, site: Site) {
        self.expect_stack_in_ram(0, 2);
        asm!(self
            ; movzx ebp, BYTE [rbx + rdx + RAM + 1]
            ; add BYTE [rbx + S], 1
            ; add r15, site.cost()
        );
        if site.instruction.op == Op::Pla {
            return asm!(self; mov Rd(A), ebp);
        }
        for (flag, bit) in FLAG_BYTES {
            asm!(self; bt ebp, bit; setc BYTE [rbx + flag]);
        }
        // N goes to the high byte, and the low byte is zero exactly if Z is set.
        asm!(self; mov eax, ebp; not eax; and eax, 2; shl ebp, 8; or ebp, eax);
    }
}
