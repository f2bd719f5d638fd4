//! The trait that a native env implements.

use serde::de::DeserializeOwned;

use crate::lifecycle::Start;
use crate::random::Pcg64;
use crate::ring::{Padding, StackCopy};
use crate::snapshot::{Generators, Reader, Writer};
use crate::{Dtype, Error, InfoRow, Layout, Result, Seed, Transition};

/// The most envs that [`Env::step_together`] is given.
pub const MAX_TOGETHER: usize = 32;

/// One env. Autoreset, time limits, statistics, frame stacking and threading are done for it.
///
/// The value is moved when it is sent to a worker, so large state belongs in a `Box`.
pub trait Env: Send + Sized + 'static {
    /// The env's options, as the Python side of its family writes them in JSON. Envs with equal
    /// options are built from one `Config` value, which may therefore cache what they share.
    type Config: DeserializeOwned + Send + Sync;

    /// Whether a pool's `step` uses [`Self::step_together`].
    const STEPS_TOGETHER: bool = false;

    /// How many envs fill the vector lanes of `step_together`. Threads take no fewer at a time.
    const LANES: usize = 1;

    /// Whether the numbers of a frame are the parts of a `Tuple` space, and not one array.
    const OBSERVES_TUPLE: bool = false;

    /// Builds an env. The first call on it is `reset` with a seed, or `load`. Envs of one config
    /// must share nothing that they change: the pool also builds a spare, to try snapshots on.
    fn new(config: &Self::Config) -> Result<Self>;

    fn spec(&self) -> Spec;

    /// Starts a new game. `options` is the family's encoding of `reset(options=...)`, and is
    /// empty on an autoreset.
    fn reset(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()>;

    /// Starts the next episode inside the present game, as after a lost life. Returns `None` if it
    /// takes a `reset` instead. A reset with a seed or options never resumes.
    fn resume(&mut self) -> Result<Option<Start>> {
        Ok(None)
    }

    /// The action has been checked against [`Spec::actions`].
    fn step(&mut self, action: Action<'_>) -> Result<Transition>;

    /// As `step`, but it may have the stack's older frames copied to the output as it runs.
    #[inline]
    fn step_while_copying(
        &mut self,
        action: Action<'_>,
        _: &mut StackCopy<'_>,
    ) -> Result<Transition> {
        self.step(action)
    }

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

    /// Does the costly part of the next [`Self::observe`] now, which changes no result. After a
    /// `send`, the pool calls this in the background, so that `recv` has only to copy the frame.
    #[inline]
    fn prepare_observation(&mut self) {}

    /// Sets those columns of [`Spec::infos`] that the latest step, reset or load reports.
    #[inline]
    fn info(&self, _row: &mut InfoRow<'_>) {}

    /// The env's columns in a pool of its own, if it can share a pool with envs that have others.
    /// A snapshot holds a final info in this layout, so that it loads into any pool.
    fn own_infos(&self) -> Option<&Layout> {
        None
    }

    /// Writes everything that decides the env's future, field by field.
    fn save(&mut self, out: &mut Writer) -> Result<()>;

    /// Reads what `save` wrote in an env of the same [`Spec::kind`]. The checksum has been
    /// verified, but values must still be range-checked. After an error, `reset` must work.
    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()>;

    /// The generator that stands for gymnasium's `np_random`, if the env has one.
    fn generator(&mut self) -> Option<&mut Pcg64> {
        None
    }

    /// Reads an attribute. `"frame"` is the RGB picture behind `render()`.
    fn get(&mut self, name: &str) -> Result<Value> {
        Err(Error::NoAttribute(format!("this env has no attribute {name:?}")))
    }

    /// Says whether `set` takes this value. The pool asks every env before it sets any.
    fn check_set(&self, name: &str, _value: &Value) -> Result<()> {
        Err(Error::NoAttribute(format!("this env has no attribute {name:?} that can be set")))
    }

    /// Sets an attribute to a value that has passed [`Self::check_set`].
    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        self.check_set(name, value)
    }
}

/// What a pool needs to know of an env.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// Names the env and the options that shape its state. A snapshot loads only into an env of
    /// the same kind, so this text is part of the stored format.
    pub kind: String,
    /// The shape of one frame, empty for a `Discrete` space. A stack adds an axis in front.
    pub frame_shape: Vec<usize>,
    pub dtype: Dtype,
    pub stack: Option<Stack>,
    pub actions: ActionSpace,
    pub infos: Layout,
    /// A game is truncated after this many steps, however many lives it has lost.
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

impl Value {
    /// The number or numbers, whichever type they came in.
    pub fn to_floats(&self) -> Vec<f64> {
        match self {
            Self::Int(number) => vec![*number as f64],
            Self::Float(number) => vec![*number],
            Self::Floats(numbers) => numbers.clone(),
            Self::Bytes { data, .. } => data.iter().map(|&byte| byte.into()).collect(),
        }
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Bytes { data, .. } => Ok(data),
            _ => Err(Error::Invalid("the value has to be bytes or an array of uint8".into())),
        }
    }
}

impl From<Vec<u8>> for Value {
    fn from(data: Vec<u8>) -> Self {
        Self::Bytes { shape: vec![data.len()], data }
    }
}
