//! AVX2, with the bit instructions that came with it.

use std::arch::x86_64::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::{Pod, cast};

use crate::{Simd, Vector, read, write};

#[derive(Clone, Copy)]
pub struct Avx2(());

/// Only an [`Avx2`] makes one, so a value too shows that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Register(__m256i);

impl Avx2 {
    #[inline]
    pub fn detect() -> Option<Self> {
        // One load is quicker than four detections. With no lock, it is safe across a fork.
        static IS_PRESENT: AtomicBool = AtomicBool::new(false);
        let look = || {
            let is_present = is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("lzcnt");
            is_present.then(|| IS_PRESENT.store(true, Relaxed)).is_some()
        };
        (IS_PRESENT.load(Relaxed) || look()).then_some(Self(()))
    }
}

impl Simd for Avx2 {
    type Vector = Register;
    const SHUFFLES: bool = true;

    #[inline(always)]
    fn compiled<T>(self, work: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` shows that the processor has these instructions.
        unsafe { with_avx2(work) }
    }

    #[inline(always)]
    fn vector(self, value: impl Pod) -> Register {
        Register(cast(value))
    }

    #[inline(always)]
    fn halves(self, low: impl Pod, high: impl Pod) -> Register {
        // SAFETY: `self` shows that the processor has AVX2.
        Register(unsafe { _mm256_set_m128i(cast(high), cast(low)) })
    }

    #[inline(always)]
    fn load(self, values: &[impl Pod]) -> Register {
        Register(read(values))
    }

    #[inline(always)]
    fn load_halves(self, low: &[u8], high: &[u8]) -> Register {
        // SAFETY: `self` shows that the processor has AVX2.
        Register(unsafe { _mm256_set_m128i(read(high), read(low)) })
    }

    #[inline(always)]
    fn splat_i32(self, number: i32) -> Register {
        // SAFETY: `self` shows that the processor has AVX2.
        Register(unsafe { _mm256_set1_epi32(number) })
    }

    #[inline(always)]
    fn splat(self, byte: u8) -> Register {
        // SAFETY: `self` shows that the processor has AVX2.
        Register(unsafe { _mm256_set1_epi8(byte as i8) })
    }
}

/// Defines operations by their intrinsics.
macro_rules! intrinsics {
    ($($name:ident($own:ident $(, $other:ident)*) -> $type:ty => $result:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> $type {
            let $own = self.0;
            $(let $other = $other.0;)*
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe { $result }
        }
    )*};
}

impl Vector for Register {
    intrinsics! {
        and(a, b) -> Self => Self(_mm256_and_si256(a, b));
        or(a, b) -> Self => Self(_mm256_or_si256(a, b));
        xor(a, b) -> Self => Self(_mm256_xor_si256(a, b));
        max(a, b) -> Self => Self(_mm256_max_epu8(a, b));
        is_zero(a) -> Self => Self(_mm256_cmpeq_epi8(a, _mm256_setzero_si256()));
        is_nonzero(a) -> bool => _mm256_testz_si256(a, a) == 0;
        top_bits(a) -> u32 => _mm256_movemask_epi8(a) as u32;
        select(mask, yes, no) -> Self => Self(_mm256_blendv_epi8(no, yes, mask));
        shuffle(a, indices) -> Self => Self(_mm256_shuffle_epi8(a, indices));
        add_u16(a, b) -> Self => Self(_mm256_add_epi16(a, b));
        mul_u16(a, b) -> Self => Self(_mm256_mullo_epi16(a, b));
        mul_high_u16(a, b) -> Self => Self(_mm256_mulhi_epu16(a, b));
        shift_right_8_u16(a) -> Self => Self(_mm256_srli_epi16::<8>(a));
        weigh_pairs(a, weights) -> Self => Self(_mm256_maddubs_epi16(a, weights));
        narrow_u16(a, b) -> Self => Self(_mm256_packus_epi16(a, b));
        add_i32(a, b) -> Self => Self(_mm256_add_epi32(a, b));
        mul_i32(a, b) -> Self => Self(_mm256_mullo_epi32(a, b));
        min_i32(a, b) -> Self => Self(_mm256_min_epi32(a, b));
        max_i32(a, b) -> Self => Self(_mm256_max_epi32(a, b));
        less_i32(a, b) -> Self => Self(_mm256_cmpgt_epi32(b, a));
        shift_right_16_i32(a) -> Self => Self(_mm256_srai_epi32::<16>(a));
        i32_to_f32(a) -> Self => Self(cast(_mm256_cvtepi32_ps(a)));
        add_f32(a, b) -> Self => Self(cast(_mm256_add_ps(cast(a), cast(b))));
        mul_f32(a, b) -> Self => Self(cast(_mm256_mul_ps(cast(a), cast(b))));
    }

    #[inline(always)]
    fn round_f32_to_bytes([a, b, c, d]: [Self; 4]) -> Self {
        // SAFETY: the arguments show that the processor has AVX2.
        unsafe {
            let low =
                _mm256_packs_epi32(_mm256_cvtps_epi32(a.cast()), _mm256_cvtps_epi32(b.cast()));
            let high =
                _mm256_packs_epi32(_mm256_cvtps_epi32(c.cast()), _mm256_cvtps_epi32(d.cast()));
            // Packing works within each half, so the groups of four are out of order.
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            Self(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order))
        }
    }

    #[inline(always)]
    fn store(self, values: &mut [impl Pod]) {
        write(self.0, values);
    }

    #[inline(always)]
    fn cast<T: Pod>(self) -> T {
        cast(self.0)
    }
}
