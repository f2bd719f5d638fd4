//! What the TIA is showing at one moment, in a form that is quick to copy, compare and paint.
//!
//! ALE's objects have no counters, only positions. So an object is a shape, a table with a byte
//! for each pixel, read from an offset. The pixel is lit if that byte shares a bit with the
//! object's graphics.

use bytemuck::{Pod, Zeroable, bytes_of, cast_mut, cast_ref};
use paceline_simd::{BYTES, Simd, Vector};
use wide::u8x16;

pub const WIDTH: usize = 160;
/// Room for a vector at any pixel that a `u8` can name, which spares checking the bounds.
pub const PADDED: usize = 256 + BYTES;

// The objects: two players, two missiles, the ball and the playfield.
pub const P0: usize = 0;
pub const P1: usize = 1;
pub const M0: usize = 2;
pub const M1: usize = 3;
pub const BL: usize = 4;
pub const PF: usize = 5;

/// Everything that decides the colour of each pixel of a line.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct TiaDrawState {
    /// What each movable object shows, followed by PF0, PF1 and PF2.
    pub graphics: [u8; 8],
    /// COLUP0, COLUP1, COLUPF and COLUBK, as pixel values.
    pub colours: [u8; 4],
    /// In a recording, the colour clock at which the next state takes over.
    pub end: u32,
    /// For each movable object, where in `SHAPES` its pixel 0 is.
    pub offsets: [u16; 5],
    // These four are 0 or 1: the three modes of CTRLPF, and whether VBLANK turns the beam off.
    pub mirror: u8,
    pub score: u8,
    pub priority: u8,
    pub blanking: u8,
    /// In a recording, the [`parts`] that painting needs, `priority` aside. The TIA's own state has
    /// all bits set here, so that the mask which trims it also fills this in.
    pub parts: u8,
    padding: u8,
}

/// The parts of painting that a span may need. Most spans need only one or two.
pub mod parts {
    /// Player 0, player 1 and the playfield, each with whatever else takes its colour.
    pub const ZERO: u8 = 1;
    pub const ONE: u8 = 2;
    pub const FIELD: u8 = 4;
    /// Missiles, the ball, and the playfield's score and priority modes.
    pub const EXTRAS: u8 = 8;
}

/// The set of live objects, a bit each, for a value of [`TiaDrawState::empty_graphics`].
#[inline(always)]
pub const fn live_objects(empty_graphics: u8) -> u8 {
    let shown = !empty_graphics;
    shown & ((1 << PF) - 1) | ((shown >> PF != 0) as u8) << PF
}

/// Masks of the bytes that can affect a pixel, by [`TiaDrawState::empty_graphics`] and `score`.
pub static VISIBLE_BYTES: [[TiaDrawState; 2]; 256] = {
    const fn mask(live: u8, score: bool) -> TiaDrawState {
        const fn any(live: u8, objects: u8) -> u8 {
            if live & objects != 0 { 0xff } else { 0 }
        }
        let (field, field_or_ball) = (any(live, 1 << PF), any(live, 1 << PF | 1 << BL));
        let scoring = if score { field } else { 0 };
        let players = [any(live, 1 << P0 | 1 << M0), any(live, 1 << P1 | 1 << M1)];
        let mut offsets = [0; 5];
        let mut object = 0;
        while object < PF {
            offsets[object] = u16::MAX * (live >> object & 1) as u16;
            object += 1;
        }
        TiaDrawState {
            graphics: [0xff; 8],
            colours: [players[0] | scoring, players[1] | scoring, field_or_ball, 0xff],
            end: 0,
            offsets,
            mirror: field,
            score: field,
            priority: field_or_ball,
            blanking: 0,
            parts: (players[0] | scoring) & parts::ZERO
                | (players[1] | scoring) & parts::ONE
                | field_or_ball & parts::FIELD
                | (any(live, 1 << M0 | 1 << M1 | 1 << BL) | scoring) & parts::EXTRAS,
            padding: 0,
        }
    }
    let mut table = [[mask(0, false); 2]; 256];
    let mut empty = 0;
    while empty < 256 {
        let live = live_objects(empty as u8);
        table[empty] = [mask(live, false), mask(live, true)];
        empty += 1;
    }
    table
};

impl TiaDrawState {
    pub fn new() -> Self {
        Self { parts: 0xff, ..Self::zeroed() }
    }

    pub fn black_until(end: u32) -> Self {
        Self { end, blanking: 1, ..Self::zeroed() }
    }

    /// A bit for each byte of `graphics` that is zero.
    #[inline(always)]
    pub fn empty_graphics(&self) -> u8 {
        let graphics: u8x16 = bytemuck::cast([self.graphics, [0; 8]]);
        graphics.simd_eq(u8x16::ZERO).to_bitmask() as u8
    }

    /// A bit for each object that is live, which means that it shows somewhere on the line.
    #[inline(always)]
    pub fn live(&self) -> u8 {
        live_objects(self.empty_graphics())
    }

    /// Whether any of these objects is live.
    #[inline(always)]
    pub fn shows_any(&self, objects: u8) -> bool {
        /// For each set of objects, a mask of their bytes of `graphics`.
        const BYTES_OF: &[u64; 64] = &{
            let (mut table, mut index) = ([0; 64], 0);
            while index < 64 * 8 {
                let (objects, byte) = (index / 8, index % 8);
                let object = if byte < PF { byte } else { PF };
                table[objects] |= (objects as u64 >> object & 1) * 0xff << (8 * byte);
                index += 1;
            }
            table
        };
        u64::from_le_bytes(self.graphics) & BYTES_OF[usize::from(objects % 64)] != 0
    }

    /// A copy for a recording. What cannot show is zeroed, so that equal pictures tend to have
    /// equal states.
    #[inline(always)]
    pub fn recorded_until(&self, end: u32) -> Self {
        let mut copy = Self::zeroed();
        self.record_until(end, &mut copy);
        copy
    }

    /// The same in place. It is written as two vectors, which the compiler otherwise takes apart.
    #[inline(always)]
    pub fn record_until(&self, end: u32, copy: &mut Self) {
        if self.blanking != 0 {
            *copy = Self::black_until(end);
            return;
        }
        let mask = &VISIBLE_BYTES[usize::from(self.empty_graphics())][usize::from(self.score & 1)];
        let [own, mask]: [&[u8x16; 2]; 2] = [cast_ref(self), cast_ref(mask)];
        *cast_mut(copy) = [own[0] & mask[0], own[1] & mask[1]];
        copy.end = end;
    }

    #[inline(always)]
    fn difference<S: Simd>(&self, simd: S, other: &Self) -> S::Vector {
        simd.load(bytes_of(self)).xor(simd.load(bytes_of(other)))
    }

    #[inline(always)]
    pub fn equals(&self, simd: impl Simd, other: &Self) -> bool {
        !self.difference(simd, other).is_nonzero()
    }

    /// Whether two states are equal but for their ends.
    #[inline(always)]
    pub fn looks_like(&self, simd: impl Simd, other: &Self) -> bool {
        let except_end = Self { end: 0, ..bytemuck::cast([0xff_u8; 32]) };
        !self.difference(simd, other).and(simd.load(bytes_of(&except_end))).is_nonzero()
    }

    /// The shape of a movable object along the line, whatever its graphics.
    #[inline(always)]
    pub fn shape(&self, object: usize) -> &'static [u8; PADDED] {
        let offset = usize::from(self.offsets[object]) & (SHAPE_BYTES - 1);
        SHAPES[offset..].first_chunk().expect("the table is padded")
    }

    #[inline(always)]
    pub fn object<S: Simd>(&self, simd: S, object: usize) -> Movable<S> {
        Movable { shape: self.shape(object), graphics: simd.splat(self.graphics[object]) }
    }

    #[inline(always)]
    pub fn field<S: Simd>(&self, simd: S) -> Playfield<S> {
        let [_, last_four]: [i32; 2] = bytemuck::cast(self.graphics);
        let bits = &FIELD_BITS[usize::from(self.mirror & 1)];
        Playfield { bits, graphics: simd.splat_i32(last_four) }
    }
}

/// A movable object, ready to be looked at a vector at a time.
pub struct Movable<S: Simd> {
    shape: &'static [u8; PADDED],
    graphics: S::Vector,
}

impl<S: Simd> Movable<S> {
    /// Non-zero where it is lit, from pixel `x` on.
    #[inline(always)]
    pub fn lit(&self, simd: S, x: u8) -> S::Vector {
        simd.load(&self.shape[x.into()..]).and(self.graphics)
    }
}

/// The same for the playfield.
pub struct Playfield<S: Simd> {
    bits: &'static [[u8; PADDED]; 2],
    graphics: S::Vector,
}

impl<S: Simd> Playfield<S> {
    #[inline(always)]
    pub fn lit(&self, simd: S, x: u8) -> S::Vector {
        let [places, bits] = self.bits;
        self.graphics.shuffle(simd.load(&places[x.into()..])).and(simd.load(&bits[x.into()..]))
    }
}

/// The offsets at which copies begin, for each value of NUSIZ's low three bits.
pub const COPIES: [&[usize]; 8] =
    [&[0], &[0, 16], &[0, 32], &[0, 16, 32], &[0, 64], &[0], &[0, 32, 64], &[0]];
/// How many pixels wide a player's bit is, likewise.
pub const STRETCH: [usize; 8] = [1, 1, 1, 1, 1, 2, 1, 4];

/// A row of `SHAPES`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape(pub u8);

impl Shape {
    pub const COUNT: usize = 65;
    pub const ABSENT: Self = Self(64);

    #[inline(always)]
    pub const fn player(nusiz: u8, reflected: bool, skip_first: bool) -> Self {
        Self(nusiz & 7 | (reflected as u8) << 3 | (skip_first as u8) << 4)
    }

    /// A missile or the ball, `1 << size` pixels wide.
    #[inline(always)]
    pub const fn bar(nusiz: u8, size: u8) -> Self {
        Self(32 | nusiz & 7 | (size & 3) << 3)
    }

    /// The offset in `SHAPES` of a line with this shape at `position`.
    #[inline(always)]
    pub fn at(self, position: i16) -> u16 {
        u16::from(self.0) * 2 * WIDTH as u16 + WIDTH as u16 - position as u16
    }

    /// The graphics bits that light the pixel `distance` to the right of the position.
    pub const fn bits(self, distance: usize) -> u8 {
        let (nusiz, variant) = (self.0 as usize & 7, self.0 as usize >> 3);
        let (stretch, mut copy) = (STRETCH[nusiz], (variant & 6 == 2) as usize);
        while copy < COPIES[nusiz].len() && variant < 8 {
            let into = distance.wrapping_sub(COPIES[nusiz][copy]);
            // Stretched players start a pixel late.
            let bit = into.wrapping_sub((stretch > 1) as usize) / stretch;
            if variant >= 4 && into < 1 << (variant - 4) {
                return 0xff;
            } else if variant < 4 && bit < 8 {
                return if variant & 1 == 0 { 0x80 >> bit } else { 1 << bit };
            }
            copy += 1;
        }
        0
    }
}

/// A power of two, so that masking an offset proves it in range.
pub const SHAPE_BYTES: usize = 1 << 15;

/// Each shape twice over, so that any position reads a whole line without wrapping.
static SHAPES: [u8; SHAPE_BYTES + PADDED] = {
    let mut table = [0; SHAPE_BYTES + PADDED];
    let mut index = 0;
    while index < Shape::COUNT * 2 * WIDTH {
        table[index] = Shape((index / (2 * WIDTH)) as u8).bits(index % WIDTH);
        index += 1;
    }
    table
};

/// Which of PF0, PF1 and PF2 lights pixel `x`, and with which bit.
pub const fn field_bit(x: usize, mirrored: bool) -> (usize, u8) {
    let column = if mirrored && x >= WIDTH / 2 { WIDTH - 1 - x } else { x % (WIDTH / 2) } / 4;
    match column {
        0..4 => (0, 0x10 << column),
        4..12 => (1, 0x80 >> (column - 4)),
        _ => (2, 1 << (column - 12)),
    }
}

/// For each pixel, without and with the mirror: the place of its register among the last four
/// bytes of `graphics`, and its bit.
static FIELD_BITS: [[[u8; PADDED]; 2]; 2] = {
    let mut table = [[[0; PADDED]; 2]; 2];
    let mut index = 0;
    while index < 2 * WIDTH {
        let (register, bit) = field_bit(index % WIDTH, index >= WIDTH);
        table[index / WIDTH][0][index % WIDTH] = (PF + register - 4) as u8;
        table[index / WIDTH][1][index % WIDTH] = bit;
        index += 1;
    }
    table
};
