//! The moment at which a mover first comes near a fixture, found by advancing along separating axes.

use std::f32::consts::TAU;

use super::distance::{Hull, Simplex};
use super::math::{Frame, Vec2};
use super::mover::{Part, Pose};
use super::{SLOP, TWO_SKINS};

/// The distance that counts as an impact, and how closely it is found.
const TARGET: f32 = TWO_SKINS - 3.0 * SLOP;
const TOLERANCE: f32 = 0.25 * SLOP;
const MAX_AXES: usize = 20;
const MAX_ROOTS: usize = 16;
const MAX_GUESSES: usize = 50;

/// A mover's path, along which its centre and its angle change evenly.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub part: &'static Part,
    pub start: Pose,
    pub end: Pose,
}

/// A direction in which two shapes are apart.
enum Axis {
    /// A fixed direction of the world, from A to B.
    Points(Vec2),
    /// A face of the shape `owner`, in its own coordinates.
    Face { owner: usize, normal: Vec2, middle: Vec2 },
}

impl Axis {
    fn new(simplex: &Simplex, hulls: [Hull<'_>; 2]) -> Self {
        let [first, second] = simplex.0[..] else { return Self::Points(simplex.0[0].span.unit()) };
        let owner = usize::from(first.indices[0] == second.indices[0]);
        let [start, end] =
            [first, second].map(|corner| hulls[owner].vertices[corner.indices[owner]]);
        let (normal, middle) = ((end - start).right().unit(), (start + end) * 0.5);
        let is_behind = Self::Face { owner, normal, middle }.separation(hulls, first.indices) < 0.0;
        Self::Face { owner, normal: if is_behind { -normal } else { normal }, middle }
    }

    /// The vertex of A and of B that reach farthest toward the other shape.
    fn deepest(&self, hulls: [Hull<'_>; 2]) -> [usize; 2] {
        match *self {
            Self::Points(direction) => {
                [hulls[0].farthest(direction), hulls[1].farthest(-direction)]
            }
            Self::Face { owner, normal, .. } => {
                // The owner's index is never read.
                [hulls[1 - owner].farthest(-hulls[owner].frame.rotation.apply(normal)); 2]
            }
        }
    }

    fn separation(&self, hulls: [Hull<'_>; 2], indices: [usize; 2]) -> f32 {
        let vertex = |side: usize| hulls[side].vertex(indices[side]);
        match *self {
            Self::Points(direction) => (vertex(1) - vertex(0)).dot(direction),
            Self::Face { owner, normal, middle } => {
                let frame = hulls[owner].frame;
                (vertex(1 - owner) - frame.apply(middle)).dot(frame.rotation.apply(normal))
            }
        }
    }
}

/// The time between two others at which `separation` is on target. Each comes with its separation.
fn find_root(
    mut early: (f32, f32),
    mut late: (f32, f32),
    separation: impl Fn(f32) -> f32,
) -> Option<f32> {
    for guess in 0..MAX_GUESSES {
        let time = match guess % 2 {
            0 => 0.5 * (early.0 + late.0),
            _ => early.0 + ((TARGET - early.1) * (late.0 - early.0)) / (late.1 - early.1),
        };
        let found = separation(time);
        if (found - TARGET).abs() < TOLERANCE {
            return Some(time);
        }
        *(if found > TARGET { &mut early } else { &mut late }) = (time, found);
    }
    None
}

impl Sweep {
    /// The fraction of the sweep at which the mover hits the ground's shape of these vertices.
    pub fn time_of_impact(mut self, fixed: &[Vec2], mover_is_a: bool) -> Option<f32> {
        // This makes a small negative angle nearly a full turn, and so changes the rounding.
        let turns = TAU * (self.start.angle / TAU).floor();
        self.start.angle -= turns;
        self.end.angle -= turns;
        let hulls_at = |time: f32| {
            let frame = self.start.toward(self.end, time).frame(self.part);
            let moving = Hull { vertices: &self.part.polygon.vertices, frame };
            let fixed = Hull { vertices: fixed, frame: Frame::GROUND };
            if mover_is_a { [moving, fixed] } else { [fixed, moving] }
        };

        let (mut simplex, mut now) = (Simplex::default(), 0.0);
        for _ in 0..MAX_AXES {
            let present = hulls_at(now);
            match simplex.distance(present) {
                0.0 => return None,
                distance if distance < TARGET + TOLERANCE => return Some(now),
                _ => {}
            }
            let (axis, mut later) = (Axis::new(&simplex, present), 1.0);
            for _ in 0..MAX_ROOTS {
                let future = hulls_at(later);
                let deepest = axis.deepest(future);
                let after = axis.separation(future, deepest);
                if after > TARGET + TOLERANCE {
                    return None;
                }
                if after > TARGET - TOLERANCE {
                    now = later;
                    break;
                }
                let before = axis.separation(present, deepest);
                if before <= TARGET + TOLERANCE {
                    return (before >= TARGET - TOLERANCE).then_some(now);
                }
                let separation = |time| axis.separation(hulls_at(time), deepest);
                later = find_root((now, before), (later, after), separation).unwrap_or(later);
            }
        }
        None
    }
}
