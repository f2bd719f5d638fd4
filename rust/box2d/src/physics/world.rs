//! The ground, the movers and their joints, and the stages of a step.

use super::ground::Ground;
use super::joint::Joint;
use super::math::Vec2;
use super::mover::Mover;
use super::velocity::{Island, Motion};
use super::{ANGULAR_SLOP, POSITION_ROUNDS, SLOP, STEP};

const SLEEP_SPEED: f32 = 0.01;
const SECONDS_TO_SLEEP: f32 = 0.5;

#[derive(Default)]
pub struct World {
    pub gravity: Vec2,
    pub ground: Ground,
    pub movers: Vec<Mover>,
    /// In the order of solving. Box2D finds it by a depth-first walk from the newest body, along
    /// each body's newest joints first.
    pub joints: Vec<Joint>,
}

impl World {
    /// Does what comes before [`Island::solve`]. There is no island if every mover is asleep.
    pub fn begin_step(&mut self) -> Option<Island> {
        for mover in &mut self.movers {
            mover.find_contacts(&self.ground);
            if mover.awake {
                mover.refresh_contacts(&self.ground);
            }
        }
        if !self.movers.iter().any(|mover| mover.awake) {
            return None;
        }

        let mut island = Island::default();
        for (index, mover) in self.movers.iter_mut().enumerate() {
            let (inertia, mut motion) = (mover.part.inertia, mover.motion);
            let (force, torque) =
                (std::mem::take(&mut mover.force), std::mem::take(&mut mover.torque));
            (mover.awake, mover.start) = (true, mover.pose);
            motion.linear += (self.gravity + force * inertia.inverse_mass) * STEP;
            motion.angular += (STEP * inertia.inverse_moment) * torque;
            let touching = mover.contacts.iter().filter(|contact| contact.is_touching());
            for (place, contact) in touching.enumerate() {
                let mut row = contact.prepare(mover.part, &mut mover.pose);
                contact.recall_impulses(&mut row);
                row.warm_start(&mut motion, inertia);
                island.contacts.push((index, place, row));
            }
            island.inertias.push(inertia);
            island.motions.push(motion);
        }
        for joint in &mut self.joints {
            let (row, ends) = (joint.prepare(&mut self.movers), joint.def.movers);
            let motions = island.motions.get_disjoint_mut(ends).expect("a joint has two movers");
            row.warm_start(motions, ends.map(|mover| island.inertias[mover]));
            island.joints.push((ends, row));
        }
        Some(island)
    }

    /// Does what comes after [`Island::solve`].
    pub fn finish_step(&mut self, island: &Island) {
        for (joint, (_, row)) in self.joints.iter_mut().zip(&island.joints) {
            joint.keep_impulses(row);
        }
        let mut rows = island.contacts.iter();
        for (mover, &motion) in self.movers.iter_mut().zip(&island.motions) {
            let touching = mover.contacts.iter_mut().filter(|contact| contact.is_touching());
            touching.zip(&mut rows).for_each(|(contact, (.., row))| contact.keep_impulses(row));
            mover.motion = motion;
            mover.travel(STEP);
        }
        let settled = (0..POSITION_ROUNDS).any(|_| self.correct_positions());
        self.sleep_if_still(settled);
        for mover in &mut self.movers {
            mover.update_frame();
            mover.refit();
            mover.find_contacts(&self.ground);
            if mover.awake {
                mover.collide_continuously(&self.ground);
            }
        }
    }

    /// One round against overlaps and joints that have come apart. Says whether all were slight.
    fn correct_positions(&mut self) -> bool {
        let mut slight = true;
        for Mover { contacts, part, pose, .. } in &mut self.movers {
            for contact in contacts {
                slight &= contact.push_out(part, pose, 0.2) >= -3.0 * SLOP;
            }
        }
        for joint in &self.joints {
            slight &= joint.correct(&mut self.movers);
        }
        slight
    }

    fn sleep_if_still(&mut self, settled: bool) {
        for Mover { motion: Motion { linear, angular }, rest_time, .. } in &mut self.movers {
            let moves = *angular * *angular > ANGULAR_SLOP * ANGULAR_SLOP
                || linear.dot(*linear) > SLEEP_SPEED * SLEEP_SPEED;
            *rest_time = if moves { 0.0 } else { *rest_time + STEP };
        }
        if settled && self.movers.iter().all(|mover| mover.rest_time >= SECONDS_TO_SLEEP) {
            for mover in &mut self.movers {
                (mover.awake, mover.motion, mover.rest_time) = (false, Motion::default(), 0.0);
            }
        }
    }
}
