//! Jump up a shaft of ledges and collect every crystal.

use paceline_core::Result;

use super::platform;
use super::platform::Stance;
use crate::config::Options;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, PLAYER, SPACE};
use crate::world::math::wide;
use crate::world::{Settings, World};

const CRYSTAL: Kind = 1;
const FISH: Kind = 5;
const FISH_IMAGE: Kind = 6;
const AIRBORNE_IMAGE: Kind = 9;
const GROUND: Kind = 15;
const SURFACE: Kind = 16;

#[derive(Default)]
pub struct Climber {
    stance: Stance,
    crystals: i32,
    collected: i32,
    ground_theme: u8,
}

fn is_earth(cell: Kind) -> bool {
    matches!(cell, GROUND | SURFACE)
}

impl Game for Climber {
    const CELLS: &[Kind] = &[GROUND, SURFACE];

    fn settings(options: &Options) -> Settings {
        let width = options.mode.easy_or(16, 20);
        Settings {
            width,
            outside: GROUND,
            max_jump: 1.5,
            center_agent: options.flags.center_agent,
            visibility: width as f32,
            ..Settings::square(64)
        }
    }

    fn build_level(&mut self, w: &mut World) {
        let width = w.grid.width;
        w.agent_mut().set_radius(0.5);
        w.agent_mut().move_to_cell((1, 1));
        w.entities[0].theme = w.random_theme(PLAYER);
        *self = Self { ground_theme: w.random.below(4) as u8, ..Self::default() };
        w.grid.clear(GROUND);
        w.grid.fill(1, 0, width - 2, 1, SURFACE);
        w.grid.fill(1, 1, width - 2, 62, SPACE);
        let grade = w.random.below(3);
        let ledges = grade * grade + 1 + w.random.below(2 * grade + 2);
        let (mut x, mut y) = (2 + w.random.below(width - 4), 0);
        for ledge in 1..=ledges {
            let rise = 3 + w.random.below(3);
            if (3..=width - 3).contains(&x) && w.random.unit() < w.mode().easy_or(0.2, 0.5) {
                let direction = w.random.direction();
                let fish = platform::patrol(FISH, (x, y + 2 + w.random.below(2)), direction);
                w.add(w.fitted(Entity { home_x: fish.x, ..fish }));
            }
            y += rise;
            let length = 2 + w.random.below(10);
            let direction = match w.random.direction() {
                _ if x < 3 => 1,
                _ if x > width - 3 => -1,
                drawn => drawn,
            };
            let columns = (1..=length).map(|step| x + step * direction);
            let columns: Vec<_> = columns.filter(|i| (1..width - 1).contains(i)).collect();
            columns.iter().for_each(|&i| w.grid.set(i, y, SURFACE));
            if w.random.unit() < 0.5 || ledge == ledges {
                let column = w.random.pick(&columns);
                w.add(Entity::in_cell(CRYSTAL, (column, y + 1), 0.3));
                self.crystals += 1;
            }
            x = w.random.pick(&columns);
        }
    }

    fn transfer(&mut self, _: &World, c: &mut Codec<'_>) -> Result<()> {
        c.flags([&mut self.stance.supported, &mut self.stance.faces_right])?;
        c.counts([&mut self.crystals, &mut self.collected])?;
        c.within("the ground's theme", &mut self.ground_theme, 0..=3)?;
        c.fixed("a constant of jumping", &[platform::GRAVITY, platform::AIR_GRIP])
    }

    fn read_move(&mut self, w: &mut World) {
        self.stance.update(w, is_earth);
        w.input.ay = f32::from(w.input.presses_up() && self.stance.supported);
    }

    fn steer(&mut self, w: &mut World) {
        self.stance.steer_sideways(w);
        if w.input.ay == 1.0 {
            w.entities[0].vy = w.settings.max_jump;
        }
        self.stance.fall(w);
    }

    fn blocks(mover: Kind, cell: Kind) -> bool {
        (mover == PLAYER) & (cell == SURFACE)
    }

    fn bounces(mover: Kind, other: Kind) -> bool {
        (mover == FISH) & is_earth(other)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            FISH => w.lose(),
            CRYSTAL => {
                w.outcome.reward += 1.0;
                self.collected += 1;
                w.entities[index].doomed = true;
            }
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        w.mirror_agent();
        let image = FISH_IMAGE + platform::animation_frame(w);
        for fish in w.entities.iter_mut().filter(|entity| entity.kind == FISH) {
            if fish.x > fish.home_x + 4.0 {
                fish.vx = -fish.vx.abs();
            } else if fish.x < fish.home_x - 4.0 {
                fish.vx = fish.vx.abs();
            }
            (fish.mirrored, fish.image) = (fish.vx < 0.0, image);
        }
        if self.collected == self.crystals {
            w.win();
        }
    }

    fn camera_centre(w: &World) -> (f32, f32) {
        let (agent, middle) = (w.agent(), w.size().0 / 2.0);
        (middle, (wide(agent.y) + wide(middle) - wide(5.0 * agent.ry)) as f32)
    }

    fn cell_sprite(&self, cell: Kind) -> Option<(Kind, u8)> {
        Some((cell, self.ground_theme))
    }

    fn sprite(&self, w: &World, entity: &Entity) -> Option<Kind> {
        let airborne = entity.image == PLAYER && !self.stance.supported;
        Some(if airborne { AIRBORNE_IMAGE } else { self.stance.pose(w, entity) })
    }
}
