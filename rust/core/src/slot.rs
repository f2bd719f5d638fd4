//! One native env with its lifecycle, frame ring and start states.

use std::sync::Arc;

use crate::lifecycle::{Driver, Lifecycle, Phase, Start};
use crate::random::Pcg64;
use crate::ring::FrameRing;
use crate::sheet::Row;
use crate::snapshot::{Generators, Reader, Writer, damaged};
use crate::{Action, Autoreset, Env, Error, MAX_INFOS, Result, Seed, Spec, Transition};

/// Verified snapshots that resets start from.
pub(crate) type StartStates = Arc<[Arc<[u8]>]>;

pub(crate) struct Slot<E> {
    pub lifecycle: Lifecycle,
    body: Body<E>,
}

struct Body<E> {
    env: E,
    ring: Option<Box<FrameRing>>,
    rare: Box<Rare>,
}

/// What an ordinary step does not touch. It is kept apart so that cheap envs pack tightly.
struct Rare {
    spec: Arc<Spec>,
    /// Whether the env's generators have been set.
    seeded: bool,
    starts: Option<StartStates>,
    draws: Pcg64,
    /// Words, so that the observation is aligned for any dtype.
    final_obs: Vec<u64>,
    final_info: [i64; MAX_INFOS],
    snapshot_bytes: usize,
}

impl<E: Env> Slot<E> {
    pub fn new(env: E, spec: Arc<Spec>, mode: Autoreset, statistics: bool) -> Self {
        let lifecycle = Lifecycle::new(mode, spec.max_steps, statistics);
        let ring = spec.stack.map(|s| Box::new(FrameRing::new(s.depth, spec.frame_bytes())));
        let rare = Box::new(Rare {
            spec,
            seeded: false,
            starts: None,
            draws: Pcg64::default(),
            final_obs: Vec::new(),
            final_info: [0; MAX_INFOS],
            snapshot_bytes: 0,
        });
        Self { lifecycle, body: Body { env, ring, rare } }
    }

    pub fn env(&mut self) -> &mut E {
        &mut self.body.env
    }

    pub fn set_starts(&mut self, starts: Option<StartStates>) {
        self.body.rare.starts = starts;
    }

    pub fn reset(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        // After a failure, nothing in the env can be relied on, its generators included.
        self.body.rare.seeded &= self.lifecycle.phase() != Phase::Unstarted;
        // A start state replaces a game in progress. Only a lost life goes on with its game.
        if self.body.rare.starts.is_some() && self.lifecycle.phase() == Phase::Running {
            self.lifecycle.invalidate();
        }
        let action = Action::Discrete(0);
        self.lifecycle.reset(&mut Call { body: &mut self.body, action, seed, options })
    }

    #[inline]
    pub fn step(&mut self, action: Action<'_>) -> Result<()> {
        self.lifecycle.step(&mut Call { body: &mut self.body, action, seed: None, options: &[] })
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
        let (action, body) = (Action::Discrete(0), &mut self.body);
        self.lifecycle.conclude(transition, &mut Call { body, action, seed: None, options: &[] })
    }

    /// Writes the outcome of the latest step or reset.
    #[inline(always)]
    pub fn emit(&mut self, mut row: Row<'_>) {
        let Body { env, ring, .. } = &mut self.body;
        observe(env, ring.as_deref(), row.observation());
        row.write(self.lifecycle.report(), || env.info());
    }

    /// The observation and info that the latest step's autoreset replaced.
    pub fn last_final(&self) -> Option<(&[u8], [i64; MAX_INFOS])> {
        let Rare { spec, final_obs, final_info, .. } = &*self.body.rare;
        let has_final = self.lifecycle.report().has_final;
        has_final.then(|| (&bytemuck::cast_slice(final_obs)[..spec.obs_bytes()], *final_info))
    }

    /// `undelivered` says that the latest outcome still awaits a `recv`.
    pub fn snapshot(&mut self, undelivered: bool) -> Result<Vec<u8>> {
        let mut out = Writer::new(&self.body.rare.spec.kind, self.body.rare.snapshot_bytes);
        self.lifecycle.save(&mut out);
        out.put(undelivered).put(self.body.rare.draws);
        let (final_obs, final_info) = self.last_final().unwrap_or_default();
        out.blob(final_obs).put(final_info);
        if let Some(ring) = &self.body.ring {
            ring.save(&mut out);
        }
        self.body.env.save(&mut out)?;
        let snapshot = out.finish();
        self.body.rare.snapshot_bytes = snapshot.capacity();
        Ok(snapshot)
    }

    /// Loads a snapshot of this kind of env, and says whether its outcome was undelivered.
    pub fn restore(&mut self, mut input: Reader<'_>) -> Result<bool> {
        self.lifecycle.invalidate();
        let mut lifecycle = self.lifecycle.clone();
        let header = Header::read(&mut input, &mut lifecycle)?;
        let rare = &mut *self.body.rare;
        if lifecycle.report().has_final {
            if header.final_obs.len() != rare.spec.obs_bytes() {
                return Err(damaged("its final observation has the wrong size"));
            }
            rare.final_obs_mut().copy_from_slice(header.final_obs);
        }
        (rare.draws, rare.final_info, rare.seeded) = (header.draws, header.final_info, true);
        self.body.load(input, Generators::Restore)?;
        self.lifecycle = lifecycle;
        Ok(header.undelivered)
    }
}

/// Refuses a snapshot that an episode cannot start from.
pub(crate) fn check_start_state(mut input: Reader<'_>) -> Result<()> {
    let mut lifecycle = Lifecycle::new(Autoreset::Disabled, None, false);
    Header::read(&mut input, &mut lifecycle)?;
    if lifecycle.phase() == Phase::Ended {
        return Err(Error::Invalid("its episode had ended, so nothing can start from it".into()));
    }
    Ok(())
}

/// The part of a snapshot that a start state leaves aside.
struct Header<'a> {
    undelivered: bool,
    draws: Pcg64,
    final_obs: &'a [u8],
    final_info: [i64; MAX_INFOS],
}

impl<'a> Header<'a> {
    fn read(input: &mut Reader<'a>, lifecycle: &mut Lifecycle) -> Result<Self> {
        lifecycle.load(input)?;
        Ok(Self {
            undelivered: input.get()?,
            draws: input.get()?,
            final_obs: input.blob()?,
            final_info: input.get()?,
        })
    }
}

impl Rare {
    fn final_obs_mut(&mut self) -> &mut [u8] {
        let bytes = self.spec.obs_bytes();
        self.final_obs.resize(bytes.div_ceil(8), 0);
        &mut bytemuck::cast_slice_mut(&mut self.final_obs)[..bytes]
    }
}

#[inline]
fn observe(env: &mut impl Env, ring: Option<&FrameRing>, out: &mut [u8]) {
    match ring {
        Some(ring) => ring.gather(out),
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
        if let (Some(ring), Some(stack)) = (&mut self.ring, self.rare.spec.stack) {
            ring.restart(stack.padding, |frame| self.env.observe(frame));
        }
    }

    #[inline]
    fn new_game(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        if seed.is_some() || !self.rare.seeded || self.rare.starts.is_some() {
            return self.unusual_game(seed, options);
        }
        self.env.reset(None, options)?;
        self.restart_ring();
        Ok(())
    }

    /// A game that is seeded, or that has a start state.
    #[inline(never)]
    fn unusual_game(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        let drawn = (seed.is_none() && !self.rare.seeded).then(Seed::from_entropy).transpose()?;
        let seed = seed.or(drawn.as_ref());
        if let Some(seed) = seed {
            (self.rare.draws, self.rare.seeded) = (Pcg64::beside(seed), true);
        }
        // With start states, the env's own reset is needed only to seed its generators.
        if seed.is_some() || self.rare.starts.is_none() {
            self.env.reset(seed, options)?;
        }
        let Some(starts) = self.rare.starts.clone() else {
            self.restart_ring();
            return Ok(());
        };
        let choice = self.rare.draws.integers(0, starts.len() as u32);
        let mut input = Reader::reopen(&starts[choice as usize])?;
        Header::read(&mut input, &mut Lifecycle::new(Autoreset::Disabled, None, false))?;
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

impl<E: Env> Driver for Call<'_, E> {
    type Error = Error;

    #[inline]
    fn step(&mut self) -> Result<Transition> {
        let transition = self.body.env.step(self.action)?;
        self.body.push_frame();
        Ok(transition)
    }

    fn keep_final(&mut self) -> Result<()> {
        let Body { env, ring, rare } = self.body;
        observe(env, ring.as_deref(), rare.final_obs_mut());
        rare.final_info = env.info();
        Ok(())
    }

    fn reset(&mut self, game_open: bool) -> Result<Start> {
        if game_open && self.seed.is_none() && self.body.env.resume()? {
            self.body.restart_ring();
            return Ok(Start::SameGame);
        }
        self.body.new_game(self.seed, self.options)?;
        Ok(Start::NewGame)
    }
}
