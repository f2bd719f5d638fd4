//! Cartridges and their banking schemes.
//!
//! Every scheme is laid out as an image of 4 KB banks, with a table that gives the bank behind
//! each kilobyte of the address space. So a ROM read is the same two loads under all of them.

use std::ops::Range;

use paceline_core::{Error, Result};
use serde::Deserialize;

use super::dpc::{Dpc, GRAPHICS_BYTES};

pub const BANK: usize = 4096;
/// Address line 12 selects the cartridge.
pub const SELECT: u16 = 0x1000;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Banking {
    #[serde(rename = "2K", alias = "4K")]
    Fixed,
    F8,
    F6,
    F8Sc,
    F6Sc,
    E0,
    Fe,
    Dpc,
}

impl Banking {
    pub fn has_ram(self) -> bool {
        matches!(self, Self::F8Sc | Self::F6Sc)
    }

    /// The offsets that switch banks when they are read or written.
    pub fn hotspots(self) -> Range<u16> {
        match self {
            Self::Fixed | Self::Fe => 0..0,
            Self::F8 | Self::F8Sc | Self::Dpc => 0xff8..0xffa,
            Self::F6 | Self::F6Sc => 0xff6..0xffa,
            Self::E0 => 0xfe0..0xff8,
        }
    }

    /// Offsets that hold nothing but ROM, and that can be read without any effect.
    pub fn plain(self) -> Range<u16> {
        match self {
            Self::Fixed | Self::Fe => 0..0x1000,
            Self::F8Sc | Self::F6Sc => 0x100..self.hotspots().start,
            Self::Dpc => 0x80..0xfc0,
            _ => 0..self.hotspots().start,
        }
    }
}

pub struct Rom {
    pub banking: Banking,
    pub plain: Range<u16>,
    pub image: Box<[u8]>,
    graphics: Box<[u8]>,
}

impl Rom {
    pub fn new(file: &[u8], banking: Banking) -> Result<Self> {
        let (image, graphics): (Vec<u8>, &[u8]) = match (banking, file.len()) {
            (Banking::Fixed, 2048 | BANK) => (file.repeat(BANK / file.len()), &[]),
            (Banking::F8 | Banking::F8Sc | Banking::Fe, 8192)
            | (Banking::F6 | Banking::F6Sc, 16384) => (file.into(), &[]),
            // Any slice can appear in any slot, so each fills a bank.
            (Banking::E0, 8192) => (file.chunks(1024).flat_map(|s| s.repeat(4)).collect(), &[]),
            (Banking::Dpc, 10240..) => (file[..8192].into(), &file[8192..][..GRAPHICS_BYTES]),
            (_, size) => {
                return Err(Error::Invalid(format!("no {banking:?} cartridge has {size} bytes")));
            }
        };
        Ok(Self { banking, plain: banking.plain(), image: image.into(), graphics: graphics.into() })
    }

    pub fn banks(&self) -> u8 {
        (self.image.len() / BANK) as u8
    }
}

/// What changes in a cartridge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cartridge {
    /// Where in the image the bank starts, indexed by address lines 10 to 13.
    pub pages: [u16; 16],
    pub ram: [u8; 128],
    pub dpc: Dpc,
}

impl Cartridge {
    pub fn new() -> Self {
        Self { pages: [0; 16], ram: [0; 128], dpc: Dpc::default() }
    }

    pub fn power_reset(&mut self, banking: Banking) {
        let banks = match banking {
            Banking::F8 | Banking::F8Sc | Banking::Dpc => [1; 4],
            Banking::E0 => [4, 5, 6, 7],
            _ => [0; 4],
        };
        self.map(banking, banks);
        (self.dpc.music_cycle, self.dpc.music_fraction) = (0, 0.0);
    }

    /// The bank in each of the four kilobytes.
    pub fn banks(&self) -> [u8; 4] {
        std::array::from_fn(|slot| (usize::from(self.pages[12 + slot]) / BANK) as u8)
    }

    pub fn map(&mut self, banking: Banking, banks: [u8; 4]) {
        // FE has no state: its second bank shows wherever address line 13 is low.
        self.pages = std::array::from_fn(|page| match banking {
            Banking::Fe => u16::from(page < 8) * BANK as u16,
            _ => u16::from(banks[page % 4]) * BANK as u16,
        });
    }

    /// Where in the image the ROM byte behind `address` is.
    #[inline(always)]
    pub fn locate(&self, address: u16) -> usize {
        usize::from(self.pages[usize::from(address >> 10 & 15)] | address & 0xfff)
    }

    fn touch(&mut self, banking: Banking, offset: u16) {
        let hotspots = banking.hotspots();
        if hotspots.contains(&offset) {
            let number = (offset - hotspots.start) as u8;
            let mut banks = [number; 4];
            if banking == Banking::E0 {
                banks = self.banks();
                banks[usize::from(number / 8)] = number % 8;
            }
            self.map(banking, banks);
        }
    }

    #[inline(always)]
    pub fn read(&mut self, rom: &Rom, address: u16, cycle: u64) -> u8 {
        if rom.plain.contains(&(address & 0xfff)) {
            rom.image[self.locate(address)]
        } else {
            self.read_special(rom, address, cycle)
        }
    }

    /// A read of a hotspot returns the new bank's byte.
    #[inline(never)]
    fn read_special(&mut self, rom: &Rom, address: u16, cycle: u64) -> u8 {
        let offset = address & 0xfff;
        if rom.banking == Banking::Dpc {
            self.dpc.advance_random();
            if offset < 0x40 {
                return self.dpc.read(offset, &rom.graphics, cycle);
            }
        } else if rom.banking.has_ram() && (0x80..0x100).contains(&offset) {
            return self.ram[usize::from(offset & 0x7f)];
        }
        self.touch(rom.banking, offset);
        rom.image[self.locate(address)]
    }

    pub fn write(&mut self, banking: Banking, address: u16, value: u8) {
        let offset = address & 0xfff;
        if banking == Banking::Dpc {
            self.dpc.advance_random();
            self.dpc.write(offset, value);
        } else if banking.has_ram() && offset < 0x80 {
            self.ram[usize::from(offset)] = value;
        }
        self.touch(banking, offset);
    }
}
