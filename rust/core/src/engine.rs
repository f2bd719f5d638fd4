//! How an [`Env`] implementation is found by name.

use crate::thread_pool::Interrupt;
use crate::{DynPool, Env, Error, NativePool, Options, Result};

/// Takes the configs in JSON, and the arguments of [`NativePool::new`].
type Build = fn(&[String], &[usize], Options, Interrupt<'_>) -> Result<Box<dyn DynPool>>;

/// One line of a family's registry.
pub struct Engine {
    pub name: &'static str,
    pub build: Build,
}

impl Engine {
    pub const fn of<E: Env>(name: &'static str) -> Self {
        Self { name, build: build::<E> }
    }
}

pub(crate) fn parse_config<E: Env>(json: &str) -> Result<E::Config> {
    serde_json::from_str(json).map_err(|error| Error::Invalid(format!("bad env option: {error}")))
}

fn build<E: Env>(
    configs: &[String],
    choices: &[usize],
    options: Options,
    interrupt: Interrupt<'_>,
) -> Result<Box<dyn DynPool>> {
    let configs = configs.iter().map(|config| parse_config::<E>(config)).collect::<Result<_>>()?;
    Ok(Box::new(NativePool::<E>::new(configs, choices, options, interrupt)?))
}
