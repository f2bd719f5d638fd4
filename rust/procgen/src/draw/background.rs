//! Backgrounds, stored so that a row of the frame is read from two short stretches of memory.
//!
//! A frame takes every few pixels of a large image, with a step that is the same all through a
//! game. Read from the plain image, that costs a cache miss for every few pixels. So each row is
//! stored as planes: plane `k` has, at position `j`, the pixel `k` to the right of `j * step`.
//! Wherever the camera is, every pixel of a frame's row is then in one of two planes, at
//! consecutive positions, and the choice between the two is the same for all rows.
//!
//! Finding a page of memory costs as much as reading it, so a frame must also touch few pages. Each
//! plane is therefore cut into narrow columns, which are stored one after the other. Within a
//! column, rows that are a whole number of vertical steps apart lie together.

use std::hint::select_unpredictable;
use std::ops::Range;

use memmap2::MmapMut;
use paceline_core::{Error, Result};
use paceline_simd::{BYTES, Simd, Vector};

use super::blend::merge;
use super::fast::{mask_of, spread};
use super::raster::{Run, Scale};
use super::{Frame, ROW_BYTES, Rect, Row, SIDE};
use crate::images::Decoded;
use crate::world::grid::bits;
use crate::world::math::wide;

/// The vectors in a frame's row.
const PARTS: usize = ROW_BYTES / BYTES;
/// The bytes of a row in one column. The last vector's worth repeats the start of the next column,
/// so that any vector can be loaded from one column.
const PITCH: usize = 256;
const COLUMN_WIDTH: usize = PITCH - BYTES;
/// Room before the first row, for a vector that begins left of the image. It keeps rows aligned.
const MARGIN: usize = PITCH;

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
    /// The columns of a plane, and the bytes from one to the next.
    columns: usize,
    column_bytes: usize,
    /// From one plane to the next, or 0 if there is only one.
    plane_bytes: usize,
    /// Each row's place in a column. Equal rows share one, and rows that are never seen have none.
    rows: Vec<u16>,
    bytes: MmapMut,
}

/// The part of a frame that one copy of a background covers.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    across: Run,
    down: Run,
    /// Those of its rows that are to be painted.
    rows: u64,
    /// Where each part of a frame's row is in the first of its two planes, for the row in place 0.
    parts: [usize; PARTS],
    /// From there to the second plane, and the greatest end of a part in that.
    plane_bytes: usize,
    reach: usize,
}

impl Background {
    pub fn new(image: &Decoded, sampling: &Sampling) -> Result<Self> {
        let Decoded { width, height, channels, .. } = *image;
        let rect = sampling.place(width as f32 / height as f32, 0.0);
        let mut is_seen = vec![rect.top.is_infinite(); height];
        let (mut step, mut start, mut step_down) = (1, 0, 1);
        for tile in rect.tiles(sampling.tiling) {
            let across = Scale::new(tile.width, width, true).run(tile.left, SIDE);
            (step, start) = (across.step.max(1) as usize, across.start.max(0) as usize);
            let down = Scale::new(tile.height, height, true).run(tile.top, SIDE);
            step_down = down.step.max(1) as usize;
            (0..down.count).for_each(|row| is_seen[down.source(row)] = true);
        }
        let length = (width << 16).div_ceil(step);
        let (planes, phase) = if sampling.has_fixed_columns() {
            (1, start % step)
        } else {
            ((step - 1 >> 16) + 2, 0)
        };
        let column = |at: usize| ((phase + at % length * step >> 16) + at / length).min(width - 1);
        let offsets: Vec<u32> =
            (0..planes * length).map(|at| (column(at) * channels) as u32).collect();

        // Each row that is stored, with the rows that it stands for.
        let line = |v: usize| &image.bytes[v * width * channels..][..width * channels];
        let mut stored: Vec<Range<usize>> = Vec::new();
        for v in (0..height).filter(|&v| is_seen[v]) {
            match stored.last_mut() {
                Some(last) if line(last.start) == line(v) => last.end = v + 1,
                _ => stored.push(v..v + 1),
            }
        }
        stored.sort_by_key(|equal| (equal.start << 16) % step_down >> 16);
        let (columns, column_bytes) =
            ((3 * length).div_ceil(COLUMN_WIDTH), stored.len().max(1) * PITCH);
        let size = MARGIN + planes * columns * column_bytes;
        let mut bytes = MmapMut::map_anon(size).map_err(|_| Error::OutOfMemory(size))?;
        // This is only a hint, so it may fail.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        let (mut rows, mut row) = (vec![0; height], vec![0; columns * COLUMN_WIDTH + BYTES]);
        for (place, equal) in stored.into_iter().enumerate() {
            let source = &image.bytes[equal.start * width * channels..];
            rows[equal].fill(place as u16);
            for (plane, offsets) in offsets.chunks_exact(length).enumerate() {
                for (at, &offset) in offsets.iter().enumerate() {
                    // Four bytes move faster than three, and the next pixel overwrites the last.
                    row[3 * at..3 * at + 4]
                        .copy_from_slice(&source[offset as usize..offset as usize + 4]);
                }
                for column in 0..columns {
                    let at = MARGIN + (plane * columns + column) * column_bytes + place * PITCH;
                    bytes[at..at + PITCH].copy_from_slice(&row[column * COLUMN_WIDTH..][..PITCH]);
                }
            }
        }
        let plane_bytes = if planes == 1 { 0 } else { columns * column_bytes };
        Ok(Self { width, height, step, phase, columns, column_bytes, plane_bytes, rows, bytes })
    }

    pub fn aspect(&self) -> f32 {
        self.width as f32 / self.height as f32
    }

    /// Lists the tiles that show in the `rows` of a frame.
    #[inline(always)]
    pub(super) fn place(&self, (rect, tiling): (Rect, f32), rows: u64, tiles: &mut Vec<Tile>) {
        tiles.clear();
        for tile in rect.tiles(tiling) {
            if tile.left > SIDE as f64 || tile.left + tile.width < 0.0 {
                continue;
            }
            let across = Scale::new(tile.width, self.width, true).run(tile.left, SIDE);
            let down = Scale::new(tile.height, self.height, true).run(tile.top, SIDE);
            let rows = rows & mask_of(down.first..down.first + down.count);
            if across.count != 0 && rows != 0 {
                let (position, rest) = self.locate(across);
                let mut parts = [MARGIN + (rest >> 16) * self.plane_bytes; PARTS];
                for (part, offset) in parts.iter_mut().enumerate() {
                    // A part that lies beside the image may be read from anywhere.
                    let byte = (3 * position + part * BYTES) as isize - 3 * across.first as isize;
                    let column = (byte.max(0) as usize / COLUMN_WIDTH).min(self.columns - 1);
                    let within = byte - (column * COLUMN_WIDTH) as isize;
                    let within = within.clamp(-(BYTES as isize), COLUMN_WIDTH as isize);
                    *offset = (*offset + column * self.column_bytes).wrapping_add_signed(within);
                }
                let plane_bytes = self.plane_bytes;
                let reach =
                    parts.iter().fold(0, |last, &part| part.max(last)) + plane_bytes + BYTES;
                tiles.push(Tile { across, down, rows, parts, plane_bytes, reach });
            }
        }
    }

    /// The position in a plane at which a run starts, and how far past that it does.
    #[inline(always)]
    fn locate(&self, across: Run) -> (usize, usize) {
        let start = across.start as usize - self.phase;
        (start / self.step, start % self.step)
    }

    /// How far a row of the frame is from place 0.
    #[inline(always)]
    fn row_offset(&self, tile: &Tile, y: usize) -> usize {
        usize::from(self.rows[tile.down.source(y - tile.down.first)]) * PITCH
    }

    /// Starts to fetch some rows, which the processor cannot foresee. It leaves out the pixels that
    /// are set in `hidden`.
    #[inline(always)]
    pub(super) fn prefetch(&self, simd: impl Simd, tiles: &[Tile], rows: u64, hidden: u64) {
        if hidden == u64::MAX {
            return;
        }
        for tile in tiles {
            // A part that shows takes the turn of each hidden one.
            let (shown, mut offsets) =
                (3 * hidden.trailing_ones() as usize / BYTES, [0; PARTS + 1]);
            for (part, offset) in offsets[..PARTS].iter_mut().enumerate() {
                *offset = tile.parts[select_unpredictable(is_hidden(part, hidden), shown, part)];
            }
            // A part's last bytes share a line with the next part, or end a column's row.
            offsets[PARTS] = offsets[PARTS - 1] + BYTES - 1;
            for y in bits(tile.rows & rows) {
                let first = self.bytes.as_ptr().wrapping_add(self.row_offset(tile, y));
                for offset in offsets {
                    simd.prefetch(first.wrapping_add(offset));
                }
                if self.plane_bytes != 0 {
                    for offset in offsets {
                        simd.prefetch(first.wrapping_add(self.plane_bytes).wrapping_add(offset));
                    }
                }
            }
        }
    }

    /// Takes each byte of a frame's row from one of two planes. A part that will be covered is read
    /// from place 0, which stays in the cache.
    #[inline(always)]
    fn read_row(
        &self,
        simd: impl Simd,
        (tile, y): (&Tile, usize),
        carries: &Row,
        hidden: u64,
        row: &mut Row,
    ) {
        let offset = self.row_offset(tile, y);
        assert!(offset + tile.reach <= self.bytes.len());
        for part in 0..PARTS {
            let at = tile.parts[part] + select_unpredictable(is_hidden(part, hidden), 0, offset);
            // SAFETY: by `reach`, the part ends within the bytes in either plane.
            let load = |at: usize| simd.load(unsafe { self.bytes.get_unchecked(at..at + BYTES) });
            let (first, second) = (load(at), load(at + tile.plane_bytes));
            simd.load(&carries[part * BYTES..])
                .select(second, first)
                .store(&mut row[part * BYTES..]);
        }
    }

    /// Paints the `rows` of a frame, black where no tile reaches. Pixels that are set in `hidden`
    /// may be left with any colour.
    #[inline(always)]
    pub(super) fn paint(
        &self,
        simd: impl Simd,
        tiles: &[Tile],
        frame: &mut Frame,
        rows: u64,
        hidden: &[u64; SIDE],
    ) {
        let mut blank = rows;
        for &tile in tiles {
            let (tile, across) = (&tile, tile.across);
            // The second plane serves where the fractions of `rest` and of `j * step` carry.
            let ((position, rest), step) = (self.locate(across), self.step as u16);
            let at_left = (position as u16).wrapping_sub(across.first as u16);
            let mut carries = [0; ROW_BYTES];
            for byte in 0..ROW_BYTES {
                let fraction = at_left.wrapping_add(PIXEL_OF_BYTE[byte]).wrapping_mul(step);
                carries[byte] = if fraction > !(rest as u16) { 255 } else { 0 };
            }
            let covered = mask_of(across.first..across.first + across.count);
            let inside = spread(covered);
            for y in bits(tile.rows) {
                match (hidden[y], hidden[y] | covered) {
                    (u64::MAX, _) => {}
                    (0, u64::MAX) => self.read_row(simd, (tile, y), &carries, 0, &mut frame[y]),
                    (hidden, u64::MAX) => {
                        self.read_row(simd, (tile, y), &carries, hidden, &mut frame[y])
                    }
                    (hidden, _) => {
                        let mut row = BLACK;
                        self.read_row(simd, (tile, y), &carries, hidden | !covered, &mut row);
                        if blank >> y & 1 == 1 {
                            frame[y] = BLACK;
                        }
                        merge(simd, &mut frame[y], &row, &inside);
                    }
                }
            }
            blank &= !tile.rows;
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

/// Whether all pixels of a part of a row are set in `hidden`.
#[inline(always)]
fn is_hidden(part: usize, hidden: u64) -> bool {
    let (first, end) = (part * BYTES / 3, ((part + 1) * BYTES).div_ceil(3));
    !hidden & u64::MAX << first & u64::MAX >> (SIDE - end) == 0
}
