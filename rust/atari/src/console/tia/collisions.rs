//! The 15 collision latches.
//!
//! They latch only on drawn pixels, so a frame nobody looks at still needs them. Three filters
//! keep that cheap. A pair is examined only if both objects are live, if it is not latched yet,
//! and if the two are not known to lie apart. Only then are pixels compared.

use std::sync::LazyLock;

use super::Tia;
use super::look::{
    BL, BLANKING, CHUNK, Chunk, M0, M1, MIRROR, P0, P1, PF, Shape, WIDTH, field_bit, lanes,
};

/// The objects of each latch. Bits `2n + 1` and `2n` are bits 7 and 6 of collision register `n`.
/// The playfield always comes second, and bit 12 is unused.
#[rustfmt::skip]
const PAIRS: [(usize, usize); 16] = [
    (M0, P0), (M0, P1), (M1, P1), (M1, P0), (P0, BL), (P0, PF), (P1, BL), (P1, PF),
    (M0, BL), (M0, PF), (M1, BL), (M1, PF), (BL, BL), (BL, PF), (M0, M1), (P0, P1),
];

/// For each value of `Look::live`, the latches that could be set.
static POSSIBLE: [u16; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 16 * BLANKING as usize {
        let (live, (a, b)) = (index / 16, PAIRS[index % 16]);
        table[live] |= ((a != b && live >> a & live >> b & 1 != 0) as u16) << (index % 16);
        index += 1;
    }
    table
};

/// The latches that involve each object.
const INVOLVING: [u16; 6] = {
    let mut table = [0; 6];
    let mut latch = 0;
    while latch < 16 {
        table[PAIRS[latch].0] |= 1 << latch;
        table[PAIRS[latch].1] |= 1 << latch;
        latch += 1;
    }
    table
};

const GROUPS: usize = WIDTH / 4;
const ALL_GROUPS: u64 = (1 << GROUPS) - 1;

/// Where things lie, whatever their graphics. A group is the four pixels of a playfield bit.
struct Extents {
    /// For two shapes, a bit for each distance from the first to the second at which they meet.
    meeting: Box<[[[u32; WIDTH / 32]; Shape::COUNT]; Shape::COUNT]>,
    /// The groups that a shape touches at positions 0 to 3.
    groups: [[u64; 4]; Shape::COUNT],
    /// The groups that a value of PF0, PF1 or PF2 lights, without and with the mirror.
    field: [[[u64; 256]; 3]; 2],
}

static EXTENTS: LazyLock<Extents> = LazyLock::new(|| {
    let pixels: [Vec<usize>; Shape::COUNT] = std::array::from_fn(|shape| {
        (0..WIDTH).filter(|&x| Shape(shape as u8).bits(x) != 0).collect()
    });
    let mut extents = Extents {
        meeting: bytemuck::zeroed_box(),
        groups: [[0; 4]; Shape::COUNT],
        field: [[[0; 256]; 3]; 2],
    };
    for (shape, own) in pixels.iter().enumerate() {
        for &x in own {
            (0..4).for_each(|shift| extents.groups[shape][shift] |= 1 << ((x + shift) / 4));
            for (other, theirs) in pixels.iter().enumerate() {
                for distance in theirs.iter().map(|y| (x + WIDTH - y) % WIDTH) {
                    extents.meeting[shape][other][distance / 32] |= 1 << (distance % 32);
                }
            }
        }
    }
    for (mirrored, tables) in extents.field.iter_mut().enumerate() {
        for group in 0..GROUPS {
            let (register, bit) = field_bit(4 * group, mirrored == 1);
            for (value, groups) in (0..=255).zip(&mut tables[register]) {
                *groups |= u64::from(value & bit != 0) << group;
            }
        }
    }
    extents
});

#[derive(Clone, Copy, Debug, Default)]
pub struct Collisions {
    pub latched: u16,
    /// Pairs known not to meet anywhere on a line, until one of the two changes.
    apart: u16,
    /// Pairs known to meet somewhere, at least in outline.
    near: u16,
}

/// What is known about the pairs is only a cache.
impl PartialEq for Collisions {
    fn eq(&self, other: &Self) -> bool {
        self.latched == other.latched
    }
}

impl Collisions {
    /// The latches that drawing could change.
    #[inline(always)]
    pub fn open(&self, live: u8) -> u16 {
        POSSIBLE[usize::from(live)] & !(self.latched | self.apart)
    }

    /// To be called when an object's position or shape changes.
    #[inline(always)]
    pub fn forget(&mut self, object: usize) {
        self.apart &= !INVOLVING[object];
        self.near &= !INVOLVING[object];
    }
}

impl Tia {
    pub fn read_collisions(&self, register: usize) -> u8 {
        ((self.collisions.latched >> (2 * register)) as u8 & 3) << 6
    }

    fn meets(&self, (a, b): (usize, usize)) -> bool {
        let extents = &*EXTENTS;
        let (shape, position) = (usize::from(self.shapes[a].0), usize::from(self.positions[a]));
        if b == PF {
            let tables = &extents.field[usize::from(self.look.control & MIRROR)];
            let field = (0..3).fold(0, |all, r| all | tables[r][self.look.playfield[r] as usize]);
            let groups = extents.groups[shape][position % 4] << (position / 4);
            return (groups & ALL_GROUPS | groups >> GROUPS) & field != 0;
        }
        let distance = (usize::from(self.positions[b]) + WIDTH - position) % WIDTH;
        let meeting = &extents.meeting[shape][usize::from(self.shapes[b].0)];
        meeting[distance / 32] >> (distance % 32) & 1 != 0
    }

    fn overlaps(&self, (a, b): (usize, usize), from: usize, to: usize) -> bool {
        /// The chunk at `CHUNK - n` has its first `n` bytes set.
        static FIRST: [Chunk; 2] = [[0xff; CHUNK], [0; CHUNK]];
        (from..to).step_by(CHUNK).any(|x| {
            let inside = super::look::chunk(FIRST.as_flattened(), CHUNK - (to - x).min(CHUNK));
            let first = self.look.object(a, x);
            let second = if b == PF { self.look.field(x) } else { self.look.object(b, x) };
            let both: Chunk = lanes(|i| first[i].min(second[i]) & inside[i]);
            both != [0; CHUNK]
        })
    }

    /// Latches the `open` pairs that meet in pixels `from..to`, which are counted through the rows.
    #[inline(never)]
    pub(super) fn latch_collisions(&mut self, mut open: u16, from: usize, to: usize) {
        let start = from % WIDTH;
        let end = start + (to - from).min(WIDTH);
        while open != 0 {
            let (latch, pair) = (open & open.wrapping_neg(), PAIRS[open.trailing_zeros() as usize]);
            open ^= latch;
            if self.collisions.near & latch == 0 && !self.meets(pair) {
                self.collisions.apart |= latch;
                continue;
            }
            self.collisions.near |= latch;
            if self.overlaps(pair, start, end.min(WIDTH))
                || self.overlaps(pair, 0, end.saturating_sub(WIDTH))
            {
                self.collisions.latched |= latch;
            }
        }
    }
}
