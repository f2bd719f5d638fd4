//! Putting premultiplied pixels on a frame: one at a time, and four at a time in vector registers.

use super::Row;
use super::raster::Gradient;

/// `a * b / 255`, with the official engine's rounding.
#[inline(always)]
pub fn scale_channel(a: u8, b: u8) -> u8 {
    let product = u32::from(a) * u32::from(b);
    (product + (product >> 8) + 128 >> 8) as u8
}

#[inline(always)]
pub fn put(target: &mut [u8; 3], source: u32, opacity: Option<u8>) {
    let mut source = source.to_le_bytes();
    if let Some(opacity) = opacity {
        source = source.map(|channel| scale_channel(channel, opacity));
    }
    for (channel, own) in target.iter_mut().zip(source) {
        *channel = own + scale_channel(*channel, 255 - source[3]);
    }
}

/// A part of a row that fits one vector register.
pub type Part = [u8; 32];

/// The operations that depend on the instruction set. Lane `i` is live if bit `i` of `live` is set.
pub trait Blender: Copy {
    /// Puts the live ones of four pixels on the twelve bytes of four in a frame.
    fn put_four(self, target: &mut [u8; 12], source: [u32; 4], live: u64, opacity: Option<u8>);

    /// Starts to fetch the cache line at an address, which need not be valid.
    #[inline(always)]
    fn prefetch<T>(self, _address: *const T) {}

    /// The bytes of `set` where the mask has 255, and those of `clear` where it has 0.
    #[inline(always)]
    fn choose(self, mask: Part, set: Part, clear: Part) -> Part {
        std::array::from_fn(|i| set[i] & mask[i] | clear[i] & !mask[i])
    }

    /// Copies the bytes of a row where the mask has 255.
    #[inline(always)]
    fn merge(self, target: &mut Row, source: &Row, mask: &Row) {
        for (part, target) in target.as_chunks_mut().0.iter_mut().enumerate() {
            *target = self.choose(mask.as_chunks().0[part], source.as_chunks().0[part], *target);
        }
    }

    /// The pixels of a sprite's line at eight columns, without alpha. Columns beyond its end give
    /// any pixel.
    #[inline(always)]
    fn sample_eight(self, target: &mut [u8; 24], line: &[u32], columns: &[u16; 8]) {
        for (target, &column) in target.as_chunks_mut::<3>().0.iter_mut().zip(columns) {
            let [r, g, b, _] = line.get(usize::from(column)).unwrap_or(&0).to_le_bytes();
            *target = [r, g, b];
        }
    }

    /// The positions in a sprite that pixels `x..x + 4` of row `y` take in a turned draw.
    #[inline(always)]
    fn turned_four(self, [u, v]: [Gradient; 2], mirrored: bool, x: usize, y: usize) -> [u32; 4] {
        std::array::from_fn(|lane| {
            let (column, last) = (u.source(x + lane, y), u.last as usize);
            let column = if mirrored { last - column } else { column };
            (v.source(x + lane, y) * (last + 1) + column) as u32
        })
    }
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Blender for Portable {
    #[inline(always)]
    fn put_four(self, target: &mut [u8; 12], source: [u32; 4], live: u64, opacity: Option<u8>) {
        for (lane, (target, source)) in target.as_chunks_mut().0.iter_mut().zip(source).enumerate()
        {
            if live >> lane & 1 == 1 {
                put(target, source, opacity);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2;

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Blender, Gradient, Part};

    /// Proof that this processor has AVX2 and the bit instructions that came with it.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
            let bits = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
            (is_x86_feature_detected!("avx2") && bits).then_some(Self(()))
        }
    }

    /// A byte shuffle that widens four pixels to twelve 16-bit lanes, with zeros for the pixels
    /// that are not live. Each lane takes its pixel's alpha, or else its own channel.
    const fn widening(live: usize, alpha: bool) -> [u8; 32] {
        let (mut shuffle, mut lane) = ([0x80; 32], 0);
        while lane < 12 {
            if live >> (lane / 3) & 1 == 1 {
                shuffle[2 * lane] = (4 * (lane / 3) + if alpha { 3 } else { lane % 3 }) as u8;
            }
            lane += 1;
        }
        shuffle
    }

    #[repr(align(64))]
    struct Shuffles([[[u8; 32]; 2]; 16]);

    static SHUFFLES: Shuffles = {
        let (mut all, mut live) = ([[[0; 32]; 2]; 16], 0);
        while live < 16 {
            all[live] = [widening(live, false), widening(live, true)];
            live += 1;
        }
        Shuffles(all)
    };

    /// `scale_channel` in each 16-bit lane.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn scale(a: __m256i, b: __m256i) -> __m256i {
        let product = _mm256_mullo_epi16(a, b);
        let sum = _mm256_add_epi16(product, _mm256_srli_epi16::<8>(product));
        _mm256_srli_epi16::<8>(_mm256_add_epi16(sum, _mm256_set1_epi16(128)))
    }

    impl Blender for Avx2 {
        #[inline(always)]
        fn prefetch<T>(self, address: *const T) {
            // SAFETY: a prefetch reads nothing, and never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        }

        #[inline(always)]
        fn choose(self, mask: Part, set: Part, clear: Part) -> Part {
            // SAFETY: `self` proves the instructions, and a vector is any 32 bytes.
            unsafe {
                let vector = |part| transmute::<Part, __m256i>(part);
                transmute::<__m256i, Part>(_mm256_blendv_epi8(
                    vector(clear),
                    vector(set),
                    vector(mask),
                ))
            }
        }

        #[inline(always)]
        fn sample_eight(self, target: &mut [u8; 24], line: &[u32], columns: &[u16; 8]) {
            let Some(last) = line.len().checked_sub(1) else { return };
            // SAFETY: `self` proves the instructions. Each column is limited to the line, and the
            // target's 24 bytes are written as 16 and 8.
            unsafe {
                let at =
                    |lane: usize| *line.get_unchecked(usize::from(columns[lane]).min(last)) as i32;
                let pixels =
                    _mm256_setr_epi32(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
                let colours = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
                let halves = _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(colours));
                let packed =
                    _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
                let start = target.as_mut_ptr().cast::<__m128i>();
                _mm_storeu_si128(start, _mm256_castsi256_si128(packed));
                _mm_storel_epi64(start.add(1), _mm256_extracti128_si256::<1>(packed));
            }
        }

        #[inline(always)]
        fn put_four(self, target: &mut [u8; 12], source: [u32; 4], live: u64, opacity: Option<u8>) {
            let [colours, alphas] = &SHUFFLES.0[live as usize % 16];
            let (head, tail) = (target.as_mut_ptr().cast::<__m128i>(), 8);
            // SAFETY: `self` proves the instructions. Exactly the target's 12 bytes are read and
            // written, as 8 and 4, and each shuffle has 32.
            unsafe {
                let tail = head.byte_add(tail).cast::<i32>();
                let lane = |lane: usize| source[lane] as i32;
                let [a, b, c, d] = [lane(0), lane(1), lane(2), lane(3)];
                let pixels = _mm256_setr_epi32(a, b, c, d, a, b, c, d);
                let mut colour =
                    _mm256_shuffle_epi8(pixels, _mm256_loadu_si256(colours.as_ptr().cast()));
                let mut alpha =
                    _mm256_shuffle_epi8(pixels, _mm256_loadu_si256(alphas.as_ptr().cast()));
                if let Some(opacity) = opacity {
                    let opacity = _mm256_set1_epi16(opacity.into());
                    (colour, alpha) = (scale(colour, opacity), scale(alpha, opacity));
                }
                let old = _mm_insert_epi32::<2>(_mm_loadl_epi64(head), tail.read_unaligned());
                let kept = scale(
                    _mm256_cvtepu8_epi16(old),
                    _mm256_xor_si256(alpha, _mm256_set1_epi16(255)),
                );
                let new = _mm256_add_epi16(colour, kept);
                let new = _mm256_packus_epi16(new, new);
                _mm_storel_epi64(head, _mm256_castsi256_si128(new));
                tail.write_unaligned(_mm_cvtsi128_si32(_mm256_extracti128_si256::<1>(new)));
            }
        }

        #[inline(always)]
        fn turned_four(
            self,
            [u, v]: [Gradient; 2],
            mirrored: bool,
            x: usize,
            y: usize,
        ) -> [u32; 4] {
            // SAFETY: `self` proves the instructions, and a vector is four 32-bit numbers.
            unsafe {
                // Each lane has its column in the low half and its row in the high half.
                let lanes = _mm_setr_epi32(0, 1, 2, 3);
                let steps = (
                    _mm_mullo_epi32(lanes, _mm_set1_epi32(u.per_x)),
                    _mm_mullo_epi32(lanes, _mm_set1_epi32(v.per_x)),
                );
                let columns = _mm_add_epi32(_mm_set1_epi32(u.fixed(x, y)), steps.0);
                let rows = _mm_add_epi32(_mm_set1_epi32(v.fixed(x, y)), steps.1);
                let both = _mm_blend_epi16::<0xAA>(_mm_srli_epi32::<16>(columns), rows);
                let both = _mm_max_epi16(both, _mm_setzero_si128());
                let both = _mm_min_epi16(both, _mm_set1_epi32(v.last << 16 | u.last));
                let (first, direction) = if mirrored { (u.last, 0xFFFF) } else { (0, 1) };
                let offsets = _mm_madd_epi16(both, _mm_set1_epi32(u.last + 1 << 16 | direction));
                transmute::<__m128i, [u32; 4]>(_mm_add_epi32(offsets, _mm_set1_epi32(first)))
            }
        }
    }
}
