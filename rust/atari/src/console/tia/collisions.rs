//! The 15 collision latches.
//!
//! They latch only on drawn pixels, so a frame nobody looks at still needs them. Three filters
//! keep that cheap. A pair is examined only if both objects are live, if it is not latched yet,
//! and if the two are not known to lie apart. Only then are pixels compared.

use std::sync::OnceLock;

use paceline_simd::{BYTES, Simd, Vector, dispatch};

use super::draw_state::{
    BL, M0, M1, P0, P1, PF, SHAPE_BYTES, Shape, TiaDrawState, WIDTH, field_bit, live_objects,
};
use super::{Canvas, Drawing, HBLANK, LINE_CLOCKS, Tia};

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
pub static INVOLVING: [u16; 64] = {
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
/// The shapes of players are the first.
const PLAYER_SHAPES: usize = 32;

/// Where things lie, whatever their graphics. A group is the four pixels of a playfield bit.
struct Extents {
    /// For two shapes, a bit for each distance from the first to the second at which they meet,
    /// from `-WIDTH` on.
    meeting: Box<[[[u32; 2 * WIDTH / 32]; Shape::COUNT]; Shape::COUNT]>,
    /// The groups that a movable object touches, by its offset in the draw state.
    groups: Box<[u64; SHAPE_BYTES]>,
    /// The groups that a player lights, counted from that of its position, by its shape, its
    /// position's place in the group, and each half of its graphics.
    lit: [[[[u32; 16]; 2]; 4]; PLAYER_SHAPES],
    /// The groups that a value of PF0, PF1 or PF2 lights, without and with the mirror.
    field: [[[u64; 256]; 3]; 2],
}

static EXTENTS: OnceLock<Extents> = OnceLock::new();

fn find_extents() -> Extents {
    let pixels: [Vec<usize>; Shape::COUNT] = std::array::from_fn(|shape| {
        (0..WIDTH).filter(|&x| Shape(shape as u8).bits(x) != 0).collect()
    });
    let mut extents = Extents {
        meeting: bytemuck::zeroed_box(),
        groups: bytemuck::zeroed_box(),
        lit: [[[[0; 16]; 2]; 4]; PLAYER_SHAPES],
        field: [[[0; 256]; 3]; 2],
    };
    for (shape, own) in pixels.iter().enumerate() {
        for &x in own {
            for position in 0..WIDTH {
                let offset = Shape(shape as u8).at(position as i16);
                extents.groups[usize::from(offset)] |= 1 << ((x + position) % WIDTH / 4);
            }
            for (other, theirs) in pixels.iter().enumerate() {
                for distance in theirs.iter().map(|y| (x + WIDTH - y) % WIDTH) {
                    for bit in [distance, distance + WIDTH] {
                        extents.meeting[shape][other][bit / 32] |= 1 << (bit % 32);
                    }
                }
            }
        }
    }
    for (shape, places) in extents.lit.iter_mut().enumerate() {
        for &x in &pixels[shape] {
            let bit = Shape(shape as u8).bits(x).trailing_zeros() as usize;
            for (place, halves) in places.iter_mut().enumerate() {
                for (half, groups) in halves[bit / 4].iter_mut().enumerate() {
                    *groups |= (half as u32 >> (bit % 4) & 1) << ((place + x) / 4);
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
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Collisions {
    pub latched: u16,
    /// The pairs that are neither latched nor known to lie apart all along the line.
    pub undecided: u16,
}

/// What a frame has done with the latches.
#[derive(Clone, Copy, Default)]
pub struct LatchUse {
    pub read: u16,
    pub cleared: bool,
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

/// The first pixel that clocks `from..to` draw, and how many they draw up to a line's worth.
#[inline(always)]
fn pixels(from: u32, to: u32) -> (usize, usize) {
    let first = from % LINE_CLOCKS;
    let end = first + (to - from).min(LINE_CLOCKS);
    let start = first.saturating_sub(HBLANK);
    let in_this_line = end.min(LINE_CLOCKS).saturating_sub(HBLANK) - start;
    (start as usize, (in_this_line + end.saturating_sub(LINE_CLOCKS + HBLANK)) as usize)
}

/// The groups of which clocks `from..to` draw any pixel.
#[inline(always)]
fn groups_drawn(from: u32, to: u32) -> u64 {
    let first = from % LINE_CLOCKS;
    let end = first + (to - from).min(LINE_CLOCKS);
    let from_first = u64::MAX << (first.saturating_sub(HBLANK) / 4);
    let before = |clock: u32| !(u64::MAX << (clock + 3).saturating_sub(HBLANK) / 4);
    match end.checked_sub(LINE_CLOCKS) {
        None => from_first & before(end),
        Some(end) => from_first | before(end),
    }
}

impl Tia {
    /// Bits 7 and 6 of a collision register at `clock`.
    #[inline(always)]
    pub fn read_collisions(&mut self, register: usize, clock: u32, canvas: &mut Canvas) -> u8 {
        canvas.latch_use.read |= 3 << (2 * register);
        if clock > self.one_span_until || canvas.drawing == Drawing::Exact {
            self.draw_to(clock, canvas);
        } else {
            // A read changes nothing, so the span need not end here.
            let open = self.collisions.open(&self.state) & 3 << (2 * register);
            if clock > self.cursor {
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
        let latched = std::mem::replace(&mut self.collisions.latched, self.ignored_latches);
        self.collisions.undecided |= latched & !self.ignored_latches;
        canvas.latch_use.cleared = true;
    }

    /// Stops keeping these latches, which must include those that are ignored already.
    pub fn ignore_latches(&mut self, latches: u16) {
        self.ignored_latches = latches;
        self.collisions.latched |= latches;
        self.collisions.undecided &= !latches;
    }

    /// Clears all other latches, and ignores none.
    pub fn keep_only_latches(&mut self, latches: u16) {
        let latched = self.collisions.latched & latches;
        (self.collisions, self.ignored_latches) = (Collisions { latched, undecided: !latched }, 0);
    }

    /// The groups that both objects of a pair could light.
    #[inline(always)]
    fn shared_groups(&self, extents: &Extents, (a, b): (usize, usize)) -> u64 {
        let movable =
            |object: usize| extents.groups[usize::from(self.state.offsets[object]) % SHAPE_BYTES];
        if b != PF {
            return movable(a) & movable(b);
        }
        let [x, y, z] = &extents.field[usize::from(self.state.mirror & 1)];
        let [.., pf0, pf1, pf2] = self.state.graphics;
        movable(a) & (x[usize::from(pf0)] | y[usize::from(pf1)] | z[usize::from(pf2)])
    }

    /// The groups that a player lights with its present graphics, and some bits above them.
    #[inline(always)]
    fn lit_groups(&self, extents: &Extents, player: usize) -> u64 {
        let (position, graphics) = (self.positions[player] as usize, self.state.graphics[player]);
        let shape = usize::from(self.shapes[player].0) % PLAYER_SHAPES;
        let [low, high] = &extents.lit[shape][position % 4];
        let groups = low[usize::from(graphics % 16)] | high[usize::from(graphics / 16)];
        let groups = u64::from(groups) << (position / 4 % 64);
        groups | groups >> GROUPS
    }

    /// Whether the outlines of two movable objects share a pixel.
    #[inline(always)]
    fn outlines_meet(&self, extents: &Extents, a: usize, b: usize) -> bool {
        let bit = usize::from((self.positions[b] - self.positions[a] + WIDTH as i16) as u16);
        let shape = |object: usize| usize::from(self.shapes[object].0);
        extents.meeting[shape(a)][shape(b)][bit / 32] >> (bit % 32) & 1 != 0
    }

    /// Whether two objects light the same pixel among the `count` from `start`, which may go on in
    /// the next line. Only `groups` can hold one.
    #[inline(always)]
    fn overlap(
        &self,
        simd: impl Simd,
        pair: (usize, usize),
        groups: u64,
        start: usize,
        count: usize,
    ) -> bool {
        let (mut from, mut to) = (start, start + count);
        loop {
            let skipped = (groups >> (from / 4)).trailing_zeros() as usize;
            from = from.max((from / 4 + skipped) * 4);
            if from < to.min(WIDTH) {
                let shared = self.first_shared(simd, pair, from as u8);
                if shared < BYTES && from + shared < to.min(WIDTH) {
                    return true;
                }
                from += BYTES;
            } else if to > WIDTH {
                (from, to) = (0, to - WIDTH);
            } else {
                return false;
            }
        }
    }

    /// How far from pixel `x` two objects first light the same pixel. It looks one vector ahead.
    #[inline(always)]
    fn first_shared(&self, simd: impl Simd, (a, b): (usize, usize), x: u8) -> usize {
        let first = self.state.object(simd, a).lit(simd, x);
        let second = match b {
            PF => self.state.field(simd).lit(simd, x),
            _ => self.state.object(simd, b).lit(simd, x),
        };
        first.is_zero().or(second.is_zero()).top_bits().trailing_ones() as usize
    }

    /// Latches the `open` pairs that meet in clocks `from..to`.
    #[inline(always)]
    pub fn latch_collisions(&mut self, open: u16, from: u32, to: u32) {
        /// Each is compiled for its pair alone.
        static EXAMINERS: [fn(&mut Tia, u16, u32, u32); 16] =
            seq_macro::seq!(N in 0..16 { [#(Tia::examine::<N>,)*] });
        if open != 0 {
            EXAMINERS[open.trailing_zeros() as usize](self, open, from, to);
        }
    }

    /// [`Self::latch_collisions`], where `LATCH` is the first that is open. Most pairs are open
    /// only because an object has moved, and still lie apart.
    fn examine<const LATCH: usize>(&mut self, open: u16, from: u32, to: u32) {
        let lie_apart = EXTENTS.get().is_some_and(|extents| match PAIRS[LATCH] {
            (a, PF) => self.shared_groups(extents, (a, PF)) == 0,
            (a, b) => !self.outlines_meet(extents, a, b),
        });
        if !lie_apart {
            return self.examine_closely::<LATCH>(open, from, to);
        }
        self.collisions.undecided &= !(1 << LATCH);
        self.latch_collisions(open & (open - 1), from, to);
    }

    #[inline(never)]
    fn examine_closely<const LATCH: usize>(&mut self, open: u16, from: u32, to: u32) {
        let (extents, (a, b)) = (EXTENTS.get_or_init(find_extents), PAIRS[LATCH]);
        let mut groups = self.shared_groups(extents, (a, b)) & groups_drawn(from, to);
        for player in [a, b] {
            if player <= P1 && groups != 0 {
                groups &= self.lit_groups(extents, player);
            }
        }
        if groups != 0 && self.state.blanking == 0 {
            dispatch!(|simd| self.compare_pixels(simd, LATCH, groups, from, to));
        }
        self.latch_collisions(open & (open - 1), from, to);
    }

    #[inline(always)]
    fn compare_pixels(&mut self, simd: impl Simd, latch: usize, groups: u64, from: u32, to: u32) {
        let (start, count) = pixels(from, to);
        if self.overlap(simd, PAIRS[latch], groups, start, count) {
            self.collisions.undecided &= !(1 << latch);
            self.collisions.latched |= 1 << latch;
        }
    }
}
