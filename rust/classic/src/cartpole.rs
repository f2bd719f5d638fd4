//! A pole hinged on a cart that is pushed left or right.

use paceline_core::random::Pcg64;
use paceline_core::{Action, ActionSpace, MAX_TOGETHER, Transition};

use crate::control::{Group, System, advance_each, parameters};
use crate::numbers::{index, pow2, sin_cos};
use crate::trigonometry::{Lanes, sin_cos_all};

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

impl CartPole {
    /// The accelerations of the cart and of the pole.
    #[inline(always)]
    fn rates(
        &self,
        spin: f64,
        sin: f64,
        cos: f64,
        action: f64,
        square: impl Fn(f64) -> f64,
    ) -> (f64, f64) {
        let force = (2.0 * action - 1.0) * self.force_mag;
        let push = (force + self.polemass_length * square(spin) * sin) / self.total_mass;
        let inertia = self.length * (4.0 / 3.0 - self.masspole * square(cos) / self.total_mass);
        let spin_rate = (self.gravity * sin - cos * push) / inertia;
        (push - self.polemass_length * spin_rate * cos / self.total_mass, spin_rate)
    }

    #[inline(always)]
    fn integrate(&self, state: &mut [f64; 4], (speed_rate, spin_rate): (f64, f64)) -> (f64, bool) {
        let [x, speed, angle, spin] = *state;
        let (new_speed, new_spin) = (speed + self.tau * speed_rate, spin + self.tau * spin_rate);
        let explicit = self.kinematics_integrator == 0.0;
        let (speed, spin) = if explicit { (speed, spin) } else { (new_speed, new_spin) };
        let (x, angle) = (x + self.tau * speed, angle + self.tau * spin);
        *state = [x, new_speed, angle, new_spin];
        let fallen = (x.abs() > self.x_threshold) | (angle.abs() > self.theta_threshold_radians);
        let rewards = if self._sutton_barto_reward != 0.0 { [0.0, -1.0] } else { [1.0; 2] };
        (rewards[usize::from(fallen)], fallen)
    }

    /// With an array for each quantity, the costly part compiles to vector instructions.
    #[inline(always)]
    fn advance_lanes(&self, envs: &mut Group<'_, '_, Self>, results: &mut [Transition]) {
        let [mut angles, mut spins, mut actions]: [Lanes; 3] = [[0.0; MAX_TOGETHER]; 3];
        for (lane, (env, action)) in (0..MAX_TOGETHER).zip(&*envs) {
            [_, _, angles[lane], spins[lane]] = env.state;
            actions[lane] = index(*action);
        }
        let (sines, cosines) = sin_cos_all(&angles, envs.len());
        let [mut speed_rates, mut spin_rates]: [Lanes; 2] = [[0.0; MAX_TOGETHER]; 2];
        for lane in 0..MAX_TOGETHER {
            (speed_rates[lane], spin_rates[lane]) =
                self.rates(spins[lane], sines[lane], cosines[lane], actions[lane], |x| x * x);
        }
        let rates = speed_rates.iter().zip(&spin_rates);
        for (((env, _), result), (&speed, &spin)) in envs.iter_mut().zip(results).zip(rates) {
            let (reward, fallen) = self.integrate(&mut env.state, (speed, spin));
            *result = Transition::new(reward, fallen, false);
        }
    }
}

impl System for CartPole {
    type State = [f64; 4];
    type Observation = [f32; 4];
    type Prepared = (f64, f64);

    const ACTIONS: ActionSpace = ActionSpace::Discrete(2);
    const BOUNDS: [f64; 2] = [-0.05, 0.05];
    const STEP_NANOS: u64 = 25;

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
        self.integrate(state, self.rates(state[3], sin, cos, index(action), |x| x * x))
    }

    /// Before gymnasium 1.0, the squares were Python's `x ** 2`.
    fn advance_older(
        &self,
        state: &mut [f64; 4],
        (sin, cos): (f64, f64),
        action: Action<'_>,
        _: &mut Pcg64,
    ) -> (f64, bool) {
        self.integrate(state, self.rates(state[3], sin, cos, index(action), pow2))
    }

    #[inline(always)]
    fn advance_together(&self, envs: &mut Group<'_, '_, Self>, results: &mut [Transition]) {
        if envs.len() < MAX_TOGETHER / 4 {
            return advance_each(envs, results);
        }
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            fn with_avx2(own: &CartPole, envs: &mut Group<CartPole>, results: &mut [Transition]) {
                own.advance_lanes(envs, results);
            }
            // SAFETY: the processor has AVX2.
            return unsafe { with_avx2(self, envs, results) };
        }
        self.advance_lanes(envs, results);
    }

    #[inline]
    fn observe(state: &[f64; 4]) -> [f32; 4] {
        state.map(|number| number as f32)
    }
}
