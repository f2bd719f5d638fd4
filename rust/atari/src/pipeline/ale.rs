//! The resets and steps of ale-py's `AtariVectorEnv`.

use paceline_core::lifecycle::Scope;
use paceline_core::random::below;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Result, Seed};
use serde::Deserialize;

use super::Pipeline;
use super::player::{Move, Outcome, Player};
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
    fn reset(&mut self, player: &mut Player, seed: Option<&Seed>) -> Result<i64> {
        if let Some(seed) = seed {
            // ALE takes no seed beyond 31 bits.
            let [own, games] = seed.small().map_or_else(|| seed.expand(), |small| [small; 2]);
            self.noops = Mt19937::new(own);
            player.load_rom(games)?;
        }
        player.game.reset()?;
        let fires = self.options.use_fire_reset && player.shared.actions.contains(&FIRE);
        let mut score = if fires { player.act((FIRE, 1.0), None) } else { 0 };
        let limit = self.options.noop_max;
        let noops = if limit > 0 { below(limit, || self.noops.next()) } else { 0 };
        for _ in u32::from(fires)..noops {
            score += player.act((NOOP, 1.0), None);
            if player.game.is_over() {
                player.game.reset()?;
                score = 0;
            }
        }
        (self.frames, player.lives) = (0, player.game.lives());
        player.keep_only_screen();
        Ok(score)
    }

    fn step(&mut self, player: &mut Player, action: Move) -> (Outcome, Scope) {
        let Options { frameskip, maxpool, episodic_life, life_loss_info, max_frames, .. } =
            self.options;
        let lost_life = |player: &Player| (1..player.lives).contains(&player.game.lives());
        let mut outcome = player.skip_in_place(frameskip, maxpool, |player, layer| {
            let reward = player.act(action, layer);
            self.frames += 1;
            let terminated = player.game.is_over() || (episodic_life && lost_life(player));
            Outcome { reward, terminated, truncated: self.frames >= max_frames }
        });
        let scope = if outcome.ended() { Scope::Game } else { Scope::Signal };
        outcome.terminated |= life_loss_info && lost_life(player);
        outcome.truncated &= !outcome.terminated;
        player.lives = player.game.lives();
        (outcome, scope)
    }

    fn save(&self, _player: &Player, out: &mut Writer) {
        self.noops.save(out);
        out.put(self.frames);
    }

    fn load(&mut self, _: &mut Player, input: &mut Reader<'_>, which: Generators) -> Result<()> {
        let (noops, frames) = (Mt19937::load(input)?, input.within("the frame count", ..1 << 62)?);
        match which {
            Generators::Restore => (self.noops, self.frames) = (noops, frames),
            Generators::Keep => self.frames = 0,
        }
        Ok(())
    }
}
