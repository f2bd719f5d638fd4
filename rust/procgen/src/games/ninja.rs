//! Cross narrow ledges with charged jumps, clear bombs with throwing stars, and reach the mushroom.

use paceline_core::Result;

use super::platform;
use super::platform::Stance;
use crate::config::Options;
use crate::draw::Scene;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{EXPLOSION, Entity, Kind, PLAYER, SPACE};
use crate::world::math::{PI, cos_sin, wide};
use crate::world::{Settings, World};

const MUSHROOM: Kind = 1;
const BOMB: Kind = 6;
const STAR: Kind = 7;
/// A bomb at the bottom of the pit, which stars do not affect.
const MINE: Kind = 14;
const BRICK: Kind = 20;

#[derive(Default)]
pub struct Ninja {
    stance: Stance,
    thrown_at: i32,
    brick_theme: u8,
    /// The strength that the next jump has gathered, up to 1.
    charge: f32,
}

fn charge_rate(w: &World) -> f32 {
    w.mode().easy_or(1.0, 0.25)
}

/// Builds one or two ledges and the ceiling over them. Returns the place after the last ledge,
/// and the height of the lowest.
fn add_stretch(w: &mut World, (x0, y0): (i32, i32), grade: i32) -> ((i32, i32), i32) {
    let (least_gap, least_width, rises) =
        w.mode().easy_or(((grade - 2).max(0), 3, 2), (grade - 1, 1, 4));
    let (mut x, mut y, mut lowest, mut highest) = (x0, y0, i32::MAX, i32::MIN);
    for ledge in 0..1 + w.random.below(2) {
        let mut rise = 1 + w.random.below(rises) + i32::from(grade == 3);
        if y0 >= 49 || wide(w.random.unit()) < 0.4 {
            rise = -rise;
        }
        y = if ledge == 1 && (y0 + rise - y).abs() <= 1 { y + 2 } else { y0 + rise };
        let width = least_width + w.random.below(3);
        w.grid.fill(x0 + ledge, y - 1, width, 1, BRICK);
        x = x0 + ledge + width + least_gap + w.random.below(if grade == 1 { 2 } else { 3 });
        (lowest, highest) = (lowest.min(y), highest.max(y));
    }
    if w.random.unit() < 0.25 * (grade - 1) as f32 {
        w.grid.set(x0 + w.random.below(x - x0 + 1), highest + 2, BOMB);
    }
    w.grid.fill(x0, highest + 10, x - x0, 54 - highest, BRICK);
    ((x, y), lowest)
}

impl Game for Ninja {
    const CELLS: &[Kind] = &[BRICK, BOMB, MINE];
    const WATCHES_CELLS: bool = true;

    fn settings(options: &Options) -> Settings {
        Settings {
            outside: BRICK,
            max_jump: options.mode.easy_or(1.25, 1.5),
            center_agent: options.flags.center_agent,
            visibility: options.mode.easy_or(10.0, 16.0),
            ..Settings::square(64)
        }
    }

    fn build_level(&mut self, w: &mut World) {
        w.agent_mut().set_radius(0.5);
        w.agent_mut().move_to_cell((1, 32));
        let grade = 1 + w.random.below(3);
        *self = Self { brick_theme: w.random.below(3) as u8, ..Self::default() };
        w.grid.clear(BRICK);
        w.grid.fill(5, 1, 58, 62, SPACE);
        w.grid.fill(1, 32, 4, 8, SPACE);
        let (mut place, mut low) = ((5, 32), 32);
        for _ in 0..grade + w.random.below(grade) {
            let (next, lowest) = add_stretch(w, place, grade);
            (place, low) = (next, low.min(lowest));
        }
        let ((x, y), theme) = (place, w.random_theme(MUSHROOM));
        w.add(Entity { theme, ..Entity::in_cell(MUSHROOM, place, 0.5) });
        w.grid.set(x, y - 1, BRICK);
        w.grid.fill(x, y + 6, 1, 58 - y, BRICK);
        w.grid.fill(5, 0, 59, low - 2, BRICK);
        w.grid.fill(5, low - 2, 59, 1, MINE);
        w.grid.fill(x + 1, 0, 63 - x, 64, BRICK);
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        c.flags([&mut self.stance.supported, &mut self.stance.faces_right])?;
        c.counts([&mut self.thrown_at])?;
        c.within("the bricks' theme", &mut self.brick_theme, 0..=2)?;
        c.fixed("a constant of jumping", &[platform::GRAVITY, platform::AIR_GRIP])?;
        c.within("the charge", &mut self.charge, 0.0..=1.0)?;
        c.fixed("the rate of charging", &[charge_rate(w)])
    }

    fn read_move(&mut self, w: &mut World) {
        self.stance.update(w, |cell| cell == BRICK);
        w.input.ay = f32::from(self.stance.supported && w.input.presses_up());
        if w.input.ay == 1.0 {
            self.charge = (self.charge + charge_rate(w)).min(1.0);
        } else if !self.stance.supported {
            self.charge = 0.0;
        }
    }

    fn steer(&mut self, w: &mut World) {
        self.stance.steer_sideways(w);
        if w.input.ay == 0.0 && self.charge > 0.0 {
            w.entities[0].vy = std::mem::take(&mut self.charge) * w.settings.max_jump;
        }
        self.stance.fall(w);
    }

    fn on_blocked(mover: &mut Entity) {
        if mover.kind == STAR {
            (mover.vx, mover.vy) = (0.0, 0.0);
        }
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            EXPLOSION => w.lose(),
            MUSHROOM => w.win(),
            _ => {}
        }
    }

    fn on_cell(&mut self, w: &mut World, index: usize, i: i32, j: i32) {
        match (w.entities[index].kind, w.grid.get(i, j)) {
            (PLAYER, BOMB | MINE) => w.lose(),
            (STAR, BOMB) => {
                w.entities[index].doomed = true;
                w.grid.set(i, j, SPACE);
                w.add(Entity::in_cell(EXPLOSION, (i, j), 0.5));
            }
            (STAR, BRICK) => w.entities[index].doomed = true,
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        w.mirror_agent();
        if w.input.special > 0 && w.time - self.thrown_at >= 3 {
            let agent = w.agent();
            let aim = match w.input.special {
                2 => PI / 4.0,
                3 => PI / 2.0,
                4 => -PI / 4.0,
                _ => 0.0,
            };
            let (cos, sin) = cos_sin(if agent.mirrored { PI - aim } else { aim });
            let star = Entity::new(STAR, agent.x, agent.y, 0.25).moving(cos as f32, sin as f32);
            w.add(Entity { solid: true, hits_entities: true, lifespan: 15, ..star });
            self.thrown_at = w.time;
        }
    }

    fn cell_sprite(&self, cell: Kind) -> Option<(Kind, u8)> {
        Some((cell, if cell == BRICK { self.brick_theme } else { 0 }))
    }

    fn sprite(&self, w: &World, entity: &Entity) -> Option<Kind> {
        Some(self.stance.pose(w, entity))
    }

    fn overlay(&self, w: &World, scene: &mut Scene) {
        let height = 3.0 * self.charge;
        let top = (wide(w.settings.visibility) - 0.5 - wide(height)) as f32;
        scene.fill(scene.camera.fixed_box(0.25, top, 0.5, height), [66, 245, 135, 255]);
    }
}
