//! Arithmetic that must round as the official Linux build does, on every platform.
//!
//! The rules mix `f32` and `f64` exactly where the official engine does. Regrouping a formula or
//! changing its precision changes the games.

pub use std::f32::consts::PI;

/// Widens a number for a formula that the official engine works out in `f64`.
#[inline(always)]
pub fn wide(value: f32) -> f64 {
    value.into()
}

/// 1, -1 or +0.
#[inline]
pub fn sign(value: f32) -> f32 {
    f32::from(i8::from(value > 0.0) - i8::from(value < 0.0))
}

/// The cosine and sine. `libm` gives the same bits everywhere, which the system's library does not.
pub fn cos_sin(angle: f32) -> (f64, f64) {
    let (sin, cos) = libm::sincos(wide(angle));
    (cos, sin)
}

/// glibc 2.36's `atan2f` for finite arguments. It is not the rounded `f64` result.
pub fn atan2f(y: f32, x: f32) -> f32 {
    const EVEN: [u32; 6] = [0x3EAAAAAB, 0x3E124925, 0x3DBA2E6E, 0x3D886B35, 0x3D4BDA59, 0x3C8569D7];
    const ODD: [u32; 5] = [0xBE4CCCCD, 0xBDE38E38, 0xBD9D8795, 0xBD6EF16B, 0xBD15A221];
    const PI_REMAINDER: f32 = f32::from_bits(0xB3BBBD2E);
    if y == 0.0 {
        return if x.is_sign_negative() { PI } else { 0.0 }.copysign(y);
    }
    if x == 0.0 {
        return (PI / 2.0).copysign(y);
    }
    let q = (y / x).abs();
    let mut angle = PI / 2.0;
    if q < 33_554_432.0 {
        let (t, high, low) = match q {
            ..0.4375 => (q, 0, 0),
            ..0.6875 => ((2.0 * q - 1.0) / (2.0 + q), 0x3EED6338, 0x31AC3769),
            ..1.1875 => ((q - 1.0) / (q + 1.0), 0x3F490FDA, 0x33222168),
            ..2.4375 => ((q - 1.5) / (1.0 + 1.5 * q), 0x3F7B985E, 0x33140FB4),
            _ => (-1.0 / q, 0x3FC90FDA, 0x33A22168),
        };
        let z = t * t;
        let w = z * z;
        let horner = |terms: &[u32]| terms.iter().rfold(0.0, |sum, &c| f32::from_bits(c) + w * sum);
        let series = z * horner(&EVEN) + w * horner(&ODD);
        angle = f32::from_bits(high) - ((t * series - f32::from_bits(low)) - t);
    }
    if x < 0.0 {
        angle = PI - (angle - PI_REMAINDER);
    }
    angle.copysign(y)
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn atan2f_is_the_angle(y in -30f32..30.0, x in -30f32..30.0) {
        assert!((wide(atan2f(y, x)) - wide(y).atan2(wide(x))).abs() < 5e-7);
    }
}
