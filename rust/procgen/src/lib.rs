//! Procgen's 16 games, equal to the official engine 0.10.7 in state, rewards and pixels.
//!
//! `world` holds what the games share, `game` the hooks that each file of `games` fills in, and
//! `draw` turns a state into a frame. `play` joins them into one game that runs level after level,
//! and `env` gives that gymnasium's episodes. `official` loads the official library for the two
//! things that only it can do: generated images, and the smoothed large picture.

mod config;
mod draw;
mod env;
mod game;
mod games;
mod images;
mod official;
mod play;
mod seeds;
mod state;
#[cfg(test)]
mod tests;
mod world;

pub use images::CATALOGUE;
use paceline_core::Engine;

pub const ENGINES: &[Engine] = &[Engine::of::<env::Procgen>("procgen")];
