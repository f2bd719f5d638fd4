//! Shrinking a row across with byte shuffles, which compilers do not find by themselves.

use std::arch::x86_64::*;

use super::resize::{LANES, Lanes, Taps};
use crate::simd::HasAvx2;

/// One term of the sums of a group: which byte of its window each pixel takes, and its weight.
struct Term {
    picks: __m256i,
    weights: __m256,
}

/// A value exists only if the processor has AVX2.
pub struct Shuffles {
    /// A group is eight output pixels. Each four draw on a window of 16 source bytes from here.
    groups: Vec<[u32; 2]>,
    /// `depth` for each group. Shorter sums are padded with zero weights, which change nothing.
    terms: Vec<Term>,
    depth: usize,
}

impl Shuffles {
    /// `None` without AVX2, or if the output is so narrow that the windows are too small.
    pub fn new(columns: &[Taps], channels: usize) -> Option<Self> {
        /// A shuffle index that gives a zero byte.
        const ZERO: u32 = 0x8080_8080;
        HasAvx2::detect()?;
        let depth = columns.iter().map(|taps| taps.weights.len()).max()?;
        let (mut groups, mut terms) = (Vec::new(), Vec::new());
        for group in columns.chunks(LANES) {
            let start = |lane| group.iter().skip(lane).take(4).map(|taps| taps.first).min();
            let windows = [0, 4].map(|lane| start(lane).unwrap_or(0) as u32);
            for term in 0..depth {
                let (mut picks, mut weights) = ([ZERO; LANES], [0.0; LANES]);
                for (lane, taps) in group.iter().enumerate() {
                    if let Some(&weight) = taps.weights.get(term) {
                        let pick = taps.first + term * channels - windows[lane / 4] as usize;
                        (pick < 16).then_some(())?;
                        (picks[lane], weights[lane]) = (ZERO << 8 | pick as u32, weight);
                    }
                }
                terms.push(Term { picks: bytemuck::cast(picks), weights: bytemuck::cast(weights) });
            }
            groups.push(windows);
        }
        Some(Self { groups, terms, depth })
    }

    #[inline(always)]
    pub fn across(&self, line: &[u8], sums: &mut [Lanes]) {
        // SAFETY: `new` found AVX2.
        unsafe {
            match self.depth {
                2 => self.sum(2, line, sums),
                3 => self.sum(3, line, sums),
                depth => self.sum(depth, line, sums),
            }
        }
    }

    /// Inlined, so that the usual depths are unrolled.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn sum(&self, depth: usize, line: &[u8], sums: &mut [Lanes]) {
        let each = sums.iter_mut().zip(&self.groups).zip(self.terms.chunks_exact(depth));
        for ((sum, windows), terms) in each {
            let window = |start: u32| {
                bytemuck::pod_read_unaligned(&line[start as usize..start as usize + 16])
            };
            let pixels = _mm256_set_m128i(window(windows[1]), window(windows[0]));
            let product = |Term { picks, weights }: &Term| {
                _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_shuffle_epi8(pixels, *picks)), *weights)
            };
            let mut total = product(&terms[0]);
            for term in &terms[1..] {
                total = _mm256_add_ps(total, product(term));
            }
            *sum = bytemuck::cast(total);
        }
    }
}
