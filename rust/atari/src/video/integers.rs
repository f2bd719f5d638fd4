//! A quicker way to OpenCV's box average of a screen, for the usual sizes.
//!
//! From 210 by 160 to 84 by 84, all weights are multiples of 1/200, so the true average can be
//! found in 16-bit integers. OpenCV's float32 sum is off by far less than 1/200, and so rounds to
//! the same byte, unless the average is a *tie*: exactly halfway between two bytes. Only there does
//! the float32 sum have to be made.

use std::array::from_fn;

use paceline_simd::{BYTES, Simd, Vector};

use super::resize::{LANES, Taps};
use crate::console::Line;

/// The vectors of bytes that cover an output row. They are spread evenly, and may overlap.
const BLOCKS: usize = 3;
/// The most bytes in an output row.
pub const WIDEST: usize = BLOCKS * BYTES;
/// The most source rows of an output pixel, and the most columns. Fewer are padded with weights of 0.
const DEPTH: usize = 3;

/// A `u16` for each pixel of each block, in the order that [`Vector::narrow_u16`] takes.
pub type Sums<V> = [[V; 2]; BLOCKS];

/// A source row of an output row.
#[derive(Clone, Copy)]
pub struct SourceRow {
    pub row: u8,
    weight: f32,
    /// The weight as an integer, twice over, because 32 bits are quicker to spread over a vector.
    numerators: [u16; 2],
}

/// How one vector of sums is made. Each half of it has eight output pixels, which draw on a window
/// of 16 source pixels.
#[derive(Default)]
#[repr(C, align(32))]
struct Piece {
    /// For the first two source pixels of each output pixel, and for the third: their places in the
    /// window, and their weights as integers.
    picks: [[u8; BYTES]; 2],
    numerators: [[u8; BYTES]; 2],
    /// Where each window begins.
    windows: [u8; 2],
}

pub struct IntegerResize {
    pieces: [[Piece; 2]; BLOCKS],
    pub rows: Vec<[SourceRow; DEPTH]>,
    /// For each output column, its first source column and the weights from there on.
    columns: Vec<(u8, [f32; DEPTH])>,
    /// Half of the divisor: the sum of an output pixel's integer weights, from 129 to 256.
    half: [u16; BYTES / 2],
    /// By how many 65,536ths 256 over the divisor exceeds 1, rounded up.
    excess: [u16; BYTES / 2],
}

/// The least number up to `limit` whose products with all the weights are whole.
fn denominator(weights: impl Iterator<Item = f32> + Clone, limit: u16) -> Option<u16> {
    let is_whole = |number: f32| (number - number.round()).abs() < 1e-5;
    (1..=limit).find(|&tried| weights.clone().all(|weight| is_whole(weight * f32::from(tried))))
}

fn numerator(weight: f32, denominator: u16) -> u16 {
    (weight * f32::from(denominator)).round() as u16
}

/// The first pixel of each block of a row.
#[inline(always)]
fn block_starts(width: usize) -> [usize; BLOCKS] {
    [0, (width - BYTES) / 2, width - BYTES]
}

/// `None` if the source pixels of some eight columns do not fit a window.
fn pieces(columns: &[Taps], denominator: u16) -> Option<[[Piece; 2]; BLOCKS]> {
    let mut pieces: [[Piece; 2]; BLOCKS] = Default::default();
    for (pieces, start) in pieces.iter_mut().zip(block_starts(columns.len())) {
        for (number, group) in columns[start..][..BYTES].chunks(LANES).enumerate() {
            let (piece, half) = (&mut pieces[number % 2], number / 2);
            piece.windows[half] = group[0].first as u8;
            for (lane, taps) in group.iter().enumerate() {
                for (term, &weight) in taps.weights.iter().enumerate() {
                    let pick = taps.first + term - group[0].first;
                    (pick < 16).then_some(())?;
                    let at = 2 * (half * LANES + lane) + term % 2;
                    piece.picks[term / 2][at] = pick as u8;
                    piece.numerators[term / 2][at] = numerator(weight, denominator) as u8;
                }
            }
        }
    }
    Some(pieces)
}

impl IntegerResize {
    /// `None` unless the weights of this box average are simple enough, and a row needs all blocks.
    pub fn new(rows: &[Vec<(usize, f32)>], columns: &[Taps]) -> Option<Self> {
        let fits = columns.len().div_ceil(BYTES) == BLOCKS
            && columns.iter().all(|taps| taps.weights.len() <= DEPTH)
            && rows.iter().all(|taps| taps.len() <= DEPTH);
        fits.then_some(())?;
        let across = denominator(columns.iter().flat_map(|taps| taps.weights.iter().copied()), 64)?;
        let down = denominator(rows.iter().flatten().map(|&(_, weight)| weight), 256 / across)?;
        // The division in `finish` is exact only for a divisor from 129 to 256.
        let down = down * (256 / (across * down));
        let source_rows = |taps: &Vec<(usize, f32)>| {
            from_fn(|term| {
                let (row, weight) = *taps.get(term).unwrap_or(&(taps[taps.len() - 1].0, 0.0));
                SourceRow { row: row as u8, weight, numerators: [numerator(weight, down); 2] }
            })
        };
        let source_columns = |taps: &Taps| {
            (taps.first as u8, from_fn(|term| *taps.weights.get(term).unwrap_or(&0.0)))
        };
        let divisor = u32::from(across * down);
        Some(Self {
            pieces: pieces(columns, across)?,
            rows: rows.iter().map(source_rows).collect(),
            columns: columns.iter().map(source_columns).collect(),
            half: [(divisor / 2) as u16; _],
            excess: [((256_u32 << 16).div_ceil(divisor) - (1 << 16)) as u16; _],
        })
    }

    /// Shrinks a row across.
    #[inline(always)]
    pub fn across<S: Simd>(&self, simd: S, line: &Line, sums: &mut Sums<S::Vector>) {
        for (sum, piece) in sums.as_flattened_mut().iter_mut().zip(self.pieces.as_flattened()) {
            let Piece { picks, numerators, windows: [low, high] } = piece;
            let pixels = simd.load_halves(&line[usize::from(*low)..], &line[usize::from(*high)..]);
            let first = pixels.shuffle(simd.load(&picks[0])).weigh_pairs(simd.load(&numerators[0]));
            let third = pixels.shuffle(simd.load(&picks[1])).weigh_pairs(simd.load(&numerators[1]));
            *sum = first.add_u16(third);
        }
    }

    /// The totals of an output row before any source row is added. They make the division round.
    #[inline(always)]
    pub fn start<S: Simd>(&self, simd: S) -> Sums<S::Vector> {
        [[simd.load(&self.half); 2]; BLOCKS]
    }

    /// Fills `out` from the totals of an output row. `line` gives the pixels of a source row.
    #[inline(always)]
    pub fn finish<'a, S: Simd>(
        &self,
        simd: S,
        totals: &Sums<S::Vector>,
        sources: &[SourceRow; DEPTH],
        line: impl Fn(u8) -> &'a Line,
        out: &mut [u8],
    ) {
        assert!(out.len() >= BYTES);
        let (excess, low_byte) = (simd.load(&self.excess), simd.vector([0xff_u16; BYTES / 2]));
        let (starts, mut ties) = (block_starts(out.len()), [0; BLOCKS]);
        for (block, &[a, b]) in totals.iter().enumerate() {
            // Each quotient in 256ths. Its fraction is 0 only if the division leaves nothing over.
            let (a, b) = (a.add_u16(a.mul_high_u16(excess)), b.add_u16(b.mul_high_u16(excess)));
            let bytes = a.shift_right_8_u16().narrow_u16(b.shift_right_8_u16());
            bytes.store(&mut out[starts[block]..]);
            ties[block] = a.and(low_byte).narrow_u16(b.and(low_byte)).is_zero().top_bits();
        }
        if ties != [0; BLOCKS] {
            for (mut ties, start) in ties.into_iter().zip(starts) {
                while ties != 0 {
                    let x = start + ties.trailing_zeros() as usize;
                    (out[x], ties) = (self.float_average(sources, &line, x), ties & (ties - 1));
                }
            }
        }
    }

    /// Pixel `x` of an output row, as OpenCV adds it up.
    #[inline(always)]
    fn float_average<'a>(
        &self,
        sources: &[SourceRow; DEPTH],
        line: impl Fn(u8) -> &'a Line,
        x: usize,
    ) -> u8 {
        let ((first, weights), mut total) = (self.columns[x], 0.0_f32);
        for source in sources {
            let pixels = line(source.row)[first.into()..].iter().zip(weights);
            let sum = pixels.fold(0.0, |sum, (&pixel, weight)| sum + f32::from(pixel) * weight);
            total += sum * source.weight;
        }
        total.round_ties_even() as u8
    }
}

impl SourceRow {
    /// Adds this row, shrunk across, to the totals of its output row.
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, sums: &Sums<S::Vector>, totals: &mut Sums<S::Vector>) {
        let weight = simd.splat_i32(bytemuck::cast(self.numerators));
        for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            *total = total.add_u16(sum.mul_u16(weight));
        }
    }
}
