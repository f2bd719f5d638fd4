//! One native env with its lifecycle, frame ring and start states.

mod lone;

use std::sync::Arc;

pub use lone::DynSlot;

use crate::arena::Arena;
use crate::lifecycle::{Driver, Lifecycle, Phase, Start};
use crate::output::{Row, record_value};
use crate::random::Pcg64;
use crate::ring::{FrameRing, StackCopy};
use crate::snapshot::{Generators, Header, Reader, Writer, damaged};
use crate::start_states::StartStates;
use crate::{Action, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec, Transition};

/// How much a row says besides the observation, the reward and the two flags.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    NoInfos,
    /// The env's own infos.
    Infos,
    /// Those, and the statistics and final info of an episode that has just ended.
    Full,
}

pub(crate) struct Slot<E> {
    pub lifecycle: Lifecycle,
    body: Body<E>,
}

struct Body<E> {
    env: E,
    ring: Option<Box<FrameRing>>,
    cold: Box<ColdState>,
}

/// What an ordinary step does not touch. It is kept apart so that cheap envs pack tightly.
struct ColdState {
    spec: Arc<Spec>,
    /// Whether the env's generators have been set.
    seeded: bool,
    starts: Option<StartStates>,
    /// The generator that picks start states.
    draws: Pcg64,
    /// Words, so that the observation is aligned for any dtype.
    final_obs: Vec<u64>,
    /// A record of the env's columns, as [`InfoRow::of_record`] writes it.
    final_info: Vec<u8>,
    /// The size of the last snapshot, as a guess at the next one's.
    snapshot_bytes: usize,
}

impl<E: Env> Slot<E> {
    pub fn new(
        env: E,
        lifecycle: Lifecycle,
        spec: Arc<Spec>,
        arena: Option<&Arena>,
    ) -> Result<Self> {
        let ring = spec.stack.map(|stack| FrameRing::new(stack.depth, spec.frame_bytes(), arena));
        let ring = ring.transpose()?.map(Box::new);
        let cold = Box::new(ColdState {
            spec,
            seeded: false,
            starts: None,
            draws: Pcg64::default(),
            final_obs: Vec::new(),
            final_info: Vec::new(),
            snapshot_bytes: 0,
        });
        Ok(Self { lifecycle, body: Body { env, ring, cold } })
    }

    pub fn env(&mut self) -> &mut E {
        &mut self.body.env
    }

    pub fn set_starts(&mut self, starts: Option<StartStates>) {
        self.body.cold.starts = starts;
    }

    pub fn reset(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        // After a failure, nothing in the env can be relied on, its generators included.
        self.body.cold.seeded &= self.lifecycle.phase() != Phase::Unstarted;
        // A start state replaces a game in progress. Only a lost life goes on with its game.
        if self.body.cold.starts.is_some() && self.lifecycle.phase() == Phase::Running {
            self.lifecycle.invalidate();
        }
        self.lifecycle.reset(&mut Call { seed, options, ..Call::autoreset(&mut self.body) })
    }

    #[inline]
    pub fn step(&mut self, action: Action<'_>) -> Result<()> {
        self.lifecycle.step(&mut Call { action, ..Call::autoreset(&mut self.body) })
    }

    /// Steps, and writes the result. After an error, the caller must invalidate the env.
    #[inline]
    pub fn step_into(&mut self, action: Action<'_>, mut row: Row<'_>) -> Result<()> {
        let mut copied = 0;
        if let (Some(ring), Phase::Running) = (&self.body.ring, self.lifecycle.phase()) {
            let mut copy = StackCopy::new(ring, row.observation());
            let transition = self.body.env.step_while_copying(action, &mut copy)?;
            copied = copy.done;
            self.conclude(transition)?;
        } else {
            self.step(action)?;
        }
        // A same-step autoreset has started a new stack.
        let copied = if self.lifecycle.report().has_final { 0 } else { copied };
        self.finish_row(row, copied, Detail::Full);
        Ok(())
    }

    /// The env, if the next step is its own and not an autoreset.
    #[inline]
    pub fn running(&mut self) -> Option<&mut E> {
        (self.lifecycle.phase() == Phase::Running).then_some(&mut self.body.env)
    }

    /// Completes a step that the [`Self::running`] env has already taken.
    #[inline(always)]
    pub fn conclude(&mut self, transition: Transition) -> Result<()> {
        self.body.push_frame();
        self.lifecycle.conclude(transition, &mut Call::autoreset(&mut self.body))
    }

    /// Writes the result of the latest step or reset.
    #[inline(always)]
    pub fn write_row(&mut self, row: Row<'_>, detail: Detail) {
        self.finish_row(row, 0, detail);
    }

    /// As [`Self::write_row`], when the first `copied` bytes of the stack are already in the row.
    #[inline(always)]
    fn finish_row(&mut self, mut row: Row<'_>, copied: usize, detail: Detail) {
        let Body { env, ring, cold } = &mut self.body;
        let report = self.lifecycle.report();
        observe(env, ring.as_deref(), copied, row.observation());
        row.write_report(report);
        if detail != Detail::NoInfos && row.has_usual_infos() {
            env.info(&mut row.own_infos());
            row.write_episode_steps(self.lifecycle.episode_steps());
        }
        if detail == Detail::Full && (report.has_final | report.has_statistics) {
            let final_info = report.has_final.then_some(&cold.final_info[..]);
            row.write_ending(self.lifecycle.last_game(), final_info);
        }
    }

    /// The observation that the latest same-step autoreset replaced.
    pub fn final_observation(&self) -> &[u8] {
        self.body.cold.final_obs()
    }

    /// `undelivered` says that the latest result still awaits a `recv`.
    pub fn snapshot(&mut self, undelivered: bool) -> Result<Vec<u8>> {
        let Body { env, ring, cold } = &mut self.body;
        let mut out = Writer::new(&cold.spec.kind, cold.snapshot_bytes);
        Header::write(&mut out, &self.lifecycle, undelivered, cold.draws);
        if self.lifecycle.report().has_final {
            cold.save_final(env.own_infos(), &mut out);
        } else {
            out.blob(&[]).put(InfoWords::default());
        }
        if let Some(ring) = ring {
            ring.save(&mut out);
        }
        env.save(&mut out)?;
        let snapshot = out.finish();
        cold.snapshot_bytes = snapshot.len();
        Ok(snapshot)
    }

    /// Loads a snapshot of this kind of env, and says whether its result was undelivered.
    pub fn restore(&mut self, mut input: Reader<'_>) -> Result<bool> {
        self.lifecycle.invalidate();
        let Header { mut lifecycle, undelivered, draws } =
            Header::read(&mut input, &self.lifecycle)?;
        let (blob, words) = read_final(&mut input)?;
        let cold = &mut *self.body.cold;
        if lifecycle.report().has_final {
            cold.load_final(self.body.env.own_infos(), blob, words)?;
        }
        (cold.draws, cold.seeded) = (draws, true);
        self.body.load(input, Generators::Restore)?;
        lifecycle.finish_restore(&mut Call::autoreset(&mut self.body))?;
        self.lifecycle = lifecycle;
        Ok(undelivered)
    }

    /// Loads a start state into a spare env, to see whether it can be loaded.
    pub fn try_start_state(&mut self, mut input: Reader<'_>) -> Result<()> {
        Header::read_start(&mut input)?;
        read_final(&mut input)?;
        self.body.load(input, Generators::Restore)
    }
}

/// A snapshot stores the final observation as a blob, and then these words. They hold the final
/// info if that is up to four integers, all present. Otherwise its record ends the blob.
type InfoWords = [i64; 4];

fn read_final<'a>(input: &mut Reader<'a>) -> Result<(&'a [u8], InfoWords)> {
    Ok((input.blob()?, input.get()?))
}

fn fits_a_word(column: &Column) -> bool {
    column.shape().is_empty() && !matches!(column.dtype(), Dtype::F32 | Dtype::F64)
}

impl ColdState {
    fn final_obs(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.final_obs)[..self.spec.obs_bytes()]
    }

    fn final_obs_mut(&mut self) -> &mut [u8] {
        let bytes = self.spec.obs_bytes();
        self.final_obs.resize(bytes.div_ceil(8), 0);
        &mut bytemuck::cast_slice_mut(&mut self.final_obs)[..bytes]
    }

    fn save_final(&self, own: Option<&Layout>, out: &mut Writer) {
        let layout = own.unwrap_or(&self.spec.infos);
        let record = rearranged(&self.final_info, &self.spec.infos, layout);
        match as_words(&record, layout) {
            Some(words) => out.blob(self.final_obs()).put(words),
            None => out.blob(&[self.final_obs(), &record].concat()).put(InfoWords::default()),
        };
    }

    fn load_final(&mut self, own: Option<&Layout>, blob: &[u8], words: InfoWords) -> Result<()> {
        let wrong_size = || damaged("its final observation has the wrong size");
        let (obs, record) = blob.split_at_checked(self.spec.obs_bytes()).ok_or_else(wrong_size)?;
        self.final_obs_mut().copy_from_slice(obs);
        // Early releases stored the columns of the whole pool.
        let mut layouts = own.into_iter().chain([&self.spec.infos]);
        let layout = layouts.find(|layout| [0, layout.row_bytes()].contains(&record.len()));
        let (layout, mut record) = (layout.ok_or_else(wrong_size)?, record.to_vec());
        if record.is_empty() {
            let mut row = InfoRow::of_record(layout, &mut record);
            for (index, (column, word)) in layout.columns().iter().zip(words).enumerate() {
                if fits_a_word(column) {
                    row.set(index, word);
                }
            }
        }
        self.final_info = rearranged(&record, layout, &self.spec.infos);
        Ok(())
    }
}

fn as_words(record: &[u8], layout: &Layout) -> Option<InfoWords> {
    let mut words = InfoWords::default();
    for (index, column) in layout.columns().iter().enumerate() {
        let value = record_value(record, column).filter(|_| fits_a_word(column))?;
        column.dtype().convert(value, Dtype::I64, bytemuck::bytes_of_mut(words.get_mut(index)?));
    }
    Some(words)
}

/// A record of the layout `from` as one of the layout `to`. Columns that `from` lacks are absent.
fn rearranged(record: &[u8], from: &Layout, to: &Layout) -> Vec<u8> {
    if std::ptr::eq(from, to) {
        return record.to_vec();
    }
    let mut result = vec![0; to.row_bytes()];
    for new in to.columns() {
        let same = |old: &&Column| (old.name(), old.dtype()) == (new.name(), new.dtype());
        if let Some(old) = from.columns().iter().find(same) {
            // The byte after a value is its mask.
            result[new.start..][..=new.bytes()]
                .copy_from_slice(&record[old.start..][..=old.bytes()]);
        }
    }
    result
}

#[inline]
fn observe(env: &mut impl Env, ring: Option<&FrameRing>, copied: usize, out: &mut [u8]) {
    match ring {
        Some(ring) => ring.gather_rest(copied, out),
        None => env.observe(out),
    }
}

impl<E: Env> Body<E> {
    fn load(&mut self, mut input: Reader<'_>, generators: Generators) -> Result<()> {
        if let Some(ring) = &mut self.ring {
            ring.load(&mut input)?;
        }
        self.env.load(&mut input, generators)?;
        input.finish()
    }

    #[inline]
    fn push_frame(&mut self) {
        if let Some(ring) = &mut self.ring {
            self.env.observe(ring.push());
        }
    }

    fn restart_ring(&mut self) {
        if let (Some(ring), Some(stack)) = (&mut self.ring, self.cold.spec.stack) {
            ring.restart(stack.padding, |frame| self.env.observe(frame));
        }
    }

    #[inline]
    fn new_game(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        if seed.is_some() || !self.cold.seeded || self.cold.starts.is_some() {
            return self.new_game_with_seed_or_start(seed, options);
        }
        self.env.reset(None, options)?;
        self.restart_ring();
        Ok(())
    }

    #[inline(never)]
    fn new_game_with_seed_or_start(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        let drawn = (seed.is_none() && !self.cold.seeded).then(Seed::from_entropy).transpose()?;
        let seed = seed.or(drawn.as_ref());
        if let Some(seed) = seed {
            (self.cold.draws, self.cold.seeded) = (Pcg64::beside(seed), true);
        }
        // With start states, the env's own reset is needed only to seed its generators.
        if seed.is_some() || self.cold.starts.is_none() {
            self.env.reset(seed, options)?;
        }
        let Some(starts) = self.cold.starts.clone() else {
            self.restart_ring();
            return Ok(());
        };
        let mut input = starts.draw(&mut self.cold.draws)?;
        read_final(&mut input)?;
        self.load(input, Generators::Keep)
    }
}

/// The arguments of one step or reset, with the env that they are for.
struct Call<'a, E> {
    body: &'a mut Body<E>,
    action: Action<'a>,
    seed: Option<&'a Seed>,
    options: &'a [f64],
}

impl<'a, E> Call<'a, E> {
    /// A call that has no arguments of the caller's.
    #[inline]
    fn autoreset(body: &'a mut Body<E>) -> Self {
        Self { body, action: Action::Discrete(0), seed: None, options: &[] }
    }
}

impl<E: Env> Driver for Call<'_, E> {
    type Error = Error;

    #[inline]
    fn step(&mut self) -> Result<Transition> {
        let transition = self.body.env.step(self.action)?;
        self.body.push_frame();
        Ok(transition)
    }

    fn keep_final(&mut self) -> Result<()> {
        let Body { env, ring, cold } = self.body;
        observe(env, ring.as_deref(), 0, cold.final_obs_mut());
        env.info(&mut InfoRow::of_record(&cold.spec.infos, &mut cold.final_info));
        Ok(())
    }

    fn reset(&mut self, game_open: bool) -> Result<Start> {
        if game_open
            && self.seed.is_none()
            && self.options.is_empty()
            && let Some(start) = self.body.env.resume()?
        {
            self.body.restart_ring();
            return Ok(start);
        }
        self.body.new_game(self.seed, self.options)?;
        Ok(Start::NewGame)
    }
}
