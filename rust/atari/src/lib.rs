//! An Atari 2600 emulator that equals ale-py, with its scoring and preprocessing.

pub const ENGINES: &[paceline_core::Engine] = &[];
