//! The fast painter's sprites and filled boxes, in blocks of four pixels by two.

use std::ops::Range;

use paceline_simd::{Simd, Vector, apart};

use super::blend::{block_mask, put_block};
use super::fast::mask_of;
use super::raster::{Run, Runs, Scale, span};
use super::scene::{Draw, Look};
use super::turned::{Side, Sideways, Turned, as_upright, is_upright, turn};
use super::{Frame, Rect, SIDE};
use crate::images::{Images, Sprite};

/// The draws whose turned boxes are worked out together.
const BATCH: usize = 32;
const TURNED_WORDS: usize = size_of::<Turned>() / 4;

/// One axis of a sprite: source pixel `i` is `origin + i * stride` into its pixels.
#[derive(Clone, Copy)]
struct Axis {
    last: i32,
    origin: i32,
    stride: i32,
}

impl Axis {
    /// The axis that runs across a sprite, and the one that runs down it.
    #[inline(always)]
    fn both(sprite: &Sprite, mirrored: bool) -> [Self; 2] {
        let (width, height) = (sprite.width as i32, sprite.height as i32);
        let (origin, stride) = if mirrored { (width - 1, -1) } else { (0, 1) };
        [
            Self { last: width - 1, origin, stride },
            Self { last: height - 1, origin: 0, stride: width },
        ]
    }
}

/// For the frame's pixels along one axis that are in `mask`, how far along an [`Axis`] each samples.
/// The entries of all blocks that cover the mask lie on that axis. Others are left from earlier draws.
struct Samples {
    mask: u64,
    /// It has room for a vector from the end of any block on.
    offsets: [u32; SIDE + 12],
}

impl Default for Samples {
    fn default() -> Self {
        Self { mask: 0, offsets: [0; SIDE + 12] }
    }
}

impl Samples {
    /// Adds a run that begins after the earlier ones end.
    #[inline(always)]
    fn add(&mut self, simd: impl Simd, run: Run, axis: Axis) {
        self.mask |= mask_of(run.first..run.first + run.count);
        self.sample(simd, run.first..run.first + run.count + 3, run, axis);
    }

    /// Starts afresh with the rows of a run. A block may begin in the row before it.
    #[inline(always)]
    fn set_rows(&mut self, simd: impl Simd, run: Run, axis: Axis) {
        self.mask = mask_of(run.first..run.first + run.count);
        self.sample(simd, run.first & !1..run.first + run.count + 1, run, axis);
    }

    #[inline(always)]
    fn sample(&mut self, simd: impl Simd, pixels: Range<usize>, run: Run, axis: Axis) {
        let (all, mut at) = (|number: i32| simd.splat_i32(number), pixels.start);
        while at < pixels.end {
            let steps =
                all(at as i32 - run.first as i32).add_i32(simd.vector([0, 1, 2, 3, 4, 5, 6, 7]));
            let sources = all(run.start).add_i32(steps.mul_i32(all(run.step))).shift_right_16_i32();
            let sources = sources.max_i32(all(0)).min_i32(all(axis.last));
            all(axis.origin)
                .add_i32(sources.mul_i32(all(axis.stride)))
                .store(&mut self.offsets[at..]);
            at += 8;
        }
    }
}

/// Covers a mask with groups of four columns, and gives the first of each.
#[inline(always)]
fn groups(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let x = (mask != 0).then_some(mask.trailing_zeros() as usize)?;
        mask &= !(15 << x);
        Some(x)
    })
}

/// Covers a mask with pairs of rows that lie inside the frame, and gives the first of each.
#[inline(always)]
fn pairs(mask: u64) -> impl Iterator<Item = usize> {
    let end = SIDE - mask.leading_zeros() as usize;
    let mut next = mask.trailing_zeros() as usize & !usize::from(end == SIDE);
    std::iter::from_fn(move || {
        let y = (next < end).then_some(next)?;
        next += 2;
        Some(y)
    })
}

/// A frame with the means to draw on it. Only the `rows` in the mask are changed.
pub struct Canvas<'a, S> {
    pub simd: S,
    pub frame: &'a mut Frame,
    pub rows: u64,
}

/// What [`Canvas::draw_all`] keeps between calls.
pub struct SpriteScratch {
    across: Samples,
    down: Samples,
    tiles: Runs,
    /// Recent rotations, as bits, with their sines and cosines. The same few recur.
    turns: [(u32, (f64, f64)); 256],
    /// For the turned draws of a batch, each word of their [`Turned`].
    turned: [[i32; BATCH]; TURNED_WORDS],
}

impl Default for SpriteScratch {
    fn default() -> Self {
        Self {
            across: Samples::default(),
            down: Samples::default(),
            tiles: Runs::default(),
            turns: [(0, (0.0, 1.0)); 256],
            turned: [[0; BATCH]; TURNED_WORDS],
        }
    }
}

#[allow(clippy::needless_range_loop, reason = "one index runs along several arrays")]
impl SpriteScratch {
    #[inline(always)]
    fn turn(&mut self, rotation: f32) -> (f64, f64) {
        let entry = &mut self.turns[rotation.to_bits().wrapping_mul(0x9E37_79B1) as usize >> 24];
        if entry.0 != rotation.to_bits() {
            *entry = (rotation.to_bits(), turn(rotation));
        }
        entry.1
    }

    /// Works out the boxes of those draws that are slanted, and returns a bit for each such draw.
    #[inline(always)]
    fn measure_turned(&mut self, draws: &[Draw], images: &Images) -> u32 {
        let (mut boxes, mut count, mut which) = ([[0.0; BATCH]; 8], 0_usize, 0);
        for number in 0..draws.len() {
            let Draw { rect, look, rotation, .. } = draws[number];
            if let Look::Sprite(id) = look
                && rotation != 0.0
                && let (sin, cos) = self.turn(rotation)
                && is_slanted((sin, cos))
            {
                let sprite = images.sprite(id);
                let (u, v) = (f64::from(sprite.width as i32), f64::from(sprite.height as i32));
                let arguments = [rect.left, rect.top, rect.width, rect.height, sin, cos, u, v];
                for at in 0..8 {
                    boxes[at][count % BATCH] = arguments[at];
                }
                (count, which) = (count + 1, which | 1 << number);
            }
        }
        for i in 0..count.next_multiple_of(4).min(BATCH) {
            let [left, top, width, height, sin, cos, u, v] = &boxes;
            let rect = Rect { left: left[i], top: top[i], width: width[i], height: height[i] };
            let turned = Turned::new(rect, (sin[i], cos[i]), (u[i], v[i]), SIDE);
            let words: [i32; TURNED_WORDS] = bytemuck::cast(turned);
            for at in 0..TURNED_WORDS {
                self.turned[at][i] = words[at];
            }
        }
        which
    }

    #[inline(always)]
    fn turned(&self, i: usize) -> Turned {
        let mut words = [0; TURNED_WORDS];
        for at in 0..TURNED_WORDS {
            words[at] = self.turned[at][i % BATCH];
        }
        bytemuck::cast(words)
    }
}

impl<S: Simd> Canvas<'_, S> {
    pub fn draw_all(&mut self, draws: &[Draw], images: &Images, scratch: &mut SpriteScratch) {
        if !draws.is_empty() {
            apart!(self.simd, self.draw_batches(draws, images, scratch));
        }
    }

    #[inline(always)]
    fn draw_batches(&mut self, draws: &[Draw], images: &Images, scratch: &mut SpriteScratch) {
        for batch in draws.chunks(BATCH) {
            // The slanted draws are measured when the first is met.
            let (mut are_slanted, mut count) = (0_u32, 0);
            for (number, draw) in batch.iter().enumerate() {
                match draw.look {
                    Look::Sprite(id) => {
                        let (sprite, mut turn) = (images.sprite(id), (0.0, 1.0));
                        if (are_slanted & 1 == 0) & (draw.rotation != 0.0) {
                            turn = scratch.turn(draw.rotation);
                            if is_slanted(turn) {
                                are_slanted = apart!(
                                    self.simd,
                                    scratch.measure_turned(&batch[number..], images)
                                );
                            }
                        }
                        if are_slanted & 1 == 1 {
                            self.turned(sprite, (scratch, count), draw);
                            count += 1;
                        } else if turn.1 == 0.0 {
                            self.sideways(sprite, draw, turn.0, scratch);
                        } else {
                            self.upright(sprite, draw, turn.1, scratch);
                        }
                    }
                    Look::Fill(colour) => {
                        let Rect { left, top, width, height } = draw.rect;
                        let (columns, rows) = (span(left, width, SIDE), span(top, height, SIDE));
                        self.fill(mask_of(columns), mask_of(rows), colour);
                    }
                    Look::Nothing | Look::Pellet => {}
                }
                are_slanted >>= 1;
            }
        }
    }

    #[inline(always)]
    fn fill(&mut self, columns: u64, rows: u64, colour: u32) {
        let (simd, rows) = (self.simd, rows & self.rows);
        for x in groups(columns) {
            for y in pairs(rows) {
                let live = block_mask(simd, columns >> x, rows >> y);
                put_block(
                    simd,
                    self.frame,
                    ([x; 2], y),
                    simd.splat_i32(colour as i32).and(live),
                    None,
                );
            }
        }
    }

    /// Tiles that lie side by side are drawn as one wide sprite, as long as none overlap.
    #[inline(always)]
    fn upright(&mut self, sprite: &Sprite, draw: &Draw, cos: f64, scratch: &mut SpriteScratch) {
        let (mut rect, mut tiling, opacity) = (draw.rect, draw.tiling, draw.opacity());
        if draw.rotation != 0.0 {
            (rect, tiling) = (as_upright(rect, cos), 0.0);
        }
        let (SpriteScratch { across, down, tiles, .. }, (count, tile)) =
            (scratch, rect.tiling(tiling));
        let scale_x = Scale::new(tile(0).width, sprite.width, opacity.is_some());
        let scale_y = Scale::new(tile(0).height, sprite.height, opacity.is_some());
        let joins = tiling > 0.0 && (2..=SIDE as i32).contains(&count);
        if joins {
            tiles.measure(scale_x, count as usize, |i| tile(i).left);
            tiles.trim();
        }
        let ([u, v], simd, mut next) = (Axis::both(sprite, draw.mirrored), self.simd, 0);
        while next < count {
            down.set_rows(simd, scale_y.run(tile(next).top, SIDE), v);
            across.mask = 0;
            if joins {
                while next < count {
                    let run = tiles.get(next as usize);
                    if across.mask & mask_of(run.first..SIDE) != 0 {
                        break;
                    }
                    across.add(simd, run, u);
                    next += 1;
                }
            } else {
                across.add(simd, scale_x.run(tile(next).left, SIDE), u);
                next += 1;
            }
            self.stamp(sprite, (across, down), opacity);
        }
    }

    #[inline(always)]
    fn sideways(&mut self, sprite: &Sprite, draw: &Draw, sin: f64, scratch: &mut SpriteScratch) {
        let size = (f64::from(sprite.width as i32), f64::from(sprite.height as i32));
        let (runs, [u, v]) =
            (Sideways::new(draw.rect, sin, size, SIDE), Axis::both(sprite, draw.mirrored));
        let SpriteScratch { across, down, .. } = scratch;
        across.mask = 0;
        across.add(self.simd, runs.across, v);
        down.set_rows(self.simd, runs.down, u);
        self.stamp(sprite, (across, down), draw.opacity());
    }

    /// Draws a sprite whose sides lie along the frame's. The samples are on its two axes.
    #[inline(always)]
    fn stamp(
        &mut self,
        sprite: &Sprite,
        (across, down): (&Samples, &Samples),
        opacity: Option<u8>,
    ) {
        let (simd, columns, rows) = (self.simd, across.mask, down.mask & self.rows);
        let source = &sprite.pixels[..sprite.width * sprite.height];
        for x in groups(columns) {
            let column = |lane: usize| across.offsets[x + lane] as usize;
            let [a, b, c, d] = [column(0), column(1), column(2), column(3)];
            for y in pairs(rows) {
                let four = |y: usize| {
                    let start = down.offsets[y] as usize;
                    // SAFETY: each offset was limited to one of the sprite's two axes.
                    let pixel = |offset: usize| unsafe { *source.as_ptr().add(start).add(offset) };
                    [pixel(a), pixel(b), pixel(c), pixel(d)]
                };
                let live = block_mask(simd, columns >> x, rows >> y);
                let pixels = simd.halves(four(y), four(y + 1)).and(live);
                put_block(simd, self.frame, ([x; 2], y), pixels, opacity);
            }
        }
    }

    /// Each row of a block begins at its own first column, so a narrow sprite takes few blocks.
    #[inline(always)]
    fn turned(&mut self, sprite: &Sprite, (boxes, number): (&SpriteScratch, usize), draw: &Draw) {
        let (simd, opacity, turned) = (self.simd, draw.opacity(), boxes.turned(number));
        let source = &sprite.pixels[..sprite.width * sprite.height];
        let rows = self.rows & mask_of(turned.rows[0] as usize..turned.rows[3] as usize);
        let all = |number: i32| simd.splat_i32(number);
        let (width, zero, lanes) =
            (sprite.width as i32, all(0), simd.vector([0, 1, 2, 3, 0, 1, 2, 3]));
        let (last_u, last_v) = (all(width - 1), all(sprite.height as i32 - 1));
        // The mirror image of column `u` is `width + !u`.
        let (flip, first) = if draw.mirrored { (all(-1), all(width)) } else { (zero, zero) };
        let (mut starts, mut at) = (RowStarts::default(), 8);
        for y in pairs(rows) {
            if at == 8 {
                // As a function of its own, this leaves the registers to the loop.
                apart!(simd, starts.measure(simd, boxes.turned(number), y, rows >> y));
                at = 0;
            }
            let both =
                |numbers: &[i32; 8]| simd.halves([numbers[at & 6]; 4], [numbers[at & 6 | 1]; 4]);
            let (counts, us, vs) = (both(&starts.counts), both(&starts.us), both(&starts.vs));
            let (mut done, longer) = (0, starts.counts[at & 6].max(starts.counts[at & 6 | 1]));
            while done < longer {
                let steps = all(done).add_i32(lanes);
                let us = us.add_i32(steps.mul_i32(all(turned.u.per_x))).shift_right_16_i32();
                let vs = vs.add_i32(steps.mul_i32(all(turned.v.per_x))).shift_right_16_i32();
                let us = us.max_i32(zero).min_i32(last_u).xor(flip).add_i32(first);
                let vs = vs.max_i32(zero).min_i32(last_v);
                let offsets: [u32; 8] = vs.mul_i32(all(width)).add_i32(us).cast();
                // SAFETY: each row and column was limited to the sprite's first and last.
                let pixel = |lane: usize| unsafe { *source.get_unchecked(offsets[lane] as usize) };
                let upper = [pixel(0), pixel(1), pixel(2), pixel(3)];
                let pixels = simd.halves(upper, [pixel(4), pixel(5), pixel(6), pixel(7)]);
                let column =
                    |row: usize| ((starts.columns[at & 6 | row] + done) as usize).min(SIDE - 1);
                let live = pixels.and(steps.less_i32(counts));
                put_block(simd, self.frame, ([column(0), column(1)], y), live, opacity);
                done += 4;
            }
            at += 2;
        }
    }
}

/// Whether a box with this sine and cosine has sides that do not lie along the frame's.
#[inline(always)]
fn is_slanted((sin, cos): (f64, f64)) -> bool {
    !is_upright(sin) & (cos != 0.0)
}

/// For eight rows of a turned box: the first column, the number of pixels, and the first one's
/// source position. This is [`Turned::for_each_row`] with a row in each lane.
#[derive(Default)]
struct RowStarts {
    columns: [i32; 8],
    counts: [i32; 8],
    us: [i32; 8],
    vs: [i32; 8],
}

impl RowStarts {
    /// Measures the rows from `y` on. Those whose bit in `drawn` is not set get no pixels.
    #[inline(always)]
    fn measure(&mut self, simd: impl Simd, turned: Turned, y: usize, drawn: u64) {
        let (all, Turned { rows, sides, u, v }) = (|number: i32| simd.splat_i32(number), turned);
        let ys = all(y as i32).add_i32(simd.vector([0, 1, 2, 3, 4, 5, 6, 7]));
        let above = [ys.less_i32(all(rows[1])), ys.less_i32(all(rows[2]))];
        let from = crossing(simd, [sides[0][0], sides[1][0], sides[2][0]], above, ys);
        let to = crossing(simd, [sides[0][1], sides[1][1], sides[2][1]], above, ys);
        let drawn =
            all(0).less_i32(all(drawn as i32).and(simd.vector([1, 2, 4, 8, 16, 32, 64, 128])));
        from.store(&mut self.columns);
        to.add_i32(from.mul_i32(all(-1))).and(drawn).store(&mut self.counts);
        all(u.origin)
            .add_i32(from.mul_i32(all(u.per_x)))
            .add_i32(ys.mul_i32(all(u.per_y)))
            .store(&mut self.us);
        all(v.origin)
            .add_i32(from.mul_i32(all(v.per_x)))
            .add_i32(ys.mul_i32(all(v.per_y)))
            .store(&mut self.vs);
    }
}

/// The column in which each row of `ys` crosses the side of its band. `above` has masks of the
/// rows that lie above the second band, and above the third.
#[inline(always)]
fn crossing<S: Simd>(
    simd: S,
    [a, b, c]: [Side; 3],
    above: [S::Vector; 2],
    ys: S::Vector,
) -> S::Vector {
    let all = |number: i32| simd.splat_i32(number);
    let origin = above[0].select(all(a.origin), above[1].select(all(b.origin), all(c.origin)));
    let per_y = above[0].select(all(a.per_y), above[1].select(all(b.per_y), all(c.per_y)));
    origin.add_i32(ys.mul_i32(per_y)).shift_right_16_i32().max_i32(all(0)).min_i32(all(SIDE as i32))
}
