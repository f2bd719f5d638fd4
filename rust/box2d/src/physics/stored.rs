//! The stored form of what changes in a world, between two steps.

use paceline_core::Result;
use paceline_core::snapshot::{Field, Reader, Writer, damaged};

use super::contact::Contact;
use super::joint::Limit;
use super::manifold::{Manifold, Point, Tag};
use super::math::{Bounds, Vec2, vec2};
use super::mover::Pose;
use super::velocity::Motion;
use super::world::World;

/// In the order of `Limit`'s variants.
const LIMITS: [Limit; 3] = [Limit::Free, Limit::Low, Limit::High];

fn finite(input: &mut Reader<'_>) -> Result<f32> {
    input.within("a number of the physics", f32::MIN..=f32::MAX)
}

impl Field for Vec2 {
    fn write(self, out: &mut Writer) {
        out.put(self.x).put(self.y);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        Ok(vec2(finite(input)?, finite(input)?))
    }
}

impl Manifold {
    fn save(&self, out: &mut Writer) {
        out.put(self.reference_is_b).put(self.normal).put(self.anchor).put(self.points.len() as u8);
        for point in &self.points {
            out.put(point.position).put(point.tag.indices).put(point.tag.face_first);
            out.put(point.normal_impulse).put(point.friction_impulse);
        }
    }

    fn load(&mut self, input: &mut Reader<'_>) -> Result<()> {
        (self.reference_is_b, self.normal, self.anchor) =
            (input.get()?, input.get()?, input.get()?);
        for _ in 0..input.within("a contact's number of points", 0..=2u8)? {
            self.points.push(Point {
                position: input.get()?,
                tag: Tag { indices: input.get()?, face_first: input.get()? },
                normal_impulse: finite(input)?,
                friction_impulse: finite(input)?,
            });
        }
        Ok(())
    }
}

impl World {
    pub fn save(&self, out: &mut Writer) {
        for mover in &self.movers {
            out.put(mover.pose.center).put(mover.pose.angle);
            out.put(mover.motion.linear).put(mover.motion.angular).put(mover.rest_time);
            out.put(mover.bounds.low).put(mover.bounds.high);
            out.put([mover.awake, mover.on_ground, mover.has_touched]);
            out.put(mover.contacts.len() as u8);
            for contact in &mover.contacts {
                contact.manifold.save(out.put(contact.fixture as u8));
            }
        }
        for joint in &self.joints {
            out.put(joint.limit as u8).put(joint.impulse);
            out.put(joint.limit_impulse).put(joint.motor_impulse);
        }
    }

    /// This world must be new, and built as the saved one was.
    pub fn load(&mut self, input: &mut Reader<'_>) -> Result<()> {
        for mover in &mut self.movers {
            mover.pose = Pose::new(input.get()?, finite(input)?);
            mover.motion = Motion { linear: input.get()?, angular: finite(input)? };
            mover.rest_time = finite(input)?;
            mover.bounds = Bounds { low: input.get()?, high: input.get()? };
            [mover.awake, mover.on_ground, mover.has_touched] = input.get()?;
            (mover.force, mover.bounds_changed) = (Vec2::default(), false);
            mover.update_frame();
            for _ in 0..input.get::<u8>()? {
                let fixture = usize::from(input.get::<u8>()?);
                if fixture >= self.ground.fixtures.len() {
                    return Err(damaged("a contact is with no part of the ground"));
                }
                let mut contact = Contact::new(fixture, mover, &self.ground);
                contact.manifold.load(input)?;
                mover.contacts.push(contact);
            }
        }
        for joint in &mut self.joints {
            joint.limit = LIMITS[usize::from(input.within("a joint's limit", 0..=2u8)?)];
            joint.impulse = input.get()?;
            (joint.limit_impulse, joint.motor_impulse) = (finite(input)?, finite(input)?);
        }
        Ok(())
    }
}
