//! What every env family shares: the [`Env`] trait, the autoreset state machine, frame rings,
//! leased output buffers, snapshots and the thread pool. Nothing here knows Python.
//!
//! Data goes one way: `actions -> NativePool -> ThreadPool -> Slot -> Env -> Destination`.

pub mod arena;
mod engine;
mod env;
mod error;
mod layout;
pub mod lease;
pub mod lifecycle;
pub mod memory;
mod native_pool;
pub mod output;
pub mod pending;
pub mod random;
pub mod ring;
mod slot;
pub mod snapshot;
mod start_states;
mod sync;
pub mod thread_pool;

pub use engine::Engine;
pub use env::{Action, ActionSpace, Env, MAX_TOGETHER, Spec, Stack, Value};
pub use error::{Error, Result};
pub use layout::{Column, Dtype, Layout, Number};
pub use lifecycle::{Autoreset, Transition};
pub use native_pool::{Actions, DynPool, NativePool, Options, ResetRequest};
pub use output::InfoRow;
pub use random::Seed;
pub use slot::DynSlot;
