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
#[inline]
pub fn pow2(x: f64) -> f64 {
    x.powf(black_box(2.0))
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
