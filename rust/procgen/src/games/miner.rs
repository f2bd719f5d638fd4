//! Dig through dirt, collect every gem without being crushed, then walk to the exit.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, SPACE};
use crate::world::grid::EMPTY_SLOT;
use crate::world::{Settings, World};

const BOULDER: Kind = 1;
const GEM: Kind = 2;
const FALLING_BOULDER: Kind = 3;
const FALLING_GEM: Kind = 4;
const EXIT: Kind = 6;
const DIRT: Kind = 9;
const BORDER: Kind = 10;

#[derive(Default)]
pub struct Miner {
    /// The gems that the latest step counted. As in the official engine, no reset changes it.
    gems_seen: i32,
}

fn is_stone(cell: Kind) -> bool {
    (BOULDER..=FALLING_GEM).contains(&cell)
}

fn at_rest(cell: Kind) -> Kind {
    match cell {
        FALLING_BOULDER => BOULDER,
        FALLING_GEM => GEM,
        _ => cell,
    }
}

impl Miner {
    /// Moves the stones in place, from the bottom row up and from left to right. One that rolls
    /// right is thus visited, and counted, twice.
    fn move_stones(&mut self, w: &mut World) {
        self.gems_seen = 0;
        let (mut stones_below, mut space_below) = (0, 0);
        for j in 0..w.grid.height as usize {
            let [boulders, gems, falling_boulders, falling_gems, .., space] = w.grid.rows()[j];
            let shaft = space & space_below;
            let unsteady = space_below | stones_below & (shaft << 1 | shaft >> 1);
            if (boulders | gems) & unsteady | falling_boulders | falling_gems == 0 {
                self.gems_seen += gems.count_ones() as i32;
            } else {
                (0..w.grid.width).for_each(|i| self.move_stone(w, i, j as i32));
            }
            let row = w.grid.rows()[j];
            (stones_below, space_below) = (row[0] | row[1] | row[2] | row[3], row[EMPTY_SLOT]);
        }
    }

    fn move_stone(&mut self, w: &mut World, i: i32, j: i32) {
        let stone = w.grid.get(i, j);
        if !is_stone(stone) {
            return;
        }
        let (resting, agent) = (at_rest(stone), w.agent().cell());
        self.gems_seen += i32::from(resting == GEM);
        let is_vacant = |i, j| w.grid.get(i, j) == SPACE && (i, j) != agent;
        let can_roll =
            |&to: &i32| is_stone(w.grid.get(i, j - 1)) && is_vacant(to, j) && is_vacant(to, j - 1);
        let next = if is_vacant(i, j - 1) {
            (i, j - 1, if resting == GEM { FALLING_GEM } else { FALLING_BOULDER })
        } else if agent == (i, j - 1) && stone != resting {
            return w.lose();
        } else {
            ([i - 1, i + 1].into_iter().find(can_roll).unwrap_or(i), j, resting)
        };
        if next != (i, j, stone) {
            w.grid.set(i, j, SPACE);
            w.grid.set(next.0, next.1, next.2);
        }
    }
}

impl Game for Miner {
    const CELLS: &[Kind] = &[BOULDER, GEM, FALLING_BOULDER, FALLING_GEM, DIRT, BORDER];

    fn settings(options: &Options) -> Settings {
        Settings {
            outside: BORDER,
            grid_moves: true,
            center_agent: options.mode == Mode::Memory,
            visibility: 8.0,
            shows_velocity: false,
            ..Settings::square(options.mode.choose(10, 20, 35))
        }
    }

    fn build_level(&mut self, w: &mut World) {
        let (side, (gems, boulders)) =
            (w.grid.width, w.mode().choose((3, 20), (12, 80), (36, 245)));
        let chosen = w.random.distinct((side * side) as usize, 1 + gems + boulders);
        let place = |index: usize| (index as i32 % side, index as i32 / side);
        w.grid.clear(DIRT);
        for (number, (i, j)) in chosen[1..].iter().map(|&index| place(index)).enumerate() {
            w.grid.set(i, j, if number < gems { GEM } else { BOULDER });
        }
        let (x, y) = place(chosen[0]);
        w.agent_mut().set_radius(0.5);
        w.agent_mut().move_to_cell((x, y));
        let mut exits = w.grid.find(|i, j| w.grid.get(i, j) == DIRT);
        w.grid.set(x, y, SPACE);
        for (i, j) in (0..9).map(|k| (x + k % 3 - 1, y + k / 3 - 1)) {
            if w.grid.get(i, j) == BOULDER {
                w.grid.set(i, j, DIRT);
            }
        }
        exits.retain(|&(i, j)| j == side - 1 || w.grid.get(i, j + 1) == DIRT);
        let exit = w.random.pick(&exits);
        w.grid.set(exit.0, exit.1, SPACE);
        w.add(Entity { layer: -1, ..Entity::in_cell(EXIT, exit, 0.5) });
    }

    fn transfer(&mut self, _: &World, c: &mut Codec<'_>) -> Result<()> {
        c.counts([&mut self.gems_seen])
    }

    fn read_move(&mut self, w: &mut World) {
        if w.input.ax != 0.0 {
            w.input.ay = 0.0;
        }
    }

    fn blocks(_: Kind, cell: Kind) -> bool {
        matches!(cell, BOULDER | FALLING_BOULDER)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        if w.entities[index].kind == EXIT && self.gems_seen == 0 {
            w.win();
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        w.mirror_agent();
        let ((i, j), push) = (w.agent().cell(), w.input.ax as i32);
        let is_stopped = push != 0 && w.agent().vx == 0.0;
        if is_stopped && w.grid.get(i + push, j) == BOULDER && w.grid.get(i + 2 * push, j) == SPACE
        {
            w.grid.set(i + push, j, SPACE);
            w.grid.set(i + 2 * push, j, BOULDER);
            w.entities[0].x += w.input.ax;
        }
        let (i, j) = w.agent().cell();
        if let cell @ (GEM | DIRT) = w.grid.get(i, j) {
            w.outcome.reward += f32::from(cell == GEM);
            w.grid.set(i, j, SPACE);
        }
        self.move_stones(w);
    }

    fn cell_sprite(&self, cell: Kind) -> Option<(Kind, u8)> {
        Some((at_rest(cell), 0))
    }
}
