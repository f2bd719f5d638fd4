//! A side-scrolling run to a coin at the right end.

use paceline_core::Result;

use super::platform;
use super::platform::Stance;
use crate::config::{Mode, Options};
use crate::draw::Rect;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, PLAYER, SPACE};
use crate::world::math::wide;
use crate::world::{Settings, World};

const COIN: Kind = 1;
const SAW: Kind = 2;
const WALKER: Kind = 5;
const WALKER_IMAGE: Kind = 6;
const GROUND: Kind = 15;
const SURFACE: Kind = 16;
const LAVA: Kind = 17;
const LAVA_TOP: Kind = 18;
/// An invisible cell that turns walkers back.
const FENCE: Kind = 19;
const CRATE: Kind = 20;

// The bits of `debug_mode`.
const NO_PITS: i32 = 2;
const NO_CRATES: i32 = 4;
const NO_RISES: i32 = 8;

#[derive(Default)]
pub struct Coinrun {
    stance: Stance,
    /// The agent's height at the end of the step before.
    previous_y: f32,
    ground_theme: u8,
    /// A crate has stopped something since the agent last looked underfoot.
    crate_contact: bool,
}

fn is_earth(cell: Kind) -> bool {
    matches!(cell, GROUND | SURFACE)
}

fn add_bank(w: &mut World, x: i32, width: i32, height: i32) {
    w.grid.fill(x, 0, width, height - 1, GROUND);
    w.grid.fill(x, height - 1, width, 1, SURFACE);
}

fn add_walker(w: &mut World, place: (i32, i32)) {
    let walker = platform::patrol(WALKER, place, w.random.direction());
    let theme = w.random_theme(WALKER_IMAGE);
    w.add(Entity { layer: 1, theme, ..walker });
}

fn add_pit(w: &mut World, (x, y): (i32, i32), length: i32, hazard: i32) {
    let (near, far) = (1 + w.random.below(3), 1 + w.random.below(3));
    let (start, gap) = (x + near, length - near - far);
    add_bank(w, x, near, y);
    add_bank(w, x + length - far, far, y);
    let depth = 1 + w.random.below(y - 3);
    for i in start..start + gap {
        match hazard {
            0 => {
                w.grid.fill(i, 1, 1, depth - 1, LAVA);
                w.grid.set(i, depth, LAVA_TOP);
            }
            1 => _ = w.add(Entity::in_cell(SAW, (i, 1), 0.5)),
            _ => add_walker(w, (i, 1)),
        }
    }
    if gap >= 5 {
        let offset = if gap == 5 { 1 } else { 2 } + w.random.below(2);
        let drawn = w.random.below(2);
        let width = if gap == 7 { 5 - offset - drawn } else { 1 + drawn };
        w.grid.fill(start + offset, y - 1, width, 1, SURFACE);
    }
}

fn add_plateau(w: &mut World, (x, y): (i32, i32), length: i32, grade: i32) {
    let random_column = |w: &mut World| x + 1 + w.random.below(length - 2);
    add_bank(w, x, length, y);
    let mut taken = [-1; 2];
    if w.random.below(10) < 2 * grade && length > 3 {
        taken[0] = random_column(w);
        w.add(Entity::in_cell(SAW, (taken[0], y), 0.5));
    }
    if w.random.below(10) < grade && length > 3 && w.mode() != Mode::Easy {
        taken[1] = random_column(w);
        add_walker(w, (taken[1], y));
    }
    if w.options.debug_mode & NO_CRATES != 0 {
        return;
    }
    for _ in 0..2 {
        let column = random_column(w);
        if w.random.below(2) == 1 && !taken.contains(&column) {
            for j in y..y + 1 + w.random.below(3) {
                let theme = w.random_theme(CRATE);
                w.add(Entity { theme, ..Entity::in_cell(CRATE, (column, j), 0.5) });
            }
        }
    }
}

fn add_course(w: &mut World) {
    let (grade, debug_mode) = (1 + w.random.below(3), w.options.debug_mode);
    let stretches = grade + w.random.below(grade);
    let (hazard, extra) = (w.random.below(3), i32::from(grade == 3));
    let (mut x, mut y) = (5, 1);
    for _ in 0..stretches {
        let mut rise = (1 + extra + w.random.below(4)) * i32::from(debug_mode & NO_RISES == 0);
        if y >= 20 || y >= 5 && w.random.below(2) == 1 {
            rise = -rise;
        }
        let length = 3 + extra + w.random.below(2 * grade);
        y = (y + rise).max(1);
        if debug_mode & NO_PITS == 0 && length > 7 && y > 3 && w.random.below(20) >= grade {
            add_pit(w, (x, y), length, hazard);
        } else {
            add_plateau(w, (x, y), length, grade);
        }
        if !is_earth(w.grid.get(x - 1, y)) {
            w.grid.set(x - 1, y, FENCE);
        }
        x += length;
        w.grid.set(x, y, FENCE);
    }
    w.grid.set(x, y, COIN);
    add_bank(w, x, 1, y);
    w.grid.fill(x + 1, 0, 63 - x, 64, GROUND);
}

impl Game for Coinrun {
    const CELLS: &[Kind] = &[GROUND, SURFACE, LAVA, LAVA_TOP, COIN, FENCE];
    const OBSTACLE: Option<Kind> = Some(CRATE);
    const WATCHES_CELLS: bool = true;

    fn settings(options: &Options) -> Settings {
        Settings {
            outside: GROUND,
            mix: 0.2,
            max_jump: 1.5,
            center_agent: options.flags.center_agent,
            visibility: 13.0,
            ..Settings::square(64)
        }
    }

    fn build_level(&mut self, w: &mut World) {
        *self = Self::default();
        if w.mode() == Mode::Easy {
            w.background = 0;
        } else {
            w.entities[0].theme = w.random_theme(PLAYER);
            self.ground_theme = w.random.below(6) as u8;
        }
        let agent = w.agent_mut();
        (agent.rx, agent.ry, agent.x, agent.y) = (0.5, 0.5787, 1.5, 1.0 + 0.5787);
        self.previous_y = agent.y;
        w.grid.clear(GROUND);
        w.grid.fill(1, 0, 62, 1, SURFACE);
        w.grid.fill(1, 1, 62, 62, SPACE);
        add_course(w);
    }

    fn transfer(&mut self, _: &World, c: &mut Codec<'_>) -> Result<()> {
        c.reals([&mut self.previous_y])?;
        c.within("the ground's theme", &mut self.ground_theme, 0..=5)?;
        c.flags([&mut self.stance.supported, &mut self.stance.faces_right])?;
        c.flags([&mut self.crate_contact])?;
        c.fixed("a constant of jumping", &[platform::GRAVITY, platform::AIR_GRIP])
    }

    fn read_move(&mut self, w: &mut World) {
        self.stance.update(w, is_earth);
        self.stance.supported |= std::mem::take(&mut self.crate_contact);
        self.stance.supported &= w.agent().vy == 0.0;
        if w.input.ay == 1.0 && !self.stance.supported {
            w.input.ay = 0.0;
        }
    }

    fn steer(&mut self, w: &mut World) {
        self.stance.steer_sideways(w);
        let least_speed = self.stance.grip(w) * w.settings.max_speed;
        let (max_jump, agent) = (w.settings.max_jump, &mut w.entities[0]);
        if agent.vx.abs() < least_speed {
            agent.vx = 0.0;
        }
        if w.input.ay == 1.0 {
            agent.vy = max_jump;
            return;
        }
        if self.stance.supported {
            agent.vy = (wide(agent.vy) + 0.2 * wide(w.input.ay)) as f32;
        }
        agent.vy = (agent.vy - platform::GRAVITY).clamp(-max_jump, max_jump);
    }

    fn blocks(mover: Kind, cell: Kind) -> bool {
        (mover == PLAYER) & (cell == SURFACE)
    }

    fn bounces(mover: Kind, other: Kind) -> bool {
        (mover == WALKER) & matches!(other, GROUND | SURFACE | FENCE)
    }

    /// The conditions are about the agent even when a walker is the one that moves.
    fn obstacle_blocks(&mut self, w: &World, obstacle: &Entity, horizontal: bool) -> bool {
        let was_above = self.previous_y >= (obstacle.y + obstacle.ry) + w.agent().ry;
        let blocks = !horizontal && w.agent().vy < 0.0 && w.input.ay >= 0.0 && was_above;
        self.crate_contact |= blocks;
        blocks
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        w.outcome.done |= matches!(w.entities[index].kind, WALKER | SAW);
    }

    fn on_cell(&mut self, w: &mut World, index: usize, i: i32, j: i32) {
        match (w.entities[index].kind, w.grid.get(i, j)) {
            (PLAYER, COIN) => w.win(),
            (PLAYER, LAVA | LAVA_TOP) => w.lose(),
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        w.mirror_agent();
        let walker_image = WALKER_IMAGE + platform::animation_frame(w);
        for index in (0..w.entities.len()).rev() {
            let entity = &mut w.entities[index];
            if entity.kind == WALKER {
                (entity.image, entity.mirrored) = (walker_image, entity.vx > 0.0);
                w.add(platform::dust(&w.entities[index]));
            } else if entity.kind == SAW {
                entity.image = SAW + (w.time % 2) as Kind;
            }
        }
        self.previous_y = w.agent().y;
    }

    fn cell_sprite(&self, cell: Kind) -> Option<(Kind, u8)> {
        (cell != FENCE).then_some((cell, if is_earth(cell) { self.ground_theme } else { 0 }))
    }

    fn sprite(&self, w: &World, entity: &Entity) -> Option<Kind> {
        Some(self.stance.pose(w, entity))
    }

    /// The agent's sprites have empty room above its head.
    fn sprite_box(sprite: Kind, rect: Rect) -> Rect {
        if matches!(sprite, PLAYER | 9 | 12 | 13) { rect.stretched(-0.7415, 1.7415) } else { rect }
    }
}
