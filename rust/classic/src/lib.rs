//! Gymnasium's classic control envs.

pub const ENGINES: &[paceline_core::Engine] = &[];
