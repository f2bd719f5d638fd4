//! The functions that translated code calls. `counter` includes the calling instruction.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::console::board::{Board, Device, Store};
use crate::console::cartridge::Banking;
use crate::console::tia::registers::{VSYNC, WSYNC};

thread_local! {
    static PANIC: Cell<Option<Box<dyn Any + Send>>> = const { Cell::new(None) };
}

/// Runs `work`, or returns `fallback` if that panics. A panic cannot unwind through translated
/// code, so it is kept until that code has returned, which it does at its next check of the limit.
#[inline(always)]
fn guarded<T>(board: &mut Board, fallback: T, work: impl FnOnce(&mut Board) -> T) -> T {
    #[cold]
    fn keep(board: &mut Board, panic: Box<dyn Any + Send>) {
        if !std::mem::replace(&mut board.jit.panicked, true) {
            PANIC.set(Some(panic));
        }
        board.jit.limit = i64::MIN;
    }
    catch_unwind(AssertUnwindSafe(|| work(board))).unwrap_or_else(|panic| {
        keep(board, panic);
        fallback
    })
}

/// Goes on with the panic that [`guarded`] kept.
#[cold]
pub fn resume_panic() -> ! {
    resume_unwind(PANIC.take().expect("a panic was kept"))
}

pub fn switches_banks(banking: Banking, address: u16) -> bool {
    Device::at(address) == Device::Cartridge && banking.hotspots().contains(&(address & 0xfff))
}

/// Takes an address, the counter and the last byte of the instruction's addressing, which stays on
/// the bus as noise. Returns the byte, or -1 if the interpreter has to make this read.
pub type Reader = callable!(fn(&mut Board, u32, u64, u32) -> i32);

/// The quickest function that reads this address.
#[inline(always)]
pub fn reader(address: u16) -> Reader {
    static TIA: [Reader; 16] = seq_macro::seq!(N in 0..16 { [#(read_tia::<N>,)*] });
    match Device::at(address) {
        Device::Tia => TIA[usize::from(address & 15)],
        Device::Ram => read_ram,
        Device::Ports => read_ports,
        Device::Cartridge => read_cartridge,
    }
}

callable!(
    /// The [`Reader`] of any address.
    pub fn read(board: &mut Board, address: u32, counter: u64, noise: u32) -> i32 {
        reader(address as u16)(board, address, counter, noise)
    }
);

callable!(
    fn read_tia<const REGISTER: u16>(board: &mut Board, _: u32, counter: u64, noise: u32) -> i32 {
        guarded(board, -1, |board| {
            (board.machine.cycle, board.machine.bus) = (counter, noise as u8);
            board.read_tia(REGISTER).into()
        })
    }
);

callable!(
    fn read_ram(board: &mut Board, address: u32, _: u64, _: u32) -> i32 {
        board.machine.ram[address as usize & 0x7f].into()
    }
);

callable!(
    fn read_ports(board: &mut Board, address: u32, counter: u64, _: u32) -> i32 {
        board.machine.cycle = counter;
        guarded(board, -1, |board| board.read_ports(address as u16).into())
    }
);

callable!(
    fn read_cartridge(board: &mut Board, address: u32, counter: u64, _: u32) -> i32 {
        if switches_banks(board.program.rom.banking, address as u16) {
            return -1;
        }
        guarded(board, -1, |board| {
            board.machine.cartridge.read(&board.program.rom, address as u16, counter).into()
        })
    }
);

callable!(
    /// Returns the new counter, or 0 if the interpreter has to make this write.
    pub fn write(board: &mut Board, address: u32, value: u32, counter: u64) -> u64 {
        let register = address as u8 & 0x3f;
        match Device::at(address as u16) {
            Device::Ram => board.machine.ram[address as usize & 0x7f] = value as u8,
            Device::Tia if register > WSYNC => {
                picture_writer(register)(board, value, counter as u32)
            }
            _ => return write_over_bus(board, address as u16, value as u8, counter),
        }
        counter
    }
);

#[inline(never)]
fn write_over_bus(board: &mut Board, address: u16, value: u8, counter: u64) -> u64 {
    guarded(board, 0, |board| {
        let banking = board.program.rom.banking;
        let ends_sync = address as u8 & 0x3f == VSYNC && value & 2 == 0;
        let may_end_frame =
            Device::at(address) == Device::Tia && (ends_sync || counter >= board.overrun_cycle());
        if may_end_frame || switches_banks(banking, address) || board.jit.panicked {
            return 0;
        }
        board.machine.cycle = counter;
        board.write(address, value, Store::Only);
        board.machine.cycle
    })
}

callable!(
    pub fn draw_to(board: &mut Board, clock: u32) {
        guarded(board, (), |board| board.machine.tia.draw_to(clock, &mut board.canvas));
    }
);

callable!(
    pub fn latch_collisions(board: &mut Board, open: u32, from: u32, to: u32) {
        guarded(board, (), |board| board.machine.tia.latch_collisions(open as u16, from, to));
    }
);

callable!(
    fn write_picture<const REGISTER: u8>(board: &mut Board, value: u32, cycle: u32) {
        guarded(board, (), |board| {
            board.write_picture::<REGISTER>(value as u8, cycle as u16 as u32)
        });
    }
);

type PictureWriter = callable!(fn(&mut Board, u32, u32));

pub fn picture_writer(register: u8) -> PictureWriter {
    static WRITERS: [PictureWriter; 64] = seq_macro::seq!(N in 0..64 { [#(write_picture::<N>,)*] });
    WRITERS[usize::from(register & 0x3f)]
}

/// A read of the timer, perhaps a test of the value, and a branch back to the read.
pub struct Wait {
    pub reads_flag: bool,
    /// The cycles of one turn.
    pub turn: u32,
    /// For a value that keeps the loop going, the lowest to which the count can fall while it does.
    pub floor: [Option<u8>; 256],
}

callable!(
    /// Returns the counter after the turns that are sure to be taken before the timer expires. Such
    /// turns change nothing that the next turn does not set again.
    pub fn skip_wait(board: &mut Board, wait: &Wait, counter: u64) -> u64 {
        guarded(board, counter, |board| after_wait(board, wait, counter))
    }
);

fn after_wait(board: &Board, wait: &Wait, counter: u64) -> u64 {
    const READ_CYCLES: u64 = 4;
    let timer = &board.machine.timer;
    let elapsed = timer.elapsed(counter + READ_CYCLES);
    if elapsed >= timer.duration() {
        return counter;
    }
    let value = if wait.reads_flag { 0 } else { timer.value - 1 - (elapsed >> timer.shift) as u8 };
    let Some(floor) = wait.floor[usize::from(value)] else { return counter };
    let remaining = (u32::from(timer.value - floor) << timer.shift) - elapsed;
    let affordable = board.jit.limit.saturating_sub(counter as i64).clamp(0, remaining.into());
    counter + u64::from((affordable as u32).next_multiple_of(wait.turn))
}
