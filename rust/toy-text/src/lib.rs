//! Gymnasium's toy text envs.
//!
//! Each has the attribute `"state"`, a few whole numbers with which Python hands an env's state
//! over and takes it back.

mod blackjack;
mod table;

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader};
use paceline_core::{Action, Engine, Error, Result};

pub const ENGINES: &[Engine] =
    &[Engine::of::<blackjack::Blackjack>("blackjack"), Engine::of::<table::TableEnv>("table")];

#[inline]
fn index(action: Action<'_>) -> u32 {
    let Action::Discrete(index) = action else { unreachable!("the pool checks actions") };
    index
}

fn only_state(name: &str) -> Result<()> {
    match name {
        "state" => Ok(()),
        _ => Err(Error::NoAttribute(format!("this env has no attribute {name:?}"))),
    }
}

fn load_generator(own: &mut Pcg64, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
    let saved = input.get()?;
    if generators == Generators::Restore {
        *own = saved;
    }
    Ok(())
}
