use paceline_core::Result;
use paceline_core::random::Pcg64;

use super::{Robot, Task};
use crate::infos::{Infos, Key};
use crate::numpy::norm;
use crate::physics::{Array, Physics};
use crate::settings::Settings;

/// The noise in the first velocities of Reacher's and Pusher's arms.
const ARM_VELOCITY_NOISE: f64 = 0.005;

/// Sets `array` to `initial` plus a draw for each element.
fn perturb(physics: &mut Physics, array: Array, initial: &[f64], mut draw: impl FnMut() -> f64) {
    for (value, initial) in physics.get_mut(array).iter_mut().zip(initial) {
        *value = initial + draw();
    }
}

fn set_last(physics: &mut Physics, array: Array, values: &[f64]) {
    let all = physics.get_mut(array).iter_mut();
    all.rev().zip(values.iter().rev()).for_each(|(old, &new)| *old = new);
}

impl Task {
    /// Starts an episode. Returns where Reacher's target or Pusher's object was put.
    pub fn start(
        &self,
        physics: &mut Physics,
        settings: &Settings,
        rng: &mut Pcg64,
    ) -> Result<[f64; 2]> {
        let Settings { init_qpos, init_qvel, reset_noise_scale: scale, .. } = settings;
        let noise = |rng: &mut Pcg64, scale: f64| rng.uniform(-scale, scale);
        let mut place = [0.0; 2];
        physics.reset_data()?;
        match self.robot {
            Robot::Pusher => {
                while norm(&place) <= 0.17 {
                    place = [rng.uniform(-0.3, 0.0), noise(rng, 0.2)];
                }
                physics.get_mut(Array::Qpos).copy_from_slice(init_qpos);
                set_last(physics, Array::Qpos, &[place[0], place[1], 0.0, 0.0]);
                perturb(physics, Array::Qvel, init_qvel, || noise(rng, ARM_VELOCITY_NOISE));
                set_last(physics, Array::Qvel, &[0.0; 4]);
            }
            Robot::Reacher => {
                perturb(physics, Array::Qpos, init_qpos, || noise(rng, 0.1));
                loop {
                    place = [noise(rng, 0.2), noise(rng, 0.2)];
                    if norm(&place) < 0.2 {
                        break;
                    }
                }
                set_last(physics, Array::Qpos, &place);
                perturb(physics, Array::Qvel, init_qvel, || noise(rng, ARM_VELOCITY_NOISE));
                set_last(physics, Array::Qvel, &[0.0; 2]);
            }
            Robot::Ant | Robot::HalfCheetah | Robot::InvertedDoublePendulum => {
                perturb(physics, Array::Qpos, init_qpos, || noise(rng, *scale));
                perturb(physics, Array::Qvel, init_qvel, || scale * self.standard_normal.draw(rng));
            }
            _ => {
                perturb(physics, Array::Qpos, init_qpos, || noise(rng, *scale));
                perturb(physics, Array::Qvel, init_qvel, || noise(rng, *scale));
            }
        }
        physics.forward()?;
        Ok(place)
    }

    /// The infos of a reset, which steps report too: where the robot is.
    pub fn position_infos(&self, physics: &Physics, settings: &Settings) -> Infos {
        let mut infos = Infos::default();
        if !self.v5 {
            return infos;
        }
        let qpos = physics.get(Array::Qpos);
        let risen = |axis: usize| qpos[axis] - settings.init_qpos[axis];
        match self.robot {
            Robot::Ant | Robot::Humanoid | Robot::Swimmer => infos.put_place([qpos[0], qpos[1]]),
            Robot::HalfCheetah => infos.put(Key::XPosition, qpos[0]),
            Robot::Hopper | Robot::Walker2d => {
                infos.put(Key::XPosition, qpos[0]).put(Key::ZDistanceFromOrigin, risen(1))
            }
            Robot::HumanoidStandup => infos
                .put(Key::XPosition, qpos[0])
                .put(Key::YPosition, qpos[1])
                .put(Key::ZDistanceFromOrigin, risen(2)),
            _ => &mut infos,
        };
        infos.tendons = matches!(self.robot, Robot::Humanoid | Robot::HumanoidStandup);
        infos
    }
}

impl Infos {
    pub(super) fn put_place(&mut self, place: [f64; 2]) -> &mut Self {
        self.put(Key::XPosition, place[0]).put(Key::YPosition, place[1]);
        self.put(Key::DistanceFromOrigin, norm(&place))
    }
}
