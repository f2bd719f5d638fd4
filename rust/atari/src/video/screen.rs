//! The screen that an observation is made from: the maximum of some layers, a row at a time.

use super::LAYERS;
use super::layer::{Layer, Painter};
use crate::console::{BLANK_WIDTH, Line, WIDTH};
use crate::simd::{Bytes, MAX_LANES};

/// Masks for the start of a row, without and with an HMOVE's blank. Black is 0 in every palette.
static BLANK_MASKS: [[u8; MAX_LANES]; 2] = {
    let mut masks = [[0xff; MAX_LANES]; 2];
    let mut x = 0;
    while x < BLANK_WIDTH {
        masks[1][x] = 0;
        x += 1;
    }
    masks
};

pub struct Screen<'a, const PLANES: usize> {
    /// The first `count` are those of the layers to pool.
    painters: [Painter<'a, PLANES>; LAYERS],
    count: usize,
    palette: &'a [[u8; PLANES]; 256],
    /// The row that `planes` holds.
    row: Option<usize>,
    pub planes: [Line; PLANES],
}

impl<'a, const PLANES: usize> Screen<'a, PLANES> {
    #[inline(always)]
    pub fn new(
        layers: &'a [Layer; LAYERS],
        pooled: [bool; LAYERS],
        palette: &'a [[u8; PLANES]; 256],
    ) -> Self {
        let (mut chosen, mut count) = (layers.each_ref(), 0);
        for (layer, _) in layers.iter().zip(pooled).filter(|&(_, pooled)| pooled) {
            (chosen[count], count) = (layer, count + 1);
        }
        let painters = chosen.map(Painter::new);
        Self { painters, count, palette, row: None, planes: [[0; _]; PLANES] }
    }

    /// Puts a row in `planes`, and says whether it differs from the row that was there. Most games
    /// draw each line of their picture twice or more.
    #[inline(always)]
    pub fn move_to<V: Bytes>(&mut self, proof: V::Proof, row: usize) -> bool {
        self.row != Some(row)
            && V::compiled(
                proof,
                #[inline(always)]
                move || self.pool::<V>(proof, row),
            )
    }

    #[inline(always)]
    fn pool<V: Bytes>(&mut self, proof: V::Proof, row: usize) -> bool {
        /// The most vectors that a row takes.
        const VECTORS: usize = WIDTH / 16;
        let previous = self.row.replace(row);
        // When interpolating, a row can be wanted again after the one below it.
        if previous > Some(row) {
            self.painters.iter_mut().for_each(Painter::rewind);
        }
        let painters = &mut self.painters[..self.count];
        for painter in painters.iter_mut() {
            painter.paint::<V>(proof, row, self.palette);
        }
        let mut difference = V::splat(proof, 0);
        for (plane, out) in self.planes.iter_mut().enumerate() {
            let mut pooled = [V::splat(proof, 0); VECTORS];
            for painter in painters.iter() {
                let mask = &BLANK_MASKS[usize::from(painter.layer.is_blanked(row))];
                let line = &painter.planes[plane];
                pooled[0] = pooled[0].max(V::load(proof, line).and(V::load(proof, mask)));
                for index in 1..WIDTH / V::LANES {
                    pooled[index] = pooled[index].max(V::load(proof, &line[index * V::LANES..]));
                }
            }
            for index in 0..WIDTH / V::LANES {
                let out = &mut out[index * V::LANES..];
                difference = difference.or(V::load(proof, out).xor(pooled[index]));
                pooled[index].store(out);
            }
        }
        previous.is_none() || difference.is_nonzero()
    }
}
