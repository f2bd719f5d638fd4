//! The env at the bottom of a chain, with the observation and the info that the layers pass up.

use paceline_core::snapshot::{Reader, Writer};
use paceline_core::{Result, Seed};

use crate::console::Frame;
use crate::pipeline::AtariEnv;
use crate::pipeline::ale_env::{AleEnv, StepResult};
use crate::video::LAYERS;

/// The most info keys that a chain's statistics may be written under.
pub const MAX_KEYS: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Episode {
    pub score: i64,
    pub length: u64,
    pub seconds: f64,
}

/// The info dict of the latest call.
#[derive(Clone, Copy, Default)]
pub struct Info {
    /// It has the lives and the frame numbers, which are always the game's present ones.
    pub has_counters: bool,
    pub seeds: Option<[u32; 2]>,
    /// Gym's `TimeLimit.truncated`. No snapshot has it, since gym's envs are never in our pools.
    pub cut_short: Option<bool>,
    pub episodes: [Option<Episode>; MAX_KEYS],
}

pub struct Base {
    /// A bare env. It makes the image of its frames, and saves the game.
    pub env: AtariEnv,
    pub info: Info,
    /// Episodes that ended, with their layer's id. Those that end inside a reset reach no info.
    pub finished: Vec<(u32, Episode)>,
    /// Gym's interface before 0.26: `terminated` is its one flag, `done`.
    pub four_values: bool,
    /// The observation is the present screen, which is copied only if it is needed.
    shows_screen: bool,
}

impl Base {
    pub fn new(env: AtariEnv, four_values: bool) -> Self {
        let info = Info::default();
        Self { env, info, finished: Vec::new(), four_values, shows_screen: false }
    }

    pub fn ale(&mut self) -> &mut AleEnv {
        &mut self.env.inner
    }

    pub fn lives(&self) -> i32 {
        self.env.inner.game.lives()
    }

    pub fn reset(&mut self, seed: Option<&Seed>) -> Result<()> {
        self.info = Info { has_counters: true, seeds: seed.map(Seed::expand), ..Info::default() };
        self.shows_screen = true;
        self.ale().reset(seed)
    }

    #[inline]
    pub fn step(&mut self, action: u8, shown: Option<usize>) -> StepResult {
        self.info = Info { has_counters: true, ..Info::default() };
        self.shows_screen = true;
        let ale = &mut *self.env.inner;
        if self.four_values {
            // ale-py 0.7 looks at the game before it acts.
            let terminated = ale.game.is_over() || ale.game.is_truncated();
            let reward = ale.step(ale.action(action.into()), shown).reward;
            return StepResult { reward, terminated, truncated: false };
        }
        ale.step(ale.action(action.into()), shown)
    }

    /// Makes the observation the maximum of `frames`.
    pub fn show(&mut self, frames: [Option<Frame>; LAYERS]) {
        self.shows_screen = false;
        self.ale().frames = frames;
    }

    /// The frames of the observation.
    pub fn shown(&mut self) -> &[Option<Frame>; LAYERS] {
        if std::mem::take(&mut self.shows_screen) {
            self.ale().keep_only_screen();
        }
        &self.ale().frames
    }
}

impl Info {
    pub fn save(&self, out: &mut Writer) {
        out.put(self.has_counters).put(self.seeds.is_some()).put(self.seeds.unwrap_or_default());
        for episode in self.episodes {
            let Episode { score, length, seconds } = episode.unwrap_or_default();
            out.put(episode.is_some()).put(score).put(length).put(seconds);
        }
    }

    pub fn load(input: &mut Reader<'_>) -> Result<Self> {
        let has_counters = input.get()?;
        let seeds = input.get::<bool>()?.then_some(input.get()?);
        let mut episodes = [None; MAX_KEYS];
        for episode in &mut episodes {
            let present: bool = input.get()?;
            let (score, length, seconds) = (input.get()?, input.get()?, input.get()?);
            *episode = present.then_some(Episode { score, length, seconds });
        }
        Ok(Self { has_counters, seeds, cut_short: None, episodes })
    }
}
