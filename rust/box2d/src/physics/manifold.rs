//! Where two shapes touch. Box2D calls them A and B, and its results depend on which is which.

use arrayvec::ArrayVec;

use super::TWO_SKINS;
use super::lanes::Lanes;
use super::math::{Frame, Vec2, greatest, least};
use super::shape::{Edge, Points, Polygon};

/// Names a point by a face and a vertex, so that it can inherit the impulses of the step before.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tag {
    pub indices: [u8; 2],
    pub face_first: bool,
}

impl Tag {
    fn new(first: usize, second: usize, face_first: bool) -> Self {
        Self { indices: [first as u8, second as u8], face_first }
    }

    fn mirrored(self) -> Self {
        Self { indices: [self.indices[1], self.indices[0]], face_first: !self.face_first }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    /// In the coordinates of the incident body: the one that does not have the face.
    pub position: Vec2,
    pub tag: Tag,
    pub normal_impulse: f32,
    pub friction_impulse: f32,
}

/// A face of one shape, the reference, and the points of the other that touch it.
#[derive(Clone, Debug, Default)]
pub struct Manifold {
    pub reference_is_b: bool,
    /// The face's normal and a point on it, in the reference body's coordinates.
    pub normal: Vec2,
    pub anchor: Vec2,
    pub points: ArrayVec<Point, 2>,
}

type Segment = [(Vec2, Tag); 2];

impl Manifold {
    fn new(
        reference_is_b: bool,
        [normal, anchor]: [Vec2; 2],
        incident: Frame,
        points: impl Iterator<Item = (Vec2, Tag)>,
    ) -> Self {
        let point = |(position, tag): (Vec2, Tag)| Point {
            position: incident.undo(position),
            tag: if reference_is_b { tag.mirrored() } else { tag },
            ..Point::default()
        };
        Self { reference_is_b, normal, anchor, points: points.map(point).collect() }
    }
}

/// The part of `segment` that lies within `limit` along `direction`, where the reference face ends
/// in `vertex`.
fn clip(segment: Segment, direction: Vec2, limit: f32, vertex: usize) -> Option<Segment> {
    let [(start, tag), (end, _)] = segment;
    let beyond = [direction.dot(start) - limit, direction.dot(end) - limit];
    let mut kept: ArrayVec<_, 2> =
        (0..2).filter(|&i| beyond[i] <= 0.0).map(|i| segment[i]).collect();
    if beyond[0] * beyond[1] < 0.0 {
        let crossing = start + (end - start) * (beyond[0] / (beyond[0] - beyond[1]));
        kept.push((crossing, Tag::new(vertex, tag.indices[1].into(), false)));
    }
    kept.into_inner().ok()
}

/// A keeps the reference face unless B's gap is clearly wider, so that the choice does not flicker.
fn prefers_b(gap_a: f32, gap_b: f32) -> bool {
    gap_b > 0.98 * gap_a + 0.001
}

/// The edge, a part of the ground, is A.
pub fn edge_and_polygon(edge: &Edge, polygon: &Polygon, frame: Frame) -> Option<Manifold> {
    let ends = edge.ends;
    let in_front = edge.normal.dot(frame.apply(polygon.centroid) - ends[0]) >= 0.0;
    let (normal, order) = if in_front { (edge.normal, [0, 1]) } else { (-edge.normal, [1, 0]) };
    let vertices: Points = polygon.vertices.iter().map(|&p| frame.apply(p)).collect();
    let (_, edge_gap) = least(vertices.iter().map(|&p| normal.dot(p - ends[0])));
    if edge_gap > TWO_SKINS {
        return None;
    }
    let normals: Points = polygon.normals.iter().map(|&n| frame.rotation.apply(n)).collect();
    let gap = |(&p, &n): (&Vec2, &Vec2)| (-n).dot(p - ends[0]).lesser((-n).dot(p - ends[1]));
    let (face, polygon_gap) = greatest(vertices.iter().zip(&normals).map(gap));
    if polygon_gap > TWO_SKINS {
        return None;
    }

    let touching = |segment: Segment, normal: Vec2, corners: &[Vec2], [first, last]: [usize; 2]| {
        let (side, start) = (normal.right(), corners[first]);
        let segment = clip(segment, side, side.dot(start), first)?;
        let segment = clip(segment, -side, (-side).dot(corners[last]), last)?;
        Some(segment.into_iter().filter(move |&(p, _)| normal.dot(p - start) <= TWO_SKINS))
    };
    if prefers_b(edge_gap, polygon_gap) {
        let segment = ends.map(|end| (end, Tag::new(0, face, false)));
        let points = touching(segment, normals[face], &vertices, [face, polygon.next(face)])?;
        let face = [polygon.normals[face], polygon.vertices[face]];
        return Some(Manifold::new(true, face, Frame::GROUND, points));
    }
    let (facing, _) = least(normals.iter().map(|&n| normal.dot(n)));
    let segment = [facing, polygon.next(facing)].map(|i| (vertices[i], Tag::new(0, i, true)));
    let points = touching(segment, normal, &ends, order)?;
    Some(Manifold::new(false, [normal, ends[order[0]]], frame, points))
}

type Placed<'a> = (&'a Polygon, Frame);

/// The face of `own` that has the widest gap to `other`, and that gap. This is a local climb, and
/// must miss a wider gap where Box2D's does.
fn best_face((own, own_frame): Placed<'_>, (other, other_frame): Placed<'_>) -> (usize, f32) {
    let gap = |face: usize| {
        let normal = own_frame.rotation.apply(own.normals[face]);
        let inward = other_frame.rotation.undo(normal);
        let (deepest, _) = least(other.vertices.iter().map(|p| p.dot(inward)));
        (other_frame.apply(other.vertices[deepest]) - own_frame.apply(own.vertices[face]))
            .dot(normal)
    };
    let between = other_frame.apply(other.centroid) - own_frame.apply(own.centroid);
    let between = own_frame.rotation.undo(between);
    let (mut face, _) = greatest(own.normals.iter().map(|n| n.dot(between)));
    let (count, mut widest) = (own.vertices.len(), gap(face));
    let before = gap((face + count - 1) % count);
    let stride = if before > widest && before > gap(own.next(face)) { count - 1 } else { 1 };
    loop {
        let next = (face + stride) % count;
        match gap(next) {
            wider if wider > widest => (face, widest) = (next, wider),
            _ => return (face, widest),
        }
    }
}

pub fn two_polygons(a: Placed<'_>, b: Placed<'_>) -> Option<Manifold> {
    let (face_a, gap_a) = Some(best_face(a, b)).filter(|&(_, gap)| gap <= TWO_SKINS)?;
    let (face_b, gap_b) = Some(best_face(b, a)).filter(|&(_, gap)| gap <= TWO_SKINS)?;
    let reference_is_b = prefers_b(gap_a, gap_b);
    let ((reference, frame), face, (incident, incident_frame)) =
        if reference_is_b { (b, face_b, a) } else { (a, face_a, b) };

    let inward = incident_frame.rotation.undo(frame.rotation.apply(reference.normals[face]));
    let (facing, _) = least(incident.normals.iter().map(|&n| inward.dot(n)));
    let segment = [facing, incident.next(facing)]
        .map(|i| (incident_frame.apply(incident.vertices[i]), Tag::new(face, i, true)));

    let last = reference.next(face);
    let (local_start, local_end) = (reference.vertices[face], reference.vertices[last]);
    let local_tangent = (local_end - local_start).unit();
    let tangent = frame.rotation.apply(local_tangent);
    let (start, end, normal) = (frame.apply(local_start), frame.apply(local_end), tangent.right());
    let segment = clip(segment, -tangent, TWO_SKINS - tangent.dot(start), face)?;
    let segment = clip(segment, tangent, tangent.dot(end) + TWO_SKINS, last)?;
    let points =
        segment.into_iter().filter(|&(p, _)| normal.dot(p) - normal.dot(start) <= TWO_SKINS);
    let face = [local_tangent.right(), (local_start + local_end) * 0.5];
    Some(Manifold::new(reference_is_b, face, incident_frame, points))
}
