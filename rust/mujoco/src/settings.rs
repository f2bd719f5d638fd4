//! The numbers that a program can change in a running env.

use paceline_core::{Error, Result};

/// Declares the settings. The Python side knows each by the name of its field.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        #[derive(Clone, Default)]
        pub struct Settings {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Settings {
            const NAMES: &[&str] = &[$(stringify!($name)),*];

            pub fn field(&mut self, name: &str) -> Option<&mut [f64]> {
                match name {
                    $(stringify!($name) => Some(self.$name.numbers()),)*
                    _ => None,
                }
            }
        }
    };
}

settings! {
    frame_skip: f64,
    /// Infinite if there is no limit.
    max_episode_steps: f64,
    init_qpos: Vec<f64>,
    init_qvel: Vec<f64>,
    reset_noise_scale: f64,
    forward_reward_weight: f64,
    /// The weight, and 1 if its product with a `float32` is a `float32`.
    ctrl_cost_weight: [f64; 2],
    contact_cost_weight: f64,
    contact_cost_range: [f64; 2],
    contact_force_range: [f64; 2],
    /// The reward, and 1 if it is an integer.
    healthy_reward: [f64; 2],
    terminate_when_unhealthy: f64,
    healthy_z_range: [f64; 2],
    healthy_angle_range: [f64; 2],
    healthy_state_range: [f64; 2],
    reward_dist_weight: f64,
    reward_near_weight: f64,
    /// The id of the body whose speed counts.
    main_body: f64,
}

impl Settings {
    /// A step cannot be interrupted, so it has to end.
    pub const MAX_FRAME_SKIP: f64 = 1e6;

    /// The settings in a snapshot, in order. As in every family, the time limit is not one.
    pub fn stored() -> impl Iterator<Item = &'static str> {
        Self::NAMES.iter().copied().filter(|&name| name != "max_episode_steps")
    }

    pub fn set(&mut self, name: &str, value: &[f64]) -> Result<()> {
        match self.field(name) {
            Some(field) if field.len() == value.len() => field.copy_from_slice(value),
            _ => return Err(Error::Invalid(format!("this env has no setting {name} = {value:?}"))),
        }
        Ok(())
    }
}

trait Numbers {
    fn numbers(&mut self) -> &mut [f64];
}

impl Numbers for f64 {
    fn numbers(&mut self) -> &mut [f64] {
        std::slice::from_mut(self)
    }
}

impl Numbers for [f64] {
    fn numbers(&mut self) -> &mut [f64] {
        self
    }
}
