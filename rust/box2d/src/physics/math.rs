//! Vectors, frames and boxes.

use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use super::lanes::Lanes;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Vec2<T = f32> {
    pub x: T,
    pub y: T,
}

#[inline(always)]
pub const fn vec2<T>(x: T, y: T) -> Vec2<T> {
    Vec2 { x, y }
}

/// A pair of an env's numbers, rounded as on entering Box2D.
pub const fn point(x: f64, y: f64) -> Vec2 {
    vec2(x as f32, y as f32)
}

impl<T: Lanes> Vec2<T> {
    #[inline(always)]
    pub fn dot(self, other: Self) -> T {
        self.x * other.x + self.y * other.y
    }

    #[inline(always)]
    pub fn cross(self, other: Self) -> T {
        self.x * other.y - self.y * other.x
    }

    /// A quarter turn clockwise.
    #[inline(always)]
    pub fn right(self) -> Self {
        vec2(self.y, -self.x)
    }
}

impl Vec2 {
    pub fn length(self) -> f32 {
        self.dot(self).sqrt()
    }

    pub fn unit(self) -> Self {
        let length = self.length();
        if length < f32::EPSILON { self } else { self * (1.0 / length) }
    }
}

impl<T: Lanes> Add for Vec2<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        vec2(self.x + other.x, self.y + other.y)
    }
}

impl<T: Lanes> Sub for Vec2<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        vec2(self.x - other.x, self.y - other.y)
    }
}

impl<T: Lanes> Mul<T> for Vec2<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: T) -> Self {
        vec2(self.x * factor, self.y * factor)
    }
}

impl<T: Lanes> Neg for Vec2<T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        vec2(-self.x, -self.y)
    }
}

impl<T: Lanes> AddAssign for Vec2<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<T: Lanes> SubAssign for Vec2<T> {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// The index and value of the first greatest item.
#[inline]
pub fn greatest(values: impl IntoIterator<Item = f32>) -> (usize, f32) {
    let keep_first =
        |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
    values.into_iter().enumerate().reduce(keep_first).expect("a shape has vertices")
}

/// The index and value of the first least item.
#[inline]
pub fn least(values: impl IntoIterator<Item = f32>) -> (usize, f32) {
    let (index, value) = greatest(values.into_iter().map(Neg::neg));
    (index, -value)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    sin: f32,
    cos: f32,
}

impl Rotation {
    /// These are the C library's `sinf` and `cosf`. A rounded `f64` sine would differ.
    #[inline]
    pub fn of(angle: f32) -> Self {
        Self { sin: angle.sin(), cos: angle.cos() }
    }

    #[inline]
    pub fn apply(self, a: Vec2) -> Vec2 {
        vec2(self.cos * a.x - self.sin * a.y, self.sin * a.x + self.cos * a.y)
    }

    #[inline]
    pub fn undo(self, a: Vec2) -> Vec2 {
        vec2(self.cos * a.x + self.sin * a.y, self.cos * a.y - self.sin * a.x)
    }
}

/// Where a body's own coordinates lie in the world.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    pub origin: Vec2,
    pub rotation: Rotation,
}

impl Frame {
    pub const GROUND: Self =
        Self { origin: vec2(0.0, 0.0), rotation: Rotation { sin: 0.0, cos: 1.0 } };

    /// The frame that puts a body's `local_center` at `center`.
    #[inline]
    pub fn around(center: Vec2, rotation: Rotation, local_center: Vec2) -> Self {
        Self { origin: center - rotation.apply(local_center), rotation }
    }

    #[inline]
    pub fn apply(self, a: Vec2) -> Vec2 {
        self.rotation.apply(a) + self.origin
    }

    #[inline]
    pub fn undo(self, a: Vec2) -> Vec2 {
        self.rotation.undo(a - self.origin)
    }
}

/// A box along the axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub low: Vec2,
    pub high: Vec2,
}

impl Bounds {
    #[inline]
    pub fn of(points: impl IntoIterator<Item = Vec2>) -> Self {
        let join = |a: Self, b: Self| Self {
            low: vec2(a.low.x.lesser(b.low.x), a.low.y.lesser(b.low.y)),
            high: vec2(a.high.x.greater(b.high.x), a.high.y.greater(b.high.y)),
        };
        let boxes = points.into_iter().map(|point| Self { low: point, high: point });
        boxes.reduce(join).expect("a shape has vertices")
    }

    #[inline]
    pub fn grown(self, margin: f32) -> Self {
        Self { low: self.low - vec2(margin, margin), high: self.high + vec2(margin, margin) }
    }

    /// With the margin that spares a slow body the search for new contacts on most steps.
    pub fn loosened(self) -> Self {
        self.grown(0.1)
    }

    /// Boxes that merely touch overlap too.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        (self.low.x <= other.high.x && other.low.x <= self.high.x)
            && (self.low.y <= other.high.y && other.low.y <= self.high.y)
    }

    pub fn contains(self, other: Self) -> bool {
        (self.low.x <= other.low.x && other.high.x <= self.high.x)
            && (self.low.y <= other.low.y && other.high.y <= self.high.y)
    }
}
