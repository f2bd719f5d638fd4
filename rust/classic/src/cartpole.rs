//! A pole hinged on a cart that is pushed left or right.

use paceline_core::random::Pcg64;
use paceline_core::{Action, ActionSpace};

use crate::control::{System, parameters};
use crate::numbers::{index, sin_cos};

parameters!(CartPole {
    gravity,
    masscart,
    masspole,
    total_mass,
    length,
    polemass_length,
    force_mag,
    tau,
    kinematics_integrator,
    theta_threshold_radians,
    x_threshold,
    _sutton_barto_reward,
});

impl System for CartPole {
    type State = [f64; 4];
    type Observation = [f32; 4];
    type Prepared = (f64, f64);

    const ACTIONS: ActionSpace = ActionSpace::Discrete(2);
    const BOUNDS: [f64; 2] = [-0.05, 0.05];
    const STEP_NANOS: u64 = 30;

    #[inline]
    fn start([low, high]: [f64; 2], rng: &mut Pcg64) -> [f64; 4] {
        std::array::from_fn(|_| rng.uniform(low, high))
    }

    #[inline]
    fn prepare(state: &[f64; 4]) -> (f64, f64) {
        sin_cos(state[2])
    }

    #[inline(always)]
    fn advance(
        &self,
        state: &mut [f64; 4],
        (sin, cos): (f64, f64),
        action: Action<'_>,
        _: &mut Pcg64,
    ) -> (f64, bool) {
        let [x, speed, angle, spin] = *state;
        let force = (2.0 * index(action) - 1.0) * self.force_mag;
        let push = (force + self.polemass_length * (spin * spin) * sin) / self.total_mass;
        let inertia = self.length * (4.0 / 3.0 - self.masspole * (cos * cos) / self.total_mass);
        let spin_rate = (self.gravity * sin - cos * push) / inertia;
        let speed_rate = push - self.polemass_length * spin_rate * cos / self.total_mass;
        let (new_speed, new_spin) = (speed + self.tau * speed_rate, spin + self.tau * spin_rate);
        let explicit = self.kinematics_integrator == 0.0;
        let (speed, spin) = if explicit { (speed, spin) } else { (new_speed, new_spin) };
        let (x, angle) = (x + self.tau * speed, angle + self.tau * spin);
        *state = [x, new_speed, angle, new_spin];
        let fallen = (x.abs() > self.x_threshold) | (angle.abs() > self.theta_threshold_radians);
        let reward = match (self._sutton_barto_reward != 0.0, fallen) {
            (false, _) => 1.0,
            (true, false) => 0.0,
            (true, true) => -1.0,
        };
        (reward, fallen)
    }

    #[inline]
    fn observe(state: &[f64; 4]) -> [f32; 4] {
        state.map(|number| number as f32)
    }
}
