//! What the crates that know Python share: arrays over leased memory, exceptions, and the guards
//! around a call.

pub mod arrays;
pub mod errors;
pub mod fork;
pub mod guard;
pub mod ufuncs;
