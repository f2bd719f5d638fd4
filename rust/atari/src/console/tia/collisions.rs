//! The 15 collision latches.
//!
//! They latch only on drawn pixels, so a frame nobody looks at still needs them. Three filters
//! keep that cheap. A pair is examined only if both objects are live, if it is not latched yet,
//! and if the two are not known to lie apart. Only then are pixels compared.

use std::sync::LazyLock;

use super::draw_state::{
    BL, M0, M1, P0, P1, PF, Shape, TiaDrawState, WIDTH, field_bit, live_objects,
};
use super::{Canvas, Drawing, HBLANK, LINE_CLOCKS, Tia};
use crate::simd::{Baseline, Bytes};

/// The objects of each latch. Bits `2n + 1` and `2n` are bits 7 and 6 of collision register `n`.
/// The playfield always comes second, and bit 12 is unused.
#[rustfmt::skip]
const PAIRS: [(usize, usize); 16] = [
    (M0, P0), (M0, P1), (M1, P1), (M1, P0), (P0, BL), (P0, PF), (P1, BL), (P1, PF),
    (M0, BL), (M0, PF), (M1, BL), (M1, PF), (BL, BL), (BL, PF), (M0, M1), (P0, P1),
];

/// The latches whose objects are both live, by [`TiaDrawState::empty_graphics`].
pub static BOTH_LIVE: [u16; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 16 * 256 {
        let (live, (a, b)) = (live_objects((index / 16) as u8), PAIRS[index % 16]);
        table[index / 16] |= ((a != b && live >> a & live >> b & 1 != 0) as u16) << (index % 16);
        index += 1;
    }
    table
};

/// For each set of objects, the latches that involve any of them.
pub const INVOLVING: [u16; 64] = {
    let mut table = [0; 64];
    let mut index = 0;
    while index < 16 * 64 {
        let (objects, (a, b)) = (index / 16, PAIRS[index % 16]);
        table[objects] |= ((objects >> a | objects >> b) as u16 & 1) << (index % 16);
        index += 1;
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
    /// The pairs that are neither latched nor known to lie apart all along the line.
    pub undecided: u16,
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
    pub fn open(&self, state: &TiaDrawState) -> u16 {
        BOTH_LIVE[usize::from(state.empty_graphics())] & self.undecided
    }

    /// To be called with the set of objects whose position or shape has changed.
    #[inline(always)]
    pub fn forget(&mut self, objects: u8) {
        self.undecided |= INVOLVING[usize::from(objects) % 64] & !self.latched;
    }
}

/// The pixels before `clock`, counted from the line that starts at clock 0.
#[inline(always)]
fn pixels_before(clock: u32) -> u32 {
    clock / LINE_CLOCKS * WIDTH as u32 + (clock % LINE_CLOCKS).saturating_sub(HBLANK)
}

impl Tia {
    /// Bits 7 and 6 of a collision register at `clock`.
    #[inline(always)]
    pub fn read_collisions(&mut self, register: usize, clock: u32, canvas: &mut Canvas) -> u8 {
        if clock > self.one_span_until || canvas.drawing == Drawing::Exact {
            self.draw_to(clock, canvas);
        } else {
            // A read changes nothing, so the span need not end here.
            let open = self.collisions.open(&self.state) & 3 << (2 * register);
            if open != 0 && clock > self.cursor {
                self.latch_collisions(open, self.cursor, clock);
            }
        }
        ((self.collisions.latched >> (2 * register)) as u8 & 3) << 6
    }

    #[inline(always)]
    pub(super) fn clear_collisions(&mut self, clock: u32, canvas: &mut Canvas) {
        if clock < self.one_span_until && canvas.drawing == Drawing::Lazy {
            // The next span to be recorded has the same state, and so covers these clocks too.
            self.cursor = self.cursor.max(clock);
        } else {
            self.draw_to(clock, canvas);
        }
        self.collisions.undecided |= std::mem::take(&mut self.collisions.latched);
    }

    /// The groups that an object could light.
    #[inline(always)]
    fn groups(&self, extents: &Extents, object: usize) -> u64 {
        if object == PF {
            let [a, b, c] = &extents.field[usize::from(self.state.mirror & 1)];
            let [.., pf0, pf1, pf2] = self.state.graphics;
            return a[usize::from(pf0)] | b[usize::from(pf1)] | c[usize::from(pf2)];
        }
        let position = self.positions[object] as usize;
        let groups =
            extents.groups[usize::from(self.shapes[object].0)][position % 4] << (position / 4);
        groups & ALL_GROUPS | groups >> GROUPS
    }

    /// Whether the outlines of two movable objects share a pixel.
    #[inline(always)]
    fn outlines_meet(&self, extents: &Extents, a: usize, b: usize) -> bool {
        let distance = self.positions[b] - self.positions[a];
        let distance = if distance < 0 { distance + WIDTH as i16 } else { distance } as usize;
        let meeting =
            &extents.meeting[usize::from(self.shapes[a].0)][usize::from(self.shapes[b].0)];
        meeting[distance / 32] >> (distance % 32) & 1 != 0
    }

    /// Whether two objects light the same pixel in `from..to`. Only `groups` can hold one.
    #[inline(always)]
    fn overlap(&self, (a, b): (usize, usize), groups: u64, mut from: usize, to: usize) -> bool {
        loop {
            let skipped = (groups >> (from / 4)).trailing_zeros() as usize;
            from = from.max((from / 4 + skipped) * 4);
            if from >= to.min(WIDTH) {
                return false;
            }
            let first: Baseline = self.state.object((), a, from as u8);
            let second: Baseline = if b == PF {
                self.state.field((), from as u8)
            } else {
                self.state.object((), b, from as u8)
            };
            let first_shared =
                (first.is_zero() | second.is_zero()).to_bitmask().trailing_ones() as usize;
            if first_shared < <Baseline as Bytes>::LANES {
                return from + first_shared < to.min(WIDTH);
            }
            from += <Baseline as Bytes>::LANES;
        }
    }

    /// Latches the `open` pairs that meet in clocks `from..to`.
    #[inline(never)]
    pub(super) fn latch_collisions(&mut self, mut open: u16, from: u32, to: u32) {
        let pixels = (pixels_before(to) - pixels_before(from)) as usize;
        if pixels == 0 || self.state.blanking != 0 {
            return;
        }
        let extents = &*EXTENTS;
        let start = (from % LINE_CLOCKS).saturating_sub(HBLANK) as usize;
        let end = start + pixels.min(WIDTH);
        while open != 0 {
            let latch = open & open.wrapping_neg();
            let (a, b) = PAIRS[open.trailing_zeros() as usize % 16];
            open ^= latch;
            let groups = match b == PF || self.outlines_meet(extents, a, b) {
                true => self.groups(extents, a) & self.groups(extents, b),
                false => 0,
            };
            if groups == 0 {
                self.collisions.undecided &= !latch;
            } else if self.overlap((a, b), groups, start, end)
                || (end > WIDTH && self.overlap((a, b), groups, 0, end - WIDTH))
            {
                self.collisions.undecided &= !latch;
                self.collisions.latched |= latch;
            }
        }
    }
}
