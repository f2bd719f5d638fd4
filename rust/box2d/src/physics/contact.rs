//! A mover and a fixture of the ground that are near each other.

use super::ground::Ground;
use super::lanes::Lanes;
use super::manifold::{self, Manifold};
use super::math::{Frame, Vec2};
use super::mover::{Mover, Part, Pose};
use super::shape::{Polygon, Shape};
use super::velocity::{ContactRow, Inertia};
use super::{SKIN, SLOP};

/// Two points are solved together only if their matrix's condition is better than this.
const MAX_CONDITION: f32 = 1000.0;
const MAX_CORRECTION: f32 = 0.2;

pub struct Contact {
    /// The index of the fixture in the ground.
    pub fixture: usize,
    pub mover_is_a: bool,
    friction: f32,
    pub manifold: Manifold,
    pub impacts: Impacts,
}

/// What continuous collision knows of a contact, within one step.
#[derive(Clone, Copy, Default)]
pub struct Impacts {
    /// The fraction of the step at which the shapes next meet, or 1, once it has been computed.
    pub next: Option<f32>,
    pub count: u8,
    /// The last was a false alarm, and the contact has not been refreshed since.
    pub retired: bool,
}

/// A manifold's point in the world.
struct Placed {
    face_normal: Vec2,
    /// It points from the ground to the mover.
    normal: Vec2,
    point: Vec2,
    separation: f32,
}

/// How readily a mover gives way, between impulses that have the levers `a` and `b`.
fn mobility(inertia: Inertia, a: f32, b: f32) -> f32 {
    inertia.inverse_mass + (inertia.inverse_moment * a) * b
}

impl Contact {
    pub fn new(index: usize, mover: &Mover, ground: &Ground) -> Self {
        let fixture = &ground.fixtures[index];
        Self {
            fixture: index,
            mover_is_a: matches!(fixture.shape, Shape::Polygon(_)) && mover.id < fixture.id,
            friction: (fixture.friction * mover.part.friction).sqrt(),
            manifold: Manifold::default(),
            impacts: Impacts::default(),
        }
    }

    #[inline]
    pub fn is_touching(&self) -> bool {
        !self.manifold.points.is_empty()
    }

    pub fn refresh(&mut self, fixed: &Shape, polygon: &Polygon, frame: Frame) {
        let found = match fixed {
            Shape::Edge(edge) => manifold::edge_and_polygon(edge, polygon, frame),
            Shape::Polygon(block) => {
                let (moving, fixed) = ((polygon, frame), (&**block, Frame::GROUND));
                let (a, b) = if self.mover_is_a { (moving, fixed) } else { (fixed, moving) };
                manifold::two_polygons(a, b)
            }
        };
        let mut manifold = found.unwrap_or_default();
        for point in &mut manifold.points {
            if let Some(old) = self.manifold.points.iter().find(|old| old.tag == point.tag) {
                point.normal_impulse = old.normal_impulse;
                point.friction_impulse = old.friction_impulse;
            }
        }
        (self.manifold, self.impacts.retired) = (manifold, false);
    }

    #[inline]
    fn place(&self, index: usize, frame: Frame) -> Placed {
        let Manifold { reference_is_b, normal, anchor, points } = &self.manifold;
        let mover_has_face = *reference_is_b != self.mover_is_a;
        let (face_normal, anchor, point) = match mover_has_face {
            true => (frame.rotation.apply(*normal), frame.apply(*anchor), points[index].position),
            false => (*normal, *anchor, frame.apply(points[index].position)),
        };
        let normal = if mover_has_face { -face_normal } else { face_normal };
        Placed { face_normal, normal, point, separation: (point - anchor).dot(face_normal) }
    }

    /// What the velocity rounds need of a touching contact, with impulses of zero.
    pub fn prepare(&self, part: &Part, pose: &mut Pose) -> ContactRow {
        let (frame, inertia, count) = (pose.frame(part), part.inertia, self.manifold.points.len());
        let mut row = ContactRow { friction: self.friction, ..ContactRow::default() };
        let mut levers = [0.0; 2];
        for (index, lever) in levers.iter_mut().enumerate().take(count) {
            let Placed { face_normal, normal, point, separation } = self.place(index, frame);
            let surfaces =
                (point + face_normal * (SKIN - separation)) + (point - face_normal * SKIN);
            let arm = surfaces * 0.5 - pose.center;
            let tangent_lever = arm.cross(normal.right());
            (row.normal, *lever) = (normal, arm.cross(normal));
            row.points[index].arm = arm;
            row.points[index].normal_mass = 1.0 / mobility(inertia, *lever, *lever);
            row.points[index].friction_mass = 1.0 / mobility(inertia, tangent_lever, tangent_lever);
        }
        let [a, b] = levers;
        let [k1, k2, k12] = [(a, a), (b, b), (a, b)].map(|(a, b)| mobility(inertia, a, b));
        let determinant = k1 * k2 - k12 * k12;
        if count == 2 && k1 * k1 < MAX_CONDITION * determinant {
            let scale = 1.0 / determinant;
            (row.matrix, row.inverse) = ([k1, k2, k12], [scale * k2, scale * k1, -scale * k12]);
        } else {
            row.points[1] = Default::default();
        }
        row
    }

    /// Gives `row` the impulses of the step before.
    pub fn recall_impulses(&self, row: &mut ContactRow) {
        let count = row.point_count();
        for (own, point) in self.manifold.points.iter().zip(&mut row.points[..count]) {
            point.normal_impulse = own.normal_impulse;
            point.friction_impulse = own.friction_impulse;
        }
    }

    pub fn keep_impulses(&mut self, row: &ContactRow) {
        for (own, point) in self.manifold.points.iter_mut().zip(&row.points[..row.point_count()]) {
            own.normal_impulse = point.normal_impulse;
            own.friction_impulse = point.friction_impulse;
        }
    }

    /// Removes the share `gain` of each point's overlap, and returns the least distance found.
    pub fn push_out(&self, part: &Part, pose: &mut Pose, gain: f32) -> f32 {
        let mut least = 0.0;
        for index in 0..self.manifold.points.len() {
            let Placed { normal, point, separation, .. } = self.place(index, pose.frame(part));
            let (distance, arm) = ((separation - SKIN) - SKIN, point - pose.center);
            let lever = arm.cross(normal);
            let correction = (gain * (distance + SLOP)).clamped(-MAX_CORRECTION, 0.0);
            let impulse = normal * (-correction / mobility(part.inertia, lever, lever));
            pose.shift(part.inertia, arm, impulse);
            least = distance.lesser(least);
        }
        least
    }
}
