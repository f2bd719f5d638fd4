//! Addresses, RAM, ROM and the stack on x86-64.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Label, R15, RCX, RDX, RSI, X64, number};
use crate::console::cartridge::SELECT;
use crate::console::jit::layout::{PAGES, PC_HIGH, S};
use crate::console::jit::runtime;
use crate::console::jit::target::{Address, Byte, Memory, Penalty, Read, Register, Value};

impl X64 {
    fn add_penalty(&mut self, counter: u8, Penalty { low, index }: Penalty) {
        if let Value::Constant(low) = low {
            asm!(self; lea ecx, [Rq(number(index)) + low.into()]);
        } else {
            self.load(RCX, low);
            asm!(self; add ecx, Rd(number(index)));
        }
        asm!(self; shr ecx, 8; add Rq(counter), rcx);
    }
}

impl Memory for X64 {
    fn store(&mut self, Byte(at, index): Byte, value: impl Into<Value>) {
        let value = value.into();
        if let (Value::Constant(constant), None) = (value, index) {
            return asm!(self; mov BYTE [BYTE rbx + at], constant as i8);
        }
        let source = self.in_register(value);
        match index {
            None => asm!(self; mov [BYTE rbx + at], Rb(source)),
            Some(index) => asm!(self; mov [BYTE rbx + Rq(number(index)) + at], Rb(source)),
        }
    }

    fn address(&mut self, address: Address) {
        match address {
            Address::Fixed(address) => asm!(self; mov esi, address.into()),
            Address::Indexed(Register::Address, 1) => asm!(self; add esi, 1),
            Address::Indexed(index, base) => asm!(self; lea esi, [Rq(number(index)) + base.into()]),
            Address::ZeroPage(index, base) => {
                asm!(self; lea esi, [Rq(number(index)) + base.into()]; and esi, 0xff)
            }
            // A load of both bytes at once would have to wait for their stores.
            Address::Word(Byte(at, index)) => {
                self.load(RSI, Byte(at + 1, index).into());
                self.load(RCX, Byte(at, index).into());
                asm!(self; shl esi, 8; or esi, ecx);
            }
            Address::PointerAtX(base, otherwise) => asm!(self
                ; lea esi, [Rq(number(Register::X)) + (i32::from(base) + 0x80)]
                ; and esi, 0xff
                ; cmp esi, 0x7e
                ; ja =>otherwise
                ; movzx ecx, BYTE [rbx + rsi]
                ; movzx esi, BYTE [BYTE rbx + rsi + 1]
                ; shl esi, 8
                ; or esi, ecx
            ),
            Address::PointerPlusY(at) => {
                asm!(self; movzx esi, WORD [BYTE rbx + at]; add esi, Rd(number(Register::Y)))
            }
            Address::PointerPlusYInPage(at, crossing) => asm!(self
                ; movzx esi, WORD [BYTE rbx + at]
                ; add sil, Rb(number(Register::Y))
                ; jc =>crossing
            ),
            Address::NextPage => asm!(self; add esi, 0x100),
        }
    }

    fn expect_ram(&mut self, otherwise: Label) {
        asm!(self; mov ecx, esi; and ecx, 0x1280; cmp ecx, 0x80; jne =>otherwise; and esi, 0x7f);
    }

    fn expect_cartridge(&mut self, otherwise: Label) {
        asm!(self; test esi, SELECT.into(); jz =>otherwise);
    }

    fn expect_rom(&mut self, first: u16, count: u16, otherwise: Label) {
        asm!(self
            ; lea ecx, [rsi + -i32::from(first)]
            ; and ecx, 0x1fff
            ; cmp ecx, count.into()
            ; jae =>otherwise
        );
    }

    fn locate(&mut self, bank: Option<u16>) {
        match bank {
            Some(0) => asm!(self; and esi, 0xfff),
            Some(bank) => asm!(self; and esi, 0xfff; or esi, bank.into()),
            None => asm!(self
                ; mov ecx, esi
                ; shr ecx, 10
                ; and ecx, 15
                ; movzx ecx, WORD [rbx + rcx * 2 + PAGES]
                ; and esi, 0xfff
                ; or esi, ecx
            ),
        }
    }

    fn map_bank(&mut self, bank: u16) {
        asm!(self; mov rax, QWORD i64::from(bank) * 0x0001_0001_0001_0001);
        for offset in [0, 8, 16, 24] {
            asm!(self; mov [rbx + (PAGES + offset)], rax);
        }
    }

    fn load_rom(&mut self, into: Register, offset: u16, index: Register) {
        asm!(self; movzx Rd(number(into)), BYTE [r11 + Rq(number(index)) + offset.into()]);
    }

    fn pay_penalty(&mut self, penalty: Penalty) {
        self.add_penalty(R15, penalty);
    }

    fn call_read(&mut self, Read { reader, owed, penalty, noise }: Read, refused: Label) {
        asm!(self; lea rdx, [r15 + owed]);
        penalty.inspect(|&penalty| self.add_penalty(RDX, penalty));
        self.load(RCX, noise);
        self.call(reader as _);
        asm!(self; test eax, eax; js =>refused);
    }

    fn call_write(&mut self, source: Register, owed: i32, refused: Label) {
        asm!(self; mov edx, Rd(number(source)); lea rcx, [r15 + owed]);
        self.call(runtime::write as _);
        asm!(self; test rax, rax; jz =>refused; lea r15, [rax + -owed]);
    }

    fn expect_stack_in_ram(&mut self, below: u8, count: u8, otherwise: Label) {
        asm!(self
            ; movzx edx, BYTE [BYTE rbx + S]
            ; sub edx, 0x80 + i32::from(below)
            ; cmp edx, 0x80 - i32::from(count)
            ; ja =>otherwise
        );
    }

    fn store_pc(&mut self, above: i8, pc: u16) {
        asm!(self; mov eax, [rbx + PC_HIGH]; or eax, pc.into(); mov [BYTE rbx + rdx + above], ax);
    }

    fn move_stack(&mut self, by: i8) {
        asm!(self; add BYTE [BYTE rbx + S], by);
    }
}
