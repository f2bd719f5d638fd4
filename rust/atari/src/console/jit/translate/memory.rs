//! Translated reads and writes. What an operand most likely names is reached in place, behind a
//! check, and everything else through the runtime.

use super::{Label, Site, Translator};
use crate::console::board::Device;
use crate::console::cartridge::{BANK, Banking, SELECT};
use crate::console::cpu::opcodes::{Access, Instruction, Mode};
use crate::console::jit::layout::{byte, ram};
use crate::console::jit::runtime;
use crate::console::jit::target::{Address, Byte, Penalty, Read, Register, Target, Test, Value};
use crate::console::tia::registers::{NUSIZ0, RESMP0, VBLANK};

fn index(mode: Mode) -> Register {
    if matches!(mode, Mode::Zpx | Mode::Abx | Mode::Izx) { Register::X } else { Register::Y }
}

fn is_indexed(mode: Mode) -> bool {
    matches!(mode, Mode::Zpx | Mode::Zpy | Mode::Abx | Mode::Aby)
}

fn indexes_objects(site: Site) -> bool {
    is_indexed(site.instruction.mode) && (NUSIZ0.into()..=RESMP0.into()).contains(&site.operand)
}

/// The lowest index that takes an operand into the next page.
fn to_page_end(site: Site) -> usize {
    0x100 - usize::from(site.operand & 0xff)
}

/// `None` if a read's index cannot cross a page.
fn penalty(site: Site) -> Option<Penalty> {
    let low = match site.instruction.mode {
        Mode::Abx | Mode::Aby if site.operand as u8 != 0 => Value::Constant(site.operand as u8),
        Mode::Izy => byte(ram(site.operand)).into(),
        _ => return None,
    };
    Some(Penalty { low, index: index(site.instruction.mode) })
}

impl<T: Target> Translator<'_, T> {
    /// Whether translated code would leave at this instruction's access in any case.
    pub(super) fn is_interpreted(&self, site: Site) -> bool {
        let Instruction { mode, access, .. } = site.instruction;
        match (mode, access) {
            // The pointer must be in RAM.
            (Mode::Izy, _) => !(0x80..0xff).contains(&site.operand),
            (Mode::Abs, Access::Read | Access::Write) => {
                runtime::switches_banks(self.rom.banking, site.operand)
                    && self.next_bank(site).is_none()
            }
            _ => false,
        }
    }

    /// If this instruction switches the whole 4 KB bank, the new bank's place in the image.
    pub(super) fn next_bank(&self, site: Site) -> Option<usize> {
        let (Instruction { mode, access, .. }, banking) = (site.instruction, self.rom.banking);
        let is_simple = mode == Mode::Abs
            && matches!(access, Access::Read | Access::Write)
            && !matches!(banking, Banking::E0 | Banking::Dpc)
            && runtime::switches_banks(banking, site.operand);
        is_simple.then(|| usize::from((site.operand & 0xfff) - banking.hotspots().start) * BANK)
    }

    fn address(&mut self, site: Site) {
        let (mode, base) = (site.instruction.mode, site.operand);
        let address = match mode {
            Mode::Zpx | Mode::Zpy => Address::ZeroPage(index(mode), base as u8),
            Mode::Abx | Mode::Aby => Address::Indexed(index(mode), base),
            Mode::Izy => Address::PointerPlusY(ram(base)),
            Mode::Izx => Address::PointerAtX(base as u8, self.bail()),
            _ => Address::Fixed(base),
        };
        self.code.address(address);
    }

    /// Finds the operand in RAM, or jumps if it may be elsewhere.
    pub(super) fn expect_ram(
        &mut self,
        site: Site,
        otherwise: impl FnOnce(&mut Self) -> Label,
    ) -> Byte {
        let (mode, starts_in_ram) =
            (site.instruction.mode, Device::at(site.operand) == Device::Ram);
        if site.is_direct() && starts_in_ram {
            return byte(ram(site.operand));
        }
        let otherwise = otherwise(self);
        if is_indexed(mode) && starts_in_ram {
            self.code.expect(index(mode), Test::Below(to_page_end(site) as u8), otherwise);
            return Byte(ram(site.operand), Some(index(mode)));
        }
        self.address(site);
        self.code.expect_ram(otherwise);
        Byte(0, Some(Register::Address))
    }

    /// Jumps unless the computed address, and the `spare` after it, are plain ROM.
    pub(super) fn expect_rom(&mut self, spare: u16, otherwise: Label) {
        let plain = &self.rom.plain;
        self.code.expect_rom(SELECT + plain.start, plain.len() as u16 - spare, otherwise);
    }

    /// Where the present bank starts in the image, if it fills the cartridge's whole space.
    pub(super) fn only_bank(&self) -> Option<u16> {
        let divided = matches!(self.rom.banking, Banking::E0 | Banking::Fe);
        (!divided && !self.in_ram).then_some((self.at - self.at % BANK) as u16)
    }

    /// Reads the computed address, or jumps if that is not plain ROM.
    pub(super) fn load_rom(&mut self, into: Register, otherwise: Label) {
        self.expect_rom(0, otherwise);
        if let Some(bank) = self.only_bank() {
            self.code.load_rom(into, bank + self.rom.plain.start, Register::RomIndex);
        } else {
            self.code.locate(None);
            self.code.load_rom(into, 0, Register::Address);
        }
    }

    fn pay_penalty(&mut self, site: Site) {
        if let Some(penalty) = penalty(site) {
            self.code.pay_penalty(penalty);
        }
    }

    fn read_slowly(&mut self, site: Site, into: Register) {
        self.address(site);
        let noise = match site.instruction.mode {
            Mode::Izy => byte(ram(site.operand) + 1).into(),
            Mode::Izx => Value::Page,
            Mode::Abs | Mode::Abx | Mode::Aby => Value::Constant((site.operand >> 8) as u8),
            _ => Value::Constant(site.operand as u8),
        };
        let reader = if site.is_direct() { runtime::reader(site.operand) } else { runtime::read };
        let bail = self.bail();
        self.code.call_read(Read { reader, owed: self.owed, penalty: penalty(site), noise }, bail);
        self.pay_penalty(site);
        if into != Register::Operand {
            self.code.copy(into, Register::Operand);
        }
    }

    /// Where in the image the operand is, and how many bytes of plain ROM this unit has from there.
    fn table(&self, site: Site) -> Option<(usize, usize)> {
        let at = self.locate(site.operand).filter(|&at| self.is_plain(at))?;
        let plain_end = at - at % BANK + usize::from(self.rom.plain.end);
        Some((at, plain_end.min(self.unit().end) - at))
    }

    /// Puts the operand in a register.
    pub(super) fn read(&mut self, site: Site, into: Register) {
        if self.in_ram {
            return self.read_in_ram_code(site, into);
        }
        let (mode, device) = (site.instruction.mode, Device::at(site.operand));
        let done = self.label();
        let slowly = move |translator: &mut Self| {
            translator.detour(done, move |translator| translator.read_slowly(site, into))
        };
        // A hotspot gives the new bank's byte.
        let hotspot = self.next_bank(site).map(|bank| (bank + usize::from(site.operand) % BANK, 1));
        match (mode, hotspot.or_else(|| self.table(site))) {
            (Mode::Imm, _) => self.code.copy(into, Value::Constant(site.operand as u8)),
            (Mode::Abs, Some((at, _))) => self.code.copy(into, Value::Constant(self.rom.image[at])),
            (Mode::Abx | Mode::Aby, Some((at, length))) => {
                if length < 0x100 {
                    let slowly = slowly(self);
                    self.code.expect(index(mode), Test::Below(length as u8), slowly);
                }
                self.code.load_rom(into, at as u16, index(mode));
                if to_page_end(site) < length.min(0x100) {
                    let crossing = self.detour(done, |translator| translator.code.pay(1));
                    self.code.expect(index(mode), Test::Below(to_page_end(site) as u8), crossing);
                }
            }
            (Mode::Izy, _) => {
                let slowly = slowly(self);
                let crossing = self.detour(done, move |translator| {
                    translator.code.address(Address::NextPage);
                    translator.load_rom(into, slowly);
                    translator.code.pay(1);
                });
                self.code.address(Address::PointerPlusYInPage(ram(site.operand), crossing));
                self.load_rom(into, slowly);
            }
            _ if mode == Mode::Izx || device == Device::Cartridge => {
                let slowly = slowly(self);
                self.address(site);
                self.load_rom(into, slowly);
                self.pay_penalty(site);
            }
            _ if site.is_direct() && device != Device::Ram => self.read_slowly(site, into),
            _ => {
                let byte = self.expect_ram(site, slowly);
                self.code.copy(into, byte);
                // From a start in RAM, only indices that stay in the page come this way.
                if device != Device::Ram {
                    self.pay_penalty(site);
                }
            }
        }
        self.place(done);
    }

    /// Writes a register to the computed address through the runtime.
    pub(super) fn write_slowly(&mut self, source: Register) {
        let bail = self.bail();
        self.code.call_write(source, self.owed, bail);
    }

    pub(super) fn write(&mut self, site: Site, source: Register) {
        if self.in_ram {
            return self.write_in_ram_code(site, source);
        }
        let (done, register) = (self.label(), site.operand as u8 & 0x3f);
        let slowly = move |translator: &mut Self| {
            translator.address(site);
            translator.write_slowly(source);
        };
        let anywhere = move |translator: &mut Self| {
            let byte = translator.expect_ram(site, |translator| translator.detour(done, slowly));
            translator.code.store(byte, source);
        };
        match site.is_direct().then(|| Device::at(site.operand)) {
            // An index of 0 or 1 picks one of the two players or missiles.
            None if indexes_objects(site) => {
                let index = index(site.instruction.mode);
                let general = self.detour(done, anywhere);
                let second = self.detour(done, move |translator| {
                    translator.code.expect(index, Test::Equal(Value::Constant(1)), general);
                    translator.write_tia(register + 1, source);
                });
                self.code.expect(index, Test::Equal(Value::Constant(0)), second);
                self.write_tia(register, source);
            }
            None | Some(Device::Ram) => anywhere(self),
            Some(Device::Tia) if register > VBLANK => self.write_tia(register, source),
            Some(_) if self.next_bank(site).is_some() => {}
            Some(_) => slowly(self),
        }
        self.place(done);
    }
}
