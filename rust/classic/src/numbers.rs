//! Arithmetic that rounds as numpy's does.

use std::hint::black_box;
use std::ops::{Add, Mul, Sub};

use paceline_core::Action;

/// The sine and the cosine, from two calls. The compiler would merge them into `sincos`, whose
/// last bit can differ.
#[inline]
pub fn sin_cos(angle: f64) -> (f64, f64) {
    (angle.sin(), black_box(angle).cos())
}

/// Python's `x ** 2`. It calls `pow`, whose last bit can differ from that of `x * x`.
///
/// glibc's is within 0.53 of a unit in the last place. So where the true square is within 0.46 of
/// `x * x`, no other double is that near, and the call is not needed.
#[inline]
pub fn pow2(x: f64) -> f64 {
    // Dekker's split gives what the product rounded away, exactly.
    let scaled = x * 134_217_729.0;
    let high = scaled - (scaled - x);
    let (low, square) = (x - high, x * x);
    let error = high * high - square + 2.0 * high * low + low * low;
    let certain = square + error * (0.5 / 0.46) == square && square > 1e-200;
    if cfg!(target_env = "gnu") && certain { square } else { x.powf(black_box(2.0)) }
}

#[test]
fn squares_are_the_c_librarys() {
    let mut rng = paceline_core::random::Pcg64::new(&0.into());
    for scale in [1e-160, 1e-3, 10.0, 1e160].repeat(100_000) {
        let x = rng.uniform(-scale, scale);
        assert_eq!(pow2(x).to_bits(), x.powf(black_box(2.0)).to_bits(), "at {x:e}");
    }
}

/// Unlike `f64::clamp`, this takes bounds in any order.
#[inline]
pub fn clip(x: f64, low: f64, high: f64) -> f64 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

/// The index of a discrete action.
#[inline]
pub fn index(action: Action<'_>) -> f64 {
    let Action::Discrete(index) = action else { unreachable!("the batch checks actions") };
    f64::from(index)
}

/// The type of a [`Scalar`]. An operation has the later of its operands' types.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Precision {
    Python,
    Single,
    Double,
}

/// A Python float, a `float32` or a `float64`, under numpy 2's rules of promotion.
#[derive(Clone, Copy)]
pub struct Scalar(pub f64, pub Precision);

impl Scalar {
    #[inline]
    pub fn python(value: f64) -> Self {
        Self(value, Precision::Python)
    }

    /// The one number of a continuous action.
    #[inline]
    pub fn of(action: Action<'_>) -> Self {
        match action {
            Action::F32(numbers) => Self(numbers[0].into(), Precision::Single),
            Action::F64(numbers) => Self(numbers[0], Precision::Double),
            Action::Discrete(_) => unreachable!("the batch checks actions"),
        }
    }

    /// Python's `self ** 2`.
    #[inline]
    pub fn squared(self) -> Self {
        match self.1 {
            Precision::Single => Self((self.0 as f32).powf(black_box(2.0)).into(), self.1),
            wide => Self(pow2(self.0), wide),
        }
    }

    /// A Python float, as it is compared with this number.
    #[inline]
    pub fn beside(self, value: f64) -> f64 {
        if self.1 == Precision::Single { f64::from(value as f32) } else { value }
    }

    /// Python's `min(max(self, low), high)`, which may return a bound itself.
    #[inline]
    pub fn bounded(self, low: f64, high: f64) -> Self {
        let x = if self.0 < self.beside(low) { Self::python(low) } else { self };
        if x.0 > x.beside(high) { Self::python(high) } else { x }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Scalar {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                match self.1.max(other.1) {
                    single @ Precision::Single => {
                        Self((self.0 as f32).$method(other.0 as f32).into(), single)
                    }
                    wide => Self(self.0.$method(other.0), wide),
                }
            }
        }
    )*};
}
operators!(Add add, Mul mul, Sub sub);
