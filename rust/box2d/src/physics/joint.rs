//! A revolute joint, with its motor and its limits on.

use super::lanes::Lanes;
use super::math::Vec2;
use super::mover::Mover;
use super::velocity::{Inertia, JointRow, cross3, dot3, solve2};
use super::{ANGULAR_SLOP, SLOP, STEP};

const MAX_ANGULAR_CORRECTION: f32 = 8.0 / 180.0 * std::f32::consts::PI;

/// What never changes about a joint.
#[derive(Clone, Copy)]
pub struct JointDef {
    /// The indices of its two movers, A and B.
    pub movers: [usize; 2],
    /// In each one's own coordinates.
    pub anchors: [Vec2; 2],
    /// The least and the greatest angle.
    pub limits: [f32; 2],
}

/// The limit that the angle had reached when the step began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Free,
    Low,
    High,
}

pub struct Joint {
    pub(super) def: JointDef,
    /// The difference of the movers' angles at which the joint's is zero.
    reference: f32,
    pub motor_speed: f32,
    pub max_torque: f32,
    pub(super) limit: Limit,
    pub(super) impulse: Vec2,
    pub(super) limit_impulse: f32,
    pub(super) motor_impulse: f32,
}

impl Joint {
    pub fn new(def: JointDef, movers: &[Mover]) -> Self {
        let [a, b] = def.movers.map(|index| movers[index].pose.angle);
        Self {
            def,
            reference: b - a,
            motor_speed: 0.0,
            max_torque: 0.0,
            limit: Limit::Free,
            impulse: Vec2::default(),
            limit_impulse: 0.0,
            motor_impulse: 0.0,
        }
    }

    pub fn angle(&self, movers: &[Mover]) -> f32 {
        let [a, b] = self.def.movers;
        (movers[b].pose.angle - movers[a].pose.angle) - self.reference
    }

    pub fn speed(&self, movers: &[Mover]) -> f32 {
        let [a, b] = self.def.movers;
        movers[b].motion.angular - movers[a].motion.angular
    }

    /// Each mover's inertia, and the arm from its centre to its anchor.
    #[inline]
    fn ends(&self, movers: &mut [Mover]) -> [(Inertia, Vec2); 2] {
        let mut end = |end: usize| {
            let Mover { part, pose, .. } = &mut movers[self.def.movers[end]];
            (part.inertia, pose.rotation().apply(self.def.anchors[end] - part.center))
        };
        [end(0), end(1)]
    }

    /// Notes the limit, and returns what the velocity rounds need.
    pub(super) fn prepare(&mut self, movers: &mut [Mover]) -> JointRow {
        let limit = match self.angle(movers) {
            angle if angle <= self.def.limits[0] => Limit::Low,
            angle if angle >= self.def.limits[1] => Limit::High,
            _ => Limit::Free,
        };
        if limit == Limit::Free || limit != self.limit {
            self.limit_impulse = 0.0;
        }
        self.limit = limit;

        let [(a, ra), (b, rb)] = self.ends(movers);
        let (mass, ia, ib) = (a.inverse_mass + b.inverse_mass, a.inverse_moment, b.inverse_moment);
        let xx = (mass + (ra.y * ra.y) * ia) + (rb.y * rb.y) * ib;
        let yy = (mass + (ra.x * ra.x) * ia) + (rb.x * rb.x) * ib;
        let xy = -((ra.y * ra.x) * ia + (rb.y * rb.x) * ib);
        let z = [-(ra.y * ia + rb.y * ib), ra.x * ia + rb.x * ib, ia + ib];
        let cofactors = cross3([xy, yy, z[1]], z);
        JointRow {
            arms: [ra, rb],
            planar: [xx, yy, xy],
            planar_scale: 1.0 / (xx * yy - xy * xy),
            angular: z,
            cofactors,
            full_scale: -(1.0 / dot3([xx, xy, z[0]], cofactors)),
            motor_mass: 1.0 / z[2],
            motor_speed: self.motor_speed,
            max_motor_impulse: STEP * self.max_torque,
            limit_sign: match limit {
                Limit::Free => 0.0,
                Limit::Low => 1.0,
                Limit::High => -1.0,
            },
            impulse: self.impulse,
            limit_impulse: self.limit_impulse,
            motor_impulse: self.motor_impulse,
        }
    }

    pub(super) fn keep_impulses(&mut self, row: &JointRow) {
        self.impulse = row.impulse;
        (self.limit_impulse, self.motor_impulse) = (row.limit_impulse, row.motor_impulse);
    }

    /// Moves the movers toward the limit and the anchors together. Says whether they were near.
    pub(super) fn correct(&self, movers: &mut [Mover]) -> bool {
        let [first, second] = self.def.movers;
        let mut within_limit = true;
        if self.limit != Limit::Free {
            let is_low = self.limit == Limit::Low;
            let excess = self.angle(movers) - self.def.limits[usize::from(!is_low)];
            within_limit = (if is_low { -excess } else { excess }) <= ANGULAR_SLOP;
            let correction = match is_low {
                true => (excess + ANGULAR_SLOP).clamped(-MAX_ANGULAR_CORRECTION, 0.0),
                false => (excess - ANGULAR_SLOP).clamped(0.0, MAX_ANGULAR_CORRECTION),
            };
            let [ia, ib] = self.def.movers.map(|index| movers[index].part.inertia.inverse_moment);
            let impulse = (1.0 / (ia + ib)) * correction;
            movers[first].pose.angle += ia * impulse;
            movers[second].pose.angle -= ib * impulse;
        }

        let [(a, ra), (b, rb)] = self.ends(movers);
        let gap = ((movers[second].pose.center + rb) - movers[first].pose.center) - ra;
        // Box2D groups these products otherwise than in `prepare`.
        let (mass, ia, ib) = (a.inverse_mass + b.inverse_mass, a.inverse_moment, b.inverse_moment);
        let xx = (mass + (ia * ra.y) * ra.y) + (ib * rb.y) * rb.y;
        let yy = (mass + (ia * ra.x) * ra.x) + (ib * rb.x) * rb.x;
        let xy = -((ia * ra.x) * ra.y + (ib * rb.x) * rb.y);
        let impulse = solve2([xx, yy, xy], 1.0 / (xx * yy - xy * xy), gap);
        movers[first].pose.shift(a, ra, impulse);
        movers[second].pose.shift(b, rb, -impulse);
        within_limit && gap.length() <= SLOP
    }
}
