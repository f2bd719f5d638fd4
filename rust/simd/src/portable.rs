//! What every processor has: NEON, SSE2, or plain code.

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use wide::{f32x4, i16x8, i32x4, u8x16, u16x8};

use crate::{Simd, Vector, read, write};

const LOW_BYTE: u16x8 = u16x8::new([0xff; 8]);

#[derive(Clone, Copy)]
pub struct Portable;

#[derive(Clone, Copy)]
pub struct Halves([u8x16; 2]);

impl Simd for Portable {
    type Vector = Halves;
    const SHUFFLES: bool = cfg!(any(target_arch = "aarch64", target_feature = "ssse3"));

    #[inline(never)]
    fn compiled<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn vector(self, value: impl Pod) -> Halves {
        Halves(cast(value))
    }

    #[inline(always)]
    fn halves(self, low: impl Pod, high: impl Pod) -> Halves {
        Halves([cast(low), cast(high)])
    }

    #[inline(always)]
    fn load(self, values: &[impl Pod]) -> Halves {
        let bytes: &[u8] = cast_slice(values);
        self.load_halves(bytes, &bytes[16..])
    }

    #[inline(always)]
    fn load_halves(self, low: &[u8], high: &[u8]) -> Halves {
        Halves([read(low), read(high)])
    }

    #[inline(always)]
    fn splat(self, byte: u8) -> Halves {
        Halves([u8x16::splat(byte); 2])
    }

    #[inline(always)]
    fn splat_i32(self, number: i32) -> Halves {
        Halves([cast(i32x4::splat(number)); 2])
    }
}

/// Defines operations by what they do to a half, seen as a vector of some type.
macro_rules! each_half {
    ($($name:ident($own:ident $(, $other:ident)*): $lanes:ty => $result:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            let half = |index: usize| {
                let $own: $lanes = cast(self.0[index]);
                $(let $other: $lanes = cast($other.0[index]);)*
                cast($result)
            };
            Self([half(0), half(1)])
        }
    )*};
}

impl Vector for Halves {
    each_half! {
        and(a, b): u8x16 => a & b;
        or(a, b): u8x16 => a | b;
        xor(a, b): u8x16 => a ^ b;
        max(a, b): u8x16 => a.max(b);
        is_zero(a): u8x16 => a.simd_eq(u8x16::splat(0));
        select(mask, yes, no): u8x16 => mask.bitselect(yes, no);
        shuffle(a, indices): u8x16 => a.shuffle(indices);
        add_u16(a, b): u16x8 => a + b;
        mul_u16(a, b): u16x8 => a * b;
        mul_high_u16(a, b): u16x8 => a.mul_keep_high(b);
        shift_right_8_u16(a): u16x8 => a >> 8_u32;
        weigh_pairs(a, b): u16x8 => (a & LOW_BYTE) * (b & LOW_BYTE) + (a >> 8_u32) * (b >> 8_u32);
        narrow_u16(a, b): i16x8 => u8x16::narrow_i16x8(a, b);
        add_i32(a, b): i32x4 => a + b;
        mul_i32(a, b): i32x4 => a * b;
        min_i32(a, b): i32x4 => a.min(b);
        max_i32(a, b): i32x4 => a.max(b);
        less_i32(a, b): i32x4 => a.simd_lt(b);
        shift_right_16_i32(a): i32x4 => a >> 16_u32;
        i32_to_f32(a): i32x4 => f32x4::from_i32x4(a);
        add_f32(a, b): f32x4 => a + b;
        mul_f32(a, b): f32x4 => a * b;
    }

    #[inline(always)]
    fn store(self, values: &mut [impl Pod]) {
        let bytes: &mut [u8] = cast_slice_mut(values);
        write(self.0[1], &mut bytes[16..]);
        write(self.0[0], bytes);
    }

    #[inline(always)]
    fn cast<T: Pod>(self) -> T {
        cast(self.0)
    }

    #[inline(always)]
    fn is_nonzero(self) -> bool {
        !(self.0[0] | self.0[1]).simd_eq(u8x16::splat(0)).all()
    }

    #[inline(always)]
    fn round_f32_to_bytes([a, b, c, d]: [Self; 4]) -> Self {
        let words = |numbers: Self| {
            let [low, high]: [f32x4; 2] = numbers.cast();
            i16x8::from_i32x8_saturate(cast([low.fast_round_int(), high.fast_round_int()]))
        };
        Self([u8x16::narrow_i16x8(words(a), words(b)), u8x16::narrow_i16x8(words(c), words(d))])
    }

    #[inline(always)]
    fn top_bits(self) -> u32 {
        self.0[0].to_bitmask() | self.0[1].to_bitmask() << 16
    }
}
