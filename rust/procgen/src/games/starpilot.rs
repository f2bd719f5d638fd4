//! A side-scrolling shooter. All enemies are scheduled at the reset. After them a rocket enters
//! from the right, and touching it wins.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::draw::Rect;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, PLAYER};
use crate::world::math::{PI, cos_sin, wide};
use crate::world::{Settings, World};

const OWN_SHOT: Kind = 1;
const FIGHTER_SHOT: Kind = 2;
const STATION_SHOT: Kind = 3;
const FIGHTER: Kind = 4;
const ROCK: Kind = 5;
const CLOUD: Kind = 6;
const STATION: Kind = 7;
const RACER: Kind = 8;
const ROCKET: Kind = 9;

const ROCKET_TIME: i32 = 500;

#[derive(Default)]
pub struct Starpilot {
    /// The enemies that have not yet entered, the next one last.
    queue: Vec<Entity>,
}

fn is_target(kind: Kind) -> bool {
    matches!(kind, FIGHTER | RACER | ROCK | STATION)
}

fn speed(mode: Mode, kind: Kind) -> f32 {
    let pace = match kind {
        FIGHTER => mode.easy_or(0.75, 1.0),
        FIGHTER_SHOT => mode.easy_or(1.25, 2.0),
        OWN_SHOT | STATION_SHOT => 2.0,
        RACER => 1.5,
        _ => 0.5,
    };
    pace * 0.4
}

fn health(mode: Mode, kind: Kind) -> f32 {
    match kind {
        FIGHTER => mode.choose(2.0, 2.0, 5.0),
        RACER => mode.choose(1.0, 1.0, 2.0),
        STATION => mode.choose(5.0, 5.0, 10.0),
        ROCK => 500.0,
        _ => 0.0,
    }
}

fn shot(w: &World, kind: Kind, x: f32, y: f32, (vx, vy): (f32, f32)) -> Entity {
    let mut shot = Entity::new(kind, x, y, w.mode().choose(0.4, 0.4, 0.2)).moving(vx, vy);
    shot.face(vx, vy, -PI / 2.0);
    shot
}

/// A station fires at intervals, and a ship once.
fn fire_if_due(w: &mut World, index: usize) {
    let Entity { kind, x, y, fire_time, spawn_time, .. } = w.entities[index];
    let age = w.time - spawn_time;
    if fire_time > 0 && if kind == STATION { age % fire_time == 0 } else { age == fire_time } {
        let kind = if kind == STATION { STATION_SHOT } else { FIGHTER_SHOT };
        let (dx, dy) = (w.agent().x - x, w.agent().y - y);
        let scale = (wide(speed(w.mode(), kind)) / wide(dx * dx + dy * dy).sqrt()) as f32;
        w.add(shot(w, kind, x, y, (dx * scale, dy * scale)));
    }
}

impl Starpilot {
    fn schedule_wave(&mut self, w: &mut World, time: i32) {
        let mode = w.mode();
        let kind = match w.random.unit() * mode.easy_or(3.0, 7.0) {
            0.0 => FIGHTER_SHOT,
            ..=3.0 => FIGHTER,
            ..=4.0 => ROCK,
            ..=5.0 => CLOUD,
            ..=6.0 => STATION,
            _ => RACER,
        };
        let (is_ship, is_large) = (matches!(kind, FIGHTER | RACER), matches!(kind, ROCK..=STATION));
        let (count, livery) =
            if is_ship { (1 + w.random.below(5), w.random.below(7)) } else { (1, 0) };
        let (radius, speed) = (if is_large { 2.0 } else { 0.5 }, wide(speed(mode, kind)));
        let y = w.random.coordinate(radius, 0.0, 16.0);
        for member in 0..count {
            let mut enemy = Entity::new(kind, 16.0 + radius, y, radius);
            (enemy.health, enemy.spawn_time) = (health(mode, kind), time + 5 * member);
            enemy.fire_time = w.random.between(10, 100);
            let angle = ((wide(w.random.unit()) - 0.5) * wide(PI / 2.0)) as f32;
            let (cos, sin) = cos_sin(if w.random.below(2) == 1 || is_large { 0.0 } else { angle });
            (enemy.vx, enemy.vy) = ((-cos * speed) as f32, (sin * speed) as f32);
            if is_ship {
                if w.random.unit() > 0.9 && mode != Mode::Easy {
                    (enemy.x, enemy.vx) = (-radius, -enemy.vx);
                }
                enemy.theme = livery as u8;
                enemy.rotation = if enemy.vx > 0.0 { -PI / 2.0 } else { PI / 2.0 };
            } else if is_large {
                enemy.fire_time = if kind == STATION { w.random.between(20, 30) } else { -1 };
                enemy.theme = w.random_theme(kind);
                enemy.layer = i8::from(kind == CLOUD);
            }
            self.queue.push(if kind == STATION { w.fitted(enemy) } else { enemy });
        }
    }
}

impl Game for Starpilot {
    const BACKGROUND_PHASES: Option<usize> = Some(5);

    fn settings(options: &Options) -> Settings {
        Settings { max_speed: options.mode.choose(0.75, 0.75, 0.5), ..Settings::square(16) }
    }

    fn build_level(&mut self, w: &mut World) {
        self.queue.clear();
        let mut time = 1 + w.random.between(10, 30);
        while time <= ROCKET_TIME {
            self.schedule_wave(w, time);
            time += w.random.between(10, 30);
        }
        super::introsort::sort_descending(&mut self.queue, |enemy| enemy.spawn_time);
        w.agent_mut().rotation = PI / 2.0;
        w.entities[0].theme = w.random_theme(PLAYER);
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        c.entities(w, &mut self.queue)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            ROCKET => w.win(),
            kind => {
                w.outcome.done |= is_target(kind) || matches!(kind, FIGHTER_SHOT | STATION_SHOT)
            }
        }
    }

    fn on_hit(&mut self, w: &mut World, index: usize, other: usize) {
        let Entity { kind, vx, vy, .. } = w.entities[other];
        if w.entities[index].kind == OWN_SHOT && is_target(kind) {
            w.entities[index].doomed = true;
            w.entities[other].health -= 1.0;
            w.add(w.entities[index].explosion().moving(vx, vy));
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        for index in (1..w.entities.len()).rev() {
            fire_if_due(w, index);
            let Entity { kind, health, doomed, vx, vy, .. } = w.entities[index];
            if health <= 0.0 && is_target(kind) && !doomed {
                w.add(w.entities[index].explosion().moving(vx, vy));
                w.outcome.reward += 1.0;
                w.entities[index].doomed = true;
            }
        }
        while let Some(enemy) = self.queue.pop_if(|enemy| enemy.spawn_time == w.time) {
            w.add(enemy);
        }
        if w.input.special != 0 {
            // A shot to the left has the tiny vertical speed of the sine of an inexact pi.
            let leftwards = (-0.4, (-0.8, f32::from_bits(0xB396_30F2)));
            let (offset, velocity) =
                if w.input.special == 2 { leftwards } else { (0.4, (0.8, 0.0)) };
            let mut shot = shot(w, OWN_SHOT, w.agent().x + offset, w.agent().y, velocity);
            shot.hits_entities = true;
            w.add(shot);
        }
        if w.time == ROCKET_TIME {
            let theme = w.random_theme(ROCKET);
            let rocket = Entity { theme, vx: -0.2, ..Entity::new(ROCKET, 0.0, 8.0, 8.0) };
            let rx = rocket.ry * w.aspect(&rocket);
            w.add(Entity { x: 16.0 + rx, rx, ..rocket });
        }
    }

    /// Eighteen square tiles, which scroll to the left.
    fn background(w: &World) -> Option<(Rect, f32)> {
        let left = -w.time as f32 * 4.0 / 5.0;
        Some((Rect::new(left, -64.0, 54.0 * 64.0, 3.0 * 64.0), 1.0))
    }
}
