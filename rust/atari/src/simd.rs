//! The few operations on vectors of bytes that painting needs, in two widths.

use wide::u8x16;

/// The widest vector.
pub const MAX_LANES: usize = 32;

/// A vector of bytes. A value of the type `Self::Proof` shows that the processor can run it.
pub trait Bytes: Copy {
    type Proof: Copy;
    const LANES: usize;

    /// Runs `work` in a function of its own that is compiled for these vectors. For that to help,
    /// the closure and all that it calls must be `#[inline(always)]`.
    fn compiled<T>(proof: Self::Proof, work: impl FnOnce() -> T) -> T;

    fn splat(proof: Self::Proof, byte: u8) -> Self;
    fn load(proof: Self::Proof, bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// All ones in the bytes that are zero.
    fn is_zero(self) -> Self;
    /// Whether any byte is not zero.
    fn is_nonzero(self) -> bool;
    /// `yes` in the bytes that are all ones, and `no` in those that are zero.
    fn select(self, yes: Self, no: Self) -> Self;
}

/// What every processor has: SSE2, NEON, or plain code.
pub type Baseline = u8x16;

impl Bytes for Baseline {
    type Proof = ();
    const LANES: usize = 16;

    #[inline(never)]
    fn compiled<T>((): (), work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self ^ other
    }

    #[inline(always)]
    fn is_nonzero(self) -> bool {
        self.is_zero().to_bitmask() != 0xffff
    }

    #[inline(always)]
    fn splat((): (), byte: u8) -> Self {
        u8x16::splat(byte)
    }

    #[inline(always)]
    fn load((): (), bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&bytes[..16])
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        bytes[..16].copy_from_slice(bytemuck::bytes_of(&self));
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self & other
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        self | other
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        u8x16::max(self, other)
    }

    #[inline(always)]
    fn is_zero(self) -> Self {
        self.simd_eq(u8x16::splat(0))
    }

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        no ^ (self & (yes ^ no))
    }
}

#[cfg(target_arch = "x86_64")]
pub use avx2::{Avx2, HasAvx2};

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    #[derive(Clone, Copy)]
    pub struct HasAvx2(());

    impl HasAvx2 {
        pub fn detect() -> Option<Self> {
            is_x86_feature_detected!("avx2").then_some(Self(()))
        }
    }

    /// Fast only when inlined into a function that is compiled with AVX2.
    #[derive(Clone, Copy)]
    pub struct Avx2(__m256i);

    macro_rules! avx2 {
        ($intrinsic:expr) => {
            // SAFETY: a `HasAvx2`, or an `Avx2` made with one, is at hand.
            Avx2(unsafe { $intrinsic })
        };
    }

    impl super::Bytes for Avx2 {
        type Proof = HasAvx2;
        const LANES: usize = 32;

        #[inline(always)]
        fn compiled<T>(_: HasAvx2, work: impl FnOnce() -> T) -> T {
            #[target_feature(enable = "avx2")]
            fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: a `HasAvx2` is at hand.
            unsafe { with_avx2(work) }
        }

        #[inline(always)]
        fn xor(self, other: Self) -> Self {
            avx2!(_mm256_xor_si256(self.0, other.0))
        }

        #[inline(always)]
        fn is_nonzero(self) -> bool {
            // SAFETY: an `Avx2` is made only with a `HasAvx2`.
            unsafe { _mm256_testz_si256(self.0, self.0) == 0 }
        }

        #[inline(always)]
        fn splat(_: HasAvx2, byte: u8) -> Self {
            avx2!(_mm256_set1_epi8(byte as i8))
        }

        #[inline(always)]
        fn load(_: HasAvx2, bytes: &[u8]) -> Self {
            let bytes = &bytes[..32];
            avx2!(_mm256_loadu_si256(bytes.as_ptr().cast()))
        }

        #[inline(always)]
        fn store(self, bytes: &mut [u8]) {
            bytes[..32].copy_from_slice(bytemuck::bytes_of(&self.0));
        }

        #[inline(always)]
        fn and(self, other: Self) -> Self {
            avx2!(_mm256_and_si256(self.0, other.0))
        }

        #[inline(always)]
        fn or(self, other: Self) -> Self {
            avx2!(_mm256_or_si256(self.0, other.0))
        }

        #[inline(always)]
        fn max(self, other: Self) -> Self {
            avx2!(_mm256_max_epu8(self.0, other.0))
        }

        #[inline(always)]
        fn is_zero(self) -> Self {
            avx2!(_mm256_cmpeq_epi8(self.0, _mm256_setzero_si256()))
        }

        #[inline(always)]
        fn select(self, yes: Self, no: Self) -> Self {
            avx2!(_mm256_blendv_epi8(no.0, yes.0, self.0))
        }
    }
}
