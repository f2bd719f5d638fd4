//! The fast painter's sprites and filled boxes, four pixels at a time.

use super::blend::Blender;
use super::fast::mask_of;
use super::raster::{Run, Scale, Turned, as_upright, span, turn};
use super::scene::{Draw, Look};
use super::{Frame, Rect, Row, SIDE};
use crate::images::{Images, Sprite};
use crate::world::grid::bits;

/// For the pixels along one axis that are in `mask`, the source pixel of each. The other entries
/// are left over from earlier draws.
pub struct Samples {
    pub mask: u64,
    /// It has room for eight entries from any pixel on.
    pub sources: [u16; SIDE + 8],
}

impl Default for Samples {
    fn default() -> Self {
        Self { mask: 0, sources: [0; SIDE + 8] }
    }
}

impl Samples {
    /// Adds a run that begins after the earlier ones do. It takes over any pixels that they share.
    #[inline(always)]
    pub fn add(&mut self, run: Run) {
        self.mask |= mask_of(run.first..run.first + run.count);
        let mut done = 0;
        loop {
            let sources: [u16; 8] = std::array::from_fn(|i| run.source(done + i) as u16);
            self.sources[run.first + done..][..8].copy_from_slice(&sources);
            done += 8;
            if done >= run.count {
                break;
            }
        }
    }
}

/// The four pixels from column `x` on.
#[inline(always)]
fn four_at(row: &mut Row, x: usize) -> &mut [u8; 12] {
    row[3 * x..].first_chunk_mut().expect("a group begins at least four pixels from the edge")
}

/// Covers a mask with groups of four pixels: the first column of each, and the mask from there on.
#[inline(always)]
pub fn groups(mut mask: u64) -> impl Iterator<Item = (usize, u64)> {
    std::iter::from_fn(move || {
        let x = (mask.trailing_zeros() as usize).min(SIDE - 4);
        let group = (mask != 0).then_some((x, mask >> x));
        mask &= !(15 << x);
        group
    })
}

/// A frame with the means to draw on it. Only the `rows` in the mask are changed.
pub struct Canvas<'a, B> {
    pub blender: B,
    pub frame: &'a mut Frame,
    pub rows: u64,
}

/// What [`Canvas::draw`] keeps between calls.
pub struct SpriteScratch {
    across: Samples,
    /// Recent rotations, as bits, with their sines and cosines. The same few recur.
    turns: [(u32, (f64, f64)); 256],
}

impl Default for SpriteScratch {
    fn default() -> Self {
        Self { across: Samples::default(), turns: [(0, (0.0, 1.0)); 256] }
    }
}

impl SpriteScratch {
    #[inline(always)]
    fn turn(&mut self, rotation: f32) -> (f64, f64) {
        let entry = &mut self.turns[rotation.to_bits().wrapping_mul(0x9E37_79B1) as usize >> 24];
        if entry.0 != rotation.to_bits() {
            *entry = (rotation.to_bits(), turn(rotation));
        }
        entry.1
    }
}

impl<B: Blender> Canvas<'_, B> {
    #[inline(always)]
    pub fn draw(&mut self, draw: &Draw, images: &Images, scratch: &mut SpriteScratch) {
        let sprite = match draw.look {
            Look::Sprite(id) => images.sprite(id),
            Look::Fill(colour) => {
                let Rect { left, top, width, height } = draw.rect;
                return self.fill(
                    mask_of(span(left, width, SIDE)),
                    mask_of(span(top, height, SIDE)),
                    colour,
                );
            }
            Look::Nothing | Look::Pellet => return,
        };
        let (mut rect, mut tiling) = (draw.rect, draw.tiling);
        if draw.rotation != 0.0 {
            let turn = scratch.turn(draw.rotation);
            let Some(upright) = as_upright(rect, turn) else {
                return self.turned(
                    sprite,
                    &Turned::new(rect, turn, sprite.width, sprite.height),
                    draw,
                );
            };
            (rect, tiling) = (upright, 0.0);
        }
        self.upright(sprite, rect, tiling, draw, &mut scratch.across);
    }

    #[inline(always)]
    pub fn fill(&mut self, columns: u64, rows: u64, colour: u32) {
        for (x, live) in groups(columns) {
            for y in bits(rows & self.rows) {
                self.blender.put_four(four_at(&mut self.frame[y], x), [colour; 4], live, None);
            }
        }
    }

    /// Tiles that lie side by side are drawn as one wide sprite, as long as none overlap.
    #[inline(always)]
    fn upright(
        &mut self,
        sprite: &Sprite,
        rect: Rect,
        tiling: f32,
        draw: &Draw,
        across: &mut Samples,
    ) {
        let (opacity, mut tiles) = (draw.opacity(), rect.tiles(tiling).peekable());
        let Some(&Rect { width, height, .. }) = tiles.peek() else { return };
        let scale_x = Scale::new(width, sprite.width, opacity.is_some());
        let scale_y = Scale::new(height, sprite.height, opacity.is_some());
        while let Some(tile) = tiles.next() {
            let down = scale_y.run(tile.top, SIDE);
            across.mask = 0;
            across.add(scale_x.run(tile.left, SIDE));
            while let Some(next) = tiles.peek().filter(|_| tiling > 0.0) {
                let run = scale_x.run(next.left, SIDE);
                if u128::from(across.mask) >> run.first != 0 {
                    break;
                }
                across.add(run);
                tiles.next();
            }
            self.stamp(sprite, (across, across.mask), down, draw.mirrored, opacity);
        }
    }

    /// Draws the `columns` of an upright sprite.
    #[inline(always)]
    pub fn stamp(
        &mut self,
        sprite: &Sprite,
        (across, columns): (&Samples, u64),
        down: Run,
        mirrored: bool,
        opacity: Option<u8>,
    ) {
        let (width, last) = (sprite.width, sprite.width - 1);
        let rows = self.rows & mask_of(down.first..down.first + down.count);
        for (x, live) in groups(columns) {
            let column = |lane: usize| {
                let u = usize::from(across.sources[x + lane]).min(last);
                if mirrored { last - u } else { u }
            };
            let [a, b, c, d] = [column(0), column(1), column(2), column(3)];
            for y in bits(rows) {
                let start = down.source(y - down.first) * width;
                let line = &sprite.pixels[start..start + width];
                // SAFETY: each column was limited to the last of a line.
                let pixel = |u: usize| unsafe { *line.get_unchecked(u) };
                let pixels = [pixel(a), pixel(b), pixel(c), pixel(d)];
                self.blender.put_four(four_at(&mut self.frame[y], x), pixels, live, opacity);
            }
        }
    }

    #[inline(always)]
    fn turned(&mut self, sprite: &Sprite, turned: &Turned, draw: &Draw) {
        let (gradients, opacity) = ([turned.u, turned.v], draw.opacity());
        turned.for_each_row(
            SIDE,
            #[inline(always)]
            |y, columns| {
                let columns = if self.rows >> y & 1 == 1 { mask_of(columns) } else { 0 };
                for (x, live) in groups(columns) {
                    let at = self.blender.turned_four(gradients, draw.mirrored, x, y);
                    // SAFETY: the gradients are limited to the last column and row of this sprite.
                    let pixel =
                        |lane: usize| unsafe { *sprite.pixels.get_unchecked(at[lane] as usize) };
                    let pixels = [pixel(0), pixel(1), pixel(2), pixel(3)];
                    self.blender.put_four(four_at(&mut self.frame[y], x), pixels, live, opacity);
                }
            },
        );
    }
}
