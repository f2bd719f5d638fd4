//! Array kernels for the vector wrappers. Batches are C-contiguous, with one row per env.

mod image;
mod normalize;
mod split;
mod stack;

pub use image::{ImageLayout, Resizer};
pub use normalize::{moments, normalize};
pub use stack::{Fill, Move, Stacks};
