//! Translation of a whole ROM to x86-64 or AArch64 code, once, for every console that runs it.
//!
//! Every byte of the image is taken to be the start of an instruction, so nothing has to be
//! discovered at run time and the code is never written to again. An instruction that does
//! anything unusual leaves the translated code *before* it has any effect, and the interpreter runs
//! it: some bank switches, the end of a frame, decimal arithmetic, undocumented opcodes, and all
//! but simple code in RAM.
//!
//! Translated code runs only frames that are drawn lazily, and only up to a *limit* some lines
//! before the one on which ALE cuts a frame off. So its TIA writes never end the frame, and it
//! cannot use up a step's instructions, which it therefore does not count.
//!
//! It counts cycles in a register, the *counter*, but does not add to it for each instruction. The
//! translator knows what is *owed* to the counter at each point, adds that where the time is
//! needed, and pays it where paths meet.
//!
//! [`translate`] makes every decision, and asks a [`target`] for the machine code. Both targets are
//! compiled on every processor, so that one machine can check them.

#![allow(clippy::useless_conversion, reason = "dynasm converts every register number")]

/// A function, or its type, with the calling convention of translated code. On x86-64 that is
/// System V's, on Windows too.
#[cfg(target_arch = "x86_64")]
macro_rules! callable {
    (fn $($rest:tt)*) => { extern "sysv64" fn $($rest)* };
    ($(#[$doc:meta])* pub fn $($rest:tt)*) => { $(#[$doc])* pub extern "sysv64" fn $($rest)* };
}
#[cfg(not(target_arch = "x86_64"))]
macro_rules! callable {
    (fn $($rest:tt)*) => { extern "C" fn $($rest)* };
    ($(#[$doc:meta])* pub fn $($rest:tt)*) => { $(#[$doc])* pub extern "C" fn $($rest)* };
}

mod aarch64;
mod executable;
mod layout;
mod prefetch;
mod runtime;
mod target;
#[cfg(test)]
mod tests;
mod translate;
mod x64;

use self::executable::Executable;
pub use self::prefetch::Prefetch;
use self::runtime::Wait;
use self::translate::translate;
use super::board::{Board, STEP_INSTRUCTIONS};
use super::cartridge::{Rom, SELECT};
use super::tia::LINE_CYCLES;

/// The cycles from the limit to the frame's cut-off. The limit is checked only where the code may go
/// backwards. If the code passes the cut-off between two checks, the interpreter runs the step anew.
const MARGIN: u64 = 8 * LINE_CYCLES as u64;
/// The most instructions in RAM that are run between two checks of the limit.
const RAM_INSTRUCTIONS: u32 = 256;

/// How to start at a byte of the image.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Entry {
    /// Where its code is.
    offset: u32,
    /// What that code takes to be owed to the counter.
    owed: i32,
}

/// The function at the start of the code. It takes an instruction's code and the counter, and
/// returns the counter.
type Entrance = callable!(fn(*mut Board, *const u8, u64) -> u64);

/// The code holds the addresses of the entries and the waits.
pub struct Translation<Code = Executable> {
    code: Code,
    entries: Box<[Entry]>,
    #[allow(clippy::vec_box, reason = "they must not move")]
    waits: Vec<Box<Wait>>,
}

impl Translation {
    /// `None` on other processors, and if the system gives no executable memory.
    pub fn new(rom: &Rom) -> Option<Self> {
        let Translation { code, entries, waits } = if cfg!(target_arch = "x86_64") {
            translate::<x64::X64>(rom)?
        } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
            translate::<aarch64::Aarch64>(rom)?
        } else {
            return None;
        };
        Some(Self { code: executable::load(&code)?, entries, waits })
    }
}

/// What translated code keeps in the board beside the machine.
#[derive(Default)]
pub struct Context {
    /// The top four bits of PC.
    pc_high: u32,
    /// The cycle from which the code leaves at its next check.
    limit: i64,
    /// The address of the ROM's image.
    image: usize,
    /// A function that the code called has panicked.
    panicked: bool,
    pub prefetch: Prefetch,
}

impl Board {
    /// Runs a frame that has just begun. Returns false, with the machine as it was, if the whole
    /// step has to be interpreted instead.
    pub(super) fn try_translated(&mut self) -> bool {
        let Some(translation) = &self.program.translation else { return false };
        // Another thread may have written the code. Arm then asks for a barrier on this one.
        dynasmrt::cache_control::prepare_for_execution(&translation.code);
        let (start, limit) = (self.machine, self.overrun_cycle() - MARGIN);
        (self.jit.limit, self.jit.panicked) = (limit as i64, false);
        self.jit.image = self.program.rom.image.as_ptr().expose_provenance();
        self.jit.prefetch.stop_at_end();
        self.canvas.begin(&self.machine.tia);
        while self.is_running(1) && self.machine.cycle < limit {
            if self.machine.cpu.pc & SELECT != 0 {
                self.run_translated();
                if self.machine.cycle >= self.overrun_cycle() {
                    self.machine = start;
                    return false;
                }
            }
            let in_rom = self.machine.cpu.pc & SELECT != 0;
            let budget = if in_rom { 1 } else { RAM_INSTRUCTIONS };
            if self.run_ahead(budget, in_rom) == budget {
                self.interpret();
            }
        }
        // No instruction takes less than two cycles, so at least this many are left.
        let budget = u64::from(STEP_INSTRUCTIONS).saturating_sub(self.machine.cycle / 2);
        self.run_interpreted(budget as u32);
        let has_ended = !self.is_running(1);
        if !has_ended {
            self.machine = start;
        }
        has_ended
    }

    /// Runs translated code up to the next instruction that needs the interpreter.
    #[inline(always)]
    fn run_translated(&mut self) {
        let Some(translation) = &self.program.translation else { return };
        let pc = self.machine.cpu.pc;
        let Entry { offset, owed } = translation.entries[self.machine.cartridge.locate(pc)];
        let (entrance, entry) = (translation.code.as_ptr(), &translation.code[offset as usize..]);
        let entry = entry.as_ptr();
        self.jit.pc_high = u32::from(pc & 0xf000);
        let counter = self.machine.cycle.wrapping_add_signed(-i64::from(owed));
        // SAFETY: the code begins with a function of this type, and `entry` is the start of an
        // instruction's code. It writes only to fields of the board and to its spans, with values
        // valid for them. Besides those it reads static tables, and the image, the entries and the
        // waits, which `self.program` keeps alive. It checks or masks every index.
        self.machine.cycle =
            unsafe { std::mem::transmute::<*const u8, Entrance>(entrance)(self, entry, counter) };
        if self.jit.panicked {
            runtime::resume_panic();
        }
    }
}
