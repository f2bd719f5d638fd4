//! One slot by itself, for a native env that stands in for a Python object.

use std::any::Any;

use super::{Slot, observe};
use crate::lifecycle::{Lifecycle, Phase};
use crate::random::Pcg64;
use crate::snapshot::{Header, Reader, Writer};
use crate::{Action, Env, Error, InfoRow, Result, Spec, Value};

/// The kind of a snapshot that has a header and nothing else.
const HEADER_ONLY: &str = "lifecycle";

/// A slot with its type erased.
pub trait DynSlot {
    fn spec(&self) -> &Spec;

    fn lifecycle(&self) -> &Lifecycle;

    /// The env as its own type.
    fn env(&mut self) -> &mut dyn Any;

    /// See [`Env::generator`].
    fn generator(&mut self) -> Option<&mut Pcg64>;

    /// An attribute of the env, or `"observation"`, which is the whole stack if there is one.
    fn get(&mut self, name: &str) -> Result<Value>;

    /// Sets an attribute of the env, or the frames of its `"stack"`, oldest first.
    fn set(&mut self, name: &str, value: &Value) -> Result<()>;

    /// Says that the env has been given the state of an episode that is this many steps old.
    fn go_on_from(&mut self, steps: u64);

    /// Where the env stands in its pool, with `reward` as the latest. `None` if it needs a reset.
    fn header(&self, reward: Option<f64>) -> Option<Vec<u8>>;

    fn set_header(&mut self, header: &[u8]) -> Result<()>;

    /// The action must have been checked.
    fn step(&mut self, action: Action<'_>) -> Result<()>;

    /// Resets with no seed and no options.
    fn reset(&mut self) -> Result<()>;

    fn observe(&mut self, out: &mut [u8]);

    /// Writes the env's info as [`InfoRow::of_record`] does.
    fn info(&self, record: &mut Vec<u8>);
}

impl<E: Env> DynSlot for Slot<E> {
    fn spec(&self) -> &Spec {
        &self.body.cold.spec
    }

    fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    fn env(&mut self) -> &mut dyn Any {
        &mut self.body.env
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        self.body.env.generator()
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        if name != "observation" {
            return self.body.env.get(name);
        }
        // Words, so that the observation is aligned for any dtype.
        let bytes = self.spec().obs_bytes();
        let mut words = vec![0u64; bytes.div_ceil(8)];
        let observation = &mut bytemuck::cast_slice_mut(&mut words)[..bytes];
        self.observe(observation);
        Ok(observation.to_vec().into())
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match &mut self.body.ring {
            Some(ring) if name == "stack" => ring.set(value.bytes()?),
            _ => self.body.env.check_set(name, value).and_then(|()| self.body.env.set(name, value)),
        }
    }

    fn go_on_from(&mut self, steps: u64) {
        self.body.cold.seeded = true;
        self.lifecycle.go_on_from(steps);
    }

    fn header(&self, reward: Option<f64>) -> Option<Vec<u8>> {
        let mut lifecycle = self.lifecycle.clone();
        reward.into_iter().for_each(|reward| lifecycle.set_reward(reward));
        let mut out = Writer::new(HEADER_ONLY, 160);
        Header::write(&mut out, &lifecycle, false, self.body.cold.draws);
        (lifecycle.phase() != Phase::Unstarted).then(|| out.finish())
    }

    fn set_header(&mut self, header: &[u8]) -> Result<()> {
        let mut input = Reader::open(header)?;
        input.expect_kind(HEADER_ONLY)?;
        let Header { lifecycle, draws, .. } = Header::read(&mut input, &self.lifecycle)?;
        (self.lifecycle, self.body.cold.draws) = (lifecycle, draws);
        // The final observation that the header may speak of has stayed behind.
        self.body.cold.final_obs_mut();
        InfoRow::of_record(&self.body.cold.spec.infos, &mut self.body.cold.final_info);
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<()> {
        Error::catching(|| Slot::step(self, action))
    }

    fn reset(&mut self) -> Result<()> {
        Error::catching(|| Slot::reset(self, None, &[]))
    }

    fn observe(&mut self, out: &mut [u8]) {
        observe(&mut self.body.env, self.body.ring.as_deref(), 0, out);
    }

    fn info(&self, record: &mut Vec<u8>) {
        self.body.env.info(&mut InfoRow::of_record(&self.spec().infos, record));
    }
}
