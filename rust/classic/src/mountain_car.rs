//! A car in a valley, too weak to drive straight up the hill.

use paceline_core::random::Pcg64;
use paceline_core::{Action, ActionSpace};

use crate::control::{System, parameters};
use crate::numbers::{Precision, Scalar, clip, index, pow2};

const START: [f64; 2] = [-0.6, -0.4];

parameters!(Discrete {
    min_position,
    max_position,
    max_speed,
    goal_position,
    goal_velocity,
    force,
    gravity,
});

impl System for Discrete {
    type State = [f64; 2];
    type Observation = [f32; 2];
    type Prepared = f64;

    const ACTIONS: ActionSpace = ActionSpace::Discrete(3);
    const BOUNDS: [f64; 2] = START;
    const STEP_NANOS: u64 = 35;

    fn start([low, high]: [f64; 2], rng: &mut Pcg64) -> [f64; 2] {
        [rng.uniform(low, high), 0.0]
    }

    #[inline]
    fn prepare(state: &[f64; 2]) -> f64 {
        (3.0 * state[0]).cos()
    }

    #[inline(always)]
    fn advance(
        &self,
        state: &mut [f64; 2],
        slope: f64,
        action: Action<'_>,
        _: &mut Pcg64,
    ) -> (f64, bool) {
        let [x, speed] = *state;
        let pull = (index(action) - 1.0) * self.force - slope * self.gravity;
        let speed = clip(speed + pull, -self.max_speed, self.max_speed);
        let x = clip(x + speed, self.min_position, self.max_position);
        let speed = if x == self.min_position && speed < 0.0 { 0.0 } else { speed };
        *state = [x, speed];
        (-1.0, x >= self.goal_position && speed >= self.goal_velocity)
    }

    #[inline]
    fn observe(state: &[f64; 2]) -> [f32; 2] {
        state.map(|number| number as f32)
    }
}

parameters!(Continuous {
    min_action,
    max_action,
    min_position,
    max_position,
    max_speed,
    goal_position,
    goal_velocity,
    power,
});

/// The position and the speed.
#[inline]
fn scalars(&[x, speed, stepped]: &[f64; 3]) -> [Scalar; 2] {
    let precision = if stepped == 0.0 { Precision::Double } else { Precision::Single };
    [Scalar(x, precision), Scalar(speed, precision)]
}

impl System for Continuous {
    type State = [f64; 3];
    type Observation = [f32; 2];
    type Prepared = f64;

    /// The reference's state is `float64` after a reset, and `float32` after a step.
    const EXTRAS: &[&str] = &["_stepped"];
    const ACTIONS: ActionSpace = ActionSpace::Continuous(1);
    const BOUNDS: [f64; 2] = START;
    const STEP_NANOS: u64 = 50;

    fn start([low, high]: [f64; 2], rng: &mut Pcg64) -> [f64; 3] {
        [rng.uniform(low, high), 0.0, 0.0]
    }

    #[inline]
    fn prepare(state: &[f64; 3]) -> f64 {
        (Scalar::python(3.0) * scalars(state)[0]).0.cos()
    }

    #[inline(always)]
    fn advance(
        &self,
        state: &mut [f64; 3],
        slope: f64,
        action: Action<'_>,
        _: &mut Pcg64,
    ) -> (f64, bool) {
        let [x, speed] = scalars(state);
        let throttle = Scalar::of(action);
        let thrust =
            throttle.bounded(self.min_action, self.max_action) * Scalar::python(self.power);
        let weight = Scalar::python(0.0025 * slope);
        let mut speed = (speed + (thrust - weight)).bounded(-self.max_speed, self.max_speed);
        let x = (x + speed).bounded(self.min_position, self.max_position);
        if x.0 == x.beside(self.min_position) && speed.0 < 0.0 {
            speed = Scalar::python(0.0);
        }
        let arrived =
            x.0 >= x.beside(self.goal_position) && speed.0 >= speed.beside(self.goal_velocity);
        *state = [f64::from(x.0 as f32), f64::from(speed.0 as f32), 1.0];
        (if arrived { 100.0 } else { 0.0 } - pow2(throttle.0) * 0.1, arrived)
    }

    /// Under numpy 1, a `float32` that meets a Python number becomes a `float64`.
    fn advance_older(
        &self,
        state: &mut [f64; 3],
        _: f64,
        action: Action<'_>,
        rng: &mut Pcg64,
    ) -> (f64, bool) {
        state[2] = 0.0;
        self.advance(state, Self::prepare(state), Action::F64(&[Scalar::of(action).0]), rng)
    }

    #[inline]
    fn observe(&[x, speed, _]: &[f64; 3]) -> [f32; 2] {
        [x as f32, speed as f32]
    }
}
