//! Arithmetic and random numbers that round as numpy's do.

use std::ffi::c_void;
use std::ops::Add;

use paceline_core::random::Pcg64;
use serde::Deserialize;

use crate::library::Function;

/// `np.sum` of `term(x)` over a contiguous array, which adds pairwise.
pub fn sum<X: Copy, T>(items: &[X], term: impl Fn(X) -> T + Copy) -> T
where
    T: Add<Output = T> + Copy + Default,
{
    const LANES: usize = 8;
    const BLOCK: usize = 128;
    if items.len() > BLOCK {
        let (left, right) = items.split_at(items.len() / 2 / LANES * LANES);
        return sum(left, term) + sum(right, term);
    }
    let (rows, rest) = items.as_chunks::<LANES>();
    let mut lanes = [T::default(); LANES];
    for row in rows {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(row[lane]));
    }
    let [a, b, c, d, e, f, g, h] = lanes;
    let total = ((a + b) + (c + d)) + ((e + f) + (g + h));
    rest.iter().fold(total, |total, &item| total + term(item))
}

pub fn sum_of_squares(items: &[f64]) -> f64 {
    sum(items, |x| x * x)
}

pub fn norm(vector: &[f64]) -> f64 {
    sum_of_squares(vector).sqrt()
}

/// `np.clip`: a NaN stays, and `high` wins if the bounds cross.
pub fn clip(value: f64, [low, high]: [f64; 2]) -> f64 {
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}

/// numpy's `bitgen_t`. A normal draw uses neither 32-bit nor raw numbers.
#[repr(C)]
struct BitGenerator {
    state: *mut Pcg64,
    next_uint64: unsafe extern "C" fn(*mut Pcg64) -> u64,
    next_uint32: *const c_void,
    next_double: unsafe extern "C" fn(*mut Pcg64) -> f64,
    next_raw: *const c_void,
}

/// numpy's own `random_standard_normal`, from the C API of `numpy.random`.
#[derive(Clone, Copy, Deserialize)]
pub struct StandardNormal(Function<unsafe extern "C" fn(*mut BitGenerator) -> f64>);

impl StandardNormal {
    pub fn draw(self, generator: &mut Pcg64) -> f64 {
        unsafe extern "C" fn next_uint64(state: *mut Pcg64) -> u64 {
            // SAFETY: numpy passes back the generator that `draw` has borrowed.
            unsafe { (*state).next_u64() }
        }
        unsafe extern "C" fn next_double(state: *mut Pcg64) -> f64 {
            // SAFETY: as above.
            unsafe { (*state).uniform(0.0, 1.0) }
        }
        let (next_uint32, next_raw) = (std::ptr::null(), std::ptr::null());
        let mut bits =
            BitGenerator { state: generator, next_uint64, next_uint32, next_double, next_raw };
        // SAFETY: `bits` is laid out as numpy documents, and outlives the call.
        unsafe { (self.0.0)(&mut bits) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_counts_every_item_once() {
        for count in 0..600u64 {
            let items: Vec<u64> = (1..=count).collect();
            assert_eq!(sum(&items, |x| x), count * (count + 1) / 2);
        }
    }
}
