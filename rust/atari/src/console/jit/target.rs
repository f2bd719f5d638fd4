//! What a processor must be able to emit. [`super::translate`] decides which of these to use.
//!
//! An operation named `expect_...` goes on if what it names holds, and jumps to `otherwise` if not.
//! `owed` is what the counter lacks of the time at which the present instruction ends.

use dynasmrt::relocations::Relocation;
use dynasmrt::{DynamicLabel as Label, VecAssembler};

use super::Entry;
use super::runtime::{Reader, Wait};
use crate::console::cpu::opcodes::{Flag, Op};

/// A register of the host. Its value is always zero-extended.
#[derive(Clone, Copy, PartialEq)]
pub enum Register {
    A,
    X,
    Y,
    /// [`Cpu::nz`](crate::console::cpu::Cpu::nz).
    Nz,
    // The rest last only within an instruction, and only until it calls the runtime.
    Operand,
    Address,
    /// Set by [`Memory::expect_stack_in_ram`] and [`Arithmetic::gather_status`].
    Stack,
    /// Set by [`Memory::expect_rom`].
    RomIndex,
}

/// A byte of the board: an offset from the RAM's start, and perhaps a register to add.
#[derive(Clone, Copy)]
pub struct Byte(pub i8, pub Option<Register>);

#[derive(Clone, Copy)]
pub enum Value {
    Constant(u8),
    Register(Register),
    Byte(Byte),
    /// The high byte of [`Register::Address`].
    Page,
}

impl From<Register> for Value {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<Byte> for Value {
    fn from(byte: Byte) -> Self {
        Self::Byte(byte)
    }
}

/// What a byte is expected to be.
#[derive(Clone, Copy)]
pub enum Test {
    Equal(Value),
    Below(u8),
    AtLeast(u8),
    /// As `Below`, but the byte is signed. The limit must be below 0x80.
    Less(u8),
}

impl Test {
    /// What the byte is compared with.
    pub fn operand(self) -> Value {
        match self {
            Self::Equal(value) => value,
            Self::Below(limit) | Self::AtLeast(limit) | Self::Less(limit) => Value::Constant(limit),
        }
    }
}

/// A way to compute [`Register::Address`].
#[derive(Clone, Copy)]
pub enum Address {
    Fixed(u16),
    Indexed(Register, u16),
    /// As `Indexed`, wrapped into page zero.
    ZeroPage(Register, u8),
    /// The two bytes from here, which were probably just written one by one.
    Word(Byte),
    /// `(zp,X)`. It jumps unless the pointer is in RAM.
    PointerAtX(u8, Label),
    /// `(zp),Y`, with the pointer's offset in RAM.
    PointerPlusY(i8),
    /// The same, but it jumps if Y leads into the next page. `NextPage` must follow that jump.
    PointerPlusYInPage(i8, Label),
    NextPage,
}

/// An indexed read, which takes one more cycle if `low + index` leaves the page.
#[derive(Clone, Copy)]
pub struct Penalty {
    pub low: Value,
    pub index: Register,
}

/// A call of a [`Reader`] for [`Register::Address`]. It includes the penalty, but does not pay it.
#[derive(Clone, Copy)]
pub struct Read {
    pub reader: Reader,
    pub owed: i32,
    pub penalty: Option<Penalty>,
    pub noise: Value,
}

/// The frame of the code, the counter and jumps.
pub trait Target: Arithmetic + Memory + Video + 'static {
    type Relocation: Relocation;

    /// Starts the code with an [`Entrance`](super::Entrance) and the shared subroutines.
    fn new() -> Self;
    fn assembler(&mut self) -> &mut VecAssembler<Self::Relocation>;
    /// The code, which can be put at any address. `None` if a jump does not reach its label.
    fn finish(self) -> Option<Vec<u8>>;

    /// Returns from the entrance, with [`Register::Address`] as the low 12 bits of PC.
    fn exit(&mut self);
    /// Adds to the counter.
    fn pay(&mut self, amount: i32);
    /// The counter must be below the limit.
    fn expect_time(&mut self, otherwise: Label);
    fn jump(&mut self, to: Label);
    fn branch(&mut self, flag: Flag, wanted: bool, to: Label);
    /// Takes the top four bits of PC from `pc`.
    fn set_pc_high(&mut self, pc: u16);
    /// Jumps to [`Register::Address`] through its entry. `bank` is as for [`Memory::locate`].
    fn dispatch(&mut self, entries: &[Entry], bank: Option<u16>);
    /// Calls [`skip_wait`](super::runtime::skip_wait). Nothing may be owed.
    fn skip_wait(&mut self, wait: &Wait);
}

pub trait Arithmetic {
    fn copy(&mut self, to: Register, value: impl Into<Value>);
    fn expect(&mut self, value: impl Into<Value>, test: Test, otherwise: Label);
    /// Does AND, EOR, ORA, binary ADC or SBC, BIT or a comparison on `register`, with a constant
    /// or else [`Register::Operand`]. Only the last two set N and Z.
    fn combine(&mut self, op: Op, register: Register, constant: Option<u8>);
    /// Does a shift, a rotation, INC or DEC, without setting N and Z.
    fn change(&mut self, op: Op, register: Register);
    fn set_carry(&mut self, carry: bool);
    /// Puts P in [`Register::Stack`].
    fn gather_status(&mut self);
    /// Sets all flags from the P that is in [`Register::Nz`].
    fn scatter_status(&mut self);
}

pub trait Memory {
    fn store(&mut self, byte: Byte, value: impl Into<Value>);
    fn address(&mut self, address: Address);
    /// Also turns the address into an offset in RAM.
    fn expect_ram(&mut self, otherwise: Label);
    fn expect_cartridge(&mut self, otherwise: Label);
    /// The address must be among the `count` from `first`. [`Register::RomIndex`] says which.
    fn expect_rom(&mut self, first: u16, count: u16, otherwise: Label);
    /// Turns a cartridge address into its place in the image. `bank` is where its bank starts
    /// there, if that is known.
    fn locate(&mut self, bank: Option<u16>);
    /// Fills the cartridge's space with the bank that starts at this place in the image.
    fn map_bank(&mut self, bank: u16);
    /// Reads the image at `offset + index`.
    fn load_rom(&mut self, into: Register, offset: u16, index: Register);
    fn pay_penalty(&mut self, penalty: Penalty);
    /// Puts in [`Register::Operand`] what the reader gives.
    fn call_read(&mut self, read: Read, refused: Label);
    /// Calls [`write`](super::runtime::write).
    fn call_write(&mut self, source: Register, owed: i32, refused: Label);

    /// The `count` bytes that start `below` S must be RAM. [`Register::Stack`] is their offset.
    fn expect_stack_in_ram(&mut self, below: u8, count: u8, otherwise: Label);
    /// Stores PC, of which these are the low 12 bits, `above` the offset in [`Register::Stack`].
    fn store_pc(&mut self, above: i8, pc: u16);
    fn move_stack(&mut self, by: i8);
}

/// The parts of a lazy TIA write. `unchanged` must lie within a short jump, in the same write.
pub trait Video {
    /// Nothing may be waiting for the end of the line.
    fn expect_no_turnover(&mut self, otherwise: Label);
    /// The TIA's `register` must already hold these bits of `source`.
    fn expect_held(&mut self, register: u8, source: Register, bits: u8, otherwise: Label);
    /// The address must be ENAM0, ENAM1 or ENABL, and that must hold the Z flag as PHP pushes it.
    fn expect_idle_push(&mut self, otherwise: Label);
    /// Calls the register's [`picture_writer`](super::runtime::picture_writer).
    fn call_writer(&mut self, register: u8, source: Register, owed: i32);
    /// Rounds the counter up to a whole line, which pays what is owed. It also sets
    /// `Canvas::first_pixel`, and takes a step of the [`Prefetch`](super::Prefetch).
    fn wait_for_line(&mut self, owed: i32);
    fn hmove(&mut self, owed: i32);
    /// Writes HMxx.
    fn set_motion(&mut self, register: u8, source: Register);
    fn clear_motions(&mut self);

    /// Copies these bits of `source` into the byte at offset `at`, and notes the bits that flip.
    fn change_held(&mut self, at: i8, source: Register, bits: u8, unchanged: Label);
    /// Writes a colour's register, and notes the bits of the draw state's colour that flip.
    fn change_colour(&mut self, colour: u8, source: Register, unchanged: Label);
    /// Writes a player's GRP, and notes the bits of both players' graphics that flip.
    fn change_graphics(&mut self, player: u8, source: Register, unchanged: Label);
    /// Draws to `delay` colour clocks after the write, rounded down to a multiple of `step`.
    fn draw(&mut self, owed: i32, delay: i8, step: i8);
    /// Flips the noted bits in the draw state's graphics, from those of `object` on.
    fn flip_graphics(&mut self, object: u8);
    /// Flips the noted bits of one of the draw state's colours.
    fn flip_colour(&mut self, colour: u8);
    /// `Collisions::forget`, for the latches in this set.
    fn forget_collisions(&mut self, latches: u16);
}
