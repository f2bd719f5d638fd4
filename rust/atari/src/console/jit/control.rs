//! Translated branches, jumps and stack operations.

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi};

use super::layout::{A, CYCLE, DECIMAL, INTERRUPT, OVERFLOW, PC_HIGH, RDX, S, ram};
use super::{Site, Translator, runtime};
use crate::console::board::Device;
use crate::console::cartridge::{BANK, SELECT};
use crate::console::cpu::opcodes::{Flag, Mode, Op, condition};

/// The flags that are kept in a byte of memory each, with their bits in P.
const FLAG_BYTES: [(i8, i8); 3] = [(INTERRUPT, 2), (DECIMAL, 3), (OVERFLOW, 6)];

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
                self.jump(target);
            }
            Op::Rts => self.return_from_subroutine(),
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
        // The counter is paid as if the branch were taken, which is then owed back if it is not.
        self.pay_down_to(-penalty * CYCLE);
        let (flag, wanted) = condition(site.opcode);
        match flag {
            Flag::Negative => asm!(self; test ebp, 0x8080),
            Flag::Zero => asm!(self; test bpl, bpl),
            Flag::Carry => asm!(self; test r10d, r10d),
            Flag::Overflow => asm!(self; cmp BYTE [BYTE rbx + OVERFLOW], 0),
        }
        if wanted == (flag == Flag::Zero) {
            asm!(self; jz =>self.labels[target]);
        } else {
            asm!(self; jnz =>self.labels[target]);
        }
        Some(())
    }

    fn jump(&mut self, target: u16) {
        if let Some(at) = self.locate(target) {
            self.pay_down_to(0);
            asm!(self; mov DWORD [rbx + PC_HIGH], i32::from(target & 0xf000); jmp =>self.labels[at]);
        } else {
            asm!(self; mov esi, i32::from(target));
            self.dispatch();
        }
    }

    /// Jumps to the cartridge address in `esi`, through its `Entry`.
    fn dispatch(&mut self) {
        self.pay_down_to(0);
        asm!(self; mov ecx, esi; and ecx, 0xf000; mov [rbx + PC_HIGH], ecx);
        self.locate_dynamically();
        asm!(self
            ; mov rax, QWORD self.entries.as_ptr() as i64
            ; movsxd rcx, DWORD [rax + rsi * 8 + 4]
            ; sub r15, rcx
            ; mov eax, [rax + rsi * 8]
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
        self.load_word(RDX, ram(site.operand).into());
        asm!(self; test esi, i32::from(SELECT); jz =>bail);
        self.dispatch();
        Some(())
    }

    /// Puts in `edx` the RAM index of the lowest of `count` stack bytes, which starts `below` S.
    fn expect_stack_in_ram(&mut self, below: i32, count: i32, otherwise: DynamicLabel) {
        asm!(self
            ; movzx edx, BYTE [BYTE rbx + S]
            ; sub edx, 0x80 + below
            ; cmp edx, 0x80 - count
            ; ja =>otherwise
        );
    }

    fn push_return_address(&mut self, site: Site) {
        let bail = self.bail();
        self.expect_stack_in_ram(1, 2, bail);
        asm!(self
            ; mov eax, [rbx + PC_HIGH]
            ; or eax, ((site.next - 1) % BANK) as i32
            ; mov [rbx + rdx], ax
            ; sub BYTE [BYTE rbx + S], 2
        );
    }

    fn return_from_subroutine(&mut self) {
        self.check_budget();
        let bail = self.bail();
        self.expect_stack_in_ram(0, 3, bail);
        self.load_word(RDX, 1);
        // RTS reads the byte at the pulled address.
        self.expect_rom(1, bail);
        asm!(self; add BYTE [BYTE rbx + S], 2; add esi, 1);
        self.dispatch();
    }

    fn push(&mut self, site: Site) {
        let done = self.code.new_dynamic_label();
        let write = move |translator: &mut Self, source: u8| {
            let slowly = translator.detour(done, move |translator| translator.write_slowly(source));
            asm!(translator; test sil, sil; jns =>slowly; mov [rbx + rsi - 0x80], Rb(source));
        };
        asm!(self; movzx esi, BYTE [BYTE rbx + S]);
        if site.instruction.op == Op::Pha {
            write(self, A);
        } else {
            let general = self.detour(done, move |translator| {
                let status = translator.gather_status();
                write(translator, status);
            });
            self.expect_idle_push(general);
        }
        asm!(self; =>done; sub BYTE [BYTE rbx + S], 1);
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
            ; or edx, r10d
        );
        for (flag, bit) in FLAG_BYTES {
            asm!(self; movzx eax, BYTE [BYTE rbx + flag]; shl eax, bit; or edx, eax);
        }
        RDX
    }

    fn pull(&mut self, site: Site) {
        let (bail, done) = (self.bail(), self.code.new_dynamic_label());
        // Games also pull from the TIA, to move the stack back after a push there. While drawing is
        // lazy, the unused read before the pull has no effect.
        let from_tia = self.detour(done, move |translator| {
            translator.expect_lazy(bail);
            asm!(translator
                ; movzx esi, BYTE [BYTE rbx + S]
                ; add esi, 1
                ; cmp esi, 0x80
                ; jae =>bail
                ; lea rdx, [r15 + translator.owed]
                ; mov ecx, i32::from(site.opcode)
            );
            translator.call(runtime::read_tia as _);
            asm!(translator; test eax, eax; js =>bail; mov ebp, eax);
        });
        self.expect_stack_in_ram(0, 2, from_tia);
        asm!(self; movzx ebp, BYTE [rbx + rdx + 1]; =>done; add BYTE [BYTE rbx + S], 1);
        if site.instruction.op == Op::Pla {
            return asm!(self; mov Rd(A), ebp);
        }
        for (flag, bit) in FLAG_BYTES {
            asm!(self; bt ebp, bit; setc BYTE [BYTE rbx + flag]);
        }
        asm!(self; mov r10d, ebp; and r10d, 1);
        // N goes to the high byte, and the low byte is zero exactly if Z is set.
        asm!(self; mov eax, ebp; not eax; and eax, 2; shl ebp, 8; or ebp, eax);
    }
}
