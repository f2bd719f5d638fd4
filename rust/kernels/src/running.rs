//! Running moments that each env has to itself, as under gymnasium's wrappers of one env.
//!
//! Every operation is `RunningMeanStd`'s, in its order and its precision, so results are equal to
//! the bit.

use std::ops::{Add, Div, Mul, Sub};

use paceline_core::{Error, Result};

/// The precisions that numpy keeps moments in.
pub trait Float:
    Copy + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn rounded(value: f64) -> Self;
    fn sqrt(self) -> Self;
}

impl Float for f32 {
    fn rounded(value: f64) -> Self {
        value as f32
    }

    fn sqrt(self) -> Self {
        self.sqrt()
    }
}

impl Float for f64 {
    fn rounded(value: f64) -> Self {
        value
    }

    fn sqrt(self) -> Self {
        self.sqrt()
    }
}

/// One env's moments of a row of numbers. They are stored as `f64`, which holds any `f32` exactly.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    pub count: f64,
    pub epsilon: f64,
    /// Whether the moments are used without being updated.
    pub frozen: bool,
}

impl Running {
    /// Counts `values` as one sample.
    fn update<T: Float>(&mut self, values: &[T]) {
        if self.frozen {
            return;
        }
        // The counts are Python's floats, which take on the precision of the arrays they meet.
        let (old, new) = (T::rounded(self.count), T::rounded(self.count + 1.0));
        for ((mean, variance), &x) in self.means.iter_mut().zip(&mut self.variances).zip(values) {
            let delta = x - T::rounded(*mean);
            // The variance of a single sample: zero, or NaN if the sample is not finite.
            let own = x * T::rounded(0.0);
            let squares = T::rounded(*variance) * old + own + delta * delta * old / new;
            (*mean, *variance) = ((T::rounded(*mean) + delta / new).into(), (squares / new).into());
        }
        self.count += 1.0;
    }

    fn deviation<T: Float>(&self, variance: f64) -> T {
        (T::rounded(variance) + T::rounded(self.epsilon)).sqrt()
    }

    /// Counts `values`, and then replaces each with its distance from the mean, in deviations.
    pub fn standardize<T: Float>(&mut self, values: &mut [T]) -> Result<()> {
        self.check_width(values.len())?;
        self.update(values);
        for ((x, &mean), &variance) in values.iter_mut().zip(&self.means).zip(&self.variances) {
            *x = (*x - T::rounded(mean)) / self.deviation(variance);
        }
        Ok(())
    }

    /// Counts `sample`, and returns the deviation.
    pub fn deviation_after(&mut self, sample: f64) -> Result<f64> {
        self.check_width(1)?;
        self.update(&[sample]);
        Ok(self.deviation(self.variances[0]))
    }

    fn check_width(&self, width: usize) -> Result<()> {
        if (self.means.len(), self.variances.len()) == (width, width) {
            return Ok(());
        }
        Err(Error::Invalid(format!("got {width} numbers for {} moments", self.means.len())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty() -> Running {
        Running { means: vec![0.0; 2], variances: vec![1.0; 2], ..Running::default() }
    }

    #[test]
    fn the_moments_are_those_of_the_samples_so_far() {
        let mut running = empty();
        running.standardize(&mut [1.0, -2.0]).unwrap();
        let mut row = [3.0, -8.0];
        running.standardize(&mut row).unwrap();
        assert_eq!((running.means, running.variances), (vec![2.0, -5.0], vec![1.0, 9.0]));
        assert_eq!(row, [1.0, -1.0]);
    }

    #[test]
    fn frozen_moments_are_used_and_stay() {
        let (mut running, mut row) =
            (Running { frozen: true, epsilon: 3.0, ..empty() }, [4f32, 1.0]);
        running.standardize(&mut row).unwrap();
        assert_eq!((row, running.count, running.means), ([2.0, 0.5], 0.0, vec![0.0; 2]));
    }

    #[test]
    fn a_row_of_another_width_is_refused() {
        assert!(empty().standardize(&mut [0.0]).is_err());
        assert!(empty().deviation_after(0.0).is_err());
    }
}
