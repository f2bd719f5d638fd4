//! Backgrounds, stored so that a row of the frame is read from two short stretches of memory.
//!
//! A frame takes every few pixels of a large image, with a step that is the same all through a
//! game. Read from the plain image, that costs a cache miss for every few pixels. So each row is
//! stored as planes: plane `k` has, at position `j`, the pixel `k` to the right of `j * step`.
//! Wherever the camera is, every pixel of a frame's row is then in one of two planes, at
//! consecutive positions, and the choice between the two is the same for all rows.

use std::hint::select_unpredictable;

use memmap2::MmapMut;
use paceline_core::{Error, Result};

use super::blend::Blender;
use super::fast::{mask_of, spread};
use super::raster::Scale;
use super::{Frame, ROW_BYTES, Rect, Row, SIDE};
use crate::images::Decoded;
use crate::world::grid::bits;
use crate::world::math::wide;

/// How a game lays its backgrounds over the screen.
#[derive(Clone, Copy, PartialEq)]
pub struct Sampling {
    /// The box of the world, or that which is tiled.
    pub rect: Rect,
    pub tiling: f32,
    pub world_aspect: f32,
}

impl Sampling {
    /// Leaves out what scrolling changes, so that envs can share the result. A top that is
    /// infinite stands for any.
    pub fn key(self, scrolls_vertically: bool) -> Self {
        let top = if scrolls_vertically { f64::INFINITY } else { self.rect.top };
        let left = if self.has_fixed_columns() { self.rect.left } else { 0.0 };
        Self { rect: Rect { left, top, ..self.rect }, ..self }
    }

    /// Stacked tiles are as wide as the world and never move sideways, so one plane is enough.
    fn has_fixed_columns(&self) -> bool {
        self.tiling < 0.0
    }

    /// Unless it is tiled, a background is as tall as the world and keeps its proportions.
    pub fn place(&self, aspect: f32, shift: f32) -> Rect {
        let Self { rect, tiling, world_aspect } = *self;
        if tiling != 0.0 {
            return rect;
        }
        let left = rect.left - rect.width * wide(shift * (aspect - world_aspect));
        Rect { left, width: rect.width * wide(aspect / world_aspect), ..rect }
    }
}

pub struct Background {
    width: usize,
    height: usize,
    step: usize,
    /// Added to every `j * step`.
    phase: usize,
    /// From one plane to the next, or 0 if there is only one.
    plane_bytes: usize,
    /// Where each row's planes begin. Equal rows share theirs, and rows that are never seen have none.
    rows: Vec<usize>,
    /// It has a frame's row to spare at each end.
    bytes: MmapMut,
}

impl Background {
    pub fn new(image: &Decoded, sampling: &Sampling) -> Result<Self> {
        let Decoded { width, height, channels, .. } = *image;
        let rect = sampling.place(width as f32 / height as f32, 0.0);
        let mut is_seen = vec![rect.top.is_infinite(); height];
        let (mut step, mut start) = (1, 0);
        for tile in rect.tiles(sampling.tiling) {
            let across = Scale::new(tile.width, width, true).run(tile.left, SIDE);
            (step, start) = (across.step.max(1) as usize, across.start.max(0) as usize);
            let down = Scale::new(tile.height, height, true).run(tile.top, SIDE);
            (0..down.count).for_each(|row| is_seen[down.source(row)] = true);
        }
        let length = (width << 16).div_ceil(step);
        let (planes, phase, plane_bytes) = if sampling.has_fixed_columns() {
            (1, start % step, 0)
        } else {
            ((step - 1 >> 16) + 2, 0, 3 * length)
        };
        let column = |at: usize| ((phase + at % length * step >> 16) + at / length).min(width - 1);
        let offsets: Vec<u32> =
            (0..planes * length).map(|at| (column(at) * channels) as u32).collect();

        let line = |v: usize| &image.bytes[v * width * channels..][..width * channels];
        let (mut rows, mut stored) = (vec![ROW_BYTES; height], Vec::new());
        for v in (0..height).filter(|&v| is_seen[v]) {
            if stored.last().is_none_or(|&last| line(last) != line(v)) {
                stored.push(v);
            }
            rows[v] += (stored.len() - 1) * 3 * offsets.len();
        }
        let size = stored.len() * 3 * offsets.len() + 2 * ROW_BYTES;
        let mut bytes = MmapMut::map_anon(size).map_err(|_| Error::OutOfMemory(size))?;
        // A frame reads 64 rows that lie pages apart. This is only a hint, so it may fail.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        for v in stored {
            let (source, target) = (&image.bytes[v * width * channels..], &mut bytes[rows[v]..]);
            for (at, &offset) in offsets.iter().enumerate() {
                // Four bytes move faster than three, and the next pixel overwrites the last.
                target[3 * at..3 * at + 4]
                    .copy_from_slice(&source[offset as usize..offset as usize + 4]);
            }
        }
        Ok(Self { width, height, step, phase, plane_bytes, rows, bytes })
    }

    pub fn aspect(&self) -> f32 {
        self.width as f32 / self.height as f32
    }

    #[inline(always)]
    fn row_at(&self, offset: usize) -> &Row {
        self.bytes[offset..].first_chunk().expect("the planes have room at both ends")
    }

    /// Paints the `rows` of a frame, black where the background does not reach. Pixels that are
    /// set in `hidden` may be given any colour.
    #[inline(always)]
    pub(super) fn paint(
        &self,
        blender: impl Blender,
        (rect, tiling): (Rect, f32),
        frame: &mut Frame,
        rows: u64,
        hidden: &[u64; SIDE],
    ) {
        let mut blank = rows;
        for tile in rect.tiles(tiling) {
            if tile.left > SIDE as f64 || tile.left + tile.width < 0.0 {
                continue;
            }
            let across = Scale::new(tile.width, self.width, true).run(tile.left, SIDE);
            let down = Scale::new(tile.height, self.height, true).run(tile.top, SIDE);
            let drawn = rows & mask_of(down.first..down.first + down.count);
            if across.count == 0 || drawn == 0 {
                continue;
            }
            let start = across.start as usize - self.phase;
            let (position, rest) = (start / self.step, start % self.step);
            let offset =
                ((rest >> 16) * self.plane_bytes + 3 * position).wrapping_sub(3 * across.first);
            // The second plane serves where the fractions of `rest` and of `j * step` carry.
            let (step, at_left) =
                (self.step as u16, (position as u16).wrapping_sub(across.first as u16));
            let mut carries = [0; ROW_BYTES];
            for (carry, x) in carries.iter_mut().zip(&PIXEL_OF_BYTE) {
                *carry = if at_left.wrapping_add(*x).wrapping_mul(step) > !(rest as u16) {
                    255
                } else {
                    0
                };
            }
            let inside = (across.count < SIDE)
                .then(|| spread(mask_of(across.first..across.first + across.count)));
            // The rows lie far apart, so the processor cannot foresee them.
            let mut starts = [0; SIDE];
            for y in bits(drawn) {
                starts[y] = self.rows[down.source(y - down.first)].wrapping_add(offset);
                if hidden[y] != u64::MAX {
                    let first = 3 * hidden[y].trailing_ones() as usize;
                    let last = ROW_BYTES - 1 - 3 * hidden[y].leading_ones() as usize;
                    for byte in [first, (first + 64).min(last), (first + 128).min(last), last] {
                        let address = self.bytes.as_ptr().wrapping_add(starts[y] + byte);
                        blender.prefetch(address);
                        blender.prefetch(address.wrapping_add(self.plane_bytes));
                    }
                }
            }
            for y in bits(drawn) {
                let at = starts[y];
                let planes = [self.row_at(at), self.row_at(at + self.plane_bytes)];
                let Some(inside) = &inside else {
                    read_row(blender, &mut frame[y], planes, &carries, hidden[y]);
                    continue;
                };
                let mut row = BLACK;
                read_row(blender, &mut row, planes, &carries, hidden[y]);
                if blank >> y & 1 == 1 {
                    frame[y] = BLACK;
                }
                blender.merge(&mut frame[y], &row, inside);
            }
            blank &= !drawn;
        }
        bits(blank).for_each(|y| frame[y] = BLACK);
    }
}

static BLACK: Row = [0; ROW_BYTES];

static PIXEL_OF_BYTE: [u16; ROW_BYTES] = {
    let (mut pixels, mut byte) = ([0; ROW_BYTES], 0);
    while byte < ROW_BYTES {
        pixels[byte] = byte as u16 / 3;
        byte += 1;
    }
    pixels
};

/// Takes each byte from one of two planes. Parts that will be covered are not fetched from memory.
#[inline(always)]
fn read_row(blender: impl Blender, row: &mut Row, planes: [&Row; 2], carries: &Row, hidden: u64) {
    const PART: usize = 32;
    for (part, target) in row.as_chunks_mut::<PART>().0.iter_mut().enumerate() {
        let pixels = mask_of(part * PART / 3..(part * PART + PART).div_ceil(3));
        let is_hidden = !hidden & pixels == 0;
        let part_of = |row: &Row| row.as_chunks::<PART>().0[part];
        let first = part_of(select_unpredictable(is_hidden, &BLACK, planes[0]));
        let second = part_of(select_unpredictable(is_hidden, &BLACK, planes[1]));
        *target = blender.choose(part_of(carries), second, first);
    }
}
