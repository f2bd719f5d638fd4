//! The rules of the tasks: how an episode starts, what is observed, and what a step earns.

mod observations;
mod rewards;
mod starts;

use serde::Deserialize;

use crate::numpy::StandardNormal;
use crate::physics::{Array, Physics};

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub enum Robot {
    Ant,
    HalfCheetah,
    Hopper,
    Humanoid,
    HumanoidStandup,
    InvertedDoublePendulum,
    InvertedPendulum,
    Pusher,
    Reacher,
    Swimmer,
    Walker2d,
}

/// What stays fixed in an env's life.
#[derive(Deserialize)]
pub struct Task {
    pub robot: Robot,
    /// Version 5, and not version 4.
    v5: bool,
    /// Whether the observation leaves out where the robot stands.
    exclude_position: bool,
    include_cinert: bool,
    include_cvel: bool,
    include_qfrc_actuator: bool,
    include_cfrc_ext: bool,
    /// The ids of Reacher's fingertip and target, or of Pusher's fingertip, object and goal.
    bodies: Vec<usize>,
    standard_normal: StandardNormal,
}

fn body_position(physics: &Physics, body: usize) -> [f64; 3] {
    physics.get(Array::Xpos).as_chunks().0[body]
}

impl Task {
    /// The vector to one of [`Self::bodies`] from another.
    fn offset(&self, physics: &Physics, to: usize, from: usize) -> [f64; 3] {
        let [to, from] = [to, from].map(|body| body_position(physics, self.bodies[body]));
        std::array::from_fn(|axis| to[axis] - from[axis])
    }
}
