//! Translated reads and writes. Each also adds its instruction to the counter.

use std::mem::offset_of;

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi};

use super::{CYCLE, PAGES, RAM, Site, Translator, X, Y, runtime};
use crate::console::board::{Board, Device};
use crate::console::cartridge::SELECT;
use crate::console::cpu::opcodes::Mode;
use crate::console::tia::LINE_CYCLES;
use crate::console::tia::registers::{
    HMBL, HMCLR, HMM0, HMP0, VBLANK, VSYNC, WSYNC, held_bits, is_inert,
};

const TIA: i32 = offset_of!(Board, machine.tia.registers) as i32;
const SHORTCUTS_UNTIL: i32 = offset_of!(Board, shortcuts_until) as i32;

fn index(mode: Mode) -> u8 {
    if matches!(mode, Mode::Zpx | Mode::Abx | Mode::Izx) { X } else { Y }
}

/// The offset in the board of the RAM byte at `address`.
pub fn ram(address: u16) -> i32 {
    RAM + i32::from(address & 0x7f)
}

/// Whether the pointer that an instruction reads is in RAM, or may be.
pub fn is_supported(site: Site) -> bool {
    site.instruction.mode != Mode::Izy || (0x80..0xff).contains(&site.operand)
}

impl Translator<'_> {
    /// Puts the address in `esi`.
    fn address(&mut self, site: Site) {
        let (mode, base) = (site.instruction.mode, i32::from(site.operand));
        match mode {
            Mode::Zpx | Mode::Zpy => asm!(self; lea esi, [Rq(index(mode)) + base]; and esi, 0xff),
            Mode::Abx | Mode::Aby => asm!(self; lea esi, [Rq(index(mode)) + base]),
            Mode::Izy => asm!(self
                ; movzx esi, BYTE [rbx + ram(site.operand)]
                ; movzx ecx, BYTE [rbx + ram(site.operand) + 1]
                ; shl ecx, 8
                ; add esi, Rd(Y)
                ; add esi, ecx
            ),
            Mode::Izx => {
                let bail = self.bail();
                asm!(self
                    ; lea esi, [Rq(X) + base + 0x80]
                    ; and esi, 0xff
                    ; cmp esi, 0x7e
                    ; ja =>bail
                    ; movzx esi, WORD [rbx + rsi + RAM]
                );
            }
            _ => asm!(self; mov esi, base),
        }
    }

    /// Turns `esi` into an index of RAM, or jumps if the address is elsewhere.
    fn expect_ram(&mut self, site: Site, otherwise: DynamicLabel) {
        if matches!(site.instruction.mode, Mode::Zpx | Mode::Zpy) {
            asm!(self; test sil, sil; jns =>otherwise);
        } else {
            asm!(self; mov ecx, esi; and ecx, 0x1280; cmp ecx, 0x80; jne =>otherwise);
        }
        asm!(self; and esi, 0x7f);
    }

    /// Jumps unless the address in `esi`, and the `spare` after it, are plain ROM.
    pub(super) fn expect_rom(&mut self, spare: u16, otherwise: DynamicLabel) {
        let plain = &self.rom.plain;
        let (first, count) =
            (i32::from(SELECT + plain.start), (plain.len() as i32) - i32::from(spare));
        asm!(self; mov ecx, esi; and ecx, 0x1fff; sub ecx, first; cmp ecx, count; jae =>otherwise);
    }

    /// Turns the cartridge address in `esi` into its place in the image.
    pub(super) fn locate_dynamically(&mut self) {
        asm!(self
            ; mov ecx, esi
            ; shr ecx, 10
            ; and ecx, 15
            ; movzx ecx, WORD [rbx + rcx * 2 + PAGES]
            ; and esi, 0xfff
            ; or esi, ecx
        );
    }

    /// Puts the counter after a reading instruction, penalty included, in a register.
    fn count_read(&mut self, site: Site, into: u8) {
        let (mode, low) = (site.instruction.mode, i32::from(site.operand & 0xff));
        match mode {
            Mode::Abx | Mode::Aby if low != 0 => asm!(self; lea ecx, [Rq(index(mode)) + low]),
            Mode::Izy => asm!(self; movzx ecx, BYTE [rbx + ram(site.operand)]; add ecx, Rd(Y)),
            _ => return asm!(self; lea Rq(into), [r15 + site.cost()]),
        }
        asm!(self; and ecx, 0x100; shl ecx, 8; add ecx, site.cost(); lea Rq(into), [r15 + rcx]);
    }

    /// Reads the address in `esi` through the runtime.
    fn read_slowly(&mut self, site: Site, bail: DynamicLabel) {
        const RDX: u8 = 2;
        self.count_read(site, RDX);
        match site.instruction.mode {
            Mode::Izy => asm!(self; movzx ecx, BYTE [rbx + ram(site.operand) + 1]),
            Mode::Izx => asm!(self; mov ecx, esi; shr ecx, 8),
            Mode::Abs | Mode::Abx | Mode::Aby => asm!(self; mov ecx, i32::from(site.operand >> 8)),
            _ => asm!(self; mov ecx, i32::from(site.operand)),
        }
        self.call(runtime::read as _);
        asm!(self; test eax, eax; js =>bail);
    }

    /// Where in the image `count` bytes from `address` are, if they are all plain ROM of this unit.
    fn table(&self, address: u16, count: u16) -> Option<usize> {
        let (first, last) = (self.locate(address)?, self.locate(address.checked_add(count - 1)?)?);
        (first <= last && self.is_plain(first) && self.is_plain(last)).then_some(first)
    }

    /// Puts the operand in `eax`.
    pub(super) fn read(&mut self, site: Site) {
        const R15: u8 = 15;
        let (mode, operand, image) = (site.instruction.mode, site.operand, &self.rom.image);
        let (direct, device) = (matches!(mode, Mode::Zpg | Mode::Abs), Device::at(operand));
        let table = self.table(operand, if direct { 1 } else { 256 });
        match (mode, table) {
            (Mode::Imp | Mode::Imm, _) => asm!(self; mov eax, i32::from(operand)),
            (Mode::Abs, Some(at)) => asm!(self; mov eax, i32::from(image[at])),
            (Mode::Abx | Mode::Aby, Some(at)) => asm!(self
                ; mov rax, QWORD image[at..].as_ptr() as i64
                ; movzx eax, BYTE [rax + Rq(index(mode))]
            ),
            _ if direct && device == Device::Ram => {
                asm!(self; movzx eax, BYTE [rbx + ram(operand)])
            }
            _ if direct && device != Device::Cartridge => {
                let bail = self.bail();
                self.address(site);
                self.read_slowly(site, bail);
            }
            _ => {
                let (bail, done) = (self.bail(), self.code.new_dynamic_label());
                let slowly = self.aside(move |translator| {
                    translator.read_slowly(site, bail);
                    asm!(translator; jmp =>done);
                });
                self.address(site);
                if matches!(mode, Mode::Izx | Mode::Izy) || device == Device::Cartridge {
                    self.expect_rom(0, slowly);
                    self.locate_dynamically();
                    asm!(self; mov rax, QWORD image.as_ptr() as i64; movzx eax, BYTE [rax + rsi]);
                } else {
                    self.expect_ram(site, slowly);
                    asm!(self; movzx eax, BYTE [rbx + rsi + RAM]);
                }
                asm!(self; =>done);
            }
        }
        self.count_read(site, R15);
    }

    /// Puts the operand of a read-modify-write in `eax`, and its index in RAM in `esi`.
    pub(super) fn read_ram(&mut self, site: Site) {
        if matches!(site.instruction.mode, Mode::Zpg | Mode::Abs)
            && Device::at(site.operand) == Device::Ram
        {
            asm!(self; mov esi, i32::from(site.operand & 0x7f));
        } else {
            let bail = self.bail();
            self.address(site);
            self.expect_ram(site, bail);
        }
        asm!(self; movzx eax, BYTE [rbx + rsi + RAM]; add r15, site.cost());
    }

    /// Writes a register to the address in `esi` through the runtime.
    pub(super) fn write_slowly(&mut self, site: Site, source: u8, bail: DynamicLabel) {
        asm!(self; mov edx, Rd(source); lea rcx, [r15 + site.cost()]);
        self.call(runtime::write as _);
        asm!(self; test rax, rax; jz =>bail; mov r15, rax);
    }

    pub(super) fn write(&mut self, site: Site, source: u8) {
        let direct = matches!(site.instruction.mode, Mode::Zpg | Mode::Abs);
        let device = direct.then(|| Device::at(site.operand));
        if device == Some(Device::Ram) {
            return asm!(self; mov [rbx + ram(site.operand)], Rb(source); add r15, site.cost());
        }
        let (bail, done) = (self.bail(), self.code.new_dynamic_label());
        let register = site.operand as u8 & 0x3f;
        match device {
            None => {
                let slowly = self.aside(move |translator| {
                    translator.write_slowly(site, source, bail);
                    asm!(translator; jmp =>done);
                });
                self.address(site);
                self.expect_ram(site, slowly);
                asm!(self; mov [rbx + rsi + RAM], Rb(source); add r15, site.cost());
            }
            Some(Device::Tia) if register != VSYNC && register != VBLANK => {
                let slowly = self.aside(move |translator| {
                    asm!(translator; sub r15, site.cost(); mov esi, i32::from(register));
                    translator.write_slowly(site, source, bail);
                    asm!(translator; jmp =>done);
                });
                asm!(self; add r15, site.cost(); cmp r15, [rbx + SHORTCUTS_UNTIL]; jae =>slowly);
                self.write_tia(register, source, done);
            }
            Some(_) => {
                self.address(site);
                self.write_slowly(site, source, bail);
            }
        }
        asm!(self; =>done);
    }

    /// The lazy form of `Tia::write`, with the cases that draw nothing done in place.
    fn write_tia(&mut self, register: u8, source: u8, done: DynamicLabel) {
        /// Dividing by 76 is multiplying by this and shifting, for any cycle of a frame.
        const RECIPROCAL: i32 = (1 << 22) / LINE_CYCLES as i32 + 1;
        let field = TIA + i32::from(register);
        match register {
            _ if is_inert(register) => {}
            WSYNC => asm!(self
                ; mov eax, r15d
                ; shr eax, 16
                ; imul eax, eax, RECIPROCAL
                ; add eax, (LINE_CYCLES as i32 - 1) * RECIPROCAL
                ; shr eax, 22
                ; imul eax, eax, LINE_CYCLES as i32 * CYCLE
                ; movzx r15d, r15w
                ; or r15d, eax
            ),
            HMP0..=HMBL if register != HMM0 => asm!(self; mov [rbx + field], Rb(source)),
            HMCLR => asm!(self
                ; mov DWORD [rbx + TIA + i32::from(HMP0)], 0
                ; mov BYTE [rbx + TIA + i32::from(HMBL)], 0
            ),
            _ => {
                asm!(self; mov esi, Rd(source));
                if let Some(bits) = held_bits(register) {
                    asm!(self; and esi, i32::from(bits); cmp [rbx + field], sil; je =>done);
                }
                asm!(self; mov rdx, r15);
                self.call(runtime::picture_writer(register) as _);
            }
        }
    }
}
