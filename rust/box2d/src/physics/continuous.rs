//! Continuous collision: a mover that hit the ground within a step is taken back to that moment,
//! and solved again without its joints. It happens at many footfalls.

use arrayvec::ArrayVec;

use super::contact::Impacts;
use super::ground::Ground;
use super::impact::Sweep;
use super::lanes::Lanes;
use super::math::{Bounds, Vec2, least};
use super::mover::Mover;
use super::shape::{MAX_VERTICES, Shape};
use super::{SLOP, STEP, VELOCITY_ROUNDS};

/// A contact is left alone once it has had more impacts than this in one step.
const MAX_IMPACTS: u8 = 8;
const SUB_STEP_POSITION_ROUNDS: usize = 20;
/// An impact is a distance below 1.25 slops, and a body at rest keeps 3. This lies between them, by
/// far more than any rounding.
const CLEARANCE: f32 = 2.0 * SLOP;

/// A mover's vertices at both ends of its sweep, and how far they can stray from straight paths.
pub struct Trail {
    points: ArrayVec<Vec2, { 2 * MAX_VERTICES }>,
    margin: f32,
}

impl Trail {
    pub fn of(mut sweep: Sweep) -> Self {
        let (part, turn) = (sweep.part, sweep.end.angle - sweep.start.angle);
        let frames = [sweep.start.frame(part), sweep.end.frame(part)];
        let mut points = ArrayVec::new();
        frames.into_iter().for_each(|frame| points.extend(part.vertices_in(frame)));
        Self { points, margin: CLEARANCE + part.radius * turn * turn / 8.0 }
    }

    /// True only if the search for an impact would find none. That is so for nearly all contacts.
    pub fn stays_clear_of(&self, shape: &Shape) -> bool {
        let is_beyond = |origin: Vec2, normal: Vec2| {
            self.points.iter().all(|&point| normal.dot(point - origin) > self.margin)
        };
        let is_beyond_a_face = match shape {
            Shape::Edge(edge) => {
                [edge.normal, -edge.normal].iter().any(|&n| is_beyond(edge.ends[0], n))
            }
            Shape::Polygon(block) => {
                block.vertices.iter().zip(&block.normals).any(|(&p, &n)| is_beyond(p, n))
            }
        };
        let bounds = |points: &[Vec2]| Bounds::of(points.iter().copied());
        is_beyond_a_face
            || !bounds(&self.points).grown(self.margin).overlaps(bounds(shape.vertices()))
    }
}

impl Mover {
    pub(super) fn collide_continuously(&mut self, ground: &Ground) {
        self.contacts.iter_mut().for_each(|contact| contact.impacts = Impacts::default());
        // The fraction of the step at which the sweep begins.
        let mut clock = 0.0;
        while let Some((index, time)) = self.next_impact(clock, ground) {
            let saved = (self.start, self.pose);
            self.start = self.start.toward(self.pose, (time - clock) / (1.0 - clock));
            self.pose = self.start;
            self.update_frame();
            let touching = self.refresh_contact(index, ground);
            let impacts = &mut self.contacts[index].impacts;
            *impacts = Impacts { next: None, count: impacts.count + 1, retired: !touching };
            if touching {
                clock = time;
                self.sub_step(index, (1.0 - time) * STEP, ground);
            } else {
                (self.start, self.pose) = saved;
                self.update_frame();
            }
        }
    }

    /// The contact that is hit first, and the fraction of the step at which it is.
    fn next_impact(&mut self, clock: f32, ground: &Ground) -> Option<(usize, f32)> {
        if self.contacts.is_empty() {
            return None;
        }
        let sweep = Sweep { part: self.part, start: self.start, end: self.pose };
        let trail = Trail::of(sweep);
        let times = self.contacts.iter_mut().map(|contact| {
            let (shape, impacts) = (&ground.fixtures[contact.fixture].shape, &mut contact.impacts);
            if impacts.retired || impacts.count > MAX_IMPACTS {
                return 1.0;
            }
            *impacts.next.get_or_insert_with(|| {
                let may_hit = !trail.stays_clear_of(shape);
                let hit =
                    may_hit.then(|| sweep.time_of_impact(shape.vertices(), contact.mover_is_a));
                hit.flatten().map_or(1.0, |time| (clock + (1.0 - clock) * time).lesser(1.0))
            })
        });
        Some(least(times)).filter(|&(_, time)| time <= 1.0 - 10.0 * f32::EPSILON)
    }

    /// Resolves the impact of one contact, and moves on for the rest of the step.
    fn sub_step(&mut self, hit: usize, time_left: f32, ground: &Ground) {
        let others =
            (0..self.contacts.len()).filter(|&i| i != hit && self.refresh_contact(i, ground));
        let touching: Vec<_> = [hit].into_iter().chain(others).collect();
        let Self { contacts, part, pose, motion, .. } = self;
        for _ in 0..SUB_STEP_POSITION_ROUNDS {
            let distances =
                touching.iter().map(|&index| contacts[index].push_out(part, pose, 0.75));
            if least(distances).1 >= -1.5 * SLOP {
                break;
            }
        }
        // These impulses start at zero, and are not kept.
        let mut rows: Vec<_> = touching.iter().map(|&i| contacts[i].prepare(part, pose)).collect();
        for _ in 0..VELOCITY_ROUNDS {
            let mut changed = false;
            for row in &mut rows {
                let before = row.points;
                row.solve(motion, part.inertia);
                changed |= row.points != before;
            }
            // If no impulse has changed, nor has the motion, and later rounds would be the same.
            if !changed {
                break;
            }
        }
        self.start = self.pose;
        self.travel(time_left);
        self.update_frame();
        self.refit();
        self.contacts.iter_mut().for_each(|contact| contact.impacts.next = None);
        self.find_contacts(ground);
    }
}
