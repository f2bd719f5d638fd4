//! Which pixels a box covers, and which source pixel each of them takes. Nothing is filtered.
//!
//! Source positions are 16.16 fixed-point numbers. The official engine's truncations show in the
//! frames, so no formula here may be regrouped.

use std::ops::Range;

use super::SIDE;

pub const ONE: f64 = 65536.0;

/// A number kept within two limits, without its fraction. Unlike `as`, this can be vectorised.
#[inline(always)]
fn whole(number: f64, least: i32, most: i32) -> i32 {
    let number = if number > f64::from(least) { number } else { f64::from(least) };
    let number = if number < f64::from(most) { number } else { f64::from(most) };
    // SAFETY: the comparisons leave a number between two of this type, even for a NaN.
    unsafe { number.to_int_unchecked() }
}

#[inline(always)]
pub fn truncated(number: f64) -> i32 {
    whole(number, i32::MIN, i32::MAX)
}

/// The edge between pixels that is nearest to `position`, within a frame of `side` pixels.
#[inline(always)]
pub fn edge(position: f64, side: usize) -> i32 {
    whole(position + 0.5, 0, side as i32)
}

/// The pixels along one axis of a box. The range may be empty, but is never reversed.
#[inline(always)]
pub fn span(start: f64, length: f64, side: usize) -> Range<usize> {
    let first = edge(start, side);
    first as usize..edge(start + length, side).max(first) as usize
}

/// One axis of an upright draw: pixel `first + i` takes source pixel `start + i * step`.
#[derive(Clone, Copy)]
pub struct Run {
    pub first: usize,
    pub count: usize,
    pub start: i32,
    pub step: i32,
}

impl Run {
    #[inline(always)]
    pub fn source(&self, i: usize) -> usize {
        source(self.start, self.step, i as i32)
    }
}

/// A negative position gives a very large number.
#[inline(always)]
fn source(start: i32, step: i32, i: i32) -> usize {
    (start.wrapping_add(step.wrapping_mul(i)) >> 16) as usize
}

/// How a source of `size` pixels is stretched over `length`, which is negative in a half turn.
#[derive(Clone, Copy)]
pub struct Scale {
    length: f64,
    size: usize,
    pub step: i32,
    /// The source pixels in one of the frame's, if the draw is of the kind that uses this.
    ratio: Option<f64>,
}

impl Scale {
    /// Backgrounds and translucent sprites are `blended`. Other sprites round differently.
    #[inline(always)]
    pub fn new(length: f64, size: usize, blended: bool) -> Self {
        let pixels = f64::from(size as i32);
        let ratio = blended.then(|| pixels / length);
        let step = ratio.map_or_else(|| ONE / (length / pixels), |ratio| ONE * ratio);
        Self { length, size, step: truncated(step), ratio }
    }

    /// For a box of one colour. Its runs have the pixels of [`span`], which all take source pixel 0.
    #[inline(always)]
    pub fn flat(length: f64) -> Self {
        Self { length, size: 1, step: 1, ratio: None }
    }

    /// This scale, which is not blended, in a form that lets the compiler vectorise [`Runs::measure`].
    #[inline(always)]
    pub fn unblended(self) -> Self {
        Self { ratio: None, ..self }
    }

    /// The run of a box that begins at `start`. Its source pixels all lie within the source.
    #[inline(always)]
    pub fn run(&self, start: f64, side: usize) -> Run {
        self.trimmed(self.untrimmed(start, side))
    }

    /// The first pixel, the count and the first source position of a run.
    #[inline(always)]
    fn untrimmed(&self, start: f64, side: usize) -> [i32; 3] {
        let Self { length, size, step, ratio } = *self;
        let end = start + length;
        let (origin, limit) = match ratio {
            _ if length > 0.0 => (start, end),
            None => (end, start),
            Some(_) => (end, end - length),
        };
        let first = edge(origin, side);
        let count = (edge(limit, side) - first).max(0);
        let depth = (f64::from(first) + 0.5) - origin;
        let offset = ratio.map_or(depth * f64::from(step), |ratio| depth * ratio * ONE);
        let start = if length > 0.0 {
            offset.ceil() - 1.0
        } else {
            ONE * f64::from(size as i32) + offset.floor() + 1.0
        };
        [first, count, truncated(start)]
    }

    #[inline(always)]
    fn trimmed(&self, [first, mut count, mut start]: [i32; 3]) -> Run {
        let Self { step, size, .. } = *self;
        if overrun(start, step, count, size) {
            (start, count) = trim(start, step, count, size);
        }
        Run { first: first as usize, count: count as usize, start, step }
    }
}

/// Whether an end of a run lies outside a source of `size` pixels.
#[inline(always)]
fn overrun(start: i32, step: i32, count: i32, size: usize) -> bool {
    let last = start.wrapping_add(step.wrapping_mul(count.wrapping_sub(1)));
    (count > 0) & ((start as u32).max(last as u32) >> 16 >= size as u32)
}

/// Rounding can take either end of a run outside the source. The official engine drops such an end,
/// and moves the rest up if it was the first. This returns the new start and count.
#[cold]
#[inline(never)]
fn trim(mut start: i32, step: i32, mut count: i32, size: usize) -> (i32, i32) {
    if step < 0 && source(start, step, 0) >= size {
        (start, count) = (start.wrapping_add(step), count - 1);
    }
    while overrun(start, step, count, size) {
        count -= 1;
    }
    (start, count)
}

/// The runs of up to [`SIDE`] boxes of one length, which are worked out in vector lanes.
pub struct Runs {
    scale: Scale,
    count: usize,
    parts: [[i32; SIDE]; 3],
}

impl Default for Runs {
    fn default() -> Self {
        Self { scale: Scale::new(1.0, 1, false), count: 0, parts: [[0; SIDE]; 3] }
    }
}

impl Runs {
    /// Box `i` begins at `start(i)`. That may be asked for a few more than `count`.
    #[inline(always)]
    pub fn measure(&mut self, scale: Scale, count: usize, start: impl Fn(i32) -> f64) {
        (self.scale, self.count) = (scale, count.min(SIDE));
        for i in 0..count.next_multiple_of(4).min(SIDE) {
            let [firsts, counts, starts] = &mut self.parts;
            [firsts[i], counts[i], starts[i]] = scale.untrimmed(start(i as i32), SIDE);
        }
    }

    /// Keeps the runs within the source, and returns whether that has changed any.
    #[inline(always)]
    pub fn trim(&mut self) -> bool {
        let ([_, counts, starts], Scale { step, size, .. }) = (&mut self.parts, self.scale);
        let mut overruns = false;
        for i in 0..self.count.next_multiple_of(8).min(SIDE) {
            overruns |= (i < self.count) & overrun(starts[i], step, counts[i], size);
        }
        if overruns {
            for i in 0..self.count {
                if overrun(starts[i], step, counts[i], size) {
                    (starts[i], counts[i]) = trim(starts[i], step, counts[i], size);
                }
            }
        }
        overruns
    }

    /// A run, once they are trimmed.
    #[inline(always)]
    pub fn get(&self, i: usize) -> Run {
        let [first, count, start] = [self.parts[0][i], self.parts[1][i], self.parts[2][i]];
        Run { first: first as usize, count: count as usize, start, step: self.scale.step }
    }

    #[inline(always)]
    pub fn starts(&self) -> &[i32; SIDE] {
        &self.parts[2]
    }

    /// A bit for each run that has pixels.
    #[inline(always)]
    pub fn occupied(&self) -> u64 {
        let counts = self.parts[1][..self.count].iter().enumerate();
        counts.fold(0, |runs, (i, &count)| runs | u64::from(count != 0) << i)
    }

    /// The pixels of a run. Until they are trimmed, these are what [`span`] gives.
    #[inline(always)]
    pub fn span(&self, i: usize) -> Range<usize> {
        self.parts[0][i] as usize..(self.parts[0][i] + self.parts[1][i]) as usize
    }
}

/// The expected values were taken from the official engine.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upright_runs_take_the_official_source_pixels() {
        let sources = |start, length, size, blended| {
            let run = Scale::new(length, size, blended).run(start, 64);
            (run.first, (0..run.count).map(|i| run.source(i)).collect::<Vec<_>>())
        };
        assert_eq!(sources(10.3, 4.16, 128, false), (10, vec![6, 36, 67, 98]));
        assert_eq!(sources(-1.7, 5.25, 64, false), (0, vec![26, 39, 51, 63]));
        assert_eq!(sources(2.11, 4.16, 64, false), (2, vec![5, 21, 36, 52]));
        assert_eq!(sources(2.11, 4.16, 64, true), (2, vec![6, 21, 36, 52]));
        assert_eq!(sources(20.25, -3.5, 35, false), (17, vec![27, 17, 7]));
    }
}
