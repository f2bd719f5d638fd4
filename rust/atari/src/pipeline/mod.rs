//! The Atari env. A pipeline decides which frames are played and which are kept; the image made of
//! them, the stack and the reward's clipping are options that all pipelines share.

mod ale;
pub(crate) mod ale_env;
mod config;
pub mod envpool;
mod gymnasium;
pub mod interface;
mod sb3;
mod screens;

use ale_env::{AleAction, AleEnv, StepResult};
use config::{Config, Options, Steps};
use paceline_core::lifecycle::{Scope, Start};
use paceline_core::memory::prefetch;
use paceline_core::random::Pcg64;
use paceline_core::ring::{Padding, StackCopy};
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, ActionSpace, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec, Stack,
    Transition, Value,
};

use crate::console::Frame;
use crate::games::controls::ACTIONS;

/// The scores that a snapshot may hold. Sums of them cannot overflow.
const SCORES: std::ops::Range<i64> = -(1 << 60)..1 << 60;

/// A pipeline that skips frames calls this after each, so that a part of the stack can be copied.
type AfterFrame<'a> = &'a mut dyn FnMut(&mut AleEnv);

trait Pipeline: Send {
    /// Starts a game, and returns the reward earned in doing so.
    fn reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<i64>;

    /// Starts an episode within the game, if the pipeline does that. Returns the reward earned in
    /// the present game and, if the old game ended after all, the reward earned in that one.
    fn resume(&mut self, _env: &mut AleEnv) -> Result<Option<(i64, Option<i64>)>> {
        Ok(None)
    }

    fn step(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        after_frame: AfterFrame<'_>,
    ) -> (StepResult, Scope);

    fn save(&self, _env: &AleEnv, _out: &mut Writer) {}

    fn load(&mut self, _: &mut AleEnv, _: &mut Reader<'_>, _: Generators) -> Result<()> {
        Ok(())
    }
}

pub struct AtariEnv {
    pub(crate) inner: Box<AleEnv>,
    pipeline: Box<dyn Pipeline>,
    /// What the statistics have been told of this game, and what they have yet to be told: rewards
    /// during a reset go to nobody, but are part of the game's score.
    reported: i64,
    unreported: i64,
}

fn infos(dtype: Dtype) -> Layout {
    Layout::new(["lives", "episode_frame_number", "frame_number"].map(|n| Column::scalar(n, dtype)))
}

impl AtariEnv {
    fn play(&mut self, action: Action<'_>, after_frame: AfterFrame<'_>) -> Result<Transition> {
        prefetch(std::ptr::from_ref(&*self.pipeline).cast::<u8>(), size_of_val(&*self.pipeline));
        self.inner.prefetch();
        let action = match action {
            Action::Discrete(index) => self.inner.action(index as usize),
            Action::F32(&[action, strength]) if action < ACTIONS.into() => (action as u8, strength),
            _ => return Err(Error::Invalid(format!("{action:?} is not an Atari action"))),
        };
        let (StepResult { reward, terminated, truncated }, scope) =
            self.pipeline.step(&mut self.inner, action, after_frame);
        let score = reward + std::mem::take(&mut self.unreported);
        self.reported += score;
        let reward = if self.inner.shared.options.clip_reward { reward.signum() } else { reward };
        Ok(Transition { reward: reward as f64, score: score as f64, terminated, truncated, scope })
    }
}

impl Env for AtariEnv {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        let shared = config.shared()?;
        let pipeline: Box<dyn Pipeline> = match shared.options.steps {
            Steps::Raw => Box::new(gymnasium::Raw),
            Steps::Ale(options) => Box::new(ale::Ale::new(options)),
            Steps::Gymnasium(options) => Box::new(options),
            Steps::Sb3(options) => Box::new(sb3::Sb3::new(options)),
        };
        Ok(Self { inner: Box::new(AleEnv::new(shared)), pipeline, reported: 0, unreported: 0 })
    }

    fn spec(&self) -> Spec {
        let options: &Options = &self.inner.shared.options;
        let padding = |zeros| if zeros { Padding::Zero } else { Padding::Repeat };
        Spec {
            kind: options.kind.clone(),
            frame_shape: options.frame_shape.clone(),
            dtype: if options.scale_obs { Dtype::F32 } else { Dtype::U8 },
            stack: options.stack.map(|(depth, zeros)| Stack { depth, padding: padding(zeros) }),
            actions: match options.continuous {
                true => ActionSpace::Continuous(2),
                false => ActionSpace::Discrete(self.inner.shared.actions.len() as u32),
            },
            infos: match options.steps {
                Steps::Ale(_) => infos(Dtype::I32),
                _ => infos(Dtype::I64),
            },
            max_steps: options.max_episode_steps,
            step_nanos: 30_000,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        (self.reported, self.unreported) = (0, self.pipeline.reset(&mut self.inner, seed)?);
        Ok(())
    }

    fn resume(&mut self) -> Result<Option<Start>> {
        let Some((score, old_game_score)) = self.pipeline.resume(&mut self.inner)? else {
            return Ok(None);
        };
        let Some(old_game_score) = old_game_score else {
            self.unreported += score;
            return Ok(Some(Start::SameGame));
        };
        let last_rewards = self.unreported + old_game_score;
        (self.reported, self.unreported) = (0, score);
        Ok(Some(Start::AfterGameOver { score: last_rewards as f64 }))
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        self.play(action, &mut |_| {})
    }

    fn step_while_copying(
        &mut self,
        action: Action<'_>,
        copy: &mut StackCopy<'_>,
    ) -> Result<Transition> {
        self.inner.game.console.prefetch_while_running().copy(copy.next_frame());
        self.play(action, &mut |env| {
            if copy.advance() {
                env.game.console.prefetch_while_running().copy(copy.next_frame());
            }
        })
    }

    fn observe(&mut self, out: &mut [u8]) {
        let scaled = self.inner.shared.options.scale_obs;
        write_observation(self.inner.image(), scaled, out);
    }

    fn prepare_observation(&mut self) {
        self.inner.image();
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        let game = &self.inner.game;
        row.set(0, game.lives());
        row.set(1, game.episode_frame_number);
        row.set(2, game.frame_number);
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        Some(&mut self.inner.generator)
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        let env = &*self.inner;
        env.game.save(out);
        out.put(env.generator).put(env.lives).put(self.reported).put(self.unreported);
        save_frames(&env.frames, env, out);
        self.pipeline.save(env, out);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let env = &mut *self.inner;
        env.game.load(input, generators, &env.shared.options.settings)?;
        let generator = input.get()?;
        env.lives = input.get()?;
        let scores = (input.within("the score", SCORES)?, input.within("the score", SCORES)?);
        match generators {
            Generators::Restore => {
                (env.generator, (self.reported, self.unreported)) = (generator, scores);
            }
            // An episode that starts here has its whole frame limit, and earns its own score.
            Generators::Keep => {
                if env.shared.options.settings.max_frames.is_some() {
                    env.game.episode_frame_number = 0;
                }
                (self.reported, self.unreported) = (0, 0);
            }
        }
        env.frames = load_frames(env, input)?;
        self.pipeline.load(env, input, generators)
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        self.inner.attribute(name)
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        AleEnv::check_attribute(name, &value.to_floats())
    }

    fn set(&mut self, _name: &str, value: &Value) -> Result<()> {
        self.inner.set_ram(&value.to_floats());
        Ok(())
    }
}

/// Copies bytes, or if `scaled` writes them as float32 from 0 to 1.
fn write_observation(bytes: &[u8], scaled: bool, out: &mut [u8]) {
    if scaled {
        let floats: &mut [f32] = bytemuck::cast_slice_mut(out);
        floats.iter_mut().zip(bytes).for_each(|(out, &byte)| *out = f32::from(byte) / 255.0);
    } else {
        out.copy_from_slice(bytes);
    }
}

pub(crate) fn save_frames(frames: &[Option<Frame>], env: &AleEnv, out: &mut Writer) {
    for frame in frames {
        out.put(frame.is_some());
        frame.iter().for_each(|frame| env.game.console.save_frame(frame, out));
    }
}

pub(crate) fn load_frames<const N: usize>(
    env: &mut AleEnv,
    input: &mut Reader<'_>,
) -> Result<[Option<Frame>; N]> {
    let mut frames = [const { None }; N];
    for frame in &mut frames {
        *frame = input.get::<bool>()?.then(|| env.game.console.load_frame(input)).transpose()?;
    }
    Ok(frames)
}
