//! The distance between two convex shapes, by the method of Gilbert, Johnson and Keerthi.

use arrayvec::ArrayVec;

use super::math::{Frame, Vec2, greatest};

const MAX_ROUNDS: usize = 20;

/// A shape's vertices in a frame.
#[derive(Clone, Copy)]
pub struct Hull<'a> {
    pub vertices: &'a [Vec2],
    pub frame: Frame,
}

impl Hull<'_> {
    pub fn vertex(self, index: usize) -> Vec2 {
        self.frame.apply(self.vertices[index])
    }

    /// The index of the vertex that lies farthest in a direction of the world.
    pub fn farthest(self, direction: Vec2) -> usize {
        let direction = self.frame.rotation.undo(direction);
        greatest(self.vertices.iter().map(|vertex| vertex.dot(direction))).0
    }
}

/// A vertex of A and one of B.
#[derive(Clone, Copy)]
pub struct Corner {
    pub indices: [usize; 2],
    pub points: [Vec2; 2],
    /// From the first to the second.
    pub span: Vec2,
}

impl Corner {
    fn new([a, b]: [Hull<'_>; 2], indices: [usize; 2]) -> Self {
        let points = [a.vertex(indices[0]), b.vertex(indices[1])];
        Self { indices, points, span: points[1] - points[0] }
    }
}

/// The corners between which the nearest points lie. A query starts from the result of the last.
#[derive(Default)]
pub struct Simplex(pub ArrayVec<Corner, 3>);

/// The weights of the two ends of a segment in its point nearest to the origin, before scaling.
fn weights(first: Vec2, second: Vec2) -> [f32; 2] {
    [second.dot(second - first), -first.dot(second - first)]
}

impl Simplex {
    fn size(&self) -> Option<f32> {
        if let [first, second] = self.0[..] {
            Some((first.span - second.span).length())
        } else {
            None
        }
    }

    /// Moves the corners to where their vertices are now, or starts afresh if that distorts them.
    fn renew(&mut self, hulls: [Hull<'_>; 2]) {
        let before = self.size();
        self.0.iter_mut().for_each(|corner| *corner = Corner::new(hulls, corner.indices));
        let is_distorted =
            |(old, new): (f32, f32)| new < 0.5 * old || 2.0 * old < new || new < f32::EPSILON;
        if self.0.is_empty() || before.zip(self.size()).is_some_and(is_distorted) {
            self.0 = ArrayVec::from_iter([Corner::new(hulls, [0, 0])]);
        }
    }

    /// Keeps the corners of the feature that is nearest to the origin. If that is a segment, returns
    /// the weights of its ends.
    fn reduce(&mut self) -> [f32; 2] {
        let w = |index: usize| self.0[index].span;
        let (kept, [u, v]): (&[usize], _) = match self.0.len() {
            1 => return [1.0, 0.0],
            2 => match weights(w(0), w(1)) {
                both @ [_, v] if v <= 0.0 => (&[0], both),
                both @ [u, _] if u <= 0.0 => (&[1], both),
                both => (&[0, 1], both),
            },
            _ => {
                let [[u01, v01], [u02, v02], [u12, v12]] =
                    [(0, 1), (0, 2), (1, 2)].map(|(i, j)| weights(w(i), w(j)));
                let area = (w(1) - w(0)).cross(w(2) - w(0));
                let is_outside = |i: usize, j: usize| area * w(i).cross(w(j)) <= 0.0;
                match () {
                    () if v01 <= 0.0 && v02 <= 0.0 => (&[0], [1.0, 0.0]),
                    () if u01 > 0.0 && v01 > 0.0 && is_outside(0, 1) => (&[0, 1], [u01, v01]),
                    () if u02 > 0.0 && v02 > 0.0 && is_outside(2, 0) => (&[0, 2], [u02, v02]),
                    () if u01 <= 0.0 && v12 <= 0.0 => (&[1], [1.0, 0.0]),
                    () if u02 <= 0.0 && u12 <= 0.0 => (&[2], [1.0, 0.0]),
                    () if u12 > 0.0 && v12 > 0.0 && is_outside(1, 2) => (&[2, 1], [v12, u12]),
                    () => (&[0, 1, 2], [1.0, 0.0]),
                }
            }
        };
        self.0 = kept.iter().map(|&index| self.0[index]).collect();
        [u * (1.0 / (u + v)), v * (1.0 / (u + v))]
    }

    pub fn distance(&mut self, hulls: [Hull<'_>; 2]) -> f32 {
        self.renew(hulls);
        let mut shares = [1.0, 0.0];
        for round in 1..=MAX_ROUNDS {
            let seen: ArrayVec<_, 3> = self.0.iter().map(|corner| corner.indices).collect();
            shares = self.reduce();
            let direction = match self.0[..] {
                [only] => -only.span,
                [first, second] => {
                    let side = second.span - first.span;
                    if side.cross(-first.span) > 0.0 { -side.right() } else { side.right() }
                }
                _ => return 0.0,
            };
            let next = [hulls[0].farthest(-direction), hulls[1].farthest(direction)];
            let is_there = direction.dot(direction) < f32::EPSILON * f32::EPSILON;
            if is_there || seen.contains(&next) || round == MAX_ROUNDS {
                break;
            }
            self.0.push(Corner::new(hulls, next));
        }
        let nearest = |side: usize| match self.0[..] {
            [first, second] => first.points[side] * shares[0] + second.points[side] * shares[1],
            _ => self.0[0].points[side],
        };
        (nearest(0) - nearest(1)).length()
    }
}
