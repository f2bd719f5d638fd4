//! The resets and steps of ale-py's `AtariVectorEnv`.

use paceline_core::lifecycle::Scope;
use paceline_core::random::below;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Result, Seed};
use serde::Deserialize;

use super::ale_env::{AleAction, AleEnv, StepResult};
use super::{AfterFrame, Pipeline};
use crate::games::controls::{FIRE, NOOP};
use crate::mt19937::Mt19937;

#[derive(Clone, Copy, Deserialize)]
pub struct Options {
    frameskip: u32,
    maxpool: bool,
    noop_max: u32,
    use_fire_reset: bool,
    episodic_life: bool,
    life_loss_info: bool,
    /// Counted from the end of the reset.
    max_frames: u64,
}

pub struct Ale {
    options: Options,
    noops: Mt19937,
    frames: u64,
}

impl Ale {
    pub fn new(options: Options) -> Self {
        Self { options, noops: Mt19937::new(0), frames: 0 }
    }
}

impl Pipeline for Ale {
    fn reset(&mut self, env: &mut AleEnv, seed: Option<&Seed>) -> Result<i64> {
        if let Some(seed) = seed {
            // ALE takes no seed beyond 31 bits.
            let [own, games] = seed.small().map_or_else(|| seed.expand(), |small| [small; 2]);
            self.noops = Mt19937::new(own);
            env.load_rom(games)?;
        }
        env.game.reset()?;
        let fires = self.options.use_fire_reset && env.shared.actions.contains(&FIRE);
        let mut score = if fires { env.act((FIRE, 1.0), None) } else { 0 };
        let limit = self.options.noop_max;
        let noops = if limit > 0 { below(limit, || self.noops.next()) } else { 0 };
        for _ in u32::from(fires)..noops {
            score += env.act((NOOP, 1.0), None);
            if env.game.is_over() {
                env.game.reset()?;
                score = 0;
            }
        }
        (self.frames, env.lives) = (0, env.game.lives());
        env.keep_only_screen();
        Ok(score)
    }

    fn step(
        &mut self,
        env: &mut AleEnv,
        action: AleAction,
        after_frame: AfterFrame<'_>,
    ) -> (StepResult, Scope) {
        let Options { frameskip, maxpool, episodic_life, life_loss_info, max_frames, .. } =
            self.options;
        let lost_life = |env: &AleEnv| (1..env.lives).contains(&env.game.lives());
        let mut result = env.skip_in_place(frameskip, maxpool, |env, layer| {
            let reward = env.act(action, layer);
            after_frame(env);
            self.frames += 1;
            let terminated = env.game.is_over() || (episodic_life && lost_life(env));
            StepResult { reward, terminated, truncated: self.frames >= max_frames }
        });
        let scope = if result.ended() { Scope::Game } else { Scope::Signal };
        result.terminated |= life_loss_info && lost_life(env);
        result.truncated &= !result.terminated;
        env.lives = env.game.lives();
        (result, scope)
    }

    fn save(&self, _env: &AleEnv, out: &mut Writer) {
        self.noops.save(out);
        out.put(self.frames);
    }

    fn load(&mut self, _: &mut AleEnv, input: &mut Reader<'_>, which: Generators) -> Result<()> {
        let (noops, frames) = (Mt19937::load(input)?, input.within("the frame count", ..1 << 62)?);
        match which {
            Generators::Restore => (self.noops, self.frames) = (noops, frames),
            Generators::Keep => self.frames = 0,
        }
        Ok(())
    }
}
