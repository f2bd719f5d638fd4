//! Each instruction set against plain arithmetic.

use std::array::from_fn;

use bytemuck::cast;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{BYTES, Portable, Simd, Vector, ZERO, dispatch};

type Bytes = [u8; BYTES];

fn check_bytes<S: Simd>(simd: S, a: Bytes, b: Bytes) {
    let check = |result: S::Vector, plain: &dyn Fn(usize) -> u8| {
        assert_eq!(result.cast::<Bytes>(), from_fn(plain));
    };
    let (x, y) = (simd.vector(a), simd.load(&b));
    check(simd.splat(a[0]), &|_| a[0]);
    check(x.and(y), &|i| a[i] & b[i]);
    check(x.or(y), &|i| a[i] | b[i]);
    check(x.xor(y), &|i| a[i] ^ b[i]);
    check(x.max(y), &|i| a[i].max(b[i]));
    check(x.and(simd.splat(1)).is_zero().select(x, y), &|i| [a, b][usize::from(a[i] % 2)][i]);
    let indices = b.map(|byte| if byte < 200 { byte % 16 } else { ZERO });
    let picked = |i: usize| a.get(i / 16 * 16 + usize::from(indices[i])).map_or(0, |&byte| byte);
    check(x.shuffle(simd.vector(indices)), &picked);
    check(simd.halves([a[0]; 16], [a[1]; 16]), &|i| a[i / 16]);
    check(simd.load_halves(&a, &b[3..]), &|i| if i < 16 { a[i] } else { b[i - 13] });
    let mut stored = [0; 2 * BYTES];
    x.store(&mut stored[BYTES..]);
    y.store(&mut stored);
    assert_eq!(stored, [b, a].as_flattened());
    assert_eq!(x.top_bits(), (0..BYTES).map(|i| u32::from(a[i] >> 7) << i).sum());
    let one_byte: Bytes = from_fn(|i| a[i] * u8::from(i == usize::from(b[0] % 48)));
    assert_eq!(simd.vector(one_byte).is_nonzero(), one_byte != [0; BYTES]);
}

fn check_numbers<S: Simd>(simd: S, a: Bytes, b: Bytes) {
    let (x, y) = (simd.vector(a), simd.vector(b));
    let [p, q]: [[u16; 16]; 2] = cast([a, b]);
    let check = |result: S::Vector, plain: fn(u16, u16) -> u16| {
        assert_eq!(result.cast::<[u16; 16]>(), from_fn(|i| plain(p[i], q[i])));
    };
    check(x.add_u16(y), u16::wrapping_add);
    check(x.mul_u16(y), u16::wrapping_mul);
    check(x.mul_high_u16(y), |p, q| ((u32::from(p) * u32::from(q)) >> 16) as u16);
    check(x.shift_right_8_u16(), |p, _| p >> 8);
    let weights = simd.vector(b.map(|byte| byte % 65));
    check(x.weigh_pairs(weights), |p, q| p % 256 * (q % 256 % 65) + p / 256 * (q / 256 % 65));
    let narrowed = x.shift_right_8_u16().narrow_u16(y.shift_right_8_u16());
    let high_byte = |i: usize| ([p, q][i / 8 % 2][i / 16 * 8 + i % 8] >> 8) as u8;
    assert_eq!(narrowed.cast::<Bytes>(), from_fn(high_byte));
    let [p, q]: [[i32; 8]; 2] = cast([a, b]);
    let check = |result: S::Vector, plain: fn(i32, i32) -> i32| {
        assert_eq!(result.cast::<[i32; 8]>(), from_fn(|i| plain(p[i], q[i])));
    };
    assert_eq!(simd.splat_i32(p[0]).cast::<[i32; 8]>(), [p[0]; 8]);
    check(x.add_i32(y), i32::wrapping_add);
    check(x.mul_i32(y), i32::wrapping_mul);
    check(x.min_i32(y), i32::min);
    check(x.max_i32(y), i32::max);
    check(x.less_i32(y), |p, q| -i32::from(p < q));
    check(x.shift_right_16_i32(), |p, _| p >> 16);
    let [p, q] = [p, q].map(|all| all.map(|number| number as f32));
    let (x, y) = (x.i32_to_f32(), y.i32_to_f32());
    assert_eq!(x.mul_f32(y).add_f32(x).cast::<[f32; 8]>(), from_fn(|i| p[i] * q[i] + p[i]));
    let quarters: [f32; BYTES] = from_fn(|i| f32::from(a[i]) + f32::from(b[i] % 4) / 4.0);
    let bytes =
        Vector::round_f32_to_bytes(cast::<_, [[f32; 8]; 4]>(quarters).map(|v| simd.vector(v)));
    assert_eq!(bytes.cast::<Bytes>(), quarters.map(|number| number.round_ties_even() as u8));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn operations_on_bytes_equal_plain_ones(a: Bytes, b: Bytes) {
        check_bytes(Portable, a, b);
        dispatch!(|simd| check_bytes(simd, a, b));
    }

    #[test]
    fn operations_on_wider_numbers_equal_plain_ones(a: Bytes, b: Bytes) {
        check_numbers(Portable, a, b);
        dispatch!(|simd| check_numbers(simd, a, b));
    }
}
