//! Array kernels for the wrappers and for Ray's wire. Batches are C-contiguous, with one row per env.

mod channels;
mod frame_cache;
mod image;
mod normalize;
mod running;
mod split;
mod stack;
mod wire;

pub use channels::{ChannelLayout, shift_channels};
pub use frame_cache::FrameCache;
pub use image::{ImageLayout, Resizer};
pub use normalize::{moments, normalize};
pub use running::{Float, Running};
pub use stack::{Fill, Move, Stacks};
pub use wire::Wire;
