//! Vectors of 32 bytes, for code that is written once and compiled for each instruction set.
//!
//! A wheel must run on any processor of its architecture, so AVX2 is chosen at run time, by
//! [`dispatch!`]. Elsewhere a vector is two of the `wide` crate's, which are NEON on AArch64.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
#[cfg(test)]
#[allow(unused_labels, reason = "`dispatch!` uses its label only on x86-64")]
mod tests;

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2;
use bytemuck::Pod;
pub use portable::Portable;

/// The bytes in a vector.
pub const BYTES: usize = 32;
/// The index for which [`Vector::shuffle`] gives 0.
pub const ZERO: u8 = 0x80;

/// Evaluates `work` with `simd` bound to the best instruction set that this processor has. All that
/// `work` calls must be `#[inline(always)]`, or it is not compiled for that set.
#[macro_export]
macro_rules! dispatch {
    (|$simd:ident| $work:expr) => {
        'chosen: {
            #[cfg(target_arch = "x86_64")]
            if let Some($simd) = $crate::Avx2::detect() {
                break 'chosen $crate::apart!($simd, $work);
            }
            let $simd = $crate::Portable;
            $crate::apart!($simd, $work)
        }
    };
}

/// Evaluates `work` in a function of its own, which is compiled for the instruction set `simd`.
#[macro_export]
macro_rules! apart {
    ($simd:expr, $work:expr) => {
        $crate::Simd::compiled(
            $simd,
            #[inline(always)]
            || $work,
        )
    };
}

/// An instruction set. A value shows that this processor has it.
pub trait Simd: Copy {
    type Vector: Vector;

    /// Whether [`Vector::shuffle`] is an instruction. If it is not, plain code is faster.
    const SHUFFLES: bool;

    /// See [`apart!`].
    fn compiled<T>(self, work: impl FnOnce() -> T) -> T;

    /// The vector with the bytes of an array of the same size. For memory, [`Self::load`] is faster.
    fn vector(self, value: impl Pod) -> Self::Vector;

    /// The vector of two arrays of 16 bytes.
    fn halves(self, low: impl Pod, high: impl Pod) -> Self::Vector;

    fn splat(self, byte: u8) -> Self::Vector;
    fn splat_i32(self, number: i32) -> Self::Vector;

    /// The first bytes of a slice.
    fn load(self, values: &[impl Pod]) -> Self::Vector;

    /// The first 16 bytes of each of two slices.
    fn load_halves(self, low: &[u8], high: &[u8]) -> Self::Vector;
}

/// An operation works on each byte, unless its name ends in another type. Integers wrap.
pub trait Vector: Copy {
    /// The bytes as an array of the same size.
    fn cast<T: Pod>(self) -> T;

    /// Overwrites the first bytes of a slice.
    fn store(self, values: &mut [impl Pod]);

    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// All ones in the bytes that are zero.
    fn is_zero(self) -> Self;
    /// Whether any byte is not zero.
    fn is_nonzero(self) -> bool;
    /// The top bit of each byte, with the first byte's lowest.
    fn top_bits(self) -> u32;
    /// `yes` in the bytes that are all ones, and `no` in those that are zero.
    fn select(self, yes: Self, no: Self) -> Self;
    /// For each index, that byte of the same half of the vector. It is below 16, or [`ZERO`].
    fn shuffle(self, indices: Self) -> Self;

    fn add_u16(self, other: Self) -> Self;
    fn mul_u16(self, other: Self) -> Self;
    /// The upper 16 bits of each product.
    fn mul_high_u16(self, other: Self) -> Self;
    fn shift_right_8_u16(self) -> Self;
    /// Multiplies each byte by its weight, which is at most 64, and adds each two into a `u16`.
    fn weigh_pairs(self, weights: Self) -> Self;
    /// Narrows numbers below 256 to bytes. Each half has eight of these, then eight of the other's.
    fn narrow_u16(self, other: Self) -> Self;

    fn add_i32(self, other: Self) -> Self;
    fn mul_i32(self, other: Self) -> Self;
    fn min_i32(self, other: Self) -> Self;
    fn max_i32(self, other: Self) -> Self;
    /// All ones in the numbers that are less than the other's.
    fn less_i32(self, other: Self) -> Self;
    fn shift_right_16_i32(self) -> Self;

    fn i32_to_f32(self) -> Self;
    fn add_f32(self, other: Self) -> Self;
    fn mul_f32(self, other: Self) -> Self;
    /// Rounds 32 numbers to the nearest byte, with ties to even. They are from 0 to 256.
    fn round_f32_to_bytes(numbers: [Self; 4]) -> Self;
}

/// The value at the start of a slice. The compiler may cut an array of bytes into pieces on its way
/// to a register, so this and [`write`] move it as the vector type itself.
#[inline(always)]
fn read<V: Pod>(values: &[impl Pod]) -> V {
    assert!(size_of_val(values) >= size_of::<V>());
    // SAFETY: the slice is long enough, and any bytes are a `V`.
    unsafe { values.as_ptr().cast::<V>().read_unaligned() }
}

#[inline(always)]
fn write<V: Pod>(value: V, values: &mut [impl Pod]) {
    assert!(size_of_val(values) >= size_of::<V>());
    // SAFETY: the slice is long enough, and any bytes are values of its type.
    unsafe { values.as_mut_ptr().cast::<V>().write_unaligned(value) }
}
