//! The functions that translated code calls. `counter` includes the calling instruction.

use crate::console::board::{Board, Device, Store};
use crate::console::tia::registers::{VSYNC, WSYNC};

fn switches_banks(board: &Board, address: u16) -> bool {
    let hotspots = board.program.rom.banking.hotspots();
    Device::at(address) == Device::Cartridge && hotspots.contains(&(address & 0xfff))
}

/// Returns the byte, or -1 if the interpreter has to make this read. `noise` is the last byte of
/// the instruction's addressing.
pub extern "sysv64" fn read(board: &mut Board, address: u32, counter: u64, noise: u32) -> i32 {
    if switches_banks(board, address as u16) {
        return -1;
    }
    (board.machine.cycle, board.machine.bus) = (counter >> 16, noise as u8);
    board.read(address as u16).into()
}

/// Returns the new counter, or 0 if the interpreter has to make this write.
pub extern "sysv64" fn write(board: &mut Board, address: u32, value: u32, counter: u64) -> u64 {
    let (address, cycle) = (address as u16, counter >> 16);
    let register = address as u8 & 0x3f;
    if Device::at(address) == Device::Tia && counter < board.shortcuts_until && register > WSYNC {
        picture_writer(register)(board, value, counter);
        return counter;
    }
    let may_end_frame = register == VSYNC || cycle >= board.overrun_cycle();
    if (Device::at(address) == Device::Tia && may_end_frame) || switches_banks(board, address) {
        return 0;
    }
    board.machine.cycle = cycle;
    board.write(address, value as u8, Store::Only);
    board.machine.cycle << 16 | counter & 0xffff
}

extern "sysv64" fn write_picture<const REGISTER: u8>(board: &mut Board, value: u32, counter: u64) {
    board.write_picture::<REGISTER>(value as u8, (counter >> 16) as u16 as u32);
}

type PictureWriter = extern "sysv64" fn(&mut Board, u32, u64);

pub fn picture_writer(register: u8) -> PictureWriter {
    static WRITERS: [PictureWriter; 64] = seq_macro::seq!(N in 0..64 { [#(write_picture::<N>,)*] });
    WRITERS[usize::from(register & 0x3f)]
}
