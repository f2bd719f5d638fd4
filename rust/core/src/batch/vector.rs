//! A batch of native envs, with their type erased: what the bindings call.

use crate::lifecycle::Statistics;
use crate::pool::Interrupt;
use crate::{Action, Autoreset, MAX_INFOS, Result, Seed, Sheet, Spec, Value};

pub struct Options {
    pub autoreset: Autoreset,
    pub threads: usize,
    /// Pin worker `i` to the core this many places after the `i`-th allowed one.
    pub pin_from: Option<usize>,
    /// How many envs `recv` waits for.
    pub batch_size: usize,
    pub statistics: bool,
}

/// One action for each env addressed. Continuous ones lie end to end.
#[derive(Clone, Copy)]
pub enum Actions<'a> {
    Discrete(&'a [i64]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

impl<'a> Actions<'a> {
    /// The action in `row`, when each continuous one has `width` numbers.
    #[inline]
    pub(super) fn get(self, row: usize, width: usize) -> Action<'a> {
        match self {
            Self::Discrete(all) => Action::Discrete(all[row] as u32),
            Self::F32(all) => Action::F32(&all[row * width..][..width]),
            Self::F64(all) => Action::F64(&all[row * width..][..width]),
        }
    }
}

pub struct Output {
    pub sheet: Sheet,
    /// The env of each row, unless row `i` is env `i`.
    pub env_ids: Option<Vec<usize>>,
    pub endings: Vec<Ending>,
    /// The final observations of the endings that have one, end to end.
    pub final_obs: Vec<u8>,
}

/// What a row reports only when its episode has ended.
pub struct Ending {
    pub row: usize,
    /// Present after a same-step autoreset.
    pub final_info: Option<[i64; MAX_INFOS]>,
    pub statistics: Option<Statistics>,
}

/// Each method checks all its arguments before it moves any env. If an env fails or the call is
/// interrupted after that, the envs that it addressed need a reset.
pub trait Vector: Send {
    fn num_envs(&self) -> usize;

    /// The first env's spec. The others have its observations and infos.
    fn spec(&self) -> &Spec;

    /// Whether a step is over so soon that releasing a lock for it would cost more.
    fn is_brief(&self) -> bool;

    /// Resets the envs in `mask`, or all, and returns every env's row. A full reset discards
    /// results that await a `recv`.
    fn reset(
        &mut self,
        seeds: &[Option<Seed>],
        mask: Option<&[bool]>,
        options: &[f64],
        interrupt: Interrupt<'_>,
    ) -> Result<Output>;

    fn step(&mut self, actions: Actions<'_>, interrupt: Interrupt<'_>) -> Result<Output>;

    /// As `reset`, but in the background: `recv` delivers the results.
    fn send_reset(
        &mut self,
        seeds: &[Option<Seed>],
        mask: Option<&[bool]>,
        options: &[f64],
        interrupt: Interrupt<'_>,
    ) -> Result<()>;

    fn send(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()>;

    /// The first `batch_size` envs to finish. When the batch size is the number of envs, all that
    /// were sent, in order of id. An interrupted wait loses nothing.
    fn recv(&mut self, interrupt: Interrupt<'_>) -> Result<Output>;

    /// Whether each env has been reset, and has not failed since.
    fn started(&mut self, interrupt: Interrupt<'_>) -> Result<Vec<bool>>;

    fn snapshot(&mut self, env_ids: &[usize], interrupt: Interrupt<'_>) -> Result<Vec<Vec<u8>>>;

    /// Loads one snapshot into each env, and returns their rows.
    fn restore(
        &mut self,
        snapshots: &[&[u8]],
        env_ids: &[usize],
        interrupt: Interrupt<'_>,
    ) -> Result<Output>;

    /// Makes each env start its games from the snapshots of its own kind. None ends that.
    fn set_start_states(&mut self, snapshots: &[&[u8]], interrupt: Interrupt<'_>) -> Result<()>;

    fn get(&mut self, name: &str, interrupt: Interrupt<'_>) -> Result<Vec<Value>>;

    fn set(&mut self, name: &str, values: &[Vec<f64>], interrupt: Interrupt<'_>) -> Result<()>;
}
