//! The wrappers that decide which frames are played, each as its Python class steps and resets.

use std::time::{Duration, Instant};

use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Error, Result, Seed};
use serde::Deserialize;

use super::base::{Base, Episode};
use crate::console::Frame;
use crate::pipeline::ale_env::{AleEnv, EARLIER, EXTRA, LATEST, StepResult, layer_of};
use crate::pipeline::{load_frames, save_frames};
use crate::video::LAYERS;

/// One wrapper: its arguments, which come from Python, and its state.
#[derive(Clone, Deserialize)]
#[serde(tag = "wrapper")]
pub enum Layer {
    TimeLimit {
        limit: u64,
        #[serde(skip)]
        steps: u64,
    },
    /// Gymnasium's `RecordEpisodeStatistics`, or SB3's `Monitor`.
    Statistics(Statistics),
    StickyAction {
        probability: f64,
        #[serde(skip)]
        action: u8,
    },
    NoopReset {
        noop_max: u32,
    },
    MaxAndSkip {
        skip: u32,
        /// The last two frames that a step reached. No reset clears them.
        #[serde(skip)]
        frames: Box<[Option<Frame>; 2]>,
    },
    EpisodicLife {
        #[serde(skip)]
        lives: i32,
        #[serde(skip)]
        game_open: bool,
    },
    FireReset,
    ClipReward,
    /// Gymnasium's `RecordVideo`, while it does not record. Its resets run the user's trigger.
    IdleRecorder {
        #[serde(skip)]
        step_id: i64,
        /// Before gymnasium 1.0 it also keeps the latest flags, and counts an episode at its end.
        #[serde(skip)]
        flags: [bool; 2],
        #[serde(skip)]
        episode_id: i64,
    },
    AtariPreprocessing(Preprocessing),
}

#[derive(Clone, Deserialize)]
pub struct Statistics {
    /// Which of the chain's info keys it writes.
    pub key: usize,
    /// Its name in the log of finished episodes.
    pub id: u32,
    /// Whether the score is a `float32`, as before gymnasium 1.0.
    float32: bool,
    #[serde(skip)]
    pub score: i64,
    #[serde(skip)]
    pub length: u64,
    #[serde(skip)]
    pub total_steps: u64,
    #[serde(skip, default = "Instant::now")]
    pub since: Instant,
    /// Whether the latest step ended the episode.
    #[serde(skip)]
    pub ended: bool,
    /// Whether the episode began after the layer was handed its state.
    #[serde(skip)]
    pub restarted: bool,
    /// The rewards since then that were not 0, each with its place in the episode.
    #[serde(skip)]
    pub rewards: Vec<(u64, i64)>,
}

#[derive(Clone, Deserialize)]
pub struct Preprocessing {
    noop_max: u32,
    frame_skip: u32,
    terminal_on_life_loss: bool,
    #[serde(skip)]
    pub lives: i32,
    #[serde(skip)]
    pub game_over: bool,
    #[serde(skip)]
    pub frames: Box<[Option<Frame>; LAYERS]>,
}

/// Steps `layers`, which are listed outermost first. `shown` says that the observation will
/// probably be used, and as which of the pooled frames. It only saves time.
pub fn step(layers: &mut [Layer], base: &mut Base, action: u8, shown: Option<usize>) -> StepResult {
    let Some((layer, inner)) = layers.split_first_mut() else { return base.step(action, shown) };
    match layer {
        Layer::TimeLimit { limit, steps } => {
            let mut result = step(inner, base, action, shown);
            *steps += 1;
            if steps >= limit && base.four_values {
                base.info.cut_short = Some(!std::mem::replace(&mut result.terminated, true));
            } else {
                result.truncated |= steps >= limit;
            }
            result
        }
        Layer::Statistics(statistics) => {
            let result = step(inner, base, action, shown);
            statistics.count(result, base);
            result
        }
        Layer::StickyAction { probability, action: held } => {
            if base.ale().generator.uniform(0.0, 1.0) >= *probability {
                *held = action;
            }
            step(inner, base, *held, shown)
        }
        Layer::MaxAndSkip { skip, frames } => {
            let mut total = StepResult::default();
            for index in 0..*skip {
                let slot = layer_of(index, *skip);
                total.extend(step(inner, base, action, shown.and(slot)));
                if let Some(slot) = slot {
                    frames[slot] = base.ale().screen();
                }
                if total.ended() {
                    break;
                }
            }
            base.show([frames[EARLIER].clone(), frames[LATEST].clone(), None]);
            total
        }
        Layer::EpisodicLife { lives, game_open } => {
            let mut result = step(inner, base, action, shown);
            *game_open = !result.ended();
            let before = std::mem::replace(lives, base.lives());
            result.terminated |= (1..before).contains(lives);
            result
        }
        Layer::ClipReward => {
            let result = step(inner, base, action, shown);
            StepResult { reward: result.reward.signum(), ..result }
        }
        Layer::IdleRecorder { step_id, flags, episode_id } => {
            let result = step(inner, base, action, shown);
            *step_id += 1;
            *flags = [result.terminated, result.truncated];
            *episode_id += i64::from(result.ended());
            result
        }
        Layer::AtariPreprocessing(own) => own.step(inner, base, action, shown),
        Layer::NoopReset { .. } | Layer::FireReset => step(inner, base, action, shown),
    }
}

/// Resets `layers`. A wrapper that resets more than once passes `seed` on each time, and one that
/// only goes on after a lost life ignores it.
pub fn reset(layers: &mut [Layer], base: &mut Base, seed: Option<&Seed>) -> Result<()> {
    let Some((layer, inner)) = layers.split_first_mut() else { return base.reset(seed) };
    match layer {
        Layer::NoopReset { noop_max } => {
            reset(inner, base, seed)?;
            for _ in 0..base.ale().generator.integers(1, *noop_max + 1) {
                if step(inner, base, 0, None).ended() {
                    reset(inner, base, seed)?;
                }
            }
        }
        Layer::EpisodicLife { lives, game_open } => {
            if !*game_open || step(inner, base, 0, None).ended() {
                reset(inner, base, seed)?;
            }
            *lives = base.lives();
        }
        Layer::FireReset => {
            reset(inner, base, seed)?;
            if step(inner, base, 1, None).ended() {
                reset(inner, base, seed)?;
            }
            if step(inner, base, 2, Some(LATEST)).ended() {
                // The observation is this step's all the same.
                let frames = base.shown().clone();
                reset(inner, base, seed)?;
                base.show(frames);
            }
            base.info = Default::default();
        }
        Layer::IdleRecorder { .. } => return Err(Error::Invalid("this reset needs Python".into())),
        Layer::AtariPreprocessing(own) => own.reset(inner, base, seed)?,
        _ => {
            reset(inner, base, seed)?;
            layer.restart();
        }
    }
    Ok(())
}

impl Statistics {
    fn count(&mut self, result: StepResult, base: &mut Base) {
        if result.reward != 0 {
            self.rewards.push((self.length, result.reward));
        }
        self.ended = result.ended();
        self.score += result.reward;
        if self.float32 {
            self.score = self.score as f32 as i64;
        }
        self.length += 1;
        self.total_steps += 1;
        if result.ended() {
            let seconds = self.since.elapsed().as_micros() as f64 / 1e6;
            let episode = Episode { score: self.score, length: self.length, seconds };
            base.info.episodes[self.key] = Some(episode);
            base.finished.push((self.id, episode));
        }
    }
}

impl Preprocessing {
    /// The wrapper stops before it keeps the frame on which an episode ends, and it pools in place.
    /// So a final observation is the previous one, merged with the last frame but one if that was
    /// reached.
    fn step(
        &mut self,
        inner: &mut [Layer],
        base: &mut Base,
        action: u8,
        shown: Option<usize>,
    ) -> StepResult {
        let (mut total, mut earlier) = (StepResult::default(), None);
        for index in 0..self.frame_skip {
            let slot = layer_of(index, self.frame_skip);
            total.extend(step(inner, base, action, shown.and(slot)));
            if self.terminal_on_life_loss {
                let before = std::mem::replace(&mut self.lives, base.lives());
                total.terminated |= self.lives < before;
            }
            self.game_over = total.terminated;
            if total.ended() {
                break;
            }
            if slot == Some(EARLIER) {
                earlier = base.ale().screen();
            }
        }
        match total.ended() {
            true => self.frames[EXTRA] = earlier.or(self.frames[EXTRA].take()),
            false => *self.frames = [earlier, base.ale().screen(), None],
        }
        base.show((*self.frames).clone());
        total
    }

    fn reset(&mut self, inner: &mut [Layer], base: &mut Base, seed: Option<&Seed>) -> Result<()> {
        reset(inner, base, seed)?;
        let generator = &mut base.ale().generator;
        let noops = if self.noop_max > 0 { generator.integers(1, self.noop_max + 1) } else { 0 };
        for _ in 0..noops {
            // A no-op's info is merged into the reset's, so the seeds stay.
            let seeds = base.info.seeds;
            if step(inner, base, 0, None).ended() {
                reset(inner, base, seed)?;
            } else {
                base.info.seeds = seeds;
            }
        }
        self.lives = base.lives();
        *self.frames = [None, base.ale().screen(), None];
        base.show((*self.frames).clone());
        Ok(())
    }
}

impl Layer {
    /// Clears what the layer keeps for one episode.
    fn restart(&mut self) {
        match self {
            Self::TimeLimit { steps, .. } => *steps = 0,
            Self::Statistics(own) => {
                (own.score, own.length, own.since) = (0, 0, Instant::now());
                (own.ended, own.restarted) = (false, true);
                own.rewards.clear();
            }
            Self::StickyAction { action, .. } => *action = 0,
            _ => {}
        }
    }

    pub fn save(&self, ale: &AleEnv, out: &mut Writer) {
        match self {
            Self::TimeLimit { steps, .. } => _ = out.put(*steps),
            Self::Statistics(own) => {
                out.put(own.score).put(own.length).put(own.total_steps);
                out.put(own.since.elapsed().as_secs_f64());
            }
            Self::StickyAction { action, .. } => _ = out.put(*action),
            Self::MaxAndSkip { frames, .. } => save_frames(&frames[..], ale, out),
            Self::EpisodicLife { lives, game_open } => _ = out.put(*lives).put(*game_open),
            Self::AtariPreprocessing(own) => save_frames(&own.frames[..], ale, out.put(own.lives)),
            _ => {}
        }
    }

    pub fn load(
        &mut self,
        ale: &mut AleEnv,
        input: &mut Reader<'_>,
        generators: Generators,
    ) -> Result<()> {
        const COUNTS: std::ops::RangeTo<u64> = ..1 << 62;
        let is_start_state = generators == Generators::Keep;
        match self {
            Self::TimeLimit { steps, .. } => *steps = input.within("a step count", COUNTS)?,
            Self::Statistics(own) => {
                own.score = input.within("a score", -(1 << 60)..1 << 60)?;
                own.length = input.within("an episode's length", COUNTS)?;
                let total_steps = input.within("a step count", COUNTS)?;
                if !is_start_state {
                    own.total_steps = total_steps;
                }
                // A snapshot has only the sum of the rewards.
                own.rewards =
                    own.length.checked_sub(1).map(|last| (last, own.score)).into_iter().collect();
                own.restarted = true;
                let elapsed = Duration::try_from_secs_f64(input.get()?).unwrap_or_default();
                own.since = Instant::now().checked_sub(elapsed).unwrap_or_else(Instant::now);
            }
            Self::StickyAction { action, .. } => {
                *action = input.within("the sticky action", ..ale.shared.actions.len() as u8)?;
                return Ok(());
            }
            Self::MaxAndSkip { frames, .. } => **frames = load_frames(ale, input)?,
            Self::EpisodicLife { lives, game_open } => {
                (*lives, *game_open) = (input.get()?, input.get()?);
            }
            Self::AtariPreprocessing(own) => {
                own.lives = input.get()?;
                *own.frames = load_frames(ale, input)?;
            }
            _ => {}
        }
        if is_start_state {
            self.restart();
        }
        Ok(())
    }
}
