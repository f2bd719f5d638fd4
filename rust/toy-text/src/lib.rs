//! Gymnasium's toy text envs.
//!
//! Each has the attribute `"state"`, a few whole numbers with which Python hands an env's state
//! over and takes it back.

mod blackjack;
mod table;

use paceline_core::{Action, Engine, Error};

pub const ENGINES: &[Engine] =
    &[Engine::of::<blackjack::Blackjack>("blackjack"), Engine::of::<table::TableEnv>("table")];

#[inline]
fn index(action: Action<'_>) -> u32 {
    let Action::Discrete(index) = action else { unreachable!("the pool checks actions") };
    index
}

fn only_state(name: &str) -> paceline_core::Result<()> {
    match name {
        "state" => Ok(()),
        _ => Err(Error::NoAttribute(format!("this env has no attribute {name:?}"))),
    }
}
