//! Gymnasium's classic control envs.
//!
//! These systems are unstable or chaotic, so one differently rounded bit grows into another
//! episode. Each formula therefore keeps the reference's order of operations and precision.

mod acrobot;
mod cartpole;
mod control;
mod mountain_car;
mod numbers;
mod pendulum;
mod trigonometry;

pub use acrobot::NUMPY_COS_SIN;
use control::Control;
use paceline_core::Engine;

pub const ENGINES: &[Engine] = &[
    Engine::of::<Control<acrobot::Acrobot>>("acrobot"),
    Engine::of::<Control<cartpole::CartPole>>("cartpole"),
    Engine::of::<Control<mountain_car::Continuous>>("mountain_car_continuous"),
    Engine::of::<Control<mountain_car::Discrete>>("mountain_car"),
    Engine::of::<Control<pendulum::Pendulum>>("pendulum"),
];
