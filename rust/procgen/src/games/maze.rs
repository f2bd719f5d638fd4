//! A mouse walks cell by cell to a cheese.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Kind, SPACE, WALL};
use crate::world::maze::{Maze, Tile};
use crate::world::{Settings, World};

const CHEESE: Kind = 2;

#[derive(Default)]
pub struct MazeGame {
    /// The side of the maze, which lies in the middle of the world.
    side: i32,
}

impl Game for MazeGame {
    const CELLS: &[Kind] = &[WALL, CHEESE];

    fn settings(options: &Options) -> Settings {
        Settings {
            time_limit: 500,
            outside: WALL,
            grid_moves: true,
            random_start: false,
            center_agent: options.mode == Mode::Memory,
            visibility: 8.0,
            shows_velocity: false,
            ..Settings::square(options.mode.choose(15, 25, 31))
        }
    }

    fn build_level(&mut self, w: &mut World) {
        self.side = 2 * w.random.below((w.grid.width - 1) / 2) + 3;
        let border = (w.grid.width - self.side) / 2;
        w.agent_mut().set_radius(0.5);
        w.agent_mut().move_to_cell((border, border));
        let mut maze = Maze::perfect(self.side, &mut w.random);
        maze.add_exit(&mut w.random);
        w.grid.clear(WALL);
        for (i, j) in maze.places() {
            match maze.get((i, j)) {
                Tile::Wall => {}
                Tile::Exit => w.grid.set(border + i, border + j, CHEESE),
                _ => w.grid.set(border + i, border + j, SPACE),
            }
        }
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        c.within("the maze's side", &mut self.side, 3..=w.grid.width)?;
        c.fixed("the world's side", &[w.grid.width])
    }

    fn read_move(&mut self, w: &mut World) {
        if w.input.ax != 0.0 {
            w.input.ay = 0.0;
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        if w.input.ax != 0.0 {
            w.entities[0].mirrored = w.input.ax > 0.0;
        }
        let (i, j) = w.agent().cell();
        if w.grid.get(i, j) == CHEESE {
            w.grid.set(i, j, SPACE);
            w.win();
        }
    }
}
