//! What the TIA is showing at one moment, in a form that is quick to copy, compare and paint.
//!
//! ALE's objects have no counters, only positions. So an object is a shape, a table with a byte
//! for each pixel, read from an offset. The pixel is lit if that byte shares a bit with the
//! object's graphics.

use bytemuck::{Pod, Zeroable};

use crate::simd::{Baseline, Bytes, MAX_LANES};

pub const WIDTH: usize = 160;
/// Room for a vector at any pixel that a `u8` can name, which spares checking the bounds.
pub const PADDED: usize = 256 + MAX_LANES;

// The objects. Each has that bit of `Look::live`.
pub const P0: usize = 0;
pub const P1: usize = 1;
pub const M0: usize = 2;
pub const M1: usize = 3;
pub const BL: usize = 4;
pub const PF: usize = 5;

// The other bits of `Look::live`.
pub const OBJECTS: u8 = 0x3f;
pub const SCORE: u8 = 0x40;
pub const BLANKING: u8 = 0x80;

// The bits of `Look::control`.
pub const MIRROR: u8 = 1;
pub const PRIORITY: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Look {
    /// For each movable object, where in `SHAPES` its pixel 0 is.
    pub offsets: [u16; 5],
    /// In a recording, the pixel before which this look lasts, counted through the rows.
    pub end: u16,
    /// COLUP0, COLUP1, COLUPF and COLUBK, as pixel values.
    pub colours: [u8; 4],
    pub graphics: [u8; 5],
    pub playfield: [u8; 3],
    /// The objects that could show anywhere, with `SCORE` and `BLANKING`.
    pub live: u8,
    pub control: u8,
    padding: [u8; 6],
}

/// For each value of `live`, the bytes of a look that can affect a pixel.
static RELEVANT: [[u8; 32]; 256] = {
    let mut table = [[0; 32]; 256];
    let mut live = 0;
    while live < BLANKING as usize {
        let mask = &mut table[live];
        *mask = [0xff; 32];
        let mut object = 0;
        while object < PF {
            if live >> object & 1 == 0 {
                (mask[2 * object], mask[2 * object + 1]) = (0, 0);
            }
            object += 1;
        }
        let scoring = live & SCORE as usize != 0 && live >> PF & 1 != 0;
        let colours = std::mem::offset_of!(Look, colours);
        mask[colours] = 0xff * (scoring || live & (1 << P0 | 1 << M0) != 0) as u8;
        mask[colours + 1] = 0xff * (scoring || live & (1 << P1 | 1 << M1) != 0) as u8;
        mask[colours + 2] = 0xff * (live & (1 << BL | 1 << PF) != 0) as u8;
        // While blanking, all that remains is that fact.
        table[live | BLANKING as usize][std::mem::offset_of!(Look, live)] = BLANKING;
        live += 1;
    }
    table
};

impl Look {
    pub fn black_until(end: u16) -> Self {
        Self { end, live: BLANKING, ..Self::zeroed() }
    }

    /// Copies the look without what cannot show, so that equal pictures tend to have equal looks.
    #[inline(always)]
    pub fn trimmed(&self) -> Self {
        let (bytes, mask) = (bytemuck::bytes_of(self), &RELEVANT[usize::from(self.live)]);
        let half =
            |at: usize| Baseline::load((), &bytes[at..]).and(Baseline::load((), &mask[at..]));
        bytemuck::cast([half(0), half(16)])
    }

    /// Whether two pieces paint alike, wherever they end.
    #[inline(always)]
    pub fn same_paint(&self, other: &Self) -> bool {
        const END: u128 = u128::from_ne_bytes([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 0, 0, 0, 0]);
        let (a, b): ([u128; 2], [u128; 2]) = (bytemuck::cast(*self), bytemuck::cast(*other));
        (a[0] ^ b[0]) & !END | (a[1] ^ b[1]) == 0
    }

    /// The shape of a movable object from pixel `x` on, whatever its graphics.
    #[inline(always)]
    pub fn shape(&self, object: usize, x: u8) -> &'static [u8] {
        &SHAPES[(usize::from(self.offsets[object]) & (SHAPE_BYTES - 1)) + usize::from(x)..]
    }

    /// Non-zero where a movable object is lit, from pixel `x` on.
    #[inline(always)]
    pub fn object<V: Bytes>(&self, proof: V::Proof, object: usize, x: u8) -> V {
        V::load(proof, self.shape(object, x)).and(V::splat(proof, self.graphics[object]))
    }

    /// Non-zero where the playfield is lit, from pixel `x` on.
    #[inline(always)]
    pub fn field<V: Bytes>(&self, proof: V::Proof, x: u8) -> V {
        let [a, b, c] = &FIELD_BITS[usize::from(self.control & MIRROR)];
        let ([pf0, pf1, pf2], x) = (self.playfield, usize::from(x));
        let lit = V::load(proof, &a[x..]).and(V::splat(proof, pf0));
        let lit = lit.or(V::load(proof, &b[x..]).and(V::splat(proof, pf1)));
        lit.or(V::load(proof, &c[x..]).and(V::splat(proof, pf2)))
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

    #[inline(always)]
    pub fn at(self, position: u8) -> u16 {
        u16::from(self.0) * 2 * WIDTH as u16 + WIDTH as u16 - u16::from(position)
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
const SHAPE_BYTES: usize = 1 << 15;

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

static FIELD_BITS: [[[u8; PADDED]; 3]; 2] = {
    let mut table = [[[0; PADDED]; 3]; 2];
    let mut index = 0;
    while index < 2 * WIDTH {
        let (register, bit) = field_bit(index % WIDTH, index >= WIDTH);
        table[index / WIDTH][register][index % WIDTH] = bit;
        index += 1;
    }
    table
};
