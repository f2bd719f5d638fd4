//! A pool of native envs with their type erased, which is what the bindings call.

use crate::output::{Destination, OutputBatch, OutputLayout};
use crate::pending::PendingTracker;
use crate::thread_pool::Interrupt;
use crate::{Action, Autoreset, DynSlot, Result, Seed, Spec, Value};

pub struct Options {
    pub autoreset: Autoreset,
    pub threads: usize,
    /// Pin worker `i` to the core this many places after the `i`-th allowed one.
    pub pin_from: Option<usize>,
    /// How many envs `recv` waits for.
    pub batch_size: usize,
    pub statistics: bool,
    /// A masked reset reports the infos of the other envs too, as `AtariVectorEnv` does.
    pub dense_infos: bool,
    /// Report `episode_step`, the number of steps since the episode began.
    pub episode_steps: bool,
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

#[derive(Clone, Copy)]
pub struct ResetRequest<'a> {
    /// One for each env of the pool.
    pub seeds: &'a [Option<Seed>],
    /// The envs to reset, or `None` for all.
    pub mask: Option<&'a [bool]>,
    /// What [`crate::Env::reset`] takes.
    pub options: &'a [f64],
}

impl ResetRequest<'_> {
    pub(super) fn includes(&self, env: usize) -> bool {
        self.mask.is_none_or(|mask| mask[env])
    }
}

/// Each method checks all its arguments before it moves any env. If an env fails or the call is
/// interrupted after that, the envs that it addressed need a reset.
pub trait DynPool: Send {
    /// An env's spec. All envs of a pool have the same observations and infos.
    fn spec(&self, env: usize) -> &Spec;

    fn outputs(&self) -> &OutputLayout;

    /// Where each env stands. It lags behind for envs in flight; see [`Self::wait_for_all`].
    fn tracker(&self) -> &PendingTracker;

    /// Whether a step is over so soon that releasing a lock for it would cost more.
    fn is_brief(&self) -> bool;

    /// Resets some envs, and writes a row for every env. A full reset discards results that await
    /// a `recv`.
    fn reset(
        &mut self,
        request: ResetRequest<'_>,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()>;

    fn step(
        &mut self,
        actions: Actions<'_>,
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()>;

    /// As `reset`, but in the background: `recv` delivers the results.
    fn send_reset(&mut self, request: ResetRequest<'_>, interrupt: Interrupt<'_>) -> Result<()>;

    fn send(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()>;

    /// Waits until `recv` can deliver, and returns its number of rows. An interrupt loses nothing.
    fn wait(&mut self, interrupt: Interrupt<'_>) -> Result<usize>;

    /// Waits until no env is in flight.
    fn wait_for_all(&mut self, interrupt: Interrupt<'_>) -> Result<()>;

    /// Writes the rows that `wait` waited for, and returns their envs.
    fn recv(&mut self, out: Destination<'_>) -> Result<Vec<usize>>;

    /// As `recv`, in memory of the pool's own, which the workers have usually filled already.
    fn recv_batch(&mut self) -> Result<(OutputBatch, Vec<usize>)>;

    /// See [`PendingTracker::redeliver`].
    fn redeliver(&mut self, mark: u64);

    /// See [`PendingTracker::set_last_delivery`].
    fn set_last_delivery(&mut self, env_ids: &[usize]) -> Result<()>;

    /// The observation that the same-step autoreset in an env's latest row replaced.
    fn final_observation(&self, env: usize) -> &[u8];

    fn snapshot(&mut self, env_ids: &[usize], interrupt: Interrupt<'_>) -> Result<Vec<Vec<u8>>>;

    /// Loads one snapshot into each env, and writes their rows.
    fn restore(
        &mut self,
        snapshots: &[&[u8]],
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()>;

    /// Says whether `restore` would work, by trying on a spare env. Ids may repeat.
    fn check_snapshots(&mut self, snapshots: &[&[u8]], env_ids: &[usize]) -> Result<()>;

    /// Makes each env start its games from the snapshots of its own kind. An empty list ends that.
    fn set_start_states(&mut self, snapshots: &[&[u8]], interrupt: Interrupt<'_>) -> Result<()>;

    /// Says whether [`Self::step_subset`] would start.
    fn check_step(&mut self, actions: Actions<'_>, env_ids: &[usize]) -> Result<()>;

    /// As `step`, with an action and a row for each of `env_ids`.
    fn step_subset(
        &mut self,
        actions: Actions<'_>,
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()>;

    /// Writes a row for each of `env_ids`, and first resets those that `mask` picks, with no seed.
    fn reset_subset(
        &mut self,
        mask: &[bool],
        env_ids: &[usize],
        out: Destination<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<()>;

    /// Writes the latest rows of some idle envs once more.
    fn repeat_rows(&mut self, env_ids: &[usize], out: Destination<'_>) -> Result<()>;

    /// Takes every result that is ready off the queue, for [`Self::repeat_rows`] to write.
    fn take_ready(&mut self) -> Result<Vec<usize>>;

    /// Lends `work` an env that is not with a worker.
    fn with_slot(&mut self, env: usize, work: &mut dyn FnMut(&mut dyn DynSlot)) -> Result<()>;

    /// Replaces an idle env with a new one, from a config in JSON.
    fn replace(&mut self, env: usize, config: &str) -> Result<()>;

    /// The steps since the episode began, of an env that has nothing pending.
    fn episode_steps(&mut self, env: usize) -> Result<u64>;

    /// See [`crate::lifecycle::Lifecycle::reopen`]. The env must have nothing pending.
    fn reopen(&mut self, env: usize) -> Result<()>;

    fn get(&mut self, name: &str, interrupt: Interrupt<'_>) -> Result<Vec<Value>>;

    /// Sets an attribute in every env, or, if a value is refused, in none.
    /// An env whose value is `None` is left as it is.
    fn set(&mut self, name: &str, values: &[Option<Value>], interrupt: Interrupt<'_>)
    -> Result<()>;
}
