//! A thief collects keys, opens the locks of the same colours, and reaches a gem.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, SPACE, WALL};
use crate::world::math::{PI, wide};
use crate::world::maze::{Maze, Tile};
use crate::world::{Settings, World};

const LOCK: Kind = 1;
const KEY: Kind = 2;
const GEM: Kind = 9;
/// A key that is held, shown in the corner of the screen.
const BADGE: Kind = 11;

#[derive(Default)]
pub struct Heist {
    /// For each colour of key in the level, whether the agent has it.
    held: Vec<bool>,
}

impl Heist {
    fn holds_key_of(&self, entity: &Entity) -> bool {
        self.held.get(usize::from(entity.theme)) == Some(&true)
    }
}

fn add_item(w: &mut World, kind: Kind, theme: u8, (i, j): (i32, i32)) {
    let index = w.spawn(kind, (0.375, 0.375), [i as f32, j as f32, 1.0, 1.0]);
    w.entities[index].theme = theme;
    w.fit_height(index);
}

impl Game for Heist {
    const CELLS: &[Kind] = &[WALL];
    const OBSTACLE: Option<Kind> = Some(LOCK);
    const SCENERY: &[Kind] = &[KEY, LOCK, GEM];

    fn settings(options: &Options) -> Settings {
        Settings {
            outside: WALL,
            max_speed: 0.75,
            center_agent: options.mode == Mode::Memory,
            visibility: 8.0,
            shows_velocity: false,
            keeps_themes: &[KEY, LOCK],
            ..Settings::square(options.mode.choose(9, 13, 23))
        }
    }

    fn build_level(&mut self, w: &mut World) {
        let grade = w.random.below((w.grid.width - 5) / 2 + 1);
        let side = 2 * grade + 5;
        let keys = match w.mode() {
            Mode::Memory => w.random.below(4),
            _ => (grade + w.random.below(2)).min(3),
        };
        self.held = vec![false; keys as usize];
        let maze = Maze::locked(side, keys as usize, &mut w.random);
        let agent = w.agent_mut();
        (agent.x, agent.y, agent.rx, agent.ry) = (-1.0, -1.0, 0.375, 0.375);
        let [left, bottom] = [(); 2].map(|()| w.random.below(w.grid.width - side + 1));
        w.grid.clear(WALL);
        // The entities are added column by column.
        for (j, i) in maze.places() {
            let place = (left + i, bottom + j);
            match maze.get((i, j)) {
                Tile::Wall => continue,
                Tile::Key(theme) => add_item(w, KEY, theme, place),
                Tile::Door(theme) => {
                    _ = w.add(Entity { theme, ..Entity::in_cell(LOCK, place, 0.5) })
                }
                Tile::Exit => add_item(w, GEM, 0, place),
                Tile::Start => w.agent_mut().move_to_cell(place),
                Tile::Open | Tile::NewDoor => {}
            }
            w.grid.set(place.0, place.1, SPACE);
        }
        for theme in 0..keys as u8 {
            let x = (1.0 - wide(0.03) * (2.0 * f64::from(theme) + 1.25)) as f32;
            let badge = Entity::new(BADGE, x, (wide(0.03) * 0.75) as f32, 0.03);
            let badge = Entity { image: KEY, theme, rotation: PI / 2.0, ..badge };
            w.add(w.fitted(Entity { layer: 1, on_screen: true, ..badge }));
        }
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        let mut keys = self.held.len();
        c.within("the number of keys", &mut keys, 0..=3)?;
        c.fixed("the world's side", &[w.grid.width])?;
        c.list("a key's flag", &mut self.held, keys..=keys, false..=true)
    }

    fn obstacle_blocks(&mut self, _: &World, lock: &Entity, _: bool) -> bool {
        !self.holds_key_of(lock)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        let entity = &mut w.entities[index];
        match entity.kind {
            GEM => w.win(),
            KEY => {
                entity.doomed = true;
                if let Some(held) = self.held.get_mut(usize::from(entity.theme)) {
                    *held = true;
                }
            }
            LOCK => entity.doomed |= self.holds_key_of(entity),
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        w.entities[0].face(w.input.ax, w.input.ay, 0.0);
    }

    fn sprite(&self, _: &World, entity: &Entity) -> Option<Kind> {
        (entity.kind != BADGE || self.holds_key_of(entity)).then_some(entity.image)
    }
}
