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

/// Eight output pixels.
#[derive(Clone, Copy)]
struct Group {
    number: u32,
    /// Each four of them draw on a window of 16 source bytes from here.
    windows: [u32; 2],
}

pub struct Shuffles {
    groups: Vec<Group>,
    /// For each set of a screen row's chunks, the groups that draw on any of them.
    drawing_on: Vec<Vec<Group>>,
    /// `depth` for each group. Shorter sums are padded with zero weights, which change nothing.
    terms: Vec<Term>,
    depth: usize,
}

impl Shuffles {
    /// `None` if the output is so narrow that the windows are too small.
    pub fn new(columns: &[Taps], channels: usize) -> Option<Self> {
        let depth = columns.iter().map(|taps| taps.weights.len()).max()?;
        let (mut groups, mut terms) = (Vec::new(), Vec::new());
        let mut drawing_on = vec![Vec::new(); ALL_CHUNKS + 1];
        for group in columns.chunks(LANES) {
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
            let own = Group { number: groups.len() as u32, windows };
            let reach = |taps: &Taps| taps.first..taps.first + taps.weights.len();
            let read = group.iter().fold(0, |read, taps| read | chunks_of(reach(taps)));
            for (chunks, groups) in drawing_on.iter_mut().enumerate() {
                groups.extend((chunks & read != 0).then_some(own));
            }
            groups.push(own);
        }
        Some(Self { groups, drawing_on, terms, depth })
    }

    /// Shrinks a row of any width.
    #[inline(always)]
    pub fn across(&self, simd: impl Simd, line: &[u8], sums: &mut [Block]) {
        self.sum(simd, &self.groups, [line], u32::MAX, sums, 0);
    }

    /// Brings the sums of a screen's row up to date with some of its chunks. From one plane's sums
    /// to the next it is `stride`.
    #[inline(always)]
    pub fn across_chunks<const PLANES: usize>(
        &self,
        simd: impl Simd,
        planes: [&Line; PLANES],
        chunks: Chunks,
        sums: &mut [Block],
        stride: usize,
    ) {
        self.sum(simd, &self.drawing_on[chunks], planes, u8::MAX.into(), sums, stride);
    }

    /// `mask` leaves every window's start as it is. It can spare checking the bounds.
    #[inline(always)]
    fn sum<const PLANES: usize>(
        &self,
        simd: impl Simd,
        groups: &[Group],
        lines: [&(impl AsRef<[u8]> + ?Sized); PLANES],
        mask: u32,
        sums: &mut [Block],
        stride: usize,
    ) {
        let (sums, stride) = (bytemuck::cast_slice_mut::<_, Lanes>(sums), stride * BYTES / LANES);
        for group in groups {
            let number = group.number as usize;
            for plane in 0..PLANES {
                let window =
                    |half: usize| &lines[plane].as_ref()[(group.windows[half] & mask) as usize..];
                let pixels = simd.load_halves(window(0), window(1));
                // The usual depths are unrolled.
                let total = match self.depth {
                    2 => self.total(simd, number, 2, pixels),
                    3 => self.total(simd, number, 3, pixels),
                    depth => self.total(simd, number, depth, pixels),
                };
                total.store(&mut sums[plane * stride + number]);
            }
        }
    }

    #[inline(always)]
    fn total<S: Simd>(&self, simd: S, group: usize, depth: usize, pixels: S::Vector) -> S::Vector {
        let terms = &self.terms[group * depth..group * depth + depth];
        let mut total = terms[0].of(simd, pixels);
        for term in &terms[1..] {
            total = total.add_f32(term.of(simd, pixels));
        }
        total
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
