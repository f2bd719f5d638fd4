//! A bunny with a double jump looks for a carrot in a cave, guided by a compass.

use paceline_core::Result;

use super::platform;
use super::platform::Stance;
use crate::config::{Mode, Options};
use crate::draw::{Rect, Scene};
use crate::game::Game;
use crate::state::Codec;
use crate::world::cave::Cave;
use crate::world::entity::{Entity, Kind, SPACE};
use crate::world::grid::{EMPTY_SLOT, Grid, bits};
use crate::world::math::{cos_sin, wide};
use crate::world::maze::{Maze, Tile};
use crate::world::{Settings, World};

const CARROT: Kind = 1;
const SPIKE: Kind = 2;
const ROCK: Kind = 6;
const SURFACE: Kind = 7;

const CARROT_INDEX: usize = 1;

#[derive(Default)]
pub struct Jumper {
    stance: Stance,
    jumps_left: i32,
    /// -1 if the latest step began a jump, else 0.
    jump_mark: i32,
    jumped_at: i32,
    rock_theme: u8,
}

/// The compass's diameter, in cells.
fn dial_size(w: &World) -> f32 {
    w.mode().easy_or(3.0, 2.0)
}

/// Whether there is rock to stand on and room to stand. No cell at the edge is SPACE.
fn is_perch(grid: &Grid, i: i32, j: i32) -> bool {
    grid.get(i, j) == SPACE && grid.get(i, j + 1) == SPACE && grid.get(i, j - 1) == ROCK
}

/// Cuts a foothold in each three cells of cliff.
fn cut_footholds(w: &mut World) {
    for (i, j) in w.grid.places() {
        for side in [i + 1, i - 1] {
            let is_cliff = |j| w.grid.get(side, j) == SPACE && w.grid.get(i, j) == ROCK;
            if (j..j + 3).all(is_cliff) {
                w.grid.set(i, j + w.random.below(3), SPACE);
            }
        }
    }
}

/// The dial's first row of pixels and the columns of each row, as the official engine fills them.
#[rustfmt::skip]
fn dial_pixels(w: &World) -> (i32, &'static [(i32, i32)]) {
    match (w.mode(), w.settings.center_agent) {
        (Mode::Easy, true) => (1, &[
            (52, 57), (50, 58), (49, 59), (48, 60), (48, 61), (47, 62), (47, 62), (46, 62), (46, 62),
            (46, 62), (47, 62), (47, 62), (47, 61), (48, 60), (49, 59), (51, 58), (53, 56),
        ]),
        (Mode::Easy, false) => (0, &[
            (58, 58), (56, 60), (55, 61), (54, 62), (53, 62), (53, 63), (53, 63), (54, 63), (54, 62),
            (55, 61), (57, 60),
        ]),
        (_, true) => (1, &[
            (58, 60), (57, 61), (56, 62), (55, 63), (55, 63), (55, 63), (56, 62), (57, 61), (58, 60),
        ]),
        (_, false) => (0, &[(61, 62), (60, 63), (60, 63), (61, 62)]),
    }
}

fn draw_compass(w: &World, scene: &mut Scene) {
    const GREY: [u8; 4] = [168, 166, 158, 255];
    const YELLOW: [u8; 4] = [252, 186, 3, 255];
    let (top, rows) = dial_pixels(w);
    for (y, &(first, last)) in (top..).zip(rows) {
        scene.fill(Rect::pixels(first, y, last - first + 1, 1), GREY);
    }
    let (camera, size) = (scene.camera, dial_size(w));
    let left = camera.span - size - 0.25;
    let dial = camera.fixed_box(left, 0.25, size, size);
    let half = dial.width / 2.0;
    let [x, y, radius] = [dial.left + half, dial.top + half, half * 0.95].map(|v| wide(v as f32));
    let (agent, carrot) = (w.agent(), &w.entities[CARROT_INDEX]);
    let (dx, dy) = (carrot.x - agent.x, carrot.y - agent.y);
    let (cos, sin) = cos_sin(libm::atan2(wide(dy), wide(dx)) as f32);
    let tip = ((x + radius * cos) as i32, (y - radius * sin) as i32);
    scene.line((x as i32, y as i32), tip, YELLOW);
    let share = wide((dx * dx + dy * dy).sqrt()) / (wide(w.size().0) * std::f64::consts::SQRT_2);
    scene.fill(camera.fixed_box(left, 0.25 + size, size * share as f32, size / 8.0), YELLOW);
}

impl Game for Jumper {
    const CELLS: &[Kind] = &[ROCK, SURFACE];
    const FIXED: &[Kind] = &[CARROT];

    fn settings(options: &Options) -> Settings {
        Settings {
            time_limit: options.mode.choose(1000, 1000, 2000),
            outside: ROCK,
            center_agent: options.flags.center_agent,
            visibility: options.mode.easy_or(12.0, 16.0),
            ..Settings::square(options.mode.choose(20, 40, 45))
        }
    }

    fn build_level(&mut self, w: &mut World) {
        *self = Self { rock_theme: w.random.below(4) as u8, ..Self::default() };
        let maze = Maze::braided(w.grid.width / 3, &mut w.random);
        let rock_chance = |i, j| if maze.get((i / 3, j / 3)) == Tile::Wall { 0.8 } else { 0.2 };
        let mut cave = Cave::from_fn(w.grid.width, |i, j| w.random.unit() >= rock_chance(i, j));
        (0..2).for_each(|_| cave.smooth());
        cave.close_edges();
        cave = cave.largest_room();
        let mut perches = cave.places();
        let target = w.random.pick(&perches);
        perches.retain(|&(i, j)| cave.is_open((i, j + 1)) && !cave.is_open((i, j - 1)));
        let start = w.random.pick(&perches);
        if w.mode() != Mode::Memory {
            cave.trim_to(&cave.path(start, target));
        }
        cave.copy_to(&mut w.grid, ROCK);
        w.add(Entity::in_cell(CARROT, target, 0.5));
        // A spike holds its cell until the footholds are cut, which keeps both away from it.
        let spike_chance = w.mode().choose(0.2, 0.2, 0.0);
        for (i, j) in cave.places() {
            if (i - 1..=i + 1).all(|i| is_perch(&w.grid, i, j)) && w.random.unit() < spike_chance {
                w.grid.set(i, j, SPIKE);
                w.add(Entity {
                    ry: 0.4,
                    ..Entity::new(SPIKE, i as f32 + 0.5, j as f32 + 0.4, 0.23)
                });
            }
        }
        cut_footholds(w);
        let agent = w.agent_mut();
        (agent.x, agent.y, agent.rx) = (start.0 as f32 + 0.5, start.1 as f32 + 0.4, 0.254);
        for spike in &w.entities[CARROT_INDEX + 1..] {
            w.grid.set(spike.cell().0, spike.cell().1, SPACE);
        }
        for j in 1..w.grid.height {
            let rows = w.grid.rows();
            let tops = rows[j as usize - 1][w.grid.slot(ROCK)] & rows[j as usize][EMPTY_SLOT];
            bits(tops).for_each(|i| w.grid.set(i as i32, j - 1, SURFACE));
        }
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        c.counts([&mut self.jumps_left, &mut self.jump_mark, &mut self.jumped_at])?;
        c.flags([&mut self.stance.supported, &mut self.stance.faces_right])?;
        c.within("the rock's theme", &mut self.rock_theme, 0..=3)?;
        c.fixed("the compass's size", &[dial_size(w)])
    }

    fn read_move(&mut self, w: &mut World) {
        self.stance.update(w, |cell| matches!(cell, ROCK | SURFACE));
        if self.stance.supported {
            self.jumps_left = 2;
        }
        let jumps = w.input.presses_up() && self.jumps_left > 0 && w.time - self.jumped_at > 3;
        (w.input.ay, self.jump_mark) = (f32::from(jumps), -i32::from(jumps));
        if jumps {
            self.jumped_at = w.time;
            self.jumps_left -= 1;
        }
    }

    fn steer(&mut self, w: &mut World) {
        w.entities[0].vx = w.steered(w.agent().vx, w.settings.mix, w.input.ax);
        if w.input.ay == 1.0 {
            w.agent_mut().vy = 1.0;
        }
    }

    fn blocks(_: Kind, cell: Kind) -> bool {
        cell == SURFACE
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            CARROT => w.win(),
            SPIKE => w.lose(),
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        w.mirror_agent();
        if wide(w.agent().vx.abs()) + wide(w.agent().vy.abs()) > 0.05 {
            w.add(platform::dust(w.agent()));
        }
        if w.agent().vy > -2.0 {
            w.agent_mut().vy -= 0.15;
        }
    }

    fn cell_sprite(&self, cell: Kind) -> Option<(Kind, u8)> {
        Some((cell, self.rock_theme))
    }

    /// The poses that face left have numbers of their own, and so other monochrome colours.
    fn sprite(&self, w: &World, entity: &Entity) -> Option<Kind> {
        let pose = self.stance.pose(w, entity);
        Some(if pose != entity.image && !self.stance.faces_right { pose - 2 } else { pose })
    }

    fn overlay(&self, w: &World, scene: &mut Scene) {
        if w.mode() == Mode::Memory {
            return;
        }
        draw_compass(w, scene);
        // A puff under a jump in the air. It is too small to show when the whole cave is in view.
        if self.jump_mark == -1 && !self.stance.supported && w.settings.center_agent {
            let agent = scene.camera.entity_box(w.agent());
            let top = (agent.top + agent.height * (5.0 / 6.0)) as i32;
            scene.fill(Rect::pixels(agent.left as i32, top.saturating_add(1), 2, 1), [120; 4]);
        }
    }
}
