//! Throw balls at the enemies in a room divided by deadly walls, then leave by the door.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind};
use crate::world::math::PI;
use crate::world::{Settings, World};

const LAVA: Kind = 1;
const OWN_BALL: Kind = 3;
const ENEMY: Kind = 4;
const DOOR: Kind = 5;
const ENEMY_BALL: Kind = 6;
const OPEN_DOOR_IMAGE: Kind = 7;
const DUST: Kind = 8;
const BORDER: Kind = 10;

const ENEMY_SPEED: f32 = 0.05;
const ENEMY_WAIT: i32 = 50;

#[derive(Default)]
pub struct Dodgeball {
    last_throw: i32,
    /// As counted at the end of the step before.
    enemies_left: i32,
}

/// The value for easy, hard or extreme. Memory has hard's.
fn by_mode<T: Copy>(mode: Mode, [easy, hard, extreme]: [T; 3]) -> T {
    if mode == Mode::Extreme { extreme } else { mode.easy_or(easy, hard) }
}

/// A ball's radius, which is also its speed.
fn ball_size(w: &World) -> f32 {
    by_mode(w.mode(), [0.5, 0.375, 0.25])
}

/// The least long side and the least short side of an area that may be cut.
fn least_sides(w: &World) -> (f32, f32) {
    by_mode(w.mode(), [(8.5, 5.7), (6.5, 4.4), (3.7, 2.7)])
}

/// Builds a wall part of the way through an area, and returns the three areas around it.
fn cut(w: &mut World, [x, y, width, height]: [f32; 4]) -> [[f32; 4]; 3] {
    let (level, from_start) = (w.random.unit() < 0.5, w.random.unit() < 0.5);
    let gap = 0.25 * (1 + w.random.below(3)) as f32;
    let (long_side, thick) = (least_sides(w).0, by_mode(w.mode(), [0.6, 0.3 * 1.5, 0.3]));
    let level = level && width >= long_side || height < long_side;
    // Exchanges x and y for an upright wall, so that the first of each pair runs along the wall.
    let orient = |[a, b, c, d]: [f32; 4]| if level { [a, b, c, d] } else { [b, a, d, c] };
    let [start, side, length, breadth] = orient([x, y, width, height]);
    let (span, half) = ((1.0 - gap) * length, breadth / 2.0);
    let (wall, rest) =
        if from_start { (start, start + span) } else { (start + gap * length, start) };
    let [x, y, rx, ry] = orient([wall + span / 2.0, side + half, span / 2.0, thick]);
    w.add(Entity { ry, hits_entities: true, ..Entity::new(LAVA, x, y, rx) });
    let below = [wall, side, span, half - thick];
    let above = [wall, side + half + thick, span, half - thick];
    [below, above, [rest, side, length - span, breadth]].map(orient)
}

/// Sets an enemy on a new course. Its `spawn_time` counts down to the next.
fn wander(w: &mut World, index: usize) {
    let (speed, enemy) = (ENEMY_SPEED * w.random.direction() as f32, &mut w.entities[index]);
    (enemy.vx, enemy.vy) = if w.random.below(2) == 0 { (speed, 0.0) } else { (0.0, speed) };
    enemy.spawn_time = 25 + w.random.below(50);
}

fn throw(w: &mut World, thrower: usize, kind: Kind, (dx, dy): (f32, f32)) {
    let (Entity { x, y, .. }, size) = (w.entities[thrower], ball_size(w));
    let ball = Entity::new(kind, x, y, size).moving(dx * size, dy * size);
    w.add(Entity { lifespan: 50, spin: PI * 0.23, hits_entities: kind == OWN_BALL, ..ball });
}

fn act_as_enemy(w: &mut World, index: usize) {
    if w.entities[index].spawn_time == 0 {
        wander(w, index);
    } else {
        w.entities[index].spawn_time -= 1;
    }
    let (enemy, agent) = (&w.entities[index], w.agent());
    let towards = |own: f32, theirs: f32| if own < theirs { 1.0 } else { -1.0 };
    let line_of_fire = if w.time - enemy.fire_time < ENEMY_WAIT {
        None
    } else if (enemy.x - agent.x).abs() < 1.0 {
        Some((0.0, towards(enemy.y, agent.y)))
    } else {
        ((enemy.y - agent.y).abs() < 1.0).then(|| (towards(enemy.x, agent.x), 0.0))
    };
    if let Some((dx, dy)) = line_of_fire {
        throw(w, index, ENEMY_BALL, (dx, dy));
        let enemy = &mut w.entities[index];
        enemy.fire_time = w.time + w.random.below(4);
        (enemy.vx, enemy.vy) = (ENEMY_SPEED * dx, ENEMY_SPEED * dy);
    }
    let enemy = &mut w.entities[index];
    enemy.face(enemy.vx, enemy.vy, 0.0);
}

impl Game for Dodgeball {
    const CELLS: &[Kind] = &[BORDER];
    const OBSTACLE: Option<Kind> = Some(LAVA);
    const SCENERY: &[Kind] = &[LAVA, DOOR];

    fn settings(options: &Options) -> Settings {
        let memory = options.mode == Mode::Memory;
        Settings {
            outside: BORDER,
            max_speed: by_mode(options.mode, [0.75, 0.5, 0.25]),
            center_agent: memory,
            ..Settings::square(if memory { 40 } else { 20 })
        }
    }

    fn build_level(&mut self, w: &mut World) {
        let (mode, side, (long_side, short_side)) = (w.mode(), w.size().0, least_sides(w));
        let (memory, room) = (mode == Mode::Memory, [0.0, 0.0, side, side]);
        w.agent_mut().set_radius(by_mode(mode, [1.0, 0.75, 0.4]));
        let mut areas = vec![room];
        for _ in 0..if memory { 16 } else { by_mode(mode, [2, 4, 8]) } {
            if !areas.is_empty() {
                let area = areas.remove(w.random.index(areas.len()));
                let is_large =
                    |&[.., a, b]: &[f32; 4]| a.max(b) >= long_side && a.min(b) >= short_side;
                areas.extend(cut(w, area).into_iter().filter(is_large));
            }
        }
        let door = mode.easy_or(1.5, 0.75);
        let (thick, far) = (2.0 * door, side - 2.0 * door);
        let edge = w.random.pick(&[
            [0.0, 0.0, side, thick],
            [0.0, far, side, thick],
            [0.0, 0.0, thick, side],
            [far, 0.0, thick, side],
        ]);
        let first_enemy = w.spawn(DOOR, (door, door), edge) + 1;
        w.place_agent();
        *self =
            Self { last_throw: 0, enemies_left: 3 + w.random.below(if memory { 17 } else { 4 }) };
        let radius = by_mode(mode, [1.0, 0.75, 0.5]);
        for _ in 0..self.enemies_left {
            w.spawn(ENEMY, (radius, radius), room);
        }
        let theme = w.random.below(7) as u8;
        for index in first_enemy..w.entities.len() {
            wander(w, index);
            let enemy = &mut w.entities[index];
            *enemy = Entity { theme, fire_time: 10, hits_entities: true, solid: true, ..*enemy };
            enemy.face(enemy.vx, enemy.vy, 0.0);
        }
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        let (long_side, short_side) = least_sides(w);
        c.fixed("a size of the mode", &[long_side, short_side, ball_size(w), ball_size(w)])?;
        c.counts([&mut self.last_throw, &mut self.enemies_left])?;
        c.fixed("the enemies' wait", &[ENEMY_WAIT])
    }

    fn bounces(mover: Kind, other: Kind) -> bool {
        (mover == ENEMY) & matches!(other, LAVA | BORDER)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            ENEMY | ENEMY_BALL | LAVA => w.lose(),
            DOOR if self.enemies_left == 0 => w.win(),
            _ => {}
        }
    }

    fn on_hit(&mut self, w: &mut World, index: usize, other: usize) {
        match (w.entities[index].kind, w.entities[other].kind) {
            (LAVA, OWN_BALL | ENEMY_BALL) => w.entities[other].doomed = true,
            (ENEMY, OWN_BALL) => {
                (w.entities[index].doomed, w.entities[other].doomed) = (true, true);
                w.outcome.reward += 2.0;
                let Entity { x, y, rx, .. } = w.entities[index];
                let theme = (w.step_noise as usize % w.images.theme_count(DUST)) as u8;
                let dust = Entity { theme, spin: PI / 0.3, ..Entity::new(DUST, x, y, rx) };
                w.add(Entity { growth: 1.0 / 1.2, lifespan: 4, fade: 0.9, ..dust });
            }
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        let (last, side) = (w.input.last_movement, w.size().0);
        let aim = ((last / 3 - 1) as f32, (last % 3 - 1) as f32);
        w.agent_mut().face(aim.0, aim.1, 0.0);
        if w.input.special == 1 && w.time - self.last_throw >= 7 {
            throw(w, 0, OWN_BALL, aim);
            self.last_throw = w.time;
        }
        self.enemies_left = 0;
        for index in (0..w.entities.len()).rev() {
            let Entity { kind, x, y, rx, ry, .. } = w.entities[index];
            if kind == ENEMY {
                self.enemies_left += 1;
                act_as_enemy(w, index);
            } else if matches!(kind, OWN_BALL | ENEMY_BALL) {
                w.entities[index].doomed |= x < rx || x > side - rx || y < ry || y > side - ry;
            }
        }
        w.sweep(1);
    }

    fn sprite(&self, _: &World, entity: &Entity) -> Option<Kind> {
        let is_open = entity.image == DOOR && self.enemies_left == 0;
        Some(if is_open { OPEN_DOOR_IMAGE } else { entity.image })
    }

    fn tiling(entity: &Entity) -> f32 {
        match entity.kind {
            LAVA if entity.rx > entity.ry => 1.0,
            LAVA => -1.0,
            _ => 0.0,
        }
    }
}
