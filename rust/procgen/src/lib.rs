//! The official Procgen engine behind the Env trait.

pub const ENGINES: &[paceline_core::Engine] = &[];
