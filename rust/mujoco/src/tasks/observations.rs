use super::{Robot, Task, body_position};
use crate::numpy::clip;
use crate::physics::{Array, Physics};
use crate::settings::Settings;

/// The range of the velocities and forces that some tasks clip.
const CLIPPED: [f64; 2] = [-10.0, 10.0];

/// Python's `items[:count]`, which a short array does not fail.
fn first(items: &[f64], count: usize) -> &[f64] {
    &items[..count.min(items.len())]
}

/// Python's `items[count:]`.
fn after(items: &[f64], count: usize) -> &[f64] {
    &items[count.min(items.len())..]
}

fn clipped(items: &[f64], range: [f64; 2]) -> impl Iterator<Item = f64> {
    items.iter().map(move |&item| clip(item, range))
}

impl Task {
    /// Replaces `out` with the present observation.
    pub fn observe(&self, physics: &Physics, settings: &Settings, out: &mut Vec<f64>) {
        let (qpos, qvel) = (physics.get(Array::Qpos), physics.get(Array::Qvel));
        let pose = |axes: usize| after(qpos, if self.exclude_position { axes } else { 0 });
        // Version 5 leaves out the world body, and the root joint that no actuator drives.
        let trimmed =
            |array, count: usize| after(physics.get(array), if self.v5 { count } else { 0 });
        out.clear();
        match self.robot {
            Robot::Ant => {
                out.extend(pose(2).iter().chain(qvel));
                if self.include_cfrc_ext {
                    out.extend(clipped(trimmed(Array::CfrcExt, 6), settings.contact_force_range));
                }
            }
            Robot::HalfCheetah => out.extend(pose(1).iter().chain(qvel)),
            Robot::Hopper | Robot::Walker2d => {
                out.extend(pose(1));
                out.extend(clipped(qvel, CLIPPED));
            }
            Robot::Humanoid | Robot::HumanoidStandup => {
                out.extend(pose(2).iter().chain(qvel));
                let parts = [
                    (self.include_cinert, trimmed(Array::Cinert, 10)),
                    (self.include_cvel, trimmed(Array::Cvel, 6)),
                    (self.include_qfrc_actuator, trimmed(Array::QfrcActuator, 6)),
                    (self.include_cfrc_ext, trimmed(Array::CfrcExt, 6)),
                ];
                parts.iter().filter(|part| part.0).for_each(|part| out.extend(part.1));
            }
            Robot::InvertedDoublePendulum => {
                out.extend(first(qpos, 1));
                out.extend(after(qpos, 1).iter().map(|angle| angle.sin()));
                out.extend(after(qpos, 1).iter().map(|angle| angle.cos()));
                out.extend(clipped(qvel, CLIPPED));
                let forces = physics.get(Array::QfrcConstraint);
                out.extend(clipped(if self.v5 { first(forces, 1) } else { forces }, CLIPPED));
            }
            Robot::InvertedPendulum => out.extend(qpos.iter().chain(qvel)),
            Robot::Pusher => {
                out.extend(first(qpos, 7).iter().chain(first(qvel, 7)));
                out.extend(self.bodies.iter().flat_map(|&body| body_position(physics, body)));
            }
            Robot::Reacher => {
                out.extend(first(qpos, 2).iter().map(|angle| angle.cos()));
                out.extend(first(qpos, 2).iter().map(|angle| angle.sin()));
                out.extend(after(qpos, 2).iter().chain(first(qvel, 2)));
                out.extend(first(&self.offset(physics, 0, 1), if self.v5 { 2 } else { 3 }));
            }
            Robot::Swimmer => out.extend(pose(2).iter().chain(qvel)),
        }
    }
}
