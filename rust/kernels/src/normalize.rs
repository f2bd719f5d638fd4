//! The mean and variance of a batch, and standardising it.

use paceline_core::{Error, Result};

use crate::split;

/// Columns whose sums fit in the first-level cache together.
const BLOCK: usize = 1024;

/// Writes the mean and the population variance of each column.
pub fn moments<T>(batch: &[T], mean: &mut [f64], variance: &mut [f64]) -> Result<()>
where
    T: Copy + Into<f64> + Sync,
{
    let width = mean.len();
    if batch.is_empty() || variance.len() != width || !batch.len().is_multiple_of(width) {
        return Err(Error::Invalid(format!("expected at least one row of {width} numbers")));
    }
    let count = (batch.len() / width) as f64;
    let blocks = mean.chunks_mut(BLOCK).zip(variance.chunks_mut(BLOCK)).enumerate();
    split::for_each(blocks, 4 * batch.len(), |(block, (sums, squares))| {
        // Summing distances from the first row keeps a large mean from swamping the variance.
        let origin: Vec<f64> =
            batch[block * BLOCK..][..sums.len()].iter().map(|&x| x.into()).collect();
        sums.fill(0.0);
        squares.fill(0.0);
        for row in batch.chunks_exact(width) {
            let totals = sums.iter_mut().zip(&mut *squares);
            for ((sum, square), (&x, origin)) in
                totals.zip(row[block * BLOCK..].iter().zip(&origin))
            {
                let distance = x.into() - origin;
                *sum += distance;
                *square += distance * distance;
            }
        }
        for ((sum, square), origin) in sums.iter_mut().zip(squares).zip(origin) {
            let shift = *sum / count;
            *sum = origin + shift;
            *square = (*square / count - shift * shift).clamp(0.0, f64::INFINITY);
        }
    });
    Ok(())
}

/// Writes `(x - mean) * scale` for each row.
pub fn normalize<T>(batch: &[T], mean: &[f64], scale: &[f64], out: &mut [f32]) -> Result<()>
where
    T: Copy + Into<f64> + Sync,
{
    let width = mean.len();
    if width == 0 || (scale.len(), out.len(), batch.len() % width) != (width, batch.len(), 0) {
        return Err(Error::Invalid(format!("expected rows of {width} numbers")));
    }
    // A job is several rows when they are short, so that claiming it is not the main cost.
    let span = width * BLOCK.div_ceil(width);
    let jobs = batch.chunks(span).zip(out.chunks_mut(span));
    split::for_each(jobs, 4 * batch.len(), |(rows, out)| {
        for (row, out) in rows.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
            for ((out, &x), (mean, scale)) in out.iter_mut().zip(row).zip(mean.iter().zip(scale)) {
                *out = ((x.into() - mean) * scale) as f32;
            }
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_mean_does_not_swamp_the_variance_in_any_block() {
        let width = BLOCK + 3;
        let row = |step: f64| (0..width).map(move |column| 1e12 + step * column as f64);
        let batch: Vec<f64> = row(1.0).chain(row(3.0)).collect();
        let (mut mean, mut variance) = (vec![7.0; width], vec![7.0; width]);
        moments(&batch, &mut mean, &mut variance).unwrap();
        assert_eq!(mean, row(2.0).collect::<Vec<_>>());
        assert_eq!(variance, (0..width).map(|column| column.pow(2) as f64).collect::<Vec<_>>());
    }
}
