//! Gymnasium's LunarLander and BipedalWalker.
//!
//! One differently rounded bit grows into another episode. The envs therefore keep gymnasium's
//! order of operations in `f64`, and [`physics`] keeps Box2D's in `f32`.

mod env;
mod history;
mod lander;
mod physics;
mod terrain;
#[cfg(test)]
mod tests;
mod walker;

use env::TaskEnv;
use paceline_core::Engine;

pub const ENGINES: &[Engine] = &[
    Engine::of::<TaskEnv<lander::Lander>>("lunar_lander"),
    Engine::of::<TaskEnv<walker::Walker>>("bipedal_walker"),
];

/// Steps in a second.
const FPS: f64 = 50.0;
/// Pixels in a metre.
const SCALE: f64 = 30.0;
/// The size of the picture, in metres.
const VIEW_WIDTH: f64 = 600.0 / SCALE;
const VIEW_HEIGHT: f64 = 400.0 / SCALE;
