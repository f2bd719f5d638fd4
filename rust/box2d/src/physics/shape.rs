//! Edges and convex polygons.

use arrayvec::ArrayVec;

use super::math::{Vec2, greatest, vec2};

pub const MAX_VERTICES: usize = 6;
pub const THIRD: f32 = 1.0 / 3.0;

pub type Points = ArrayVec<Vec2, MAX_VERTICES>;

/// A line between two points. It collides on both sides.
pub struct Edge {
    pub ends: [Vec2; 2],
    pub normal: Vec2,
}

pub struct Polygon {
    /// Counter-clockwise.
    pub vertices: Points,
    /// The outward normal of each face, which runs from the vertex of the same index to the next.
    pub normals: Points,
    pub centroid: Vec2,
}

pub enum Shape {
    Edge(Edge),
    Polygon(Box<Polygon>),
}

/// Each point with the next, and the last with the first.
pub fn sides(points: &[Vec2]) -> impl Iterator<Item = (Vec2, Vec2)> {
    points.iter().copied().zip(points.iter().copied().cycle().skip(1))
}

impl Polygon {
    pub fn rectangle(Vec2 { x, y }: Vec2) -> Self {
        let vertices = [vec2(-x, -y), vec2(x, -y), vec2(x, y), vec2(-x, y)];
        let normals = [vec2(0.0, -1.0), vec2(1.0, 0.0), vec2(0.0, 1.0), vec2(-1.0, 0.0)];
        let [vertices, normals] = [vertices, normals].map(Points::from_iter);
        Self { vertices, normals, centroid: Vec2::default() }
    }

    /// `corners` go around a strictly convex polygon, in either direction.
    pub fn new(corners: impl IntoIterator<Item = Vec2>) -> Self {
        let mut vertices = Points::from_iter(corners);
        if (vertices[1] - vertices[0]).cross(vertices[2] - vertices[1]) < 0.0 {
            vertices.reverse();
        }
        // Box2D's hull begins with the lowest of the rightmost points.
        let (_, right) = greatest(vertices.iter().map(|p| p.x));
        let (first, _) =
            greatest(vertices.iter().map(|p| if p.x == right { -p.y } else { f32::MIN }));
        vertices.rotate_left(first);

        let (mut area, mut moment) = (0.0, Vec2::default());
        for (a, b) in sides(&vertices) {
            let triangle = 0.5 * a.cross(b);
            area += triangle;
            moment += (a + b) * (triangle * THIRD);
        }
        let normals = sides(&vertices).map(|(a, b)| (b - a).right().unit()).collect();
        Self { vertices, normals, centroid: moment * (1.0 / area) }
    }

    /// The index after `index`, around the polygon.
    pub fn next(&self, index: usize) -> usize {
        if index + 1 == self.vertices.len() { 0 } else { index + 1 }
    }

    /// A ray that starts inside misses.
    fn cast_ray(&self, from: Vec2, along: Vec2) -> Option<f32> {
        let (mut entry, mut exit, mut entered) = (0.0, 1.0, false);
        for (&vertex, normal) in self.vertices.iter().zip(&self.normals) {
            let (depth, speed) = (normal.dot(vertex - from), normal.dot(along));
            if speed < 0.0 && depth < entry * speed {
                (entry, entered) = (depth / speed, true);
            } else if speed > 0.0 && depth < exit * speed {
                exit = depth / speed;
            }
            if exit < entry || (speed == 0.0 && depth < 0.0) {
                return None;
            }
        }
        entered.then_some(entry)
    }
}

impl Edge {
    fn cast_ray(&self, from: Vec2, along: Vec2) -> Option<f32> {
        let [start, end] = self.ends;
        // For a parallel ray this is infinite or NaN, and so a miss.
        let fraction = self.normal.dot(start - from) / self.normal.dot(along);
        let line = end - start;
        let place = ((from + along * fraction) - start).dot(line) / line.dot(line);
        ((0.0..=1.0).contains(&fraction) && (0.0..=1.0).contains(&place)).then_some(fraction)
    }
}

impl Shape {
    pub fn edge(start: Vec2, end: Vec2) -> Self {
        Self::Edge(Edge { ends: [start, end], normal: (end - start).unit().right() })
    }

    pub fn vertices(&self) -> &[Vec2] {
        match self {
            Self::Edge(edge) => &edge.ends,
            Self::Polygon(polygon) => &polygon.vertices,
        }
    }

    /// The fraction of `along` at which a ray hits. Skins play no part.
    pub fn cast_ray(&self, from: Vec2, along: Vec2) -> Option<f32> {
        match self {
            Self::Edge(edge) => edge.cast_ray(from, along),
            Self::Polygon(polygon) => polygon.cast_ray(from, along),
        }
    }
}
