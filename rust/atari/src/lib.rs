//! An Atari 2600 that behaves as ale-py 0.12.1 emulates it, with ALE's episodes and scoring and
//! the preprocessing pipelines that people train with. Where ALE and the hardware disagree, ALE
//! wins.
//!
//! From the inside out: [`console`] runs frames, [`games`] makes episodes of them, [`video`] turns
//! frames into images, and [`pipeline`] puts the three behind the `Env` trait. [`chain`] does
//! the same for any order of known wrappers.

mod ale_py_format;
mod chain;
mod console;
mod games;
mod mt19937;
mod pipeline;
mod video;

use paceline_core::Engine;

pub use games::{CARTRIDGES_JSON, StateSummary};
pub use pipeline::interface::{Ale, ScreenKind};
pub use video::image;

pub const ENGINES: &[Engine] = &[
    Engine::of::<pipeline::AtariEnv>("atari"),
    Engine::of::<pipeline::envpool::EnvPoolEnv>("atari_envpool"),
    Engine::of::<chain::ChainEnv>("atari_chain"),
];
