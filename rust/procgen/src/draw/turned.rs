//! Which pixels a turned box covers, and which source pixel each of them takes. As in `raster`, no
//! formula may be regrouped.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Rect;
use super::raster::{ONE, Run, edge, truncated};
use crate::world::math::PI;

/// The sine and cosine of a rotation, which is clockwise on the screen.
pub fn turn(rotation: f32) -> (f64, f64) {
    match rotation * 180.0 / PI {
        90.0 | -270.0 => (1.0, 0.0),
        270.0 | -90.0 => (-1.0, 0.0),
        180.0 => (0.0, -1.0),
        degrees => libm::sincos(0.017453292519943295 * f64::from(degrees)),
    }
}

/// Whether a rotation with this sine is a half turn or a whole one, and so is drawn upright.
#[inline(always)]
pub fn is_upright(sin: f64) -> bool {
    sin.abs() <= 1e-12
}

/// The box of such a draw. After a half turn its sides are negative.
#[inline(always)]
pub fn as_upright(rect: Rect, cos: f64) -> Rect {
    let axis = |start: f64, length: f64| {
        let (middle, reach) = (start + length / 2.0, cos * (length / 2.0));
        (middle - reach, (middle + reach) - (middle - reach))
    };
    let ((left, width), (top, height)) = (axis(rect.left, rect.width), axis(rect.top, rect.height));
    Rect { left, top, width, height }
}

/// A source coordinate as a function of the frame's: `origin + x * per_x + y * per_y`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gradient {
    pub origin: i32,
    pub per_x: i32,
    pub per_y: i32,
}

impl Gradient {
    /// The source pixel, of `size`, that a pixel of the frame takes.
    pub fn source(&self, (x, y): (usize, usize), size: usize) -> usize {
        let (along, down) = (self.per_x.wrapping_mul(x as i32), self.per_y.wrapping_mul(y as i32));
        (self.origin.wrapping_add(along).wrapping_add(down) >> 16).clamp(0, size as i32 - 1)
            as usize
    }
}

/// Where a side of a turned box crosses row `y`: at `origin + y * per_y`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Side {
    pub origin: i32,
    pub per_y: i32,
}

impl Side {
    /// Where it crosses a row, within a frame of `side` pixels.
    #[inline(always)]
    fn column(self, y: i32, side: usize) -> usize {
        (self.origin.wrapping_add(y.wrapping_mul(self.per_y)) >> 16).clamp(0, side as i32) as usize
    }
}

/// A box turned about its centre. Its corners cut its rows into three bands.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Turned {
    /// The first row of each band, and the end of the last.
    pub rows: [i32; 4],
    /// The left and the right side of each band.
    pub sides: [[Side; 2]; 3],
    pub u: Gradient,
    pub v: Gradient,
}

/// A corner of a turned box: where it is, in the frame and in the source.
#[derive(Clone, Copy)]
struct Corner {
    x: f64,
    y: f64,
    u: f64,
    v: f64,
}

impl Turned {
    /// This has no branch and no computed index, so that a loop over boxes can be vectorised.
    #[inline(always)]
    pub fn new(
        rect: Rect,
        (sin, cos): (f64, f64),
        (width, height): (f64, f64),
        side: usize,
    ) -> Self {
        let corners @ [top, right, bottom, left] = corners(rect, (sin, cos), (width, height));
        let [u, v] = gradients(corners);
        let (upper_left, upper_right) = (Line::new(top, left), Line::new(top, right));
        let (lower_left, lower_right) = (Line::new(left, bottom), Line::new(right, bottom));
        let (high, low, middle_left, middle_right) = if left.y < right.y {
            (left.y, right.y, lower_left, upper_right)
        } else {
            (right.y, left.y, upper_left, lower_right)
        };
        let rows = [edge(top.y, side), edge(high, side), edge(low, side), edge(bottom.y, side)];
        Self {
            rows: [rows[0], rows[1], rows[2], rows[3].max(rows[2])],
            sides: [
                [upper_left.side(rows[0]), upper_right.side(rows[0])],
                [middle_left.side(rows[1]), middle_right.side(rows[1])],
                [lower_left.side(rows[2]), lower_right.side(rows[2])],
            ],
            u,
            v,
        }
    }

    /// Calls `visit` with each row that is drawn, from the top down, and its columns.
    pub fn for_each_row(&self, side: usize, mut visit: impl FnMut(usize, Range<usize>)) {
        for (rows, sides) in self.rows.windows(2).zip(self.sides) {
            for y in rows[0]..rows[1] {
                let [from, to] = sides.map(|own| own.column(y, side));
                visit(y as usize, from..to);
            }
        }
    }
}

/// A box turned by a quarter. It is what [`Turned`] gives if the cosine is 0: all rows have the same
/// columns, `u` changes only from row to row, and `v` only from column to column.
pub struct Sideways {
    /// The sources of these are `v` and `u`. They may lie a little outside the sprite.
    pub across: Run,
    pub down: Run,
}

impl Sideways {
    #[inline(always)]
    pub fn new(rect: Rect, sin: f64, size: (f64, f64), side: usize) -> Self {
        let corners @ [top, right, bottom, left] = corners(rect, (sin, 0.0), size);
        let [u, v] = gradients(corners);
        let (from, to) = if left.y < right.y { (left.x, top.x) } else { (top.x, right.x) };
        let column = |x: f64| Side { origin: truncated((x + 0.5) * ONE), per_y: 0 }.column(0, side);
        let rows = edge(top.y, side) as usize..edge(bottom.y, side) as usize;
        let run = |pixels: Range<usize>, origin: i32, step: i32| {
            let start = origin.wrapping_add(step.wrapping_mul(pixels.start as i32));
            Run { first: pixels.start, count: pixels.len(), start, step }
        };
        Self {
            across: run(column(from)..column(to), v.origin, v.per_x),
            down: run(rows, u.origin, u.per_y),
        }
    }
}

/// The corners of a turned box, clockwise from the top one.
#[inline(always)]
fn corners(rect: Rect, (sin, cos): (f64, f64), (width, height): (f64, f64)) -> [Corner; 4] {
    let (p, q) = (rect.width / 2.0, rect.height / 2.0);
    let (mx, my) = (rect.left + p, rect.top + q);
    let corner = |dx: f64, dy: f64, u: f64, v: f64| Corner {
        x: (cos * dx - sin * dy) + mx,
        y: (sin * dx + cos * dy) + my,
        u,
        v,
    };
    let (a, b) = (corner(-p, -q, 0.0, 0.0), corner(p, -q, width, 0.0));
    let (c, d) = (corner(p, q, width, height), corner(-p, q, 0.0, height));
    let (mut top, mut right, mut bottom, mut left) = (a, b, c, d);
    if b.y < top.y {
        (top, right, bottom, left) = (b, c, d, a);
    }
    if c.y < top.y {
        (top, right, bottom, left) = (c, d, a, b);
    }
    if d.y < top.y {
        (top, right, bottom, left) = (d, a, b, c);
    }
    [top, right, bottom, left]
}

/// The gradients of `u` and `v`.
#[inline(always)]
fn gradients([top, _, bottom, left]: [Corner; 4]) -> [Gradient; 2] {
    let (e, g) = ((left.x - top.x, left.y - top.y), (bottom.x - top.x, bottom.y - top.y));
    [
        gradient(top, [e, g], [top.u, left.u, bottom.u]),
        gradient(top, [e, g], [top.v, left.v, bottom.v]),
    ]
}

/// The gradient that has three values: at `top`, and at the ends of two vectors from there.
#[inline(always)]
fn gradient(top: Corner, [e, g]: [(f64, f64); 2], [at_top, at_e, at_g]: [f64; 3]) -> Gradient {
    /// Adding this to a whole number leaves it in the low bits, where it wraps as an integer does.
    const TO_LOW_BITS: f64 = (3_u64 << 51) as f64;
    let inverse = 1.0 / (e.0 * g.1 - e.1 * g.0);
    let (along_e, along_g) = (at_e - at_top, at_g - at_top);
    let per_x = (along_e * g.1 - e.1 * along_g) * inverse;
    let per_y = (e.0 * along_g - along_e * g.0) * inverse;
    let constant = at_top - per_x * top.x - per_y * top.y;
    let origin = ((0.5 * per_x + 0.5 * per_y + constant) * ONE).ceil() - 1.0;
    let origin = (origin + TO_LOW_BITS).to_bits() as i32;
    Gradient { origin, per_x: truncated(per_x * ONE), per_y: truncated(per_y * ONE) }
}

/// The line from one corner down to another.
#[derive(Clone, Copy)]
struct Line {
    x: f64,
    y: f64,
    slope: f64,
}

impl Line {
    #[inline(always)]
    fn new(from: Corner, to: Corner) -> Self {
        Self { x: from.x, y: from.y, slope: (to.x - from.x) / (to.y - from.y) }
    }

    /// The official engine starts afresh in the first row of each band, and steps from there.
    #[inline(always)]
    fn side(self, first_row: i32) -> Side {
        let centre = f64::from(first_row) + 0.5;
        let start = truncated((self.x + (centre - self.y) * self.slope + 0.5) * ONE);
        let per_y = truncated(self.slope * ONE);
        Side { origin: start.wrapping_sub(first_row.wrapping_mul(per_y)), per_y }
    }
}

/// The expected values were taken from the official engine.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turned_boxes_take_the_official_source_pixels() {
        let rows = |rotation| {
            let turned =
                Turned::new(Rect::new(10.25, 20.5, 3.0, 2.5), turn(rotation), (35.0, 43.0), 64);
            let mut rows = Vec::new();
            turned.for_each_row(64, |y, columns| {
                let sources = columns
                    .clone()
                    .map(|x| (turned.u.source((x, y), 35), turned.v.source((x, y), 43)));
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
