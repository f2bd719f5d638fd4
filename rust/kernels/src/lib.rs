//! Array kernels for the wrappers and for Ray's wire. Batches are C-contiguous, with one row per env.

mod image;
mod normalize;
mod split;
mod stack;
mod wire;

pub use image::{ImageLayout, Resizer};
pub use normalize::{moments, normalize};
pub use stack::{Fill, Move, Stacks};
pub use wire::Wire;
