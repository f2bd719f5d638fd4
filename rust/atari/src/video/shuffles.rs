//! Shrinking a row across with byte shuffles, which compilers do not find by themselves.

use std::ops::Range;

use paceline_simd::{BYTES, Simd, Vector, ZERO};

use super::resize::{Block, LANES, Lanes, Taps};
use super::screen::{ALL_CHUNKS, Chunks};
use crate::console::Line;

/// One term of the sums of a group: which byte of its window each pixel takes, and its weight.
#[repr(align(32))]
struct Term {
    picks: [[u8; 4]; LANES],
    weights: Lanes,
}

/// The shuffles for each group of eight output pixels.
pub struct Shuffles {
    /// Each four pixels of a group draw on a window of 16 source bytes from here.
    windows: Vec<[u32; 2]>,
    /// For each set of a screen row's chunks, the runs of groups that draw on any of them.
    drawing_on: [Vec<Range<usize>>; ALL_CHUNKS + 1],
    /// `depth` for each group. Shorter sums are padded with zero weights, which change nothing.
    terms: Vec<Term>,
    depth: usize,
}

impl Shuffles {
    /// `None` if the output is so narrow that the windows are too small.
    pub fn new(columns: &[Taps], channels: usize) -> Option<Self> {
        let depth = columns.iter().map(|taps| taps.weights.len()).max()?;
        let (mut all_windows, mut terms) = (Vec::new(), Vec::new());
        let mut drawing_on: [Vec<Range<usize>>; _] = Default::default();
        for (number, group) in columns.chunks(LANES).enumerate() {
            let start = |lane| group.iter().skip(lane).take(4).map(|taps| taps.first).min();
            let windows = [0, 4].map(|lane| start(lane).unwrap_or(0) as u32);
            for term in 0..depth {
                let (mut picks, mut weights) = ([[ZERO; 4]; LANES], [0.0; LANES]);
                for (lane, taps) in group.iter().enumerate() {
                    if let Some(&weight) = taps.weights.get(term) {
                        let pick = taps.first + term * channels - windows[lane / 4] as usize;
                        (pick < 16).then_some(())?;
                        (picks[lane][0], weights[lane]) = (pick as u8, weight);
                    }
                }
                terms.push(Term { picks, weights });
            }
            let reach = |taps: &Taps| taps.first..taps.first + taps.weights.len();
            let read = group.iter().fold(0, |read, taps| read | chunks_of(reach(taps)));
            for (chunks, runs) in drawing_on.iter_mut().enumerate() {
                match runs.last_mut() {
                    _ if chunks & read == 0 => {}
                    Some(run) if run.end == number => run.end += 1,
                    _ => runs.push(number..number + 1),
                }
            }
            all_windows.push(windows);
        }
        Some(Self { windows: all_windows, drawing_on, terms, depth })
    }

    /// Shrinks a row of any width.
    #[inline(always)]
    pub fn across(&self, simd: impl Simd, line: &[u8], sums: &mut [Block]) {
        self.sum(simd, 0..self.windows.len(), line, u32::MAX, sums);
    }

    /// Brings the sums of a screen's row up to date with some of its chunks.
    #[inline(always)]
    pub fn across_chunks(&self, simd: impl Simd, line: &Line, chunks: Chunks, sums: &mut [Block]) {
        for groups in &self.drawing_on[chunks & ALL_CHUNKS] {
            self.sum(simd, groups.clone(), line, u8::MAX.into(), sums);
        }
    }

    /// `mask` leaves every window's start as it is. It can spare checking the bounds.
    #[inline(always)]
    fn sum(
        &self,
        simd: impl Simd,
        groups: Range<usize>,
        line: &[u8],
        mask: u32,
        sums: &mut [Block],
    ) {
        // The usual depths are unrolled.
        match self.depth {
            2 => self.sum_to_depth(simd, groups, line, mask, sums, 2),
            3 => self.sum_to_depth(simd, groups, line, mask, sums, 3),
            depth => self.sum_to_depth(simd, groups, line, mask, sums, depth),
        }
    }

    #[inline(always)]
    fn sum_to_depth(
        &self,
        simd: impl Simd,
        groups: Range<usize>,
        line: &[u8],
        mask: u32,
        sums: &mut [Block],
        depth: usize,
    ) {
        let sums = &mut bytemuck::cast_slice_mut::<_, Lanes>(sums)[groups.clone()];
        let terms = self.terms[groups.start * depth..groups.end * depth].chunks_exact(depth);
        for ((sum, windows), terms) in sums.iter_mut().zip(&self.windows[groups]).zip(terms) {
            let window = |half: usize| &line[(windows[half] & mask) as usize..];
            let pixels = simd.load_halves(window(0), window(1));
            let mut total = terms[0].of(simd, pixels);
            for term in &terms[1..] {
                total = total.add_f32(term.of(simd, pixels));
            }
            total.store(sum);
        }
    }
}

/// The chunks of a screen's row that hold some pixels.
fn chunks_of(pixels: Range<usize>) -> Chunks {
    pixels.fold(0, |chunks, x| chunks | 1_usize.checked_shl((x / BYTES) as u32).unwrap_or(0))
}

impl Term {
    #[inline(always)]
    fn of<S: Simd>(&self, simd: S, pixels: S::Vector) -> S::Vector {
        pixels.shuffle(simd.load(&self.picks)).i32_to_f32().mul_f32(simd.load(&self.weights))
    }
}
