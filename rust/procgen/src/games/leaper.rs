//! A frog hops across lanes of traffic and a river with drifting logs.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::draw::Rect;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind, PLAYER};
use crate::world::math::{PI, sign};
use crate::world::{Settings, World};

const LOG: Kind = 1;
const ROAD: Kind = 2;
const WATER: Kind = 3;
const CAR: Kind = 4;
const FINISH: Kind = 5;

/// The agent's themes are the frames of a hop.
const HOP_FRAMES: u8 = 5;

#[derive(Default)]
struct Lanes {
    first_row: i32,
    speeds: Vec<f32>,
}

impl Lanes {
    /// The row after the one beyond the last lane.
    fn next_row(&self) -> i32 {
        self.first_row + self.speeds.len() as i32 + 1
    }

    /// Gives each lane its chance of a new car or log.
    fn feed(&self, w: &mut World, kind: Kind) {
        let (rarity, rx, ry) = if kind == CAR { (6.0, 0.5, 0.25) } else { (2.0, 0.45, 0.45) };
        for (row, &vx) in (self.first_row..).zip(&self.speeds) {
            if w.random.unit() < vx.abs() / rarity {
                let x = if vx > 0.0 { -ry } else { w.size().0 + ry };
                let mut entity = Entity { vx, ry, ..Entity::new(kind, x, row as f32 + 0.5, rx) };
                if kind == CAR {
                    entity.theme = w.random_theme(CAR);
                    entity.rotation = if vx < 0.0 { PI } else { 0.0 };
                }
                w.add_unless_crowded(entity);
            }
        }
    }
}

#[derive(Default)]
pub struct Leaper {
    road: Lanes,
    river: Lanes,
}

fn is_at_rest(agent: &Entity) -> bool {
    agent.vx == 0.0 && agent.vy == 0.0
}

impl Leaper {
    fn feed_lanes(&self, w: &mut World) {
        self.road.feed(w, CAR);
        self.river.feed(w, LOG);
    }
}

impl Game for Leaper {
    const CELLS: &[Kind] = &[ROAD, WATER];

    fn settings(options: &Options) -> Settings {
        let side = options.mode.choose(9, 15, 20);
        Settings { time_limit: 500, keeps_themes: &[PLAYER], ..Settings::square(side) }
    }

    fn build_level(&mut self, w: &mut World) {
        let (mode, width) = (w.mode(), w.grid.width);
        let cars = mode.choose((0.03, 0.12), (0.05, 0.2), (0.1, 0.3));
        let logs = mode.choose((0.025, 0.075), (0.05, 0.1), (0.1, 0.2));
        let unless_easy = |w: &mut World, n| if mode == Mode::Easy { 0 } else { w.random.below(n) };
        let random_sign = |w: &mut World| if w.random.unit() < 0.5 { 1.0 } else { -1.0 };
        w.agent_mut().y = 0.4;
        self.road = Lanes { first_row: 1 + unless_easy(w, 2), speeds: Vec::new() };
        let (lanes, bonus) = (w.random.below(mode.easy_or(4, 5)), unless_easy(w, 4));
        for lane in 0..lanes + i32::from(bonus == 2) {
            self.road.speeds.push(random_sign(w) * w.random.uniform(cars.0, cars.1));
            w.grid.fill(0, self.road.first_row + lane, width, 1, ROAD);
        }
        self.river =
            Lanes { first_row: self.road.next_row() + unless_easy(w, 2), speeds: Vec::new() };
        let mut direction = random_sign(w);
        for lane in 0..lanes + i32::from(bonus == 3) {
            self.river.speeds.push(direction * w.random.uniform(logs.0, logs.1));
            direction = -direction;
            w.grid.fill(0, self.river.first_row + lane, width, 1, WATER);
        }
        // The traffic runs for a while first. Nothing is blocked, turns or grows meanwhile.
        for _ in 0..mode.choose(360, 300, 200) {
            self.feed_lanes(w);
            for entity in &mut w.entities {
                entity.x += entity.vx;
                entity.age += 1;
            }
        }
        let (half, y) = (width as f32 / 2.0, self.river.next_row() as f32 - 0.5);
        w.add(Entity { ry: 0.5, ..Entity::new(FINISH, half, y, half) });
    }

    fn transfer(&mut self, _: &World, c: &mut Codec<'_>) -> Result<()> {
        for lanes in [&mut self.road, &mut self.river] {
            c.within("a lane's row", &mut lanes.first_row, 0..=64)?;
            c.list("a lane's speed", &mut lanes.speeds, 0..=64, -64.0..=64.0)?;
        }
        c.fixed("the goal's row", &[self.river.next_row()])
    }

    fn steer(&mut self, w: &mut World) {
        let (input, speed, agent) = (w.input, w.settings.max_speed, &mut w.entities[0]);
        if agent.theme >= 1 {
            agent.theme = (agent.theme + 1) % HOP_FRAMES;
        }
        if is_at_rest(agent) && input.ax != 0.0 {
            (agent.vx, agent.rotation, agent.theme) = (speed * input.ax, PI / 2.0 * input.ax, 1);
        } else if is_at_rest(agent) && input.ay != 0.0 {
            let rotation = if input.ay > 0.0 { 0.0 } else { PI };
            (agent.vy, agent.rotation, agent.theme) = (speed * input.ay, rotation, 1);
        }
        for velocity in [&mut agent.vx, &mut agent.vy] {
            *velocity = (velocity.abs() - 0.1).max(0.0) * sign(*velocity);
        }
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            CAR => w.lose(),
            FINISH if is_at_rest(w.agent()) => w.win(),
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        self.feed_lanes(w);
        let (agent, side) = (w.agent(), w.size().0);
        let (i, j) = agent.cell();
        match w.entities.iter().rfind(|log| (log.kind == LOG) & agent.overlaps(log, -agent.rx)) {
            Some(&Entity { vx, .. }) => w.agent_mut().x += vx,
            None => w.outcome.done |= w.grid.get(i, j) == WATER && is_at_rest(agent),
        }
        w.outcome.done |= w.agent().is_outside(side, side);
    }

    fn tiling(entity: &Entity) -> f32 {
        f32::from(entity.kind == FINISH)
    }

    fn sprite_box(sprite: Kind, rect: Rect) -> Rect {
        if sprite == PLAYER { rect.stretched(-0.275, 1.55) } else { rect }
    }
}
