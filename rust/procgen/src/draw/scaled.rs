//! A cell's sprite, scaled ahead of time in every way that the camera can show it.
//!
//! All cells of a game have one size, so they sample a sprite with one step. Only the first sample
//! varies, with the cell's position between pixels, and that gives about as many different patterns
//! of columns as the sprite is wide. For each pattern, every row of the sprite is stored as a line
//! of a frame's bytes, so that one vector draws it.

use paceline_core::arena::{Arena, Block};
use paceline_core::{Error, Result};
use paceline_simd::BYTES;

use super::raster::Scale;
use super::scene::PELLET_COLOUR;
use super::{Rect, SIDE};
use crate::images::Sprite;

/// The most pixels across a cell. A line of them fits in a vector.
const MAX_PIXELS: usize = BYTES / 3;

pub struct Scaled {
    /// How the sprite is stretched across a cell, and down it.
    pub across: Scale,
    pub down: Scale,
    /// Unless the sprite is opaque: how far a line's colours are from its transparencies, which
    /// are 255 less the alpha, once for each channel.
    pub transparencies: Option<usize>,
    step: i32,
    /// The pixels in a line.
    pixels: usize,
    line_bytes: u32,
    pattern_bytes: u32,
    /// The patterns, with room for a vector to begin before them or end after them.
    bytes: Block<u8>,
}

impl Scaled {
    /// A sprite in cells with sides of this length.
    pub fn new(sprite: &Sprite, side: f64, arena: &Arena) -> Result<Self> {
        let [across, down] =
            [sprite.width, sprite.height].map(|size| Scale::new(side, size, false));
        let image = (&*sprite.pixels, sprite.width, sprite.opaque);
        Self::from_pixels(image, (across, down), across.step as usize, arena)
    }

    /// An opaque colour in boxes with sides of this length.
    pub fn filled(colour: u32, side: f64, arena: &Arena) -> Result<Self> {
        let (flat, step) = (Scale::flat(side), (1_usize << 16).div_ceil(MAX_PIXELS));
        Self::from_pixels((&[colour], 1, true), (flat, flat), step, arena)
    }

    /// The pellet of a cell with sides of this length.
    pub fn pellet(side: f64, arena: &Arena) -> Result<Self> {
        Self::filled(PELLET_COLOUR, Rect { width: side, ..Rect::default() }.pellet().width, arena)
    }

    fn from_pixels(
        (image, width, opaque): (&[u32], usize, bool),
        (across, down): (Scale, Scale),
        step: usize,
        arena: &Arena,
    ) -> Result<Self> {
        let pixels = (width << 16).div_ceil(step);
        assert!(pixels <= MAX_PIXELS, "no game shows fewer than eight cells across");
        let line_bytes = 3 * pixels * if opaque { 1 } else { 2 };
        let (patterns, pattern_bytes) =
            (step.div_ceil(1 << 16) * pixels, image.len() / width * line_bytes);
        let size = BYTES + patterns * pattern_bytes + 2 * BYTES;
        // Places in the bytes are 32-bit numbers.
        u32::try_from(size).map_err(|_| Error::OutOfMemory(size))?;
        let mut bytes = arena.zeros(size)?;

        // As the first sample's fraction grows, the pixels move on to their next column one by one.
        let mut by_fraction: Vec<usize> = (0..pixels).collect();
        by_fraction.sort_by_key(|&i| !((i * step) as u16));
        let mut lines = bytes[BYTES..].chunks_exact_mut(line_bytes);
        for pattern in 0..patterns {
            let mut columns: Vec<_> =
                (0..pixels).map(|i| pattern / pixels + (i * step >> 16)).collect();
            by_fraction[..pattern % pixels].iter().for_each(|&i| columns[i] += 1);
            for (row, line) in image.chunks_exact(width).zip(&mut lines) {
                let line: &mut [[u8; 3]] = line.as_chunks_mut().0;
                for (i, &column) in columns.iter().enumerate() {
                    let [r, g, b, alpha] = row[column.min(width - 1)].to_le_bytes();
                    line[i] = [r, g, b];
                    if !opaque {
                        line[pixels + i] = [255 - alpha; 3];
                    }
                }
            }
        }
        Ok(Self {
            across,
            down,
            transparencies: (!opaque).then_some(3 * pixels),
            step: step as i32,
            pixels,
            line_bytes: line_bytes as u32,
            pattern_bytes: pattern_bytes as u32,
            bytes,
        })
    }

    /// For `count` runs across that sample the sprite from `starts` on, finds where the first pixel
    /// is in the pattern of each. The result for a run without pixels means nothing.
    #[inline(always)]
    pub fn find_patterns(&self, starts: &[i32; SIDE], count: usize, patterns: &mut [u32; SIDE]) {
        let groups = starts.as_chunks::<8>().0.iter().zip(patterns.as_chunks_mut::<8>().0);
        for (starts, patterns) in groups.take(count.div_ceil(8)) {
            // The frame's edge may have cut off the first few pixels of a cell.
            let (mut starts, mut cut, mut moved) = (*starts, [0_u32; 8], [0_u32; 8]);
            for _ in 1..self.pixels {
                for lane in 0..8 {
                    let is_cut = starts[lane] >= self.step;
                    starts[lane] -= if is_cut { self.step } else { 0 };
                    cut[lane] += u32::from(is_cut);
                }
            }
            for i in 1..self.pixels as i32 {
                for lane in 0..8 {
                    moved[lane] +=
                        ((starts[lane] & 0xffff) + (i * self.step & 0xffff) >> 16) as u32;
                }
            }
            for lane in 0..8 {
                let pattern = (starts[lane] as u32 >> 16) * self.pixels as u32 + moved[lane];
                patterns[lane] = pattern
                    .wrapping_mul(self.pattern_bytes)
                    .wrapping_add(BYTES as u32 + 3 * cut[lane]);
            }
        }
    }

    /// The bytes from a place on that is at most a vector before a pattern's first pixel. They hold
    /// a vector at each line.
    #[inline(always)]
    pub fn pattern(&self, place: usize) -> &[u8] {
        let bytes = &self.bytes[place..];
        assert!(bytes.len() >= (self.pattern_bytes - self.line_bytes) as usize + BYTES);
        bytes
    }

    /// Where a row of the sprite is within a pattern.
    #[inline(always)]
    pub fn line(&self, row: usize) -> u32 {
        (row as u32).wrapping_mul(self.line_bytes)
    }
}
