//! Shrinking a row across with byte shuffles, which compilers do not find by themselves.

use paceline_simd::{Simd, Vector, ZERO};

use super::resize::{Block, LANES, Lanes, Taps};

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
    /// `depth` for each group. Shorter sums are padded with zero weights, which change nothing.
    terms: Vec<Term>,
    depth: usize,
}

impl Shuffles {
    /// `None` if the output is so narrow that the windows are too small.
    pub fn new(columns: &[Taps], channels: usize) -> Option<Self> {
        let depth = columns.iter().map(|taps| taps.weights.len()).max()?;
        let (mut all_windows, mut terms) = (Vec::new(), Vec::new());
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
            all_windows.push(windows);
        }
        Some(Self { windows: all_windows, terms, depth })
    }

    /// Shrinks a row across.
    #[inline(always)]
    pub fn across(&self, simd: impl Simd, line: &[u8], sums: &mut [Block]) {
        // The usual depths are unrolled.
        match self.depth {
            2 => self.across_to_depth(simd, line, sums, 2),
            3 => self.across_to_depth(simd, line, sums, 3),
            depth => self.across_to_depth(simd, line, sums, depth),
        }
    }

    #[inline(always)]
    fn across_to_depth(&self, simd: impl Simd, line: &[u8], sums: &mut [Block], depth: usize) {
        let sums = bytemuck::cast_slice_mut::<_, Lanes>(sums).iter_mut();
        for ((sum, &windows), terms) in sums.zip(&self.windows).zip(self.terms.chunks_exact(depth))
        {
            let [low, high] = windows.map(|start| &line[start as usize..][..16]);
            let pixels = simd.load_halves(low, high);
            let mut total = terms[0].of(simd, pixels);
            for term in &terms[1..] {
                total = total.add_f32(term.of(simd, pixels));
            }
            total.store(sum);
        }
    }
}

impl Term {
    #[inline(always)]
    fn of<S: Simd>(&self, simd: S, pixels: S::Vector) -> S::Vector {
        pixels.shuffle(simd.load(&self.picks)).i32_to_f32().mul_f32(simd.load(&self.weights))
    }
}
