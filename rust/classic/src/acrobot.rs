//! A double pendulum with a motor at its elbow, after Sutton and Barto's book.

use std::array::from_fn;
use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::sync::OnceLock;

use paceline_core::random::Pcg64;
use paceline_core::{Action, ActionSpace};

use crate::control::{System, parameters};
use crate::numbers::{clip, index, pow2, sin_cos};

const GRAVITY: f64 = 9.8;

type CosSin = Box<dyn Fn(f32) -> [f32; 2] + Send + Sync>;

/// numpy's cosine and sine of a `float32`, which the state is after a reset.
pub static NUMPY_COS_SIN: OnceLock<CosSin> = OnceLock::new();

parameters!(Acrobot {
    dt,
    LINK_LENGTH_1,
    LINK_LENGTH_2,
    LINK_MASS_1,
    LINK_MASS_2,
    LINK_COM_POS_1,
    LINK_COM_POS_2,
    LINK_MOI,
    MAX_VEL_1,
    MAX_VEL_2,
    torque_noise_max,
    book_or_nips,
});

impl Acrobot {
    /// The rate of change of a state. The symbols are the book's.
    fn slope(&self, [angle1, angle2, spin1, spin2]: [f64; 4], torque: f64) -> [f64; 4] {
        let (m1, m2, moment) = (self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_MOI);
        let (l1, c1, c2) = (self.LINK_LENGTH_1, self.LINK_COM_POS_1, self.LINK_COM_POS_2);
        let (sin, cos) = sin_cos(angle2);
        let d1 = m1 * pow2(c1) + m2 * (pow2(l1) + pow2(c2) + 2.0 * l1 * c2 * cos) + moment + moment;
        let d2 = m2 * (pow2(c2) + l1 * c2 * cos) + moment;
        let phi2 = m2 * c2 * GRAVITY * (angle1 + angle2 - FRAC_PI_2).cos();
        let phi1 = -m2 * l1 * c2 * pow2(spin2) * sin - 2.0 * m2 * l1 * c2 * spin2 * spin1 * sin
            + (m1 * c1 + m2 * l1) * GRAVITY * (angle1 - FRAC_PI_2).cos()
            + phi2;
        // The NIPS paper leaves this term out.
        let whirl = if self.book_or_nips == 0.0 { m2 * l1 * c2 * pow2(spin1) * sin } else { 0.0 };
        let inertia = m2 * pow2(c2) + moment - pow2(d2) / d1;
        let rate2 = (torque + d2 / d1 * phi1 - whirl - phi2) / inertia;
        [spin1, spin2, -(d2 * rate2 + phi1) / d1, rate2]
    }
}

/// The same direction, from -π to π.
fn wrap(mut angle: f64) -> f64 {
    // Whole turns are taken off one by one, as in the reference, unless that could take for ever.
    if angle.abs() > 1e4 {
        angle %= TAU;
    }
    while angle.abs() > PI {
        angle -= TAU.copysign(angle);
    }
    angle
}

impl System for Acrobot {
    type State = [f64; 4];
    type Observation = [f32; 6];
    type Prepared = ();

    const ACTIONS: ActionSpace = ActionSpace::Discrete(3);
    const BOUNDS: [f64; 2] = [-0.1, 0.1];
    const STEP_NANOS: u64 = 600;

    fn start([low, high]: [f64; 2], rng: &mut Pcg64) -> [f64; 4] {
        from_fn(|_| f64::from(rng.uniform(low, high) as f32))
    }

    fn prepare(_: &[f64; 4]) {}

    fn advance(
        &self,
        state: &mut [f64; 4],
        (): (),
        action: Action<'_>,
        rng: &mut Pcg64,
    ) -> (f64, bool) {
        let mut torque = index(action) - 1.0;
        if self.torque_noise_max > 0.0 {
            torque += rng.uniform(-self.torque_noise_max, self.torque_noise_max);
        }
        // One step of the classic Runge-Kutta method.
        let ahead = |time: f64, slope: [f64; 4]| from_fn(|i| state[i] + time * slope[i]);
        let k1 = self.slope(*state, torque);
        let k2 = self.slope(ahead(self.dt / 2.0, k1), torque);
        let k3 = self.slope(ahead(self.dt / 2.0, k2), torque);
        let k4 = self.slope(ahead(self.dt, k3), torque);
        let [angle1, angle2, spin1, spin2] =
            ahead(self.dt / 6.0, from_fn(|i| k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]));
        let (angle1, angle2) = (wrap(angle1), wrap(angle2));
        let spin1 = clip(spin1, -self.MAX_VEL_1, self.MAX_VEL_1);
        *state = [angle1, angle2, spin1, clip(spin2, -self.MAX_VEL_2, self.MAX_VEL_2)];
        let risen = -angle1.cos() - (angle2 + angle1).cos() > 1.0;
        (if risen { 0.0 } else { -1.0 }, risen)
    }

    fn observe(state: &[f64; 4]) -> [f32; 6] {
        // After a step, the four numbers all fit a `float32` only at rest, where nothing rounds.
        let is_start = state.iter().all(|&x| f64::from(x as f32) == x);
        let cos_sin = |angle: f64| match NUMPY_COS_SIN.get() {
            Some(numpy) if is_start => numpy(angle as f32),
            _ => [angle.cos() as f32, angle.sin() as f32],
        };
        let ([cos1, sin1], [cos2, sin2]) = (cos_sin(state[0]), cos_sin(state[1]));
        [cos1, sin1, cos2, sin2, state[2] as f32, state[3] as f32]
    }
}
