//! Snapshots that games start from, in place of the env's own reset.

use std::collections::HashMap;
use std::sync::Arc;

use crate::random::Pcg64;
use crate::snapshot::{Header, Reader};
use crate::{Error, Result};

/// Verified snapshots of one kind of env, shared by all envs of that kind.
#[derive(Clone)]
pub(crate) struct StartStates(Arc<[Box<[u8]>]>);

impl StartStates {
    /// Sorts snapshots, which have passed [`open`], by their kind.
    pub fn by_kind<'a>(snapshots: &[&'a [u8]]) -> Result<HashMap<&'a [u8], Self>> {
        let mut kinds = HashMap::<_, Vec<Box<[u8]>>>::new();
        for &snapshot in snapshots {
            kinds.entry(Reader::reopen(snapshot)?.kind()).or_default().push(snapshot.into());
        }
        Ok(kinds.into_iter().map(|(kind, states)| (kind, Self(states.into()))).collect())
    }

    /// Picks one at random, and returns a reader of what follows its header.
    pub fn draw(&self, draws: &mut Pcg64) -> Result<Reader<'_>> {
        let mut input = Reader::reopen(&self.0[draws.integers(0, self.0.len() as u32) as usize])?;
        Header::read_start(&mut input)?;
        Ok(input)
    }
}

/// As [`Reader::open`], but it also refuses a snapshot that no episode can start from.
pub(crate) fn open(snapshot: &[u8]) -> Result<Reader<'_>> {
    let input = Reader::open(snapshot)?;
    Header::read_start(&mut input.clone())?;
    Ok(input)
}

/// Says which of the caller's start states an error is about.
pub(crate) fn about(index: usize, error: Error) -> Error {
    match error {
        Error::OutOfMemory(_) => error,
        _ => Error::Invalid(format!("state {index}: {error}")),
    }
}
