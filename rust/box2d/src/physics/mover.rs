//! A dynamic body with its one polygon, and its contacts with the ground.

use std::f32::consts::FRAC_PI_2;

use super::SKIN;
use super::contact::Contact;
use super::ground::Ground;
use super::math::{Bounds, Frame, Rotation, Vec2};
use super::shape::{Points, Polygon, THIRD, sides};
use super::velocity::{Inertia, Motion};

/// What never changes about a mover.
pub struct Part {
    pub(super) polygon: Polygon,
    pub(super) friction: f32,
    pub(super) inertia: Inertia,
    /// The centre of mass, in the body's coordinates.
    pub(super) center: Vec2,
    /// The distance from there to the farthest vertex.
    pub(super) radius: f32,
}

impl Part {
    pub fn new(polygon: Polygon, density: f32, friction: f32) -> Self {
        let vertices = &polygon.vertices;
        let sum = vertices.iter().fold(Vec2::default(), |sum, &p| sum + p);
        let middle = sum * (1.0 / vertices.len() as f32);
        let spokes: Points = vertices.iter().map(|&p| p - middle).collect();
        let (mut area, mut moment, mut second_moment) = (0.0, Vec2::default(), 0.0);
        for (a, b) in sides(&spokes) {
            let twice = a.cross(b);
            let squares = |a: f32, b: f32| (a * a + b * a) + b * b;
            area += 0.5 * twice;
            moment += (a + b) * ((0.5 * twice) * THIRD);
            second_moment += ((0.25 * THIRD) * twice) * (squares(a.x, b.x) + squares(a.y, b.y));
        }
        let (mass, offset) = (density * area, moment * (1.0 / area));
        let centroid = offset + middle;
        let about_origin =
            density * second_moment + mass * (centroid.dot(centroid) - offset.dot(offset));
        let center = (centroid * mass) * (1.0 / mass);
        let inertia = Inertia {
            inverse_mass: 1.0 / mass,
            inverse_moment: 1.0 / (about_origin - mass * center.dot(center)),
        };
        let radius = vertices.iter().map(|&p| (p - center).length()).fold(0.0, f32::max);
        Self { polygon, friction, inertia, center, radius }
    }

    pub(super) fn vertices_in(&self, frame: Frame) -> impl Iterator<Item = Vec2> {
        self.polygon.vertices.iter().map(move |&p| frame.apply(p))
    }
}

/// A centre of mass and an angle, which is never wrapped.
#[derive(Clone, Copy, Debug)]
pub struct Pose {
    pub center: Vec2,
    pub angle: f32,
    /// The last angle whose sine and cosine were needed, with them.
    turned: (f32, Rotation),
}

impl Pose {
    pub fn new(center: Vec2, angle: f32) -> Self {
        Self { center, angle, turned: (angle, Rotation::of(angle)) }
    }

    /// The pose at a fraction of the way to `end`.
    pub fn toward(self, end: Self, fraction: f32) -> Self {
        let rest = 1.0 - fraction;
        let center = self.center * rest + end.center * fraction;
        Self { center, angle: rest * self.angle + fraction * end.angle, ..self }
    }

    #[inline]
    pub fn rotation(&mut self) -> Rotation {
        if self.turned.0 != self.angle {
            self.turned = (self.angle, Rotation::of(self.angle));
        }
        self.turned.1
    }

    #[inline]
    pub fn frame(&mut self, part: &Part) -> Frame {
        Frame::around(self.center, self.rotation(), part.center)
    }

    /// Moves as an impulse at `arm` would accelerate.
    #[inline]
    pub fn shift(&mut self, inertia: Inertia, arm: Vec2, impulse: Vec2) {
        self.center += impulse * inertia.inverse_mass;
        self.angle += inertia.inverse_moment * arm.cross(impulse);
    }
}

pub struct Mover {
    pub(super) part: &'static Part,
    /// Its rank among Box2D's ids, as for a fixture of the ground.
    pub(super) id: u8,
    pub(super) pose: Pose,
    /// Where its sweep through the present step begins.
    pub(super) start: Pose,
    /// It follows `pose` only when [`Self::update_frame`] is called.
    pub(super) frame: Frame,
    pub motion: Motion,
    pub(super) force: Vec2,
    pub(super) torque: f32,
    pub awake: bool,
    /// For how long it has been nearly still.
    pub(super) rest_time: f32,
    /// A loose box around it. It has a contact with each fixture whose box this overlaps.
    pub(super) bounds: Bounds,
    /// The box has changed since the last search for contacts.
    pub(super) bounds_changed: bool,
    /// The newest comes first.
    pub(super) contacts: Vec<Contact>,
    /// Whether the latest of its contacts to begin or end touching began. Gymnasium takes this
    /// for ground contact, although an earlier contact may still touch.
    pub on_ground: bool,
    pub has_touched: bool,
}

impl Mover {
    pub fn new(part: &'static Part, origin: Vec2, angle: f32, id: u8) -> Self {
        let frame = Frame { origin, rotation: Rotation::of(angle) };
        let pose = Pose::new(frame.apply(part.center), angle);
        Self {
            part,
            id,
            pose,
            start: pose,
            frame,
            motion: Motion::default(),
            force: Vec2::default(),
            torque: 0.0,
            awake: true,
            rest_time: 0.0,
            bounds: Bounds::of(part.vertices_in(frame)).grown(SKIN).loosened(),
            bounds_changed: true,
            contacts: Vec::new(),
            on_ground: false,
            has_touched: false,
        }
    }

    /// The origin of the body's coordinates, which is not its centre of mass.
    pub fn position(&self) -> [f64; 2] {
        [self.frame.origin.x.into(), self.frame.origin.y.into()]
    }

    pub fn angle(&self) -> f64 {
        self.pose.angle.into()
    }

    pub fn apply_force(&mut self, force: Vec2, torque: f32) {
        self.awake = true;
        self.force += force;
        self.torque += torque;
    }

    pub fn apply_impulse(&mut self, impulse: Vec2, at: Vec2) {
        self.awake = true;
        self.motion.push(self.part.inertia, at - self.pose.center, impulse);
    }

    pub(super) fn update_frame(&mut self) {
        self.frame = self.pose.frame(self.part);
    }

    /// Moves for `time`, at a speed that is first limited to 2 metres and a quarter turn.
    pub(super) fn travel(&mut self, time: f32) {
        let Motion { linear, angular } = &mut self.motion;
        let (distance, turn) = (*linear * time, *angular * time);
        if distance.dot(distance) > 4.0 {
            *linear = *linear * (2.0 / distance.length());
        }
        if turn * turn > FRAC_PI_2 * FRAC_PI_2 {
            *angular *= FRAC_PI_2 / turn.abs();
        }
        self.pose.center += *linear * time;
        self.pose.angle += *angular * time;
    }

    /// Makes the box hold both ends of the sweep. A new one also reaches ahead.
    pub(super) fn refit(&mut self) {
        let before = self.start.frame(self.part);
        let swept = self.part.vertices_in(before).chain(self.part.vertices_in(self.frame));
        let needed = Bounds::of(swept).grown(SKIN);
        if self.bounds.contains(needed) {
            return;
        }
        let Bounds { mut low, mut high } = needed.loosened();
        let ahead = (self.frame.origin - before.origin) * 2.0;
        *(if ahead.x < 0.0 { &mut low.x } else { &mut high.x }) += ahead.x;
        *(if ahead.y < 0.0 { &mut low.y } else { &mut high.y }) += ahead.y;
        (self.bounds, self.bounds_changed) = (Bounds { low, high }, true);
    }

    /// Adds a contact for each fixture that the box has come to overlap, in the order of their ids.
    pub(super) fn find_contacts(&mut self, ground: &Ground) {
        if !std::mem::take(&mut self.bounds_changed) {
            return;
        }
        let known = self.contacts.len();
        for (index, _) in ground.near(self.bounds) {
            if self.contacts.iter().all(|contact| contact.fixture != index) {
                self.contacts.push(Contact::new(index, self, ground));
                self.awake = true;
            }
        }
        let new = &mut self.contacts[known..];
        new.sort_unstable_by_key(|contact| std::cmp::Reverse(ground.fixtures[contact.fixture].id));
        self.contacts.rotate_left(known);
    }

    /// Refreshes the contacts, and drops those whose boxes have parted.
    pub(super) fn refresh_contacts(&mut self, ground: &Ground) {
        let mut index = 0;
        while let Some(contact) = self.contacts.get(index) {
            if ground.fixtures[contact.fixture].bounds.overlaps(self.bounds) {
                self.refresh_contact(index, ground);
                index += 1;
            } else {
                self.on_ground &= !self.contacts.remove(index).is_touching();
            }
        }
    }

    /// Finds anew where a contact touches, and says whether it does.
    pub(super) fn refresh_contact(&mut self, index: usize, ground: &Ground) -> bool {
        let contact = &mut self.contacts[index];
        let was_touching = contact.is_touching();
        contact.refresh(&ground.fixtures[contact.fixture].shape, &self.part.polygon, self.frame);
        let touching = contact.is_touching();
        if touching != was_touching {
            self.on_ground = touching;
            self.has_touched |= touching;
        }
        touching
    }
}
