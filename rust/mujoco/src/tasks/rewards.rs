use paceline_core::{Action, Result};

use super::{Robot, Task, body_position};
use crate::infos::{Infos, Key};
use crate::numpy::{clip, norm, sum, sum_of_squares};
use crate::physics::{Array, Physics};
use crate::settings::Settings;

/// The reward, and whether the episode has terminated.
type Outcome = (f64, bool);

/// A simulated step, as the rewards see it.
struct Step<'a> {
    task: &'a Task,
    physics: &'a Physics,
    settings: &'a Settings,
    action: Action<'a>,
    /// Where the point that has to move forward is now, and its velocity.
    place: [f64; 2],
    velocity: [f64; 2],
    infos: &'a mut Infos,
}

fn strictly_within(value: f64, [low, high]: [f64; 2]) -> bool {
    low < value && value < high
}

impl Task {
    /// Simulates one step, and replaces `infos` with its own.
    pub fn step(
        &self,
        physics: &mut Physics,
        settings: &Settings,
        action: Action<'_>,
        infos: &mut Infos,
    ) -> Result<Outcome> {
        let before = self.tracked_point(physics, settings);
        // Version 4 of Reacher pays for where the fingertip was before the step.
        let early_reach =
            (self.robot == Robot::Reacher && !self.v5).then(|| self.offset(physics, 0, 1));
        let controls = physics.get_mut(Array::Ctrl);
        match action {
            Action::F32(all) => controls.iter_mut().zip(all).for_each(|(c, &a)| *c = a.into()),
            Action::F64(all) => controls.copy_from_slice(all),
            Action::Discrete(_) => unreachable!("the action space is continuous"),
        }
        physics.step(settings.frame_skip as usize)?;

        let place = self.tracked_point(physics, settings);
        let seconds = physics.get(Array::Timestep)[0] * settings.frame_skip;
        let velocity = [0, 1].map(|axis| (place[axis] - before[axis]) / seconds);
        *infos = self.position_infos(physics, settings);
        let mut step = Step { task: self, physics, settings, action, place, velocity, infos };
        Ok(match self.robot {
            Robot::Ant => step.ant(),
            Robot::HalfCheetah | Robot::Swimmer => step.runner(),
            Robot::Hopper | Robot::Walker2d => step.walker(),
            Robot::Humanoid => step.humanoid(),
            Robot::HumanoidStandup => step.humanoid_standup(),
            Robot::InvertedDoublePendulum => step.double_pendulum(),
            Robot::InvertedPendulum => step.pendulum(),
            Robot::Pusher => step.pusher(),
            Robot::Reacher => {
                step.reacher(early_reach.unwrap_or_else(|| self.offset(physics, 0, 1)))
            }
        })
    }

    /// The point whose speed is rewarded.
    fn tracked_point(&self, physics: &Physics, settings: &Settings) -> [f64; 2] {
        let qpos = physics.get(Array::Qpos);
        match self.robot {
            Robot::Ant => {
                let [x, y, _] = body_position(physics, settings.main_body as usize);
                [x, y]
            }
            Robot::HalfCheetah | Robot::Hopper | Robot::Walker2d => [qpos[0], 0.0],
            Robot::Swimmer => [qpos[0], qpos[1]],
            Robot::Humanoid => {
                let masses = physics.get(Array::BodyMass);
                let centres = physics.get(Array::Xipos).as_chunks::<3>().0;
                let moment =
                    |axis: usize| masses.iter().zip(centres).map(move |(m, c)| m * c[axis]);
                [0, 1].map(|axis| moment(axis).sum::<f64>() / sum(masses, |mass| mass))
            }
            _ => [0.0; 2],
        }
    }
}

impl Step<'_> {
    /// The cost of the action, reported as `reward_ctrl`. numpy computes it in the action's dtype.
    fn action_cost(&mut self) -> f64 {
        let [weight, keeps_float32] = self.settings.ctrl_cost_weight;
        let (cost, is_float32) = match self.action {
            Action::F32(all) if keeps_float32 != 0.0 => {
                (f64::from(weight as f32 * sum(all, |x| x * x)), true)
            }
            Action::F32(all) => (weight * f64::from(sum(all, |x| x * x)), false),
            Action::F64(all) => (weight * sum_of_squares(all), false),
            Action::Discrete(_) => unreachable!("the action space is continuous"),
        };
        self.infos.put_typed(Key::RewardCtrl, -cost, is_float32);
        cost
    }

    /// The humanoids' costs of control and of contact, which they take from the simulation.
    fn humanoid_costs(&self) -> (f64, f64) {
        let Settings { ctrl_cost_weight, contact_cost_weight, contact_cost_range, .. } =
            *self.settings;
        let contact = contact_cost_weight * sum_of_squares(self.physics.get(Array::CfrcExt));
        let control = ctrl_cost_weight[0] * sum_of_squares(self.physics.get(Array::Ctrl));
        (control, clip(contact, contact_cost_range))
    }

    fn forward_reward(&mut self) -> f64 {
        let reward = self.settings.forward_reward_weight * self.velocity[0];
        self.infos.put(Key::XVelocity, self.velocity[0]);
        if matches!(self.task.robot, Robot::Ant | Robot::Humanoid | Robot::Swimmer) {
            self.infos.put(Key::YVelocity, self.velocity[1]);
            if !self.task.v5 {
                self.infos.put_place(self.place).put(Key::ForwardReward, reward);
            }
        } else {
            self.infos.put(Key::XPosition, self.place[0]);
        }
        let key = match self.task.robot {
            Robot::HalfCheetah if !self.task.v5 => Key::RewardRun,
            Robot::Humanoid if !self.task.v5 => Key::RewardLinvel,
            Robot::Swimmer if !self.task.v5 => Key::RewardFwd,
            _ => Key::RewardForward,
        };
        self.infos.put(key, reward);
        reward
    }

    /// The reward for being healthy, reported as `key`, and whether the episode terminates.
    fn survival(&mut self, healthy: bool, key: Key) -> Outcome {
        let terminates = self.settings.terminate_when_unhealthy != 0.0;
        let [reward, is_integer] = self.settings.healthy_reward;
        // Version 4 pays for the step that ends the episode too.
        let reward = reward * f64::from(healthy || (terminates && !self.task.v5));
        self.infos.put_typed(key, reward, self.task.v5 && is_integer != 0.0);
        (reward, terminates && !healthy)
    }

    fn state(&self) -> impl Iterator<Item = f64> {
        self.physics.get(Array::Qpos).iter().chain(self.physics.get(Array::Qvel)).copied()
    }

    fn ant(&mut self) -> Outcome {
        let Settings { healthy_z_range: [low, high], contact_force_range, .. } = *self.settings;
        let healthy = self.state().all(f64::is_finite)
            && self.state().nth(2).is_some_and(|z| low <= z && z <= high);
        let (alive, terminated) = self.survival(healthy, Key::RewardSurvive);
        let mut costs = self.action_cost();
        if self.task.v5 || self.task.include_cfrc_ext {
            let forces = self.physics.get(Array::CfrcExt);
            let squares = sum(forces, |force| clip(force, contact_force_range).powi(2));
            let contact = self.settings.contact_cost_weight * squares;
            // Version 4 reports this cost in place of the action's.
            let key = if self.task.v5 { Key::RewardContact } else { Key::RewardCtrl };
            self.infos.put(key, -contact);
            costs += contact;
        }
        (self.forward_reward() + alive - costs, terminated)
    }

    /// HalfCheetah and Swimmer.
    fn runner(&mut self) -> Outcome {
        (self.forward_reward() - self.action_cost(), false)
    }

    /// Hopper and Walker2d.
    fn walker(&mut self) -> Outcome {
        let (settings, qpos) = (self.settings, self.physics.get(Array::Qpos));
        let mut healthy = strictly_within(qpos[1], settings.healthy_z_range)
            && strictly_within(qpos[2], settings.healthy_angle_range);
        if self.task.robot == Robot::Hopper {
            healthy &=
                self.state().skip(2).all(|x| strictly_within(x, settings.healthy_state_range));
        }
        let (alive, terminated) = self.survival(healthy, Key::RewardSurvive);
        let reward = self.forward_reward() + alive - self.action_cost();
        if !self.task.v5 {
            self.infos.keep_only(&[Key::XPosition, Key::XVelocity]);
        }
        (reward, terminated)
    }

    fn humanoid(&mut self) -> Outcome {
        let healthy =
            strictly_within(self.physics.get(Array::Qpos)[2], self.settings.healthy_z_range);
        let key = if self.task.v5 { Key::RewardSurvive } else { Key::RewardAlive };
        let (alive, terminated) = self.survival(healthy, key);
        let (control, contact) = self.humanoid_costs();
        let costs = if self.task.v5 {
            self.infos.put(Key::RewardCtrl, -control).put(Key::RewardContact, -contact);
            control + contact
        } else {
            self.infos.put(Key::RewardQuadctrl, -control);
            control
        };
        (self.forward_reward() + alive - costs, terminated)
    }

    fn humanoid_standup(&mut self) -> Outcome {
        let height = self.physics.get(Array::Qpos)[2] / self.physics.get(Array::Timestep)[0];
        let (control, impact) = self.humanoid_costs();
        self.infos.put(Key::RewardLinup, height);
        self.infos.put(Key::RewardQuadctrl, -control).put(Key::RewardImpact, -impact);
        (height - control - impact + 1.0, false)
    }

    fn double_pendulum(&mut self) -> Outcome {
        let (tip, qvel) = (self.physics.get(Array::SiteXpos), self.physics.get(Array::Qvel));
        let fallen = tip[2] <= 1.0;
        let distance = 0.01 * tip[0].powi(2) + (tip[2] - 2.0).powi(2);
        let speed = 1e-3 * qvel[1].powi(2) + 5e-3 * qvel[2].powi(2);
        let (alive, terminated) = self.survival(!fallen, Key::RewardSurvive);
        self.infos.put(Key::DistancePenalty, -distance).put(Key::VelocityPenalty, -speed);
        if !self.task.v5 {
            self.infos.keep_only(&[]);
        }
        (alive - distance - speed, terminated)
    }

    fn pendulum(&mut self) -> Outcome {
        let upright = self.state().all(f64::is_finite)
            && self.state().nth(1).is_some_and(|angle| angle.abs() <= 0.2);
        let outcome = self.survival(upright, Key::RewardSurvive);
        if !self.task.v5 {
            self.infos.keep_only(&[]);
        }
        outcome
    }

    fn pusher(&mut self) -> Outcome {
        let near = -norm(&self.task.offset(self.physics, 1, 0)) * self.settings.reward_near_weight;
        let (reward, _) = self.reacher(self.task.offset(self.physics, 1, 2));
        self.infos.put(Key::RewardNear, near);
        (reward + near, false)
    }

    /// `gap` is the vector that the arm has to close.
    fn reacher(&mut self, gap: [f64; 3]) -> Outcome {
        let distance = -norm(&gap) * self.settings.reward_dist_weight;
        self.infos.put(Key::RewardDist, distance);
        (distance - self.action_cost(), false)
    }
}
