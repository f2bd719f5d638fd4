//! One number for each of several envs. `f32` is the plain case, with one lane.

use std::ops::{Add, BitAnd, BitOr, Mul, Neg, Sub};

use bytemuck::Pod;
use wide::f32x8;

/// Every operation rounds in each lane as it does on one `f32`.
pub trait Lanes:
    Pod + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// A truth value for each lane.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask>;

    const COUNT: usize = size_of::<Self>() / size_of::<f32>();

    fn splat(value: f32) -> Self;
    fn below(self, other: Self) -> Self::Mask;
    fn at_least(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;
    fn all(mask: Self::Mask) -> bool;

    /// Unlike `f32::min`, this spends no time on NaN.
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;

    #[inline(always)]
    fn clamped(self, low: Self, high: Self) -> Self {
        self.lesser(high).greater(low)
    }
}

/// Implements methods that are each one expression, and must be inlined to be of any use.
macro_rules! inlined {
    ($(fn $name:ident $arguments:tt -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name $arguments -> $result {
            $body
        }
    )*};
}

impl Lanes for f32 {
    type Mask = bool;

    inlined! {
        fn splat(value: f32) -> Self = value;
        fn below(self, other: Self) -> bool = self < other;
        fn at_least(self, other: Self) -> bool = self >= other;
        fn select(mask: bool, yes: Self, no: Self) -> Self = if mask { yes } else { no };
        fn any(mask: bool) -> bool = mask;
        fn all(mask: bool) -> bool = mask;
        fn lesser(self, other: Self) -> Self = if self < other { self } else { other };
        fn greater(self, other: Self) -> Self = if self > other { self } else { other };
    }
}

impl Lanes for f32x8 {
    type Mask = Self;

    inlined! {
        fn splat(value: f32) -> Self = Self::from(value);
        fn below(self, other: Self) -> Self = self.simd_lt(other);
        fn at_least(self, other: Self) -> Self = self.simd_ge(other);
        fn select(mask: Self, yes: Self, no: Self) -> Self = mask.select(yes, no);
        fn any(mask: Self) -> bool = mask.any();
        fn all(mask: Self) -> bool = mask.all();
        fn lesser(self, other: Self) -> Self = self.fast_min(other);
        fn greater(self, other: Self) -> Self = self.fast_max(other);
    }
}

/// Work that can be done in lanes of any width.
pub trait Job {
    /// It must be `#[inline(always)]`, to be compiled for the processor that `L` needs.
    fn run<L: Lanes>(self);
}

/// Runs `job` in the lanes that suit this many envs on this processor.
pub fn run_widest(envs: usize, job: impl Job) {
    match envs {
        0 | 1 => job.run::<f32>(),
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the processor has AVX.
        _ if is_x86_feature_detected!("avx") => unsafe { avx::run(envs, job) },
        _ => job.run::<f32x8>(),
    }
}

/// `wide` picks its instructions when it is compiled, and a wheel cannot count on AVX.
#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::*;

    use super::*;

    #[target_feature(enable = "avx")]
    pub fn run(envs: usize, job: impl Job) {
        // Each operation waits for the one before, so a second register's worth is nearly free.
        if envs > 8 { job.run::<Avx<2>>() } else { job.run::<Avx<1>>() }
    }

    /// Only [`run`] names this type, so it exists only where the processor has AVX.
    #[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
    #[repr(transparent)]
    struct Avx<const N: usize>([__m256; N]);

    /// Applies an instruction to each register of some values.
    macro_rules! each {
        ($instruction:expr, $first:ident $(, $other:ident)*) => {{
            let mut result = $first;
            for index in 0..N {
                // SAFETY: an `Avx` exists only where the processor has AVX.
                result.0[index] = unsafe { $instruction($first.0[index] $(, $other.0[index])*) };
            }
            result
        }};
    }

    macro_rules! operators {
        ($($name:ident $method:ident $instruction:ident),*) => {$(
            impl<const N: usize> $name for Avx<N> {
                type Output = Self;

                inlined! { fn $method(self, other: Self) -> Self = each!($instruction, self, other); }
            }
        )*};
    }
    operators!(Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps);
    operators!(BitAnd bitand _mm256_and_ps, BitOr bitor _mm256_or_ps);

    impl<const N: usize> Neg for Avx<N> {
        type Output = Self;

        #[inline(always)]
        fn neg(self) -> Self {
            let sign = Self::splat(-0.0);
            each!(_mm256_xor_ps, self, sign)
        }
    }

    impl<const N: usize> Avx<N> {
        /// One bit for each lane of a mask.
        #[inline(always)]
        fn bits(self) -> i32 {
            let mut bits = 0;
            for register in self.0 {
                // SAFETY: an `Avx` exists only where the processor has AVX.
                bits = bits << 8 | unsafe { _mm256_movemask_ps(register) };
            }
            bits
        }
    }

    impl<const N: usize> Lanes for Avx<N> {
        type Mask = Self;

        inlined! {
            fn splat(value: f32) -> Self = Self([bytemuck::cast([value; 8]); N]);
            fn below(self, other: Self) -> Self = each!(_mm256_cmp_ps::<_CMP_LT_OQ>, self, other);
            fn at_least(self, other: Self) -> Self = each!(_mm256_cmp_ps::<_CMP_GE_OQ>, self, other);
            fn select(mask: Self, yes: Self, no: Self) -> Self = each!(_mm256_blendv_ps, no, yes, mask);
            fn any(mask: Self) -> bool = mask.bits() != 0;
            fn all(mask: Self) -> bool = mask.bits() == (1 << Self::COUNT) - 1;
            fn lesser(self, other: Self) -> Self = each!(_mm256_min_ps, self, other);
            fn greater(self, other: Self) -> Self = each!(_mm256_max_ps, self, other);
        }
    }
}
