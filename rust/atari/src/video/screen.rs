//! The screen that an observation is made from: the maximum of some layers.
//!
//! All rows that are wanted are made before any is used. What is done with a row depends on its
//! pixels, and the processor would otherwise wait for them at each such branch.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use paceline_simd::{BYTES, Simd, Vector, apart};

use super::LAYERS;
use super::layer::{Layer, Painter};
use crate::console::{BLANK_WIDTH, Line, Rows, WIDTH};

/// The vectors that a row consists of.
const CHUNKS: usize = WIDTH / BYTES;

/// Masks for the start of a row, without and with an HMOVE's blank. Black is 0 in every palette.
static BLANK_MASKS: [[u8; BYTES]; 2] = {
    let mut masks = [[0xff; BYTES]; 2];
    let mut x = 0;
    while x < BLANK_WIDTH {
        masks[1][x] = 0;
        x += 1;
    }
    masks
};

/// A screen has fewer rows than this.
const MAX_ROWS: usize = 256;

/// The most rows that a layer paints at once.
const BAND: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
struct Pixels([u8; WIDTH]);

/// Some rows of a screen. Most games draw each line of their picture twice or more, so a row that
/// equals the one made before it shares its line.
#[derive(Zeroable)]
#[repr(C)]
pub struct Screen {
    /// The planes of the rows that each layer has just painted.
    bands: [[Line; 3 * BAND]; LAYERS],
    /// The planes of each line, and room to read a [`Line`] from the last.
    pixels: [Pixels; 3 * (MAX_ROWS + 1) + 1],
    /// The line of each row that was made. They count from 1.
    lines: [u8; MAX_ROWS],
    last_line: u8,
}

impl Screen {
    /// Makes `rows` of the maximum of the layers that are `pooled`.
    #[inline(always)]
    pub fn make<S: Simd, const PLANES: usize>(
        &mut self,
        simd: S,
        (layers, pooled): (&[Layer; LAYERS], [bool; LAYERS]),
        palette: &[[u8; PLANES]; 256],
        rows: Rows,
    ) {
        let (mut chosen, mut count) = (layers.each_ref(), 0);
        for (layer, _) in layers.iter().zip(pooled).filter(|&(_, pooled)| pooled) {
            (chosen[count], count) = (layer, count + 1);
        }
        let (mut painters, mut line) = (chosen.map(Painter::new), 0);
        for rows in rows.runs(BAND as u32) {
            painters[..count].iter_mut().for_each(|painter| painter.seek(rows.start));
            // Most things do not move in every frame, and then one layer is the maximum of two.
            let are_alike = count == 2 && painters[0].agrees(simd, &painters[1], &rows);
            let count = if are_alike { 1 } else { count };
            let mut painted = [Painted::default(); LAYERS];
            for (layer, painter) in painters[..count].iter_mut().enumerate() {
                let band = &mut self.bands[layer].as_chunks_mut().0[..rows.len()];
                let written = apart!(simd, painter.paint(simd, rows.start, band, palette));
                painted[layer] =
                    Painted { written, blanked: painter.layer.blanked_from(rows.start) };
            }
            line = match count {
                0 => self.pool::<S, PLANES, 0>(simd, painted, rows, line),
                1 => self.pool::<S, PLANES, 1>(simd, painted, rows, line),
                2 => self.pool::<S, PLANES, 2>(simd, painted, rows, line),
                _ => self.pool::<S, PLANES, LAYERS>(simd, painted, rows, line),
            };
        }
        self.last_line = line;
    }

    /// Turns a screen of three planes into one of a single plane.
    #[inline(always)]
    pub fn make_gray(&mut self, simd: impl Simd, formula: impl Fn(u8, u8, u8) -> u8) {
        let Self { pixels, last_line, .. } = self;
        // A chunk mostly has the colours of the one above it.
        let mut above = [[[0; BYTES]; 3]; CHUNKS];
        let mut grays = [[formula(0, 0, 0); BYTES]; CHUNKS];
        for line in 1..=usize::from(*last_line) {
            for (chunk, (above, gray)) in above.iter_mut().zip(&mut grays).enumerate() {
                let mut difference = simd.splat(0);
                for (plane, above) in above.iter_mut().enumerate() {
                    let new = simd.load(&pixels[3 * line + plane].0[chunk * BYTES..]);
                    difference = difference.or(new.xor(simd.load(above)));
                    new.store(above);
                }
                if difference.is_nonzero() {
                    let [r, g, b] = &*above;
                    for x in 0..BYTES {
                        gray[x] = formula(r[x], g[x], b[x]);
                    }
                }
            }
            // This overwrites the colours of an earlier line.
            pixels[line] = bytemuck::cast(grays);
        }
    }

    /// Makes the maximum of the first `COUNT` bands, after `line`. Returns the last line.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "one index runs along several arrays")]
    fn pool<S: Simd, const PLANES: usize, const COUNT: usize>(
        &mut self,
        simd: S,
        painted: [Painted; LAYERS],
        rows: Range<usize>,
        mut line: u8,
    ) -> u8 {
        let may_differ = painted[..COUNT]
            .iter()
            .fold(1, |rows, &Painted { written, blanked }| rows | written | blanked ^ blanked << 1);
        let mut latest = [0; COUNT];
        // The last line is kept at hand, so that no load has to wait for the last comparison.
        let mut above = [[simd.splat(0); CHUNKS]; PLANES];
        for (above, pixels) in above.iter_mut().zip(self.planes::<PLANES>(line)) {
            for chunk in 0..CHUNKS {
                above[chunk] = simd.load(&pixels[chunk * BYTES..]);
            }
        }
        for (index, line_of_row) in (0..BAND).zip(&mut self.lines[rows]) {
            if may_differ >> index & 1 != 0 {
                for layer in 0..COUNT {
                    if painted[layer].written >> index & 1 != 0 {
                        latest[layer] = index;
                    }
                }
                let (before, mut difference) = (usize::from(line), simd.splat(0));
                for plane in 0..PLANES {
                    for chunk in 0..CHUNKS {
                        let (x, mut pooled) = (chunk * BYTES, simd.splat(0));
                        for layer in 0..COUNT {
                            let row = &self.bands[layer][latest[layer] % BAND * PLANES + plane];
                            let mut pixels = simd.load(&row[x..]);
                            if chunk == 0 {
                                let blanked = (painted[layer].blanked >> index & 1) as usize;
                                pixels = pixels.and(simd.load(&BLANK_MASKS[blanked]));
                            }
                            pooled = pooled.max(pixels);
                        }
                        let old = std::mem::replace(&mut above[plane][chunk], pooled);
                        difference = difference.or(old.xor(pooled));
                        pooled.store(&mut self.pixels[(before + 1) * PLANES + plane].0[x..]);
                    }
                }
                line += u8::from(difference.is_nonzero() | (line == 0));
            }
            *line_of_row = line;
        }
        line
    }

    #[inline(always)]
    pub fn line_of(&self, row: usize) -> u8 {
        self.lines[row % MAX_ROWS]
    }

    #[inline(always)]
    pub fn planes<const PLANES: usize>(&self, line: u8) -> [&Line; PLANES] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.pixels);
        let plane =
            |plane: usize| bytes[(usize::from(line) * PLANES + plane) * WIDTH..].first_chunk();
        std::array::from_fn(|index| plane(index).expect("there is room after the last line"))
    }
}

/// What a layer has made of a band, with a bit for each row.
#[derive(Clone, Copy, Default)]
struct Painted {
    written: u64,
    blanked: u64,
}
