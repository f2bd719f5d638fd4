//! The fields that come first in the body of every snapshot, whichever backend took it.

use super::{CHECKSUM_BYTES, Reader, Writer};
use crate::lifecycle::{Lifecycle, Phase};
use crate::random::Pcg64;
use crate::{Autoreset, Error, Result};

pub struct Header {
    pub lifecycle: Lifecycle,
    /// The latest result still awaits a `recv`.
    pub undelivered: bool,
    /// The generator that picks start states.
    pub draws: Pcg64,
}

impl Header {
    pub fn write(out: &mut Writer, lifecycle: &Lifecycle, undelivered: bool, draws: Pcg64) {
        lifecycle.save(out);
        out.put(undelivered).put(draws);
    }

    /// Reads a header for an env that has the autoreset mode and other options of `own`.
    pub fn read(input: &mut Reader<'_>, own: &Lifecycle) -> Result<Self> {
        let mut lifecycle = own.clone();
        lifecycle.load(input)?;
        let (undelivered, draws) = (input.get()?, input.get()?);
        // The other modes deliver the final observation first, and this env has moved past it.
        if undelivered && lifecycle.report().has_final && own.mode() != Autoreset::SameStep {
            return Err(Error::Invalid(
                "the snapshot holds an undelivered same-step autoreset, which only a pool with \
                 autoreset_mode=\"SameStep\" can deliver; take it after recv() instead"
                    .into(),
            ));
        }
        Ok(Self { lifecycle, undelivered, draws })
    }

    /// Skips the header of a start state, and refuses one whose episode had ended.
    pub fn read_start(input: &mut Reader<'_>) -> Result<()> {
        if Self::read_any(input)?.lifecycle.phase() == Phase::Ended {
            let text = "its episode had ended, so nothing can start from it";
            return Err(Error::Invalid(text.into()));
        }
        Ok(())
    }

    /// Reads a header that was written under any autoreset mode.
    fn read_any(input: &mut Reader<'_>) -> Result<Self> {
        Self::read(input, &Lifecycle::new(Autoreset::SameStep, None, true))
    }
}

/// The part of a header that a pool made of other pools keeps track of itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags {
    /// The episode is over and its reset is still to come.
    pub ended: bool,
    /// That reset may go on with the same game, as after a lost life.
    pub game_open: bool,
    pub undelivered: bool,
}

impl Flags {
    pub fn read(snapshot: &[u8]) -> Result<Self> {
        let [ended, game_open, undelivered] = Self::offsets(snapshot)?.map(|at| snapshot[at] != 0);
        Ok(Self { ended, game_open, undelivered })
    }

    /// A copy of `snapshot` that has these flags.
    pub fn write(self, snapshot: &[u8]) -> Result<Vec<u8>> {
        let offsets = Self::offsets(snapshot)?;
        let mut content = snapshot[..snapshot.len() - CHECKSUM_BYTES].to_vec();
        for (at, flag) in offsets.into_iter().zip([self.ended, self.game_open, self.undelivered]) {
            content[at] = flag.into();
        }
        Ok(Writer(content).finish())
    }

    /// [`Lifecycle::save`] begins with two of the flags, and the third follows it.
    fn offsets(snapshot: &[u8]) -> Result<[usize; 3]> {
        let mut input = Reader::open(snapshot)?;
        let position = |input: &Reader<'_>| snapshot.len() - CHECKSUM_BYTES - input.rest.len();
        let start = position(&input);
        Header::read_any(&mut input.clone())?;
        Lifecycle::new(Autoreset::SameStep, None, false).load(&mut input)?;
        Ok([start, start + 1, position(&input)])
    }
}
