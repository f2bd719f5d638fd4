//! OpenCV's `INTER_AREA`, bit for bit, a row at a time.
//!
//! Shrinking is a box average in float32: across, then down, with every product and sum rounded
//! and none fused. If either axis grows, OpenCV interpolates between two pixels in fixed point.
//! Both fit one scheme, because the fixed-point sums across are exact in float32.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use paceline_simd::{BYTES, Simd, Vector};

use super::integers::IntegerResize;
use super::shuffles::Shuffles;
use crate::console::{Rows, WIDTH};

/// Output pixels made at once.
pub const LANES: usize = 8;
pub type Lanes = [f32; LANES];
/// How many bytes past a row's end may be read, and then not used.
pub const OVERREAD: usize = 16;

/// The sums for one vector of output bytes. A row is a whole number of these, so no loop has a tail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Block([Lanes; BYTES / LANES]);

/// The source pixels of an output pixel: the first, and the weight of each from there on.
#[derive(Clone, Debug)]
pub struct Taps {
    pub first: usize,
    pub weights: Vec<f32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Finish {
    /// Scale the sum, add a bias, and round to even.
    Average(f32, f32),
    FixedPoint,
}

/// The shape of an image whose channels are interleaved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

pub struct Resize {
    pub source: Shape,
    /// For each output row, its source rows and their weights.
    pub rows: Vec<Vec<(usize, f32)>>,
    /// For each output row, the rows of the picture that it is made from. Screens only.
    pub sources: Vec<Rows>,
    /// The bytes in an output row.
    pub width: usize,
    columns: Vec<Taps>,
    finish: Finish,
    pub shuffles: Option<Shuffles>,
    /// Screens only.
    pub integers: Option<IntegerResize>,
}

fn scale(source: usize, output: usize) -> f64 {
    1.0 / (output as f64 / source as f64)
}

fn box_taps(source: usize, output: usize, index: usize) -> Taps {
    const NEGLIGIBLE: f64 = 1e-3;
    let from = index as f64 * scale(source, output);
    let (to, cell) =
        (from + scale(source, output), scale(source, output).min(source as f64 - from));
    let last = (to as usize).min(source - 1);
    let whole = (from.ceil() as usize).min(last);
    let (before, after) = (whole as f64 - from, to - last as f64);
    let overlaps = (before > NEGLIGIBLE).then_some(before).into_iter();
    let overlaps = overlaps.chain((whole..last).map(|_| 1.0));
    let overlaps = overlaps.chain((after > NEGLIGIBLE).then_some(after.min(1.0).min(cell)));
    let weights = overlaps.map(|overlap| (overlap / cell) as f32).collect();
    Taps { first: whole - usize::from(before > NEGLIGIBLE), weights }
}

/// Two weights that sum to about 2048. Past the edge, rows repeat, and columns stop blending.
fn pair_taps(source: usize, output: usize, index: usize, across: bool) -> Taps {
    let first = (index as f64 * scale(source, output)) as usize;
    let reach = ((index + 1) as f64 - (first + 1) as f64 * (output as f64 / source as f64)) as f32;
    let blend = if reach <= 0.0 || (across && first + 1 >= source) { 0.0 } else { reach.fract() };
    let weights = [1.0 - blend, blend].map(|weight| (weight * 2048.0).round_ties_even()).into();
    Taps { first: first.min(source - 1), weights }
}

impl Resize {
    /// `INTER_AREA` for one plane of a screen.
    pub fn new(source_height: usize, height: usize, width: usize) -> Self {
        Self::area(Self::screen(source_height), height, width).for_screens()
    }

    /// `INTER_LINEAR` for one plane of a screen.
    pub fn bilinear(source_height: usize, height: usize, width: usize) -> Self {
        Self::linear(Self::screen(source_height), height, width).for_screens()
    }

    fn screen(height: usize) -> Shape {
        Shape { height, width: WIDTH, channels: 1 }
    }

    fn for_screens(self) -> Self {
        let sources = |taps: &Vec<(usize, f32)>| {
            let mut sources = Rows::default();
            taps.iter().for_each(|&(row, _)| sources.insert(row));
            sources
        };
        let is_box_average = self.finish == Finish::Average(1.0, 0.0);
        let integers = IntegerResize::new(&self.rows, &self.columns).filter(|_| is_box_average);
        Self { sources: self.rows.iter().map(sources).collect(), integers, ..self }
    }

    /// OpenCV's `INTER_AREA`.
    pub fn area(source: Shape, height: usize, width: usize) -> Self {
        let whole = |source, output| {
            (scale(source, output) - scale(source, output).round()).abs() < f64::EPSILON
        };
        let (down, across) = (source.height / height, source.width / width);
        let finish = match (down, across) {
            (0, _) | (_, 0) => Some(Finish::FixedPoint),
            _ if !(whole(source.height, height) && whole(source.width, width)) => None,
            // Halving both ways rounds halves up.
            (2, 2) => Some(Finish::Average(0.25, 0.125)),
            _ => Some(Finish::Average(1.0 / (down * across) as f32, 0.0)),
        };
        let axis = |source: usize, output: usize, across: bool| -> Vec<Taps> {
            let taps = |index: usize| match finish {
                None => box_taps(source, output, index),
                Some(Finish::FixedPoint) => pair_taps(source, output, index, across),
                Some(_) => {
                    Taps { first: index * source / output, weights: vec![1.0; source / output] }
                }
            };
            (0..output).map(taps).collect()
        };
        let (rows, columns) = (axis(source.height, height, false), axis(source.width, width, true));
        Self::from_taps(source, rows, 0, columns, finish.unwrap_or(Finish::Average(1.0, 0.0)))
    }

    /// OpenCV's `INTER_LINEAR`.
    fn linear(source: Shape, height: usize, width: usize) -> Self {
        // OpenCV halves a picture by averaging, whatever it is asked for.
        if (source.height, source.width) == (2 * height, 2 * width) {
            return Self::area(source, height, width);
        }
        let centre = |source, output, index: usize| {
            ((index as f64 + 0.5) * scale(source, output) - 0.5) as f32
        };
        let taps = |position: f32, margin: f32| {
            let blend = position - position.floor();
            let weights = [1.0 - blend, blend].map(|weight| (weight * 2048.0).round_ties_even());
            Taps { first: (position.floor() + margin) as usize, weights: weights.into() }
        };
        let last = (source.width - 1) as f32;
        let columns =
            (0..width).map(|x| taps(centre(source.width, width, x).clamp(0.0, last), 0.0));
        let rows = (0..height).map(|y| taps(centre(source.height, height, y), 1.0)).collect();
        Self::from_taps(source, rows, 1, columns.collect(), Finish::FixedPoint)
    }

    /// `rows` count from `margin` above the picture, where its top row repeats.
    fn from_taps(
        source: Shape,
        rows: Vec<Taps>,
        margin: usize,
        columns: Vec<Taps>,
        finish: Finish,
    ) -> Self {
        let each_channel = |taps: Taps| {
            let first = taps.first * source.channels;
            (first..first + source.channels).map(move |first| Taps { first, ..taps.clone() })
        };
        let columns: Vec<_> = columns.into_iter().flat_map(each_channel).collect();
        let row = |row: usize| row.saturating_sub(margin).min(source.height - 1);
        let rows = rows.into_iter().map(|taps| (taps.first..).map(row).zip(taps.weights).collect());
        Self {
            source,
            sources: Vec::new(),
            rows: rows.collect(),
            width: columns.len(),
            shuffles: Shuffles::new(&columns, source.channels),
            integers: None,
            columns,
            finish,
        }
    }

    /// The length of a row of sums.
    #[inline(always)]
    pub fn blocks(&self) -> usize {
        self.width.div_ceil(BYTES)
    }

    /// Shrinks one row across. `line` goes on for [`OVERREAD`] bytes past the row.
    #[inline(always)]
    pub fn across<S: Simd>(&self, simd: S, line: &[u8], sums: &mut [Block]) {
        match &self.shuffles {
            Some(shuffles) if S::SHUFFLES => shuffles.across(simd, line, sums),
            _ => self.across_plainly(line, sums),
        }
    }

    pub fn across_plainly(&self, line: &[u8], sums: &mut [Block]) {
        for (sum, Taps { first, weights }) in
            cast_slice_mut::<_, f32>(sums).iter_mut().zip(&self.columns)
        {
            let terms = line[*first..].iter().step_by(self.source.channels).zip(weights);
            *sum = terms.fold(0.0, |sum, (&pixel, weight)| sum + f32::from(pixel) * weight);
        }
    }

    /// Adds a shrunk source row to the totals of an output row, which start at zero.
    #[inline(always)]
    pub fn down(&self, simd: impl Simd, sums: &[Block], weight: f32, totals: &mut [Block]) {
        if self.finish != Finish::FixedPoint {
            return add_weighted(simd, sums, weight, totals);
        }
        for (total, &sum) in
            cast_slice_mut::<_, f32>(totals).iter_mut().zip(cast_slice::<_, f32>(sums))
        {
            *total += ((weight as i32 * (sum as i32 >> 4)) >> 16) as f32;
        }
    }

    /// Rounds an output row's totals to bytes.
    #[inline(always)]
    pub fn finish<S: Simd>(&self, simd: S, totals: &[Block], out: &mut [[u8; BYTES]]) {
        let (factor, bias) = match self.finish {
            Finish::Average(factor, bias) => (factor, bias),
            Finish::FixedPoint => (0.25, 0.125),
        };
        let is_scaled = (factor, bias) != (1.0, 0.0);
        let (factor, bias) = (simd.vector([factor; LANES]), simd.vector([bias; LANES]));
        for (block, out) in out[..totals.len()].iter_mut().enumerate() {
            let mut groups = [factor; BYTES / LANES];
            for (group, total) in groups.iter_mut().enumerate() {
                *total = simd.load(&totals[block].0[group]);
                if is_scaled {
                    *total = total.mul_f32(factor).add_f32(bias);
                }
            }
            Vector::round_f32_to_bytes(groups).store(out);
        }
    }
}

#[inline(always)]
fn add_weighted(simd: impl Simd, sums: &[Block], weight: f32, totals: &mut [Block]) {
    let weight = simd.splat_i32(weight.to_bits() as i32);
    for (totals, sums) in totals.iter_mut().zip(sums) {
        for (total, sum) in totals.0.iter_mut().zip(&sums.0) {
            simd.load(sum).mul_f32(weight).add_f32(simd.load(total)).store(total);
        }
    }
}
