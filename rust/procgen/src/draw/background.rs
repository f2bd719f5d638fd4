//! Backgrounds, stored so that a row of the frame is read from two short stretches of memory.
//!
//! A frame takes every few pixels of a large image, with a step that is the same all through a
//! game. Read from the plain image, that costs a cache miss for every few pixels. So each row is
//! stored as planes: plane `k` has, at position `j`, the pixel `k` to the right of `j * step`.
//! Wherever the camera is, every pixel of a frame's row is then in one of two planes, at
//! consecutive positions, and the choice between the two is the same for all rows.
//!
//! Where a background moves by known fractions of a pixel, the planes are that far apart instead.
//! One of them then has the whole row.
//!
//! Finding a page of memory costs as much as reading it, so a frame must also touch few pages. Each
//! plane is therefore cut into narrow columns, which are stored one after the other. Within a
//! column, the rows that one frame shows lie together.

use std::hint::select_unpredictable;
use std::ops::Range;

use paceline_core::Result;
use paceline_core::arena::{Arena, Block};
use paceline_simd::{BYTES, Simd, Vector};

use super::fast::{PARTS, mask_of};
use super::raster::{Run, Scale};
use super::{Frame, ROW_BYTES, Rect, Row, SIDE};
use crate::images::Decoded;
use crate::world::grid::bits;
use crate::world::math::wide;

/// Room before the first row, for a vector that begins left of the image. It keeps rows aligned.
const MARGIN: usize = 128;

/// Planes lie this far before the positions that they are meant for, which rounding moves a little.
const ROUNDING: usize = 32;

/// How a game lays its backgrounds over the screen.
#[derive(Clone, Copy, PartialEq)]
pub struct Sampling {
    /// The box of the world, or that which is tiled.
    pub rect: Rect,
    pub tiling: f32,
    pub world_aspect: f32,
    /// See `Game::BACKGROUND_PHASES`.
    pub phases: Option<usize>,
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
        let Self { rect, tiling, world_aspect, .. } = *self;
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
    /// Plane `k` samples the image at `j * step + k * spacing - lead`. These are 16.16 fixed-point
    /// numbers, and the spacing is at most 1.
    spacing: usize,
    lead: usize,
    /// The bytes of a row in one column. The last vector's worth repeats the start of the next column,
    /// so that any vector can be loaded from one column.
    pitch: usize,
    /// The columns of a plane, and the bytes from one to the next.
    columns: usize,
    column_bytes: usize,
    /// From one plane to the next, or 0 if there is only one.
    plane_bytes: usize,
    /// Each row's place in a column. Equal rows share one, and rows that are never seen have none.
    rows: Vec<u16>,
    bytes: Block<u8>,
}

impl Background {
    pub fn new(image: &Decoded, sampling: &Sampling, arena: &Arena) -> Result<Self> {
        let Decoded { width, height, channels, .. } = *image;
        let rect = sampling.place(width as f32 / height as f32, 0.0);
        let scrolls_vertically = rect.top.is_infinite();
        let mut is_seen = vec![scrolls_vertically; height];
        let (_, tile) = rect.tiling(sampling.tiling);
        let across = Scale::new(tile(0).width, width, true).run(tile(0).left, SIDE);
        let (step, start) = (across.step.max(1) as usize, across.start.max(0) as usize);
        let scale_down = Scale::new(tile(0).height, height, true);
        for down in rect.tiles(sampling.tiling).map(|tile| scale_down.run(tile.top, SIDE)) {
            (0..down.count).for_each(|row| is_seen[down.source(row)] = true);
        }
        let step_down = scale_down.step.max(1) as usize;
        let (spacing, lead) = match sampling.phases {
            _ if sampling.has_fixed_columns() => (1 << 16, step - start % step),
            Some(phases) => {
                let spacing = step.div_ceil(phases * step.div_ceil(phases << 16));
                (spacing, spacing - start % spacing + ROUNDING)
            }
            None => (1 << 16, 0),
        };
        let planes = if sampling.has_fixed_columns() { 1 } else { (step - 1) / spacing + 2 };
        let length = ((width << 16) + lead).div_ceil(step);
        let column = |at: usize| {
            let position = at % length * step + at / length * spacing;
            (position.saturating_sub(lead) >> 16).min(width - 1)
        };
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
        if scrolls_vertically {
            stored.sort_by_key(|equal| (equal.start << 16) % step_down >> 16);
        }
        // Narrow columns are a little faster, and wide ones save memory where all rows are stored.
        let pitch = if scrolls_vertically { 256 } else { 128 };
        let column_width = pitch - BYTES;
        let (columns, column_bytes) =
            ((3 * length).div_ceil(column_width), stored.len().max(1) * pitch);
        let mut bytes = arena.zeros(MARGIN + planes * columns * column_bytes)?;
        let (mut rows, mut row) = (vec![0; height], vec![0; columns * column_width + BYTES]);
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
                    let at = MARGIN + (plane * columns + column) * column_bytes + place * pitch;
                    bytes[at..at + pitch].copy_from_slice(&row[column * column_width..][..pitch]);
                }
            }
        }
        let plane_bytes = if planes == 1 { 0 } else { columns * column_bytes };
        Ok(Self {
            width,
            height,
            step,
            spacing,
            lead,
            pitch,
            columns,
            column_bytes,
            plane_bytes,
            rows,
            bytes,
        })
    }

    pub fn aspect(&self) -> f32 {
        self.width as f32 / self.height as f32
    }

    /// Paints the `rows` of a frame, black where no tile reaches. Each part may be left with any
    /// colour in its `hidden` rows.
    #[inline(always)]
    pub(super) fn paint(
        &self,
        simd: impl Simd,
        (rect, tiling): (Rect, f32),
        frame: &mut Frame,
        rows: u64,
        hidden: &[u64; PARTS],
    ) {
        let mut blank = rows;
        for tile in rect.tiles(tiling) {
            if tile.left > SIDE as f64 {
                break;
            } else if tile.left + tile.width < 0.0 {
                continue;
            }
            let across = Scale::new(tile.width, self.width, true).run(tile.left, SIDE);
            let down = Scale::new(tile.height, self.height, true).run(tile.top, SIDE);
            let rows = rows & mask_of(down.first..down.first + down.count);
            if across.count != 0 && rows != 0 {
                if across.count < SIDE {
                    bits(rows & blank).for_each(|y| frame[y] = [0; ROW_BYTES]);
                }
                self.tile(across, down).paint(simd, frame, rows, hidden);
                blank &= !rows;
            }
        }
        bits(blank).for_each(|y| frame[y] = [0; ROW_BYTES]);
    }

    #[inline(always)]
    fn tile(&self, across: Run, down: Run) -> Tile<'_> {
        // The position at which the run starts, the plane before it, and how far past that it is.
        let start = across.start as usize + self.lead;
        let (position, rest) = (start / self.step, start % self.step);
        let (plane, past) = (rest / self.spacing, (rest % self.spacing) as u16);
        // The next plane serves where adding `past` carries into the next pixel of the image.
        let step = self.step as u16;
        let at_left = (across.start as u16).wrapping_sub((across.first as u16).wrapping_mul(step));
        let (mut carries, mut any_carry) = ([0_u8; ROW_BYTES], 0);
        for byte in 0..ROW_BYTES {
            let fraction = at_left.wrapping_add(PIXEL_OF_BYTE[byte].wrapping_mul(step));
            carries[byte] = if fraction < past { 255 } else { 0 };
            any_carry |= carries[byte];
        }
        let (far, width) = (if any_carry == 0 { 0 } else { self.plane_bytes }, self.pitch - BYTES);
        let mut parts = [MARGIN + plane * self.plane_bytes; PARTS];
        for (part, offset) in parts.iter_mut().enumerate() {
            // A part that lies beside the image is not read.
            let byte = (3 * position + part * BYTES) as isize - 3 * across.first as isize;
            let column = ((byte.max(0) as u32 / width as u32) as usize).min(self.columns - 1);
            let within =
                (byte - (column * width) as isize).clamp(-(BYTES as isize), width as isize);
            *offset = (*offset + column * self.column_bytes).wrapping_add_signed(within);
            assert!(*offset + far + self.column_bytes - width <= self.bytes.len());
        }
        let (bytes, places, pitch) = (&*self.bytes, &*self.rows, self.pitch);
        Tile { across, down, bytes, places, pitch, parts, far, carries }
    }
}

/// The part of a frame that one copy of a background covers.
struct Tile<'a> {
    across: Run,
    down: Run,
    bytes: &'a [u8],
    places: &'a [u16],
    pitch: usize,
    /// Where each part of the row in place 0 is in the first plane. In the last place and the second
    /// plane, it still ends within the bytes.
    parts: [usize; PARTS],
    /// From there to the second plane, or 0 if that is not needed.
    far: usize,
    /// Set in the bytes that the second plane has.
    carries: Row,
}

impl Tile<'_> {
    #[inline(always)]
    fn paint(&self, simd: impl Simd, frame: &mut Frame, rows: u64, hidden: &[u64; PARTS]) {
        // What will be hidden is read from place 0, which stays in the cache.
        let unless_hidden = |part: usize, y: usize, offset: usize| {
            select_unpredictable(hidden[part] >> y & 1 == 1, 0, offset)
        };
        if self.across.count < SIDE {
            let (first, end) = (3 * self.across.first, 3 * (self.across.first + self.across.count));
            let mut inside = [0_u8; ROW_BYTES];
            inside[first..end].fill(255);
            for y in bits(rows) {
                let offset = self.row_offset(y);
                for part in first / BYTES..end.div_ceil(BYTES).min(PARTS) {
                    let new = self.read(simd, part, unless_hidden(part, y, offset));
                    let target = &mut frame[y][part * BYTES..];
                    simd.load(&inside[part * BYTES..]).select(new, simd.load(target)).store(target);
                }
            }
            return;
        }
        let partly_hidden = rows & hidden.iter().fold(0, |any, hidden| any | hidden);
        for y in bits(partly_hidden) {
            let offset = self.row_offset(y);
            for part in 0..PARTS {
                let new = self.read(simd, part, unless_hidden(part, y, offset));
                new.store(&mut frame[y][part * BYTES..]);
            }
        }
        for y in bits(rows & !partly_hidden) {
            let offset = self.row_offset(y);
            if self.far == 0 {
                for part in 0..PARTS {
                    self.load(simd, self.parts[part] + offset).store(&mut frame[y][part * BYTES..]);
                }
            } else {
                for part in 0..PARTS {
                    self.read(simd, part, offset).store(&mut frame[y][part * BYTES..]);
                }
            }
        }
    }

    /// How far a row of the frame is from place 0.
    #[inline(always)]
    fn row_offset(&self, y: usize) -> usize {
        usize::from(self.places[self.down.source(y - self.down.first)]) * self.pitch
    }

    /// Takes each byte of a part of a row from one of two planes.
    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, part: usize, offset: usize) -> S::Vector {
        let at = self.parts[part] + offset;
        let (near, far) = (self.load(simd, at), self.load(simd, at + self.far));
        simd.load(&self.carries[part * BYTES..]).select(far, near)
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, at: usize) -> S::Vector {
        // SAFETY: this is a part of a row in one of the two planes, so it ends within the bytes.
        simd.load(unsafe { self.bytes.get_unchecked(at..at + BYTES) })
    }
}

static PIXEL_OF_BYTE: [u16; ROW_BYTES] = {
    let (mut pixels, mut byte) = ([0; ROW_BYTES], 0);
    while byte < ROW_BYTES {
        pixels[byte] = byte as u16 / 3;
        byte += 1;
    }
    pixels
};
