//! Which pixels a box covers, and which source pixel each of them takes. Nothing is filtered.
//!
//! Source positions are 16.16 fixed-point numbers. The official engine's truncations show in the
//! frames, so no formula here may be regrouped.

use std::ops::Range;

use super::Rect;
use crate::world::math::PI;

const ONE: f64 = 65536.0;

/// The edge between pixels that is nearest to `position`, within a frame of `side` pixels.
#[inline(always)]
fn edge(position: f64, side: usize) -> usize {
    let shifted = position + 0.5;
    let inside = if shifted > 0.0 { shifted } else { 0.0 };
    let inside = if inside < side as f64 { inside } else { side as f64 };
    // SAFETY: the comparisons leave a number from 0 to `side`, even for a NaN.
    unsafe { inside.to_int_unchecked::<i32>() as usize }
}

/// The pixels along one axis of a box. The range may be empty, but is never reversed.
#[inline(always)]
pub fn span(start: f64, length: f64, side: usize) -> Range<usize> {
    let first = edge(start, side);
    first..edge(start + length, side).max(first)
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
        (self.start.wrapping_add(self.step.wrapping_mul(i as i32)) >> 16) as usize
    }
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
        Self { length, size, step: step as i32, ratio }
    }

    /// The run of a box that begins at `start`. Its source pixels all lie within the source.
    #[inline(always)]
    pub fn run(&self, start: f64, side: usize) -> Run {
        let Self { length, size, step, ratio } = *self;
        let end = start + length;
        let (origin, limit) = match ratio {
            _ if length > 0.0 => (start, end),
            None => (end, start),
            Some(_) => (end, end - length),
        };
        let first = edge(origin, side);
        let count = edge(limit, side).saturating_sub(first);
        let depth = (f64::from(first as i32) + 0.5) - origin;
        let offset = ratio.map_or(depth * f64::from(step), |ratio| depth * ratio * ONE);
        let start = if length > 0.0 {
            offset.ceil() - 1.0
        } else {
            ONE * f64::from(size as i32) + offset.floor() + 1.0
        };
        let mut run = Run { first, count, start: start as i32, step };
        if run.source(0) >= size || run.source(count.wrapping_sub(1)) >= size {
            run.trim(size);
        }
        run
    }
}

impl Run {
    /// Rounding can take either end outside the source. The official engine drops such an end,
    /// and moves the rest up if it was the first.
    #[inline]
    fn trim(&mut self, size: usize) {
        if self.count > 0 && self.step < 0 && self.source(0) >= size {
            (self.start, self.count) = (self.start.wrapping_add(self.step), self.count - 1);
        }
        while self.count > 0 && self.source(self.count - 1).max(self.source(0)) >= size {
            self.count -= 1;
        }
    }
}

/// The sine and cosine of a rotation, which is clockwise on the screen.
pub fn turn(rotation: f32) -> (f64, f64) {
    match rotation * 180.0 / PI {
        90.0 | -270.0 => (1.0, 0.0),
        270.0 | -90.0 => (-1.0, 0.0),
        180.0 => (0.0, -1.0),
        degrees => libm::sincos(0.017453292519943295 * f64::from(degrees)),
    }
}

/// The box of an upright draw that stands for a half turn, with negative sides, or a whole turn.
#[inline(always)]
pub fn as_upright(rect: Rect, (sin, cos): (f64, f64)) -> Option<Rect> {
    let axis = |start: f64, length: f64| {
        let (middle, reach) = (start + length / 2.0, cos * (length / 2.0));
        (middle - reach, (middle + reach) - (middle - reach))
    };
    (sin.abs() <= 1e-12).then(|| {
        let ((left, width), (top, height)) =
            (axis(rect.left, rect.width), axis(rect.top, rect.height));
        Rect { left, top, width, height }
    })
}

/// A source coordinate as a function of the frame's: `origin + x * per_x + y * per_y`.
#[derive(Clone, Copy)]
pub struct Gradient {
    pub origin: i32,
    pub per_x: i32,
    pub per_y: i32,
    pub last: i32,
}

impl Gradient {
    #[inline(always)]
    pub fn fixed(&self, x: usize, y: usize) -> i32 {
        let along = self.per_x.wrapping_mul(x as i32);
        self.origin.wrapping_add(along).wrapping_add(self.per_y.wrapping_mul(y as i32))
    }

    #[inline(always)]
    pub fn source(&self, x: usize, y: usize) -> usize {
        (self.fixed(x, y) >> 16).max(0).min(self.last) as usize
    }
}

/// A box turned about its centre.
pub struct Turned {
    /// The top, right, bottom and left corners.
    corners: [(f64, f64); 4],
    pub u: Gradient,
    pub v: Gradient,
}

impl Turned {
    #[inline(always)]
    pub fn new(rect: Rect, (sin, cos): (f64, f64), width: usize, height: usize) -> Self {
        let (p, q) = (rect.width / 2.0, rect.height / 2.0);
        let (mx, my) = (rect.left + p, rect.top + q);
        let place = |dx: f64, dy: f64| ((cos * dx - sin * dy) + mx, (sin * dx + cos * dy) + my);
        let all = [place(-p, -q), place(p, -q), place(p, q), place(-p, q)];
        let mut first = 0;
        for corner in 1..4 {
            first = if all[corner].1 < all[first].1 { corner } else { first };
        }
        let corners =
            [all[first], all[(first + 1) % 4], all[(first + 2) % 4], all[(first + 3) % 4]];
        let [top, _, bottom, left] = corners;
        let (e, g) = ((left.0 - top.0, left.1 - top.1), (bottom.0 - top.0, bottom.1 - top.1));
        let inverse = 1.0 / (e.0 * g.1 - e.1 * g.0);
        let gradient = |size: usize, shares: [f64; 4]| {
            let at = |corner: usize| shares[(first + corner) % 4] * f64::from(size as i32);
            let (to_left, to_bottom) = (at(3) - at(0), at(2) - at(0));
            let per_x = (to_left * g.1 - e.1 * to_bottom) * inverse;
            let per_y = (e.0 * to_bottom - to_left * g.0) * inverse;
            let constant = at(0) - per_x * top.0 - per_y * top.1;
            let origin = ((0.5 * per_x + 0.5 * per_y + constant) * ONE).ceil() - 1.0;
            let (per_x, per_y) = ((per_x * ONE) as i32, (per_y * ONE) as i32);
            Gradient { origin: origin as i64 as i32, per_x, per_y, last: size as i32 - 1 }
        };
        let (u, v) =
            (gradient(width, [0.0, 1.0, 1.0, 0.0]), gradient(height, [0.0, 0.0, 1.0, 1.0]));
        Self { corners, u, v }
    }

    /// Calls `visit` with each row that is drawn, from the top down, and its columns.
    #[inline(always)]
    pub fn for_each_row(&self, side: usize, mut visit: impl FnMut(usize, Range<usize>)) {
        let [top, right, bottom, left] = self.corners;
        let side_of = |from: (f64, f64), to: (f64, f64)| (from, (to.0 - from.0) / (to.1 - from.1));
        let (upper_left, upper_right) = (side_of(top, left), side_of(top, right));
        let (lower_left, lower_right) = (side_of(left, bottom), side_of(right, bottom));
        let (high, low, middle) = if left.1 < right.1 {
            (left.1, right.1, [lower_left, upper_right])
        } else {
            (right.1, left.1, [upper_left, lower_right])
        };
        let rows = [edge(top.1, side), edge(high, side), edge(low, side), edge(bottom.1, side)];
        let bands = [[upper_left, upper_right], middle, [lower_left, lower_right]];
        for band in (0..3).filter(|&band| rows[band] < rows[band + 1]) {
            let centre = f64::from(rows[band] as i32) + 0.5;
            let begin = |((x, y), slope): ((f64, f64), f64)| {
                (((x + (centre - y) * slope + 0.5) * ONE) as i32, (slope * ONE) as i32)
            };
            let ((mut from, from_step), (mut to, to_step)) =
                (begin(bands[band][0]), begin(bands[band][1]));
            let column = |fixed: i32| (fixed >> 16).max(0).min(side as i32) as usize;
            for y in rows[band]..rows[band + 1] {
                visit(y, column(from)..column(to));
                (from, to) = (from.wrapping_add(from_step), to.wrapping_add(to_step));
            }
        }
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

    #[test]
    fn turned_boxes_take_the_official_source_pixels() {
        let rows = |rotation| {
            let turned = Turned::new(Rect::new(10.25, 20.5, 3.0, 2.5), turn(rotation), 35, 43);
            let mut rows = Vec::new();
            turned.for_each_row(64, |y, columns| {
                let sources =
                    columns.clone().map(|x| (turned.u.source(x, y), turned.v.source(x, y)));
                rows.push((y, columns.start, sources.collect::<Vec<_>>()));
            });
            rows
        };
        let oblique = [
            (20, 11, vec![(7, 4)]),
            (21, 10, vec![(3, 28), (13, 19), (23, 11), (34, 3)]),
            (22, 11, vec![(19, 34), (29, 26)]),
            (23, 12, vec![(34, 41)]),
        ];
        assert_eq!(rows(0.5), oblique);
        let quarter = [(20, 2), (21, 14), (22, 26)].map(|(y, u)| (y, 11, vec![(u, 25), (u, 8)]));
        assert_eq!(rows(PI / 2.0), quarter);
    }
}
