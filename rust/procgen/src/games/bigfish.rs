//! A fish grows by eating narrower ones, and dies on touching a wider one.

use paceline_core::Result;

use crate::config::Options;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind};
use crate::world::math::wide;
use crate::world::{Settings, World};

const FISH: Kind = 2;
const FISH_TO_EAT: i32 = 30;

#[derive(Default)]
pub struct Bigfish {
    eaten: i32,
    /// How much each fish adds to the agent's radius.
    gain: f32,
}

impl Game for Bigfish {
    fn settings(_: &Options) -> Settings {
        Settings { time_limit: 6000, ..Settings::square(20) }
    }

    fn build_level(&mut self, w: &mut World) {
        let radius = w.mode().easy_or(1.0, 0.5);
        *self = Self { eaten: 0, gain: (2.0 - radius) / FISH_TO_EAT as f32 };
        w.agent_mut().set_radius(radius);
        w.agent_mut().y = 1.0 + radius;
    }

    fn transfer(&mut self, _: &World, c: &mut Codec<'_>) -> Result<()> {
        c.counts([&mut self.eaten])?;
        c.within("the growth for a fish", &mut self.gain, 0.0..=1.0)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        if w.entities[index].kind != FISH {
            return;
        }
        if w.entities[index].rx > w.agent().rx {
            return w.lose();
        }
        w.outcome.reward += 1.0;
        self.eaten += 1;
        w.entities[index].doomed = true;
        w.agent_mut().rx += self.gain;
        w.agent_mut().ry += self.gain;
    }

    fn finish_step(&mut self, w: &mut World) {
        if w.random.below(10) == 1 {
            let radius = (1.75 * libm::pow(wide(w.random.unit()), 1.4) + 0.25) as f32;
            let y = w.random.unit() * (20.0 - 2.0 * radius);
            let rightwards = w.random.unit() < 0.5;
            let speed = (0.15 + wide(w.random.unit()) * 0.25) as f32;
            let (x, vx) = if rightwards { (-radius, speed) } else { (20.0 + radius, -speed) };
            let theme = w.random_theme(FISH);
            let fish =
                Entity { vx, theme, mirrored: !rightwards, ..Entity::new(FISH, x, y, radius) };
            w.add(w.fitted(fish));
        }
        if self.eaten >= FISH_TO_EAT {
            w.win();
        }
        w.mirror_agent();
    }
}
