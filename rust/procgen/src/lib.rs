//! The official Procgen engine behind the Env trait.
//!
//! The engine ends the process on anything that it dislikes, so options are checked in `config`
//! and stored states in `state` before `libenv` passes them on.

mod config;
mod env;
mod huge_pages;
mod libenv;
mod state;

use paceline_core::Engine;

pub const ENGINES: &[Engine] = &[Engine::of::<env::Procgen>("procgen")];
