//! The screen that an observation is made from: the maximum of some layers.
//!
//! All rows that are wanted are made before any is used. What is done with a row depends on its
//! pixels, and the processor would otherwise wait for them at each such branch.

use bytemuck::{Pod, Zeroable};
use paceline_simd::{BYTES, Simd, Vector};

use super::LAYERS;
use super::layer::{Layer, Painter};
use crate::console::{BLANK_WIDTH, Line, Rows, WIDTH};

/// The vectors that a row consists of.
pub const CHUNKS: usize = WIDTH / BYTES;
/// A set of them, a bit for each.
pub type Chunks = usize;
pub const ALL_CHUNKS: Chunks = (1 << CHUNKS) - 1;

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

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
struct Pixels([u8; WIDTH]);

/// Some rows of a screen. Most games draw each line of their picture twice or more, and then change
/// only a sprite. So a row that equals the one made before it shares its line.
#[derive(Zeroable)]
pub struct Screen {
    /// The planes of each line, and room to read a [`Line`] from the last.
    pixels: [Pixels; 3 * (MAX_ROWS + 1) + 1],
    /// For each line, where it differs from the one before.
    changes: [u8; MAX_ROWS + 1],
    /// The line of each row that was made. They count from 1.
    lines: [u8; MAX_ROWS],
}

impl Screen {
    /// Makes `rows` of the maximum of the layers that are `pooled`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "one index runs along several arrays")]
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
        let (mut painters, mut line) = (chosen.map(Painter::<PLANES>::new), 0_u8);
        let (painters, mut were_blanked) = (&mut painters[..count], 0);
        for row in rows.iter() {
            let (mut repainted, mut blanked) = (line == 0, 0);
            for painter in painters.iter_mut().rev() {
                repainted |= painter.paint(simd, row, palette);
                blanked = blanked << 1 | usize::from(painter.layer.is_blanked(row));
            }
            if repainted | (std::mem::replace(&mut were_blanked, blanked) != blanked) {
                let (before, mut differences) = (usize::from(line), [simd.splat(0); CHUNKS]);
                for plane in 0..PLANES {
                    let pooled = pool(simd, painters, plane, blanked);
                    for chunk in 0..CHUNKS {
                        let old =
                            simd.load(&self.pixels[before * PLANES + plane].0[chunk * BYTES..]);
                        differences[chunk] = differences[chunk].or(old.xor(pooled[chunk]));
                        pooled[chunk].store(
                            &mut self.pixels[(before + 1) * PLANES + plane].0[chunk * BYTES..],
                        );
                    }
                }
                let mut changed = if line == 0 { ALL_CHUNKS } else { 0 };
                for chunk in 0..CHUNKS {
                    changed |= usize::from(differences[chunk].is_nonzero()) << chunk;
                }
                self.changes[before + 1] = changed as u8;
                line += u8::from(changed != 0);
            }
            self.lines[row % MAX_ROWS] = line;
        }
    }

    #[inline(always)]
    pub fn line_of(&self, row: usize) -> u8 {
        self.lines[row % MAX_ROWS]
    }

    /// Where one line may differ from another.
    #[inline(always)]
    pub fn changes(&self, from: u8, to: u8) -> Chunks {
        if from.wrapping_add(1) == to { self.changes[usize::from(to)].into() } else { ALL_CHUNKS }
    }

    #[inline(always)]
    pub fn planes<const PLANES: usize>(&self, line: u8) -> [&Line; PLANES] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.pixels);
        let plane =
            |plane: usize| bytes[(usize::from(line) * PLANES + plane) * WIDTH..].first_chunk();
        std::array::from_fn(|index| plane(index).expect("there is room after the last line"))
    }
}

/// The maximum of one plane of the painters' rows. `blanked` has a bit for each painter.
#[inline(always)]
fn pool<S: Simd, const PLANES: usize>(
    simd: S,
    painters: &[Painter<'_, PLANES>],
    plane: usize,
    mut blanked: usize,
) -> [S::Vector; CHUNKS] {
    let mut pooled = [simd.splat(0); CHUNKS];
    for painter in painters {
        let line = &painter.planes[plane];
        pooled[0] = pooled[0].max(simd.load(line).and(simd.load(&BLANK_MASKS[blanked & 1])));
        for chunk in 1..CHUNKS {
            pooled[chunk] = pooled[chunk].max(simd.load(&line[chunk * BYTES..]));
        }
        blanked >>= 1;
    }
    pooled
}
