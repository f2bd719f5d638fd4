//! Gymnasium's MuJoCo tasks.
//!
//! The physics is the library that the user's `mujoco` package has loaded. The Python side of the
//! family passes the addresses of its functions, and measures where the arrays of a model and its
//! data lie, so nothing here links to MuJoCo or declares `mjModel` or `mjData`.
//!
//! The tasks are chaotic, so whatever reaches the physics or an observation keeps gymnasium's
//! order of operations and precision.

mod clock;
mod env;
mod infos;
mod library;
mod numpy;
mod physics;
mod settings;
mod stored;
mod tasks;

pub use library::take_warnings;
use paceline_core::Engine;

pub const ENGINES: &[Engine] = &[Engine::of::<env::MujocoEnv>("mujoco")];
