//! Addresses, RAM, ROM and the stack on AArch64.

use dynasmrt::{DynasmApi, DynasmLabelApi};

use super::{Aarch64, COUNTER, Label, far, number};
use crate::console::cartridge::SELECT;
use crate::console::jit::layout::{PAGES, PC_HIGH, S};
use crate::console::jit::runtime;
use crate::console::jit::target::{Address, Byte, Memory, Penalty, Read, Register, Value};

impl Aarch64 {
    fn add_penalty(&mut self, to: u8, Penalty { low, index }: Penalty) {
        self.load(9, low);
        asm!(self; add w9, w9, W(number(index)); add X(to), X(to), x9, lsr 8);
    }
}

impl Memory for Aarch64 {
    fn store(&mut self, Byte(at, index): Byte, value: impl Into<Value>) {
        let source = self.in_register(value.into(), 9);
        match index {
            None => asm!(self; sturb W(source), [ram, at.into()]),
            Some(index) => {
                asm!(self; add x11, ram, X(number(index)); sturb W(source), [x11, at.into()])
            }
        }
    }

    fn address(&mut self, address: Address) {
        let (x, y) = (number(Register::X), number(Register::Y));
        match address {
            Address::Fixed(address) => self.constant(1, address.into()),
            Address::Indexed(index, base) => self.add(1, number(index), base.into()),
            Address::ZeroPage(index, base) => {
                asm!(self; add w1, WSP(number(index)), base.into(); and w1, w1, 0xff)
            }
            // A load of both bytes at once would have to wait for their stores.
            Address::Word(Byte(at, index)) => {
                self.load(1, Byte(at + 1, index).into());
                self.load(9, Byte(at, index).into());
                asm!(self; orr w1, w9, w1, lsl 8);
            }
            Address::PointerAtX(base, otherwise) => asm!(self
                ; add w1, WSP(x), u32::from(base) + 0x80
                ; and w1, w1, 0xff
                ; cmp w1, 0x7e
                ; b.hi =>otherwise
                ; ldrh w1, [ram, x1]
            ),
            Address::PointerPlusY(at) => asm!(self; ldurh w9, [ram, at.into()]; add w1, w9, W(y)),
            Address::PointerPlusYInPage(at, crossing) => asm!(self
                ; ldurh w9, [ram, at.into()]
                ; add w1, w9, W(y)
                // The low byte has wrapped if it is now below Y.
                ; cmp WSP(y), w1, uxtb
                ; b.hi =>crossing
            ),
            Address::NextPage => {}
        }
    }

    fn expect_ram(&mut self, otherwise: Label) {
        self.mask(9, 1, 0x1280);
        asm!(self; cmp w9, 0x80; b.ne =>otherwise; and w1, w1, 0x7f);
    }

    fn expect_cartridge(&mut self, otherwise: Label) {
        asm!(self; tst w1, SELECT.into(); b.eq =>otherwise);
    }

    fn expect_rom(&mut self, first: u16, count: u16, otherwise: Label) {
        self.add(3, 1, -i32::from(first));
        asm!(self; and w3, w3, 0x1fff; cmp w3, u32::from(count - 1); b.hi =>otherwise);
    }

    fn locate(&mut self, bank: Option<u16>) {
        if let Some(bank) = bank {
            asm!(self; and w1, w1, 0xfff);
            return self.add(1, 1, bank.into());
        }
        asm!(self
            ; ubfx w9, w1, 10, 4
            ; add x9, board, x9, lsl 1
            ; ldrh w9, [x9, far(PAGES)]
            ; and w1, w1, 0xfff
            ; orr w1, w1, w9
        );
    }

    fn map_bank(&mut self, bank: u16) {
        self.constant(9, u64::from(bank) * 0x0001_0001_0001_0001);
        asm!(self; add x10, board, far(PAGES); stp x9, x9, [x10]; stp x9, x9, [x10, 16]);
    }

    fn load_rom(&mut self, into: Register, offset: u16, index: Register) {
        let (into, index) = (number(into), number(index));
        if offset == 0 {
            return asm!(self; ldrb W(into), [image, X(index)]);
        }
        asm!(self; add x9, image, X(index));
        self.add(9, 9, i32::from(offset & 0xf000));
        asm!(self; ldrb W(into), [x9, u32::from(offset & 0xfff)]);
    }

    fn pay_penalty(&mut self, penalty: Penalty) {
        self.add_penalty(COUNTER, penalty);
    }

    fn call_read(&mut self, Read { reader, owed, penalty, noise }: Read, refused: Label) {
        self.add(2, COUNTER, owed);
        penalty.inspect(|&penalty| self.add_penalty(2, penalty));
        self.load(3, noise);
        self.call(reader as _);
        // This also clears the upper half of `x0`, which the function may leave as it likes.
        asm!(self; adds w0, w0, 0; b.mi =>refused);
    }

    fn call_write(&mut self, source: Register, owed: i32, refused: Label) {
        self.load(2, source.into());
        self.add(3, COUNTER, owed);
        self.call(runtime::write as _);
        asm!(self; cbz x0, =>refused);
        self.add(COUNTER, 0, -owed);
    }

    fn expect_stack_in_ram(&mut self, below: u8, count: u8, otherwise: Label) {
        asm!(self
            ; ldurb w2, [ram, i32::from(S)]
            ; sub w2, w2, 0x80 + u32::from(below)
            ; cmp w2, 0x80 - u32::from(count)
            ; b.hi =>otherwise
        );
    }

    fn store_pc(&mut self, above: i8, pc: u16) {
        self.add(2, 2, above.into());
        asm!(self; ldr w9, [board, far(PC_HIGH)]; add w9, w9, pc.into(); strh w9, [ram, x2]);
    }

    fn move_stack(&mut self, by: i8) {
        asm!(self; ldurb w9, [ram, i32::from(S)]);
        self.add(9, 9, by.into());
        asm!(self; sturb w9, [ram, i32::from(S)]);
    }
}
