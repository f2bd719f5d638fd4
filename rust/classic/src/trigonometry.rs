//! The C library's sines and cosines of many small angles, mostly without calling it.
//!
//! An unstable system shows the last bit of every sine, so ours must be the library's. glibc's are
//! within 0.55 of a unit in the last place. Where a series puts the true value within 0.44 of a
//! double, no other double is that near, so glibc returns this one. Otherwise it is asked.

use paceline_core::MAX_TOGETHER;

pub type Lanes = [f64; MAX_TOGETHER];

/// Up to here, the terms that the series leave out are a thousandth of the last place.
const LARGEST: f64 = 0.25;
/// Taylor's coefficients after the first, in powers of the angle's square.
const SINE: [f64; 6] =
    [-1. / 6., 1. / 120., -1. / 5040., 1. / 362880., -1. / 39916800., 1. / 6227020800.];
const COSINE: [f64; 6] =
    [-1. / 2., 1. / 24., -1. / 720., 1. / 40320., -1. / 3628800., 1. / 479001600.];

/// The sines and cosines of the first `count` angles.
#[inline(always)]
pub fn sin_cos_all(angles: &Lanes, count: usize) -> (Lanes, Lanes) {
    let (mut sines, mut cosines) = ([0.0; MAX_TOGETHER], [0.0; MAX_TOGETHER]);
    for (lane, &angle) in angles.iter().enumerate() {
        let square = angle * angle;
        let series = |terms: [f64; 6]| terms.into_iter().rev().reduce(|sum, t| t + square * sum);
        let tail = |terms| square * series(terms).unwrap_or(0.0);
        let small = cfg!(target_env = "gnu") & (1e-100..=LARGEST).contains(&angle.abs());
        sines[lane] = if small { certain_sum(angle, angle * tail(SINE)) } else { f64::NAN };
        cosines[lane] = if small { certain_sum(1.0, tail(COSINE)) } else { f64::NAN };
    }
    complete(&mut sines[..count], angles, f64::sin);
    complete(&mut cosines[..count], angles, f64::cos);
    (sines, cosines)
}

/// `head + tail`, or NaN if that is too near the middle between two doubles.
#[inline(always)]
fn certain_sum(head: f64, tail: f64) -> f64 {
    let sum = head + tail;
    // What the sum rounded away, exactly, and the five roundings that went into the tail.
    let doubt = (head - sum + tail).abs() + tail.abs() * (2.5 * f64::EPSILON);
    let reach = doubt * (0.5 / 0.44);
    if (sum + reach == sum) & (sum - reach == sum) { sum } else { f64::NAN }
}

/// Fills in the NaNs. They are listed first, since a branch on each would often be mispredicted.
#[inline(always)]
fn complete(values: &mut [f64], angles: &Lanes, exact: impl Fn(f64) -> f64) {
    let flags = values.iter().enumerate().map(|(lane, value)| u64::from(value.is_nan()) << lane);
    let mut open = flags.fold(0, |all, flag| all | flag);
    while open != 0 {
        let lane = open.trailing_zeros() as usize;
        values[lane] = exact(angles[lane]);
        open &= open - 1;
    }
}

#[test]
fn every_bit_is_the_c_librarys() {
    let mut rng = paceline_core::random::Pcg64::new(&0.into());
    let rounds = std::env::var("PROPTEST_CASES").map_or(100, |cases| cases.parse().unwrap());
    for round in 0..1000 * rounds {
        let scale = [0.26, 0.26, 0.13, 0.05, 1e-3, 1e-8, 1e-200, 10.0][round % 8];
        let mut angles: Lanes = std::array::from_fn(|_| rng.uniform(-scale, scale));
        angles[0] = [0.0, -0.0, 0.125, LARGEST, f64::MAX][round % 5];
        let (sines, cosines) = sin_cos_all(&angles, MAX_TOGETHER);
        for (lane, &angle) in angles.iter().enumerate() {
            let (sin, cos) = crate::numbers::sin_cos(angle);
            let bits = [sines[lane], cosines[lane]].map(f64::to_bits);
            assert_eq!(bits, [sin, cos].map(f64::to_bits), "at {angle:e}");
        }
    }
}
