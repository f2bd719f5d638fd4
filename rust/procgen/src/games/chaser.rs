//! Eat every pellet in a maze while hunters give chase. A crystal makes them edible for a while.

use paceline_core::Result;

use crate::config::Options;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, PELLET, SPACE};
use crate::world::grid::{Grid, sides};
use crate::world::math::sign;
use crate::world::maze::{Maze, Tile};
use crate::world::{Settings, World};

const CRYSTAL: Kind = 2;
const EDIBLE_IMAGE: Kind = 3;
const EGG: Kind = 4;
const STONE: Kind = 5;
const HUNTER: Kind = 6;

const POWER_STEPS: i32 = 75;
const HATCH_STEPS: i32 = 50;
const FOOD_REWARD: f32 = 0.04;

#[derive(Default)]
pub struct Chaser {
    /// When the latest crystal was taken.
    powered_at: i32,
    pellets: i32,
    eaten: i32,
}

fn hunter_count(w: &World) -> usize {
    w.mode().choose(3, 3, 5)
}

fn lay_egg(w: &mut World, place: (i32, i32)) {
    w.add(Entity { health: HATCH_STEPS as f32, ..Entity::in_cell(EGG, place, 0.5) });
}

fn corridors(grid: &Grid) -> Vec<(i32, i32)> {
    grid.find(|i, j| grid.get(i, j) != STONE)
}

impl Chaser {
    fn is_powered(&self, w: &World) -> bool {
        w.time - self.powered_at < POWER_STEPS
    }

    /// A hunter at the centre of a cell never turns back. On every other step it chases or flees.
    fn choose_way(&self, w: &mut World, index: usize) {
        let (hunter, (agent_i, agent_j)) = (&w.entities[index], w.agent().cell());
        let (i, j) = hunter.cell();
        let behind = (i - sign(hunter.vx) as i32, j - sign(hunter.vy) as i32);
        let (sense, speed) = if self.is_powered(w) { (-1, 0.25) } else { (1, 0.5) };
        let weight = if w.step_noise % 2 == 0 { sense } else { 0 };
        let (mut best, mut count, mut lowest) = ([(0, 0); 4], 0, i64::MAX);
        for (p, q) in sides((i, j)) {
            if !w.grid.contains(p, q) || w.grid.get(p, q) == STONE || (p, q) == behind {
                continue;
            }
            let cost = weight * (i64::from(p.abs_diff(agent_i)) + i64::from(q.abs_diff(agent_j)));
            if cost < lowest {
                (count, lowest) = (0, cost);
            }
            if cost == lowest {
                best[count] = (p - i, q - j);
                count += 1;
            }
        }
        let (di, dj) = best[w.step_noise as usize % count.max(1)];
        (w.entities[index].vx, w.entities[index].vy) = (di as f32 * speed, dj as f32 * speed);
    }
}

impl Game for Chaser {
    const SCENERY: &[Kind] = &[CRYSTAL];
    const CELLS: &[Kind] = &[STONE, PELLET];

    fn settings(options: &Options) -> Settings {
        let side = options.mode.choose(11, 13, 19);
        Settings { mix: 1.0, shows_velocity: false, ..Settings::square(side) }
    }

    fn build_level(&mut self, w: &mut World) {
        w.agent_mut().set_radius(0.5);
        let side = w.grid.width;
        let maze = Maze::braided(side, &mut w.random);
        let mut quarters = [const { Vec::new() }; 4];
        for (j, i) in maze.places() {
            if maze.get((i, j)) == Tile::Wall {
                w.grid.set(i, j, STONE);
            } else {
                w.grid.set(i, j, PELLET);
                quarters[2 * usize::from(i > side / 2) + usize::from(j > side / 2)].push((i, j));
            }
        }
        let odd_quarter = w.random.index(4);
        for (number, quarter) in quarters.iter().enumerate() {
            let crystals = if number == odd_quarter { w.mode().choose(1, 0, 2) } else { 1 };
            for position in w.random.distinct(quarter.len(), crystals) {
                w.add(Entity::in_cell(CRYSTAL, quarter[position], 0.4));
                w.grid.set(quarter[position].0, quarter[position].1, SPACE);
            }
        }
        let spots = w.grid.find(|i, j| w.grid.get(i, j) == PELLET);
        let chosen = w.random.distinct(spots.len(), 1 + hunter_count(w));
        w.agent_mut().move_to_cell(spots[chosen[0]]);
        chosen[1..].iter().for_each(|&position| lay_egg(w, spots[position]));
        *self = Self { powered_at: -POWER_STEPS, pellets: spots.len() as i32, eaten: 0 };
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        let side = w.grid.width;
        let indices: Vec<_> = corridors(&w.grid).iter().map(|(i, j)| j * side + i).collect();
        let is_open: Vec<_> = w.grid.places().map(|(i, j)| w.grid.get(i, j) != STONE).collect();
        c.fixed("the number of corridor cells", &[indices.len().max(1)])?;
        c.fixed("a corridor cell", &indices)?;
        c.fixed("the number of cells", &[is_open.len()])?;
        c.fixed("a corridor cell", &is_open)?;
        c.fixed("a constant of the hunters", &[POWER_STEPS, HATCH_STEPS])?;
        c.counts([&mut self.powered_at])?;
        c.fixed("the number of hunters", &[hunter_count(w)])?;
        c.counts([&mut self.pellets, &mut self.eaten])?;
        c.fixed("the maze's side", &[side])
    }

    fn steer(&mut self, w: &mut World) {
        let (input, agent) = (w.input, w.agent_mut());
        agent.vx = 0.5 * if input.ax != 0.0 { input.ax } else { sign(agent.vx) };
        agent.vy = 0.5 * if input.ay != 0.0 { input.ay } else { sign(agent.vy) };
    }

    fn blocks(_: Kind, cell: Kind) -> bool {
        cell == STONE
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            CRYSTAL => {
                self.powered_at = w.time;
                w.outcome.reward += FOOD_REWARD;
                w.entities[index].doomed = true;
            }
            HUNTER if self.is_powered(w) => w.entities[index].doomed = true,
            HUNTER => w.lose(),
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        let mut count = 0;
        for index in (0..w.entities.len()).rev() {
            let entity = &mut w.entities[index];
            let (Entity { kind, x, y, .. }, (i, j)) = (*entity, entity.cell());
            count += usize::from(matches!(kind, EGG | HUNTER));
            if kind == EGG {
                entity.health -= 1.0;
                if entity.health == 0.0 {
                    entity.doomed = true;
                    w.add(Entity { solid: true, ..Entity::new(HUNTER, x, y, 0.5) });
                }
            } else if kind == HUNTER && (x, y) == (i as f32 + 0.5, j as f32 + 0.5) {
                self.choose_way(w, index);
            }
        }
        if count < hunter_count(w) {
            let corridors = corridors(&w.grid);
            lay_egg(w, corridors[w.step_noise as usize % corridors.len()]);
        }
        let (i, j) = w.agent().cell();
        if w.grid.get(i, j) == PELLET {
            w.grid.set(i, j, SPACE);
            w.outcome.reward += FOOD_REWARD;
            self.eaten += 1;
        }
        if self.eaten == self.pellets {
            w.win();
        }
    }

    fn sprite(&self, w: &World, entity: &Entity) -> Option<Kind> {
        Some(match entity.image {
            HUNTER if self.is_powered(w) => EDIBLE_IMAGE,
            HUNTER => HUNTER + [0, 1, 2, 1][w.time as usize / 2 % 4],
            image => image,
        })
    }
}
