//! A pendulum that a weak motor has to swing upright.

use std::f64::consts::{PI, TAU};

use paceline_core::random::Pcg64;
use paceline_core::{Action, ActionSpace};

use crate::control::{System, parameters};
use crate::numbers::{Scalar, clip, pow2};

parameters!(Pendulum { max_speed, max_torque, dt, g, m, l });

impl System for Pendulum {
    type State = [f64; 3];
    type Observation = [f32; 3];
    type Prepared = f64;

    /// The latest torque, which the picture shows. It is NaN before the first step.
    const EXTRAS: &[&str] = &["last_u"];
    const ACTIONS: ActionSpace = ActionSpace::Continuous(1);
    const BOUNDS: [f64; 2] = [PI, 1.0];
    const STEP_NANOS: u64 = 90;

    fn start([angle, spin]: [f64; 2], rng: &mut Pcg64) -> [f64; 3] {
        [rng.uniform(-angle, angle), rng.uniform(-spin, spin), f64::NAN]
    }

    #[inline]
    fn prepare(state: &[f64; 3]) -> f64 {
        state[0].sin()
    }

    #[inline(always)]
    fn advance(
        &self,
        state: &mut [f64; 3],
        sin: f64,
        action: Action<'_>,
        _: &mut Pcg64,
    ) -> (f64, bool) {
        let [angle, spin, _] = *state;
        let mut torque = Scalar::of(action);
        let limit = torque.beside(self.max_torque);
        torque.0 = clip(torque.0, -limit, limit);
        let tilt = (angle + PI).rem_euclid(TAU) - PI;
        let effort = Scalar::python(0.001) * torque.squared();
        let cost = pow2(tilt) + 0.1 * pow2(spin) + effort.0;
        let drive = Scalar::python(3.0 / (self.m * pow2(self.l))) * torque;
        let spin = spin + (3.0 * self.g / (2.0 * self.l) * sin + drive.0) * self.dt;
        let spin = clip(spin, -self.max_speed, self.max_speed);
        *state = [angle + spin * self.dt, spin, torque.0];
        (-cost, false)
    }

    /// Under numpy 1, only the clipping of a `float32` action is done in that type.
    fn advance_older(
        &self,
        state: &mut [f64; 3],
        sin: f64,
        action: Action<'_>,
        rng: &mut Pcg64,
    ) -> (f64, bool) {
        let torque = Scalar::of(action);
        let wide = Self { max_torque: torque.beside(self.max_torque), ..*self };
        wide.advance(state, sin, Action::F64(&[torque.0]), rng)
    }

    #[inline]
    fn observe(&[angle, spin, _]: &[f64; 3]) -> [f32; 3] {
        [angle.cos(), angle.sin(), spin].map(|number| number as f32)
    }
}
