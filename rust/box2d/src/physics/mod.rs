//! The rigid-body method of Box2D 2.3.0, by Erin Catto, as far as the two envs use it.
//!
//! The ground is static and lies at the origin. The movers are polygons, tied together by revolute
//! joints, and collide with the ground alone. Nothing bounces or is damped.
//!
//! The results equal Box2D's bit for bit. So no formula here may be regrouped, no division may
//! become a multiplication, and where a greatest or least item is chosen, the first wins a tie.

mod contact;
mod continuous;
mod distance;
mod ground;
mod impact;
mod joint;
mod lanes;
mod manifold;
mod math;
mod mover;
mod shape;
mod stored;
#[cfg(test)]
mod tests;
mod velocity;
mod world;

pub use ground::{Fixture, Ground};
pub use joint::{Joint, JointDef};
pub use math::point;
pub use mover::{Mover, Part};
pub use shape::{Polygon, Shape};
pub use velocity::{Island, LANES};
pub use world::World;

/// The length of a step, in seconds.
const STEP: f32 = 0.02;
/// The overlap that is tolerated.
const SLOP: f32 = 0.005;
const ANGULAR_SLOP: f32 = 2.0 / 180.0 * std::f32::consts::PI;
/// Every shape is this much larger than its vertices say.
const SKIN: f32 = 2.0 * SLOP;
const TWO_SKINS: f32 = 2.0 * SKIN;
const VELOCITY_ROUNDS: usize = 180;
const POSITION_ROUNDS: usize = 60;
const MAX_MOVERS: usize = 5;
