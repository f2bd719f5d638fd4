//! The trait that a native env implements.

use serde::de::DeserializeOwned;

use crate::ring::Padding;
use crate::snapshot::{Generators, Reader, Writer};
use crate::{Error, Result, Seed, Transition};

/// The most info fields that an env may declare.
pub const MAX_INFOS: usize = 4;
/// The most envs that [`Env::step_together`] is given.
pub const MAX_TOGETHER: usize = 32;

/// One env. Autoreset, time limits, statistics, frame stacking and threading are done for it.
///
/// The value is moved when it is sent to a worker, so large state belongs in a `Box`.
pub trait Env: Send + Sized + 'static {
    /// The env's options, as the Python side of its family writes them in JSON. Envs with equal
    /// options are built from one `Config` value, which may therefore cache what they share.
    type Config: DeserializeOwned + Sync;

    /// Whether lockstep batches use [`Self::step_together`].
    const STEPS_TOGETHER: bool = false;

    /// Builds an env. The first call on it is `reset` with a seed, or `load`.
    fn new(config: &Self::Config) -> Result<Self>;

    fn spec(&self) -> Spec;

    /// Starts a new game. `options` is the family's encoding of `reset(options=...)`, and is
    /// empty on an autoreset.
    fn reset(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()>;

    /// Starts the next episode inside the present game, as after a lost life. Returns `false` if
    /// it takes a `reset` instead.
    fn resume(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// The action has been checked against [`Spec::actions`].
    fn step(&mut self, action: Action<'_>) -> Result<Transition>;

    /// Does what `step` does, for several envs. An env that costs nanoseconds gains by taking
    /// them all through one stage before the next, because the processor then overlaps them.
    fn step_together(
        envs: &mut [(&mut Self, Action<'_>)],
        results: &mut [Transition],
    ) -> Result<()> {
        for ((env, action), result) in envs.iter_mut().zip(results) {
            *result = env.step(*action)?;
        }
        Ok(())
    }

    /// Writes the present frame: all of `frame`, which is aligned for [`Spec::dtype`].
    fn observe(&mut self, frame: &mut [u8]);

    /// The values of [`Spec::infos`], in order.
    fn info(&self) -> [i64; MAX_INFOS] {
        [0; MAX_INFOS]
    }

    /// Writes everything that decides the env's future, field by field.
    fn save(&mut self, out: &mut Writer) -> Result<()>;

    /// Reads what `save` wrote in an env of the same [`Spec::kind`]. The checksum has been
    /// verified, but values must still be range-checked. After an error, `reset` must work.
    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()>;

    /// Reads an attribute. `"frame"` is the RGB picture behind `render()`.
    fn get(&mut self, name: &str) -> Result<Value> {
        Err(Error::NoAttribute(format!("this env has no attribute {name:?}")))
    }

    fn set(&mut self, name: &str, _value: &[f64]) -> Result<()> {
        Err(Error::NoAttribute(format!("this env has no attribute {name:?} that can be set")))
    }
}

/// What a batch needs to know of an env.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// Names the env and the options that shape its state. A snapshot loads only into an env of
    /// the same kind, so this text is part of the stored format.
    pub kind: String,
    /// The shape of one frame. A stacked observation has one more axis in front.
    pub frame_shape: Vec<usize>,
    pub dtype: Dtype,
    pub stack: Option<Stack>,
    pub actions: ActionSpace,
    pub infos: &'static [InfoField],
    /// Episodes are truncated after this many steps.
    pub max_steps: Option<u64>,
    /// A rough cost of one step. It decides how work is split, never a result.
    pub step_nanos: u64,
}

impl Spec {
    pub fn frame_bytes(&self) -> usize {
        self.frame_shape.iter().product::<usize>() * self.dtype.size()
    }

    pub fn obs_bytes(&self) -> usize {
        self.frame_bytes() * self.stack.map_or(1, |stack| stack.depth)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stack {
    pub depth: usize,
    pub padding: Padding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dtype {
    Bool,
    U8,
    I32,
    I64,
    F32,
    F64,
}

impl Dtype {
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Writes an integer as element `index` of an array of this dtype.
    #[inline]
    pub fn store(self, array: &mut [u8], index: usize, value: i64) {
        let out = &mut array[index * self.size()..][..self.size()];
        match self {
            Self::Bool | Self::U8 => out[0] = value as u8,
            Self::I32 => out.copy_from_slice(&(value as i32).to_ne_bytes()),
            Self::I64 => out.copy_from_slice(&value.to_ne_bytes()),
            Self::F32 => out.copy_from_slice(&(value as f32).to_ne_bytes()),
            Self::F64 => out.copy_from_slice(&(value as f64).to_ne_bytes()),
        }
    }
}

/// An integer that the env reports on every step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InfoField {
    pub name: &'static str,
    pub dtype: Dtype,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ActionSpace {
    /// One of `0..n`.
    Discrete(u32),
    /// This many finite numbers.
    Continuous(usize),
}

/// Continuous actions keep the caller's precision, because numpy's arithmetic depends on it.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Discrete(u32),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// An attribute of an env.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Int(i64),
    Float(f64),
    Floats(Vec<f64>),
    Bytes { shape: Vec<usize>, data: Vec<u8> },
}
