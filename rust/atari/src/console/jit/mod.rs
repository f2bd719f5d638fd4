//! Translation of a whole ROM to x86-64 or AArch64 code, once, for every console that runs it.
//!
//! Every byte of the image is taken to be the start of an instruction, so nothing has to be
//! discovered at run time and the code is never written to again. An instruction that does
//! anything unusual leaves the translated code *before* it has any effect, and the interpreter runs
//! it: bank switches, the end of a frame, decimal arithmetic, undocumented opcodes and code
//! outside the ROM.
//!
//! Translated code counts cycles and instructions in one register, the *counter*: cycles above bit
//! 16 and instructions below, so that one addition moves both. It does not add to it for each
//! instruction. The translator knows what is *owed* to the counter at each point, adds that where
//! the time is needed, and pays it at branches.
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
mod runtime;
mod target;
#[cfg(test)]
mod tests;
mod translate;
mod x64;

use self::executable::Executable;
use self::runtime::Wait;
use self::translate::translate;
use super::Runner;
use super::board::Board;
use super::cartridge::{BANK, Rom, SELECT};

/// The instruction count starts so that it reaches this, its sign bit, when the budget runs low.
const EXPIRED: u64 = 0x8000;
/// No more cycles or instructions than this are ever owed to the counter.
const MAX_OWED: u32 = 128;
/// The budget is checked only at jumps and backward branches, which are less than a bank apart.
/// The interpreter runs the last instructions of a step that uses up its budget.
const BUDGET_MARGIN: u32 = BANK as u32 + MAX_OWED;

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
    /// While the counter is below this, TIA writes are lazy, whatever is owed to it.
    lazy_until: i64,
    /// The address of the ROM's image.
    image: usize,
    /// A function that the code called has panicked.
    panicked: bool,
}

impl Board {
    /// Gets ready for a step's calls of [`Self::run_translated`].
    #[inline(always)]
    pub(super) fn prepare_translated(&mut self) {
        let Runner::Translated(translation) = &self.program.runner else { return };
        // Another thread may have written the code. Arm then asks for a barrier on this one.
        dynasmrt::cache_control::prepare_for_execution(&translation.code);
        self.jit = Context {
            pc_high: 0,
            lazy_until: (self.lazy_until as i64 - i64::from(MAX_OWED)) << 16,
            image: self.program.rom.image.as_ptr().expose_provenance(),
            panicked: false,
        };
    }

    /// Runs translated code up to the next instruction that needs the interpreter. At least one
    /// instruction of the budget remains.
    #[inline(always)]
    pub(super) fn run_translated(&mut self, budget: &mut u32) {
        let (pc, allowed) = (self.machine.cpu.pc, budget.saturating_sub(BUDGET_MARGIN));
        let Runner::Translated(translation) = &self.program.runner else { return };
        if allowed == 0 || pc & SELECT == 0 {
            return;
        }
        let Entry { offset, owed } = translation.entries[self.machine.cartridge.locate(pc)];
        let (entrance, entry) = (translation.code.as_ptr(), &translation.code[offset as usize..]);
        let entry = entry.as_ptr();
        self.jit.pc_high = u32::from(pc & 0xf000);
        let count = EXPIRED - u64::from(allowed);
        let counter = (self.machine.cycle << 16 | count).wrapping_add_signed(-i64::from(owed));
        // SAFETY: the code begins with a function of this type, and `entry` is the start of an
        // instruction's code. It writes only to fields of the board and to its spans, with values
        // valid for them. Besides those it reads static tables, and the image, the entries and the
        // waits, which `self.program` keeps alive. It checks or masks every index.
        let counter =
            unsafe { std::mem::transmute::<*const u8, Entrance>(entrance)(self, entry, counter) };
        if self.jit.panicked {
            runtime::resume_panic();
        }
        self.machine.cycle = counter >> 16;
        *budget -= ((counter & 0xffff) - count) as u32;
    }
}
