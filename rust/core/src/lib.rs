//! What every env family shares: the [`Env`] trait, the autoreset state machine, frame rings,
//! leased output buffers, snapshots and the thread pool. Nothing here knows Python.
//!
//! Data goes one way: `actions -> Batch -> Pool -> Slot -> Env -> Sheet`.

mod batch;
mod engine;
mod env;
mod error;
pub mod lease;
pub mod lifecycle;
pub mod pool;
pub mod random;
pub mod ring;
mod sheet;
mod slot;
pub mod snapshot;
mod sync;

pub use batch::{Actions, Batch, Ending, Options, Output, Vector};
pub use engine::Engine;
pub use env::{
    Action, ActionSpace, Dtype, Env, InfoField, MAX_INFOS, MAX_TOGETHER, Spec, Stack, Value,
};
pub use error::{Error, Result};
pub use lifecycle::{Autoreset, Transition};
pub use random::Seed;
pub use sheet::{Columns, Sheet};
