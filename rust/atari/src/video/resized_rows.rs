//! Making again the rows of a resized observation that draw on changed rows of the screen.

use paceline_simd::{BYTES, Simd, apart};

use super::integers::{IntegerResize, WIDEST};
use super::resize::{Block, Resize};
use super::screen::Screen;
use super::{Colour, merge_planes};
use crate::console::Rows;

/// For each plane: a source row shrunk across, the totals of an output row, and its bytes.
#[derive(Default)]
pub struct Scratch {
    sums: Vec<Block>,
    totals: Vec<Block>,
    bytes: Vec<[u8; BYTES]>,
}

pub struct RowUpdate<'a> {
    pub resize: &'a Resize,
    pub colour: Colour,
    /// The rows of the screen that `image` is not up to date with.
    pub dirty: Rows,
    pub image: &'a mut [u8],
}

impl RowUpdate<'_> {
    #[inline(always)]
    pub fn run<S: Simd, const PLANES: usize>(
        self,
        simd: S,
        screen: &Screen,
        scratch: &mut Scratch,
    ) {
        match &self.resize.integers {
            Some(integers) if S::SHUFFLES => {
                apart!(simd, self.in_integers::<S, PLANES>(simd, screen, integers));
            }
            _ => apart!(simd, self.in_floats::<S, PLANES>(simd, screen, scratch)),
        }
    }

    #[inline(always)]
    fn in_floats<S: Simd, const PLANES: usize>(
        self,
        simd: S,
        screen: &Screen,
        scratch: &mut Scratch,
    ) {
        let (Self { resize, colour, dirty, image }, Scratch { sums, totals, bytes }) =
            (self, scratch);
        let blocks = resize.blocks();
        sums.resize(PLANES * blocks, Block::default());
        totals.resize(PLANES * blocks, Block::default());
        bytes.resize(PLANES * blocks, [0; BYTES]);
        // The line that `sums` was made from.
        let mut summed = 0;
        let outputs = image.chunks_exact_mut(resize.width * colour.channels());
        for ((taps, sources), out) in resize.rows.iter().zip(&resize.sources).zip(outputs) {
            if !dirty.meets(sources) {
                continue;
            }
            totals.fill(Block::default());
            for &(row, weight) in taps {
                let line = screen.line_of(row);
                if line != summed {
                    for (plane, pixels) in screen.planes::<PLANES>(line).into_iter().enumerate() {
                        resize.across(simd, pixels, &mut sums[plane * blocks..]);
                    }
                    summed = line;
                }
                resize.down(simd, sums, weight, totals);
            }
            resize.finish(simd, totals, bytes);
            let plane = |plane: usize| bytes[plane * blocks..].as_flattened();
            merge_planes::<PLANES>(colour, std::array::from_fn(plane), out);
        }
    }

    #[inline(always)]
    fn in_integers<S: Simd, const PLANES: usize>(
        self,
        simd: S,
        screen: &Screen,
        integers: &IntegerResize,
    ) {
        let Self { resize, colour, dirty, image } = self;
        let (mut sums, mut summed) = ([integers.start(simd); PLANES], 0);
        let mut bytes = [[0; WIDEST]; PLANES];
        let outputs = image.chunks_exact_mut(resize.width * colour.channels());
        for ((taps, sources), out) in integers.rows.iter().zip(&resize.sources).zip(outputs) {
            if !dirty.meets(sources) {
                continue;
            }
            let mut totals = [integers.start(simd); PLANES];
            for source in taps {
                let line = screen.line_of(source.row.into());
                if line != summed {
                    for (pixels, sums) in screen.planes::<PLANES>(line).into_iter().zip(&mut sums) {
                        integers.across(simd, pixels, sums);
                    }
                    summed = line;
                }
                for (sums, totals) in sums.iter().zip(&mut totals) {
                    source.add(simd, sums, totals);
                }
            }
            for (plane, (totals, bytes)) in totals.iter().zip(&mut bytes).enumerate() {
                let line = |row: u8| screen.planes::<PLANES>(screen.line_of(row.into()))[plane];
                let bytes = if PLANES == 1 { &mut *out } else { &mut bytes[..resize.width] };
                integers.finish(simd, totals, taps, line, bytes);
            }
            if PLANES > 1 {
                merge_planes(colour, bytes.each_ref().map(|row| &row[..]), out);
            }
        }
    }
}
