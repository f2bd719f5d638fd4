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

/// How one env keeps the moments of a row of numbers.
///
/// The moments are passed in, so that those of many envs can lie side by side: the means, and then
/// the variances. They are stored as `f64`, which holds any `f32` exactly.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub count: f64,
    pub epsilon: f64,
    /// Whether the moments are used without being updated.
    pub frozen: bool,
}

impl Running {
    /// Counts `values` as one sample, and returns the means and the variances.
    fn update<'a, T: Float>(
        &mut self,
        moments: &'a mut [f64],
        values: &[T],
    ) -> Result<(&'a [f64], &'a [f64])> {
        if moments.len() != 2 * values.len() {
            let text = format!("got {} numbers for {} moments", values.len(), moments.len() / 2);
            return Err(Error::Invalid(text));
        }
        let (means, variances) = moments.split_at_mut(values.len());
        if self.frozen {
            return Ok((means, variances));
        }
        // The counts are Python's floats, which take on the precision of the arrays they meet.
        let (old, new) = (T::rounded(self.count), T::rounded(self.count + 1.0));
        for ((mean, variance), &x) in means.iter_mut().zip(&mut *variances).zip(values) {
            let delta = x - T::rounded(*mean);
            // The variance of a single sample: zero, or NaN if the sample is not finite.
            let own = x * T::rounded(0.0);
            let squares = T::rounded(*variance) * old + own + delta * delta * old / new;
            (*mean, *variance) = ((T::rounded(*mean) + delta / new).into(), (squares / new).into());
        }
        self.count += 1.0;
        Ok((means, variances))
    }

    fn deviation<T: Float>(&self, variance: f64) -> T {
        (T::rounded(variance) + T::rounded(self.epsilon)).sqrt()
    }

    /// Counts `values`, and then writes to `out` each one's distance from the mean, in deviations.
    pub fn standardize<T: Float, U: Float>(
        &mut self,
        moments: &mut [f64],
        values: &[T],
        out: &mut [U],
    ) -> Result<()> {
        let (means, variances) = self.update(moments, values)?;
        for (((out, &x), &mean), &variance) in out.iter_mut().zip(values).zip(means).zip(variances)
        {
            *out = U::rounded(((x - T::rounded(mean)) / self.deviation(variance)).into());
        }
        Ok(())
    }

    /// Counts `sample`, and returns the deviation.
    pub fn deviation_after(&mut self, moments: &mut [f64], sample: f64) -> Result<f64> {
        let (_, variances) = self.update(moments, &[sample])?;
        Ok(self.deviation(variances[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: [f64; 4] = [0.0, 0.0, 1.0, 1.0];

    #[test]
    fn the_moments_are_those_of_the_samples_so_far() {
        let (mut running, mut moments, mut out) = (Running::default(), FIRST, [0f32; 2]);
        running.standardize(&mut moments, &[1.0, -2.0], &mut out).unwrap();
        running.standardize(&mut moments, &[3.0, -8.0], &mut out).unwrap();
        assert_eq!((moments, out), ([2.0, -5.0, 1.0, 9.0], [1.0, -1.0]));
    }

    #[test]
    fn frozen_moments_are_used_and_stay() {
        let mut running = Running { count: 0.0, epsilon: 3.0, frozen: true };
        let (mut moments, mut out) = (FIRST, [0f64; 2]);
        running.standardize(&mut moments, &[4f32, 1.0], &mut out).unwrap();
        assert_eq!((out, running.count, moments), ([2.0, 0.5], 0.0, FIRST));
    }

    #[test]
    fn a_row_of_another_width_is_refused() {
        let (mut running, mut moments) = (Running::default(), FIRST);
        assert!(running.standardize(&mut moments, &[0.0], &mut [0.0]).is_err());
        assert!(running.deviation_after(&mut moments, 0.0).is_err());
    }
}
