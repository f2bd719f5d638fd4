//! The hooks that a game fills in, and the step that all games share.

use paceline_core::Result;

use crate::config::Options;
use crate::draw::{Camera, Rect, Scene};
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, SPACE};
use crate::world::math::PI;
use crate::world::movement::advance_all;
use crate::world::{Outcome, STAND_STILL, Settings, World};

/// One game's own variables and rules. Entities are named by their positions in the world's list.
pub trait Game: Default + Send + 'static {
    /// The kinds of cell other than SPACE, with `Settings::outside` if it is drawn.
    const CELLS: &[Kind] = &[];
    /// The kinds of the entities that always follow the agent in the list.
    const FIXED: &[Kind] = &[];
    /// The kind of entity that can block or bounce solid ones.
    const OBSTACLE: Option<Kind> = None;
    /// The kinds of entity that seldom change their look. This affects only the speed of drawing.
    const SCENERY: &[Kind] = &[];
    /// If a background moves by multiples of a fraction of a pixel, its denominator. This too
    /// affects only the speed.
    const BACKGROUND_PHASES: Option<usize> = None;
    /// Whether [`Self::on_cell`] does anything.
    const WATCHES_CELLS: bool = false;

    fn settings(options: &Options) -> Settings;

    /// Builds a level in a world that holds only the agent.
    fn build_level(&mut self, w: &mut World);

    /// Reads or writes the game's own variables, in the order of the official state.
    fn transfer(&mut self, w: &World, codec: &mut Codec<'_>) -> Result<()>;

    // The hooks of a step, in the order in which they run.

    /// Adjusts `w.input`, in which `ax` and `ay` are the direction that is pressed.
    fn read_move(&mut self, _w: &mut World) {}

    /// Sets the agent's velocity. Games with `Settings::grid_moves` have none.
    fn steer(&mut self, w: &mut World) {
        w.entities[0].vx = w.steered(w.agent().vx, w.settings.mix, w.input.ax);
        w.entities[0].vy = w.steered(w.agent().vy, w.settings.mix, w.input.ay);
        w.damp_agent();
    }

    /// Whether a cell stops a solid entity. One that equals `Settings::outside` always does.
    fn blocks(_mover: Kind, _cell: Kind) -> bool {
        false
    }

    /// Whether a solid entity bounces off a cell or an obstacle.
    fn bounces(_mover: Kind, _other: Kind) -> bool {
        false
    }

    fn on_blocked(_mover: &mut Entity) {}

    fn obstacle_blocks(&mut self, _w: &World, _obstacle: &Entity, _horizontal: bool) -> bool {
        false
    }

    /// An entity touches the agent.
    fn on_touch(&mut self, _w: &mut World, _entity: usize) {}

    /// An entity with `hits_entities` overlaps another.
    fn on_hit(&mut self, _w: &mut World, _entity: usize, _other: usize) {}

    /// A solid entity covers a cell that is not SPACE.
    fn on_cell(&mut self, _w: &mut World, _entity: usize, _i: i32, _j: i32) {}

    /// The rest of a step, after the movement, the contacts and the sweep.
    fn finish_step(&mut self, w: &mut World);

    // The hooks of drawing.

    /// Where the camera looks while it follows the agent.
    fn camera_centre(w: &World) -> (f32, f32) {
        (w.agent().x, w.agent().y)
    }

    /// The background's box and tiling ratio, if they are not the usual ones.
    fn background(_w: &World) -> Option<(Rect, f32)> {
        None
    }

    /// The kind and theme of the sprite for a cell, if it is drawn.
    fn cell_sprite(&self, cell: Kind) -> Option<(Kind, u8)> {
        Some((cell, 0))
    }

    /// The kind whose sprite an entity shows now, if it is visible.
    fn sprite(&self, _w: &World, entity: &Entity) -> Option<Kind> {
        Some(entity.image)
    }

    /// If not zero, the proportions of the tiles that cover an entity: side by side if positive.
    fn tiling(_entity: &Entity) -> f32 {
        0.0
    }

    /// The box that a sprite is drawn in, given its entity's.
    fn sprite_box(_sprite: Kind, rect: Rect) -> Rect {
        rect
    }

    /// Draws what lies on top of everything.
    fn overlay(&self, _w: &World, _scene: &mut Scene) {}
}

/// A game of any type.
pub trait Rules: Send {
    fn start_level(&mut self, w: &mut World, level: i32);
    fn next_level(&mut self, w: &mut World) {
        let level = w.choose_level();
        self.start_level(w, level);
    }
    /// Plays an action. It neither applies the time limit nor starts the next level.
    fn play(&mut self, w: &mut World, action: i32);
    fn compose(&self, w: &mut World, scene: &mut Scene) -> Result<()>;
    fn transfer_state(&mut self, w: &mut World, codec: &mut Codec<'_>) -> Result<()>;
}

impl<G: Game> Rules for G {
    fn start_level(&mut self, w: &mut World, level: i32) {
        w.begin_level(level);
        self.build_level(w);
    }

    fn play(&mut self, w: &mut World, action: i32) {
        w.time += 1;
        w.outcome = Outcome::default();
        w.step_noise = w.random.below(1_000_000);
        let input = &mut w.input;
        input.action = action;
        (input.movement, input.special) =
            if action < 9 { (action, 0) } else { (STAND_STILL, action - 8) };
        if input.movement != STAND_STILL {
            input.last_movement = input.movement;
        }
        (input.ax, input.ay) = ((input.movement / 3 - 1) as f32, (input.movement % 3 - 1) as f32);
        input.turn = 0.0;
        self.read_move(w);
        if w.settings.grid_moves {
            (w.entities[0].vx, w.entities[0].vy) = (w.input.ax, w.input.ay);
        } else {
            self.steer(w);
            let agent = &mut w.entities[0];
            agent.spin = 0.5 * agent.spin + (0.5 * (15.0 * PI / 180.0)) * w.input.turn;
        }
        advance_all(self, w);
        handle_contacts(self, w);
        w.sweep(1 + G::FIXED.len());
        let (width, height) = w.size();
        w.outcome.done |= w.agent().is_outside(width, height);
        self.finish_step(w);
    }

    fn compose(&self, w: &mut World, scene: &mut Scene) -> Result<()> {
        scene.compose(self, w)
    }

    fn transfer_state(&mut self, w: &mut World, codec: &mut Codec<'_>) -> Result<()> {
        crate::state::transfer(self, w, codec)
    }
}

pub fn camera<G: Game>(w: &World) -> Camera {
    let (width, height) = w.size();
    let follows = w.settings.center_agent;
    let centre = if follows { G::camera_centre(w) } else { (width / 2.0, height / 2.0) };
    Camera::new(centre, w.settings.visibility)
}

/// The last of a list that an entity overlaps, unless either is doomed.
#[inline(always)]
fn last_hit(entity: &Entity, others: &[Entity]) -> Option<usize> {
    let others = if entity.doomed { &[] } else { others };
    others.iter().rposition(|other| {
        entity.overlaps(other, entity.margin) & !other.doomed & !std::ptr::eq(entity, other)
    })
}

/// Runs the contact hooks. Each sees what the earlier ones changed.
fn handle_contacts<G: Game>(game: &mut G, w: &mut World) {
    for index in (0..w.entities.len()).rev() {
        if w.entities[index].touches(w.agent()) {
            game.on_touch(w, index);
        }
        if w.entities[index].hits_entities {
            let mut end = w.entities.len();
            while let Some(other) = last_hit(&w.entities[index], &w.entities[..end]) {
                game.on_hit(w, index, other);
                end = other;
            }
        }
        if G::WATCHES_CELLS && w.entities[index].solid {
            let Entity { x, y, rx, ry, .. } = w.entities[index];
            let (reach_x, reach_y) = (rx - 0.001, ry - 0.001);
            for i in (x - reach_x) as i32..=(x + reach_x) as i32 {
                for j in (y - reach_y) as i32..=(y + reach_y) as i32 {
                    if w.grid.get(i, j) != SPACE {
                        game.on_cell(w, index, i, j);
                    }
                }
            }
        }
    }
}
