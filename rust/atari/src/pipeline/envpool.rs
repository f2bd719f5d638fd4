//! EnvPool's Atari env. It keeps its own frame stack and step count, because both go on across a
//! lost life.

use std::sync::Arc;

use paceline_core::lifecycle::{Scope, Start};
use paceline_core::random::below;
use paceline_core::ring::{FrameRing, Padding};
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, ActionSpace, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec,
    Transition, Value,
};
use serde::Deserialize;

use super::ale_env::{AleEnv, EARLIER, LATEST, layer_of};
use super::config;
use crate::games::controls::{FIRE, NOOP};
use crate::mt19937::Mt19937;
use crate::video::Colour;

#[derive(Deserialize)]
pub struct Config {
    #[serde(flatten)]
    common: config::Config,
    envpool: Options,
}

#[derive(Clone, Copy, Deserialize)]
struct Options {
    stack_num: usize,
    frame_skip: u32,
    noop_max: u32,
    episodic_life: bool,
    use_fire_reset: bool,
    zero_discount_on_life_loss: bool,
}

pub struct EnvPoolEnv {
    pub(super) inner: Box<AleEnv>,
    options: Options,
    noops: Mt19937,
    stack: FrameRing,
    /// Agent steps since the game began.
    elapsed: u64,
    /// The latest step's reward, unclipped, and whether its discount is 0.
    reward: i64,
    zero_discount: bool,
    /// The latest step ended the episode, and the game goes on.
    lost_life: bool,
    /// Points scored during resets, which the statistics have yet to be told of.
    unreported: i64,
}

impl EnvPoolEnv {
    /// The no-ops and the FIRE that begin an episode. Returns the points that the game had scored
    /// in them if it ended there.
    fn begin_episode(&mut self, new_game: bool) -> Result<Option<i64>> {
        let env = &mut *self.inner;
        let fires = self.options.use_fire_reset && env.shared.actions.contains(&FIRE);
        let noops = below(self.options.noop_max.max(1), || self.noops.next()) + u32::from(!fires);
        let mut ended = None;
        for _ in 0..noops {
            self.unreported += env.act((NOOP, 1.0), None);
            if env.game.is_over() {
                env.game.reset()?;
                ended = ended.or(Some(std::mem::take(&mut self.unreported)));
                self.unreported = 0;
            }
        }
        if fires {
            self.unreported += env.act((FIRE, 1.0), None);
        }
        env.lives = env.game.lives();
        env.keep_only_screen();
        (self.reward, self.zero_discount, self.lost_life) = (0, false, false);
        if new_game || ended.is_some() {
            self.stack.restart(Padding::Repeat, |frame| draw(env, frame));
        } else {
            draw(env, self.stack.push());
        }
        Ok(ended)
    }
}

/// Writes the pooled image, with a plane for each colour.
fn draw(env: &mut AleEnv, out: &mut [u8]) {
    let in_colour = env.shared.options.colour == Some(Colour::Rgb);
    let image = env.image();
    if !in_colour {
        return out.copy_from_slice(image);
    }
    let pixels = image.as_chunks::<3>().0;
    for (channel, plane) in out.chunks_exact_mut(pixels.len()).enumerate() {
        plane.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = pixel[channel]);
    }
}

impl Env for EnvPoolEnv {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        let (shared, options) = (config.common.shared()?, config.envpool);
        let bytes: usize = shared.options.frame_shape.iter().product();
        Ok(Self {
            inner: Box::new(AleEnv::new(Arc::clone(&shared))),
            options,
            noops: Mt19937::new(0),
            stack: FrameRing::new(options.stack_num, bytes / options.stack_num, None)?,
            elapsed: 0,
            reward: 0,
            zero_discount: false,
            lost_life: false,
            unreported: 0,
        })
    }

    fn spec(&self) -> Spec {
        let options = &self.inner.shared.options;
        Spec {
            kind: options.kind.clone(),
            frame_shape: options.frame_shape.clone(),
            dtype: if options.scale_obs { Dtype::F32 } else { Dtype::U8 },
            stack: None,
            actions: ActionSpace::Discrete(self.inner.shared.actions.len() as u32),
            infos: Layout::new([
                Column::scalar("lives", Dtype::I32),
                Column::scalar("reward", Dtype::F32),
                Column::scalar("terminated", Dtype::I32),
                Column::array("ram", Dtype::U8, &[128]),
                Column::scalar("elapsed_step", Dtype::I32),
                Column::scalar("discount", Dtype::F32),
            ]),
            max_steps: None,
            step_nanos: 30_000,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        if let Some(seed) = seed {
            let [own, games] = seed.small().map_or_else(|| seed.expand(), |small| [small; 2]);
            self.noops = Mt19937::new(own);
            self.inner.load_rom(games)?;
        }
        self.inner.game.reset()?;
        (self.elapsed, self.unreported) = (0, 0);
        self.begin_episode(true).map(drop)
    }

    fn resume(&mut self) -> Result<Option<Start>> {
        let goes_on = self.options.episodic_life && !self.inner.game.is_over();
        if !(self.lost_life || goes_on) {
            return Ok(None);
        }
        let ended = self.begin_episode(false)?;
        Ok(Some(
            ended.map_or(Start::SameGame, |score| Start::AfterGameOver { score: score as f64 }),
        ))
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let Action::Discrete(index) = action else {
            return Err(Error::Invalid(format!("{action:?} is not an Atari action")));
        };
        let Options { frame_skip, episodic_life, zero_discount_on_life_loss, .. } = self.options;
        let env = &mut *self.inner;
        env.prefetch();
        let action = env.action(index as usize);
        self.reward = 0;
        // A game that ends before the last two frames repeats the previous image.
        for frame in 0..frame_skip {
            let layer = layer_of(frame, frame_skip);
            self.reward += env.act(action, layer);
            match layer {
                Some(EARLIER) => env.frames = [env.screen(), None, None],
                Some(_) => env.frames[LATEST] = env.screen(),
                None => {}
            }
            if env.game.is_over() {
                break;
            }
        }
        draw(env, self.stack.push());
        self.elapsed += 1;
        let options = &env.shared.options;
        let before = std::mem::replace(&mut env.lives, env.game.lives());
        let truncated = options.max_episode_steps.is_some_and(|limit| self.elapsed >= limit);
        let game_ended = env.game.is_over() || truncated;
        self.lost_life = episodic_life && !game_ended && (1..before).contains(&env.lives);
        let ended = game_ended || self.lost_life;
        self.zero_discount = ended || (zero_discount_on_life_loss && env.lives != before);
        Ok(Transition {
            reward: if options.clip_reward { self.reward.signum() } else { self.reward } as f64,
            score: (self.reward + std::mem::take(&mut self.unreported)) as f64,
            terminated: ended && !truncated,
            truncated,
            scope: if self.lost_life { Scope::Episode } else { Scope::Game },
        })
    }

    fn observe(&mut self, out: &mut [u8]) {
        let (depth, scaled) = (self.options.stack_num, self.inner.shared.options.scale_obs);
        for (age, out) in out.chunks_exact_mut(out.len() / depth).rev().enumerate() {
            super::write_observation(self.stack.frame(age), scaled, out);
        }
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        let game = &self.inner.game;
        row.set(0, game.lives());
        row.set(1, self.reward);
        row.set(2, i32::from(game.is_over()));
        row.set_array(3, game.console.ram());
        row.set(4, self.elapsed);
        row.set(5, i32::from(!self.zero_discount));
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        self.inner.game.save(out);
        self.noops.save(out);
        out.put(self.inner.lives).put(self.elapsed).put([self.reward, self.unreported]);
        out.put([self.zero_discount, self.lost_life]);
        super::save_frames(&self.inner.frames, &self.inner, out);
        self.stack.save(out);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let env = &mut *self.inner;
        env.game.load(input, generators, &env.shared.options.settings)?;
        let noops = Mt19937::load(input)?;
        env.lives = input.get()?;
        self.elapsed = input.within("the step count", ..1 << 62)?;
        self.reward = input.within("the reward", super::SCORES)?;
        self.unreported = input.within("the score", super::SCORES)?;
        [self.zero_discount, self.lost_life] = input.get()?;
        match generators {
            Generators::Restore => self.noops = noops,
            // An episode that starts here has its whole step limit, and earns its own score.
            Generators::Keep => {
                (self.elapsed, self.reward, self.unreported) = (0, 0, 0);
                self.zero_discount = false;
            }
        }
        env.frames = super::load_frames(env, input)?;
        self.stack.load(input)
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
