//! Translated reads and writes. What an operand most likely names is reached in place, behind a
//! check, and everything else through the runtime.

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi};

use super::layout::{CYCLE, PAGES, RAX, X, Y, ram};
use super::{Site, Translator, runtime};
use crate::console::board::Device;
use crate::console::cartridge::{BANK, Banking, SELECT};
use crate::console::cpu::opcodes::Mode;
use crate::console::tia::registers::{NUSIZ0, RESMP0, VBLANK, VSYNC, WSYNC};

fn index(mode: Mode) -> u8 {
    if matches!(mode, Mode::Zpx | Mode::Abx | Mode::Izx) { X } else { Y }
}

fn is_indexed(mode: Mode) -> bool {
    matches!(mode, Mode::Zpx | Mode::Zpy | Mode::Abx | Mode::Aby)
}

fn indexes_objects(site: Site) -> bool {
    is_indexed(site.instruction.mode) && (NUSIZ0.into()..=RESMP0.into()).contains(&site.operand)
}

/// The lowest index that takes an operand into the next page.
fn to_page_end(site: Site) -> i32 {
    0x100 - i32::from(site.operand & 0xff)
}

/// Whether the pointer that an instruction reads is in RAM, or may be.
pub fn is_supported(site: Site) -> bool {
    site.instruction.mode != Mode::Izy || (0x80..0xff).contains(&site.operand)
}

/// A byte of RAM: an offset from `rbx`, and perhaps a register to add.
#[derive(Clone, Copy)]
pub struct RamByte(i8, Option<u8>);

impl Translator<'_> {
    /// Puts the address in `esi`.
    fn address(&mut self, site: Site) {
        let (mode, base) = (site.instruction.mode, i32::from(site.operand));
        match mode {
            Mode::Zpx | Mode::Zpy => asm!(self; lea esi, [Rq(index(mode)) + base]; and esi, 0xff),
            Mode::Abx | Mode::Aby => asm!(self; lea esi, [Rq(index(mode)) + base]),
            Mode::Izy => asm!(self; movzx esi, WORD [BYTE rbx + ram(site.operand)]; add esi, Rd(Y)),
            Mode::Izx => {
                let bail = self.bail();
                asm!(self
                    ; lea esi, [Rq(X) + (base + 0x80)]
                    ; and esi, 0xff
                    ; cmp esi, 0x7e
                    ; ja =>bail
                    ; movzx esi, WORD [rbx + rsi]
                );
            }
            _ => asm!(self; mov esi, base),
        }
    }

    /// Finds the operand in RAM, or jumps if it may be elsewhere.
    pub(super) fn expect_ram(
        &mut self,
        site: Site,
        otherwise: impl FnOnce(&mut Self) -> DynamicLabel,
    ) -> RamByte {
        const RSI: u8 = 6;
        let (mode, starts_in_ram) =
            (site.instruction.mode, Device::at(site.operand) == Device::Ram);
        if site.is_direct() && starts_in_ram {
            return RamByte(ram(site.operand), None);
        }
        let otherwise = otherwise(self);
        if is_indexed(mode) && starts_in_ram {
            asm!(self; cmp Rb(index(mode)), to_page_end(site) as i8; jae =>otherwise);
            return RamByte(ram(site.operand), Some(index(mode)));
        }
        self.address(site);
        asm!(self; mov ecx, esi; and ecx, 0x1280; cmp ecx, 0x80; jne =>otherwise; and esi, 0x7f);
        RamByte(0, Some(RSI))
    }

    pub(super) fn load(&mut self, into: u8, byte: RamByte) {
        match byte {
            RamByte(at, None) => asm!(self; movzx Rd(into), BYTE [BYTE rbx + at]),
            RamByte(at, Some(index)) => {
                asm!(self; movzx Rd(into), BYTE [BYTE rbx + Rq(index) + at])
            }
        }
    }

    pub(super) fn store(&mut self, byte: RamByte, source: u8) {
        match byte {
            RamByte(at, None) => asm!(self; mov [BYTE rbx + at], Rb(source)),
            RamByte(at, Some(index)) => asm!(self; mov [BYTE rbx + Rq(index) + at], Rb(source)),
        }
    }

    /// Jumps unless the address in `esi`, and the `spare` after it, are plain ROM. Leaves in `ecx`
    /// how far into the plain part the address is.
    pub(super) fn expect_rom(&mut self, spare: u16, otherwise: DynamicLabel) {
        let plain = &self.rom.plain;
        let (first, count) =
            (i32::from(SELECT + plain.start), (plain.len() as i32) - i32::from(spare));
        asm!(self; lea ecx, [rsi + -first]; and ecx, 0x1fff; cmp ecx, count; jae =>otherwise);
    }

    /// Where the present bank starts in the image, if it fills the cartridge's whole space.
    fn only_bank(&self) -> Option<i32> {
        let divided = matches!(self.rom.banking, Banking::E0 | Banking::Fe);
        (!divided).then_some((self.at - self.at % BANK) as i32)
    }

    /// Turns the cartridge address in `esi` into its place in the image.
    pub(super) fn locate_dynamically(&mut self) {
        match self.only_bank() {
            Some(0) => asm!(self; and esi, 0xfff),
            Some(bank) => asm!(self; and esi, 0xfff; or esi, bank),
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

    /// Reads the address in `esi`, or jumps if that is not plain ROM.
    fn load_rom(&mut self, into: u8, otherwise: DynamicLabel) {
        self.expect_rom(0, otherwise);
        if let Some(bank) = self.only_bank() {
            let first = bank + i32::from(self.rom.plain.start);
            asm!(self; movzx Rd(into), BYTE [r11 + rcx + first]);
        } else {
            self.locate_dynamically();
            asm!(self; movzx Rd(into), BYTE [r11 + rsi]);
        }
    }

    /// Adds to a register the cycle that a read takes if its index crosses a page.
    fn add_penalty(&mut self, site: Site, counter: u8) {
        let (mode, low) = (site.instruction.mode, i32::from(site.operand & 0xff));
        match mode {
            Mode::Abx | Mode::Aby if low != 0 => asm!(self; lea ecx, [Rq(index(mode)) + low]),
            Mode::Izy => asm!(self; movzx ecx, BYTE [BYTE rbx + ram(site.operand)]; add ecx, Rd(Y)),
            _ => return,
        }
        asm!(self; and ecx, 0x100; shl ecx, 8; add Rq(counter), rcx);
    }

    fn read_slowly(&mut self, site: Site, into: u8) {
        const RDX: u8 = 2;
        const R15: u8 = 15;
        self.address(site);
        asm!(self; lea rdx, [r15 + self.owed]);
        self.add_penalty(site, RDX);
        match site.instruction.mode {
            Mode::Izy => asm!(self; movzx ecx, BYTE [BYTE rbx + (ram(site.operand) + 1)]),
            Mode::Izx => asm!(self; mov ecx, esi; shr ecx, 8),
            Mode::Abs | Mode::Abx | Mode::Aby => asm!(self; mov ecx, i32::from(site.operand >> 8)),
            _ => asm!(self; mov ecx, i32::from(site.operand)),
        }
        let is_tia = site.is_direct() && Device::at(site.operand) == Device::Tia;
        self.call(if is_tia { runtime::read_tia as _ } else { runtime::read as _ });
        let bail = self.bail();
        asm!(self; test eax, eax; js =>bail);
        self.add_penalty(site, R15);
        if into != RAX {
            asm!(self; mov Rd(into), eax);
        }
    }

    /// Where in the image the operand is, and how many bytes of plain ROM this unit has from there.
    fn table(&self, site: Site) -> Option<(usize, usize)> {
        let at = self.locate(site.operand).filter(|&at| self.is_plain(at))?;
        let plain_end = at - at % BANK + usize::from(self.rom.plain.end);
        Some((at, plain_end.min(self.unit().end) - at))
    }

    /// Puts the operand in a register.
    pub(super) fn read(&mut self, site: Site, into: u8) {
        const R15: u8 = 15;
        let (mode, device) = (site.instruction.mode, Device::at(site.operand));
        let done = self.code.new_dynamic_label();
        let slowly = move |translator: &mut Self| {
            translator.detour(done, move |translator| translator.read_slowly(site, into))
        };
        match (mode, self.table(site)) {
            (Mode::Imp | Mode::Imm, _) => asm!(self; mov Rd(into), i32::from(site.operand)),
            (Mode::Abs, Some((at, _))) => asm!(self; mov Rd(into), i32::from(self.rom.image[at])),
            (Mode::Abx | Mode::Aby, Some((at, length))) => {
                if length < 0x100 {
                    let slowly = slowly(self);
                    asm!(self; cmp Rb(index(mode)), length as i8; jae =>slowly);
                }
                asm!(self; movzx Rd(into), BYTE [r11 + Rq(index(mode)) + at as i32]);
                if to_page_end(site) < length.min(0x100) as i32 {
                    let crossing = self.detour(done, |translator| asm!(translator; add r15, CYCLE));
                    asm!(self; cmp Rb(index(mode)), to_page_end(site) as i8; jae =>crossing);
                }
            }
            (Mode::Izy, _) => {
                let slowly = slowly(self);
                let crossing = self.detour(done, move |translator| {
                    asm!(translator; add esi, 0x100);
                    translator.load_rom(into, slowly);
                    asm!(translator; add r15, CYCLE);
                });
                asm!(self; movzx esi, WORD [BYTE rbx + ram(site.operand)]; add sil, Rb(Y); jc =>crossing);
                self.load_rom(into, slowly);
            }
            _ if mode == Mode::Izx || device == Device::Cartridge => {
                let slowly = slowly(self);
                self.address(site);
                self.load_rom(into, slowly);
                self.add_penalty(site, R15);
            }
            _ if site.is_direct() && device != Device::Ram => self.read_slowly(site, into),
            _ => {
                let byte = self.expect_ram(site, slowly);
                self.load(into, byte);
                // From a start in RAM, only indices that stay in the page come this way.
                if device != Device::Ram {
                    self.add_penalty(site, R15);
                }
            }
        }
        asm!(self; =>done);
    }

    /// Writes a register to the address in `esi` through the runtime.
    pub(super) fn write_slowly(&mut self, source: u8) {
        asm!(self; mov edx, Rd(source); lea rcx, [r15 + self.owed]);
        self.call(runtime::write as _);
        let bail = self.bail();
        asm!(self; test rax, rax; jz =>bail; lea r15, [rax + -self.owed]);
    }

    pub(super) fn write(&mut self, site: Site, source: u8) {
        let (done, register) = (self.code.new_dynamic_label(), site.operand as u8 & 0x3f);
        let slowly = move |translator: &mut Self| {
            translator.address(site);
            translator.write_slowly(source);
        };
        let anywhere = move |translator: &mut Self| {
            let byte = translator.expect_ram(site, |translator| translator.detour(done, slowly));
            translator.store(byte, source);
        };
        match site.is_direct().then(|| Device::at(site.operand)) {
            // An index of 0 or 1 picks one of the two players or missiles.
            None if indexes_objects(site) => {
                let index = index(site.instruction.mode);
                let general = self.detour(done, anywhere);
                let second = self.detour(done, move |translator| {
                    asm!(translator; cmp Rb(index), 1; jne =>general);
                    translator.write_tia(register + 1, source);
                });
                self.expect_lazy(general);
                asm!(self; test Rd(index), Rd(index); jnz =>second);
                self.write_tia(register, source);
            }
            None | Some(Device::Ram) => anywhere(self),
            Some(Device::Tia) if register != VSYNC && register != VBLANK => {
                let slowly = self.detour(done, move |translator| {
                    slowly(translator);
                    if register == WSYNC {
                        // As after `wait_for_line`, no cycles are owed.
                        translator.pay_down_to(translator.owed & (CYCLE - 1));
                    }
                });
                self.expect_lazy(slowly);
                self.write_tia(register, source);
            }
            Some(_) => slowly(self),
        }
        asm!(self; =>done);
    }
}
