//! A ship slides along the bottom and shoots at passing ships, while its fuel runs down. Only the
//! kind shown in the corner pays.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::draw::Scene;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind};
use crate::world::math::{PI, wide};
use crate::world::{Settings, World};

const BALL: Kind = 1;
/// The wanted ship, in the corner, and the disc behind it.
const SAMPLE: Kind = 2;
const DISC: Kind = 3;
const PLANK: Kind = 6;
const SHIP: Kind = 7;

const LANES: usize = 5;
const THEMES: usize = 6;
const SHIPS_TO_SINK: i32 = 20;
const SHIP_CHANCE: f32 = 0.06;

#[derive(Default)]
pub struct Plunder {
    last_shot: i32,
    rightwards: [bool; LANES],
    lane_speeds: [f32; LANES],
    /// The ships' themes: the enemy's, the agent's, and four that are not used.
    themes: Vec<u8>,
    sunk: i32,
    fuel: f32,
}

fn ship_size(w: &World) -> f32 {
    w.mode().easy_or(1.5, 1.0)
}

/// The agent stays to the right of the disc.
fn left_limit(w: &World) -> f32 {
    4.0 + ship_size(w)
}

impl Game for Plunder {
    fn settings(_: &Options) -> Settings {
        Settings {
            time_limit: 4000,
            max_speed: 0.85,
            shows_velocity: false,
            keeps_themes: &[SHIP],
            ..Settings::square(20)
        }
    }

    fn build_level(&mut self, w: &mut World) {
        let (themes, size) = (w.random.take((0..THEMES as u8).collect(), THEMES), ship_size(w));
        *self = Self { themes, fuel: 1.0, ..Self::default() };
        for lane in 0..LANES {
            self.rightwards[lane] = w.random.unit() < 0.5;
            self.lane_speeds[lane] = (0.15 + 0.1 * wide(w.random.unit())) as f32;
        }
        for _ in 0..if w.mode() == Mode::Easy { 0 } else { w.random.below(4) } {
            w.spawn(PLANK, (1.2, 0.5), [0.0, 5.0, 20.0, 5.0]);
        }
        w.add(Entity::new(DISC, 2.0, 2.0, 2.0));
        let sample = Entity::new(SAMPLE, 2.0, 2.0, size * 1.5);
        w.add(w.fitted(Entity {
            image: SHIP,
            theme: self.themes[0],
            rotation: PI / 2.0,
            ..sample
        }));
        let theme = w.random.pick(&self.themes[1..2]);
        let agent = Entity { image: SHIP, theme, rx: size, rotation: -PI / 2.0, ..*w.agent() };
        w.entities[0] = w.fitted(agent);
        w.place_agent();
        w.entities[0].y = 1.0 + w.agent().ry;
        w.entities[0].x = w.agent().x.max(left_limit(w));
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        c.counts([&mut self.last_shot])?;
        c.fixed("the number of lanes", &[LANES])?;
        c.flags(self.rightwards.each_mut())?;
        let mut is_enemy = (0..THEMES as u8).map(|t| self.themes.first() == Some(&t)).collect();
        c.list("a theme's flag", &mut is_enemy, THEMES..=THEMES, false..=true)?;
        c.list("a ship's theme", &mut self.themes, THEMES..=THEMES, 0..=THEMES as u8 - 1)?;
        c.fixed("the number of lanes", &[LANES])?;
        c.reals(self.lane_speeds.each_mut())?;
        c.fixed("a constant of the ships", &[LANES, 2])?;
        c.counts([&mut self.sunk])?;
        c.fixed("the ships to sink", &[SHIPS_TO_SINK])?;
        c.reals([&mut self.fuel])?;
        c.fixed("a constant of the ships", &[ship_size(w), SHIP_CHANCE, 2.0, left_limit(w)])
    }

    fn read_move(&mut self, w: &mut World) {
        w.input.ay = 0.0;
    }

    fn on_hit(&mut self, w: &mut World, index: usize, other: usize) {
        let target = w.entities[other];
        match (w.entities[index].kind, target.kind) {
            (BALL, PLANK) => w.entities[index].doomed = true,
            (BALL, SHIP) => {
                (w.entities[index].doomed, w.entities[other].doomed) = (true, true);
                if target.theme == self.themes[0] {
                    self.sunk += 1;
                    w.outcome.reward += 1.0;
                    self.fuel += 0.1;
                } else {
                    self.fuel -= 0.1;
                }
                w.add(target.explosion().moving(target.vx / 2.0, target.vy / 2.0));
            }
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        self.fuel -= 0.0015;
        if w.random.unit() < SHIP_CHANCE {
            let (lane, size) = (w.random.index(LANES), ship_size(w));
            let y = ((lane as f64 * 0.11 + 0.4) * wide(10.0 - size) + 10.0) as f32;
            let (speed, mirrored) = (self.lane_speeds[lane], !self.rightwards[lane]);
            let (x, vx) = if mirrored { (20.0 + size, -speed) } else { (-size, speed) };
            let theme = w.random.pick(&self.themes[..2]);
            let ship = Entity { vx, mirrored, theme, ..Entity::new(SHIP, x, y, size) };
            w.add_unless_crowded(w.fitted(ship));
        }
        if w.input.special == 1 && w.time - self.last_shot >= 3 {
            let ball = Entity::new(BALL, w.agent().x, w.agent().y, 0.25).moving(0.0, 1.0);
            w.add(Entity { hits_entities: true, lifespan: 50, ..ball });
            self.last_shot = w.time;
            self.fuel -= 0.02;
        }
        w.outcome.done |= self.fuel <= 0.0;
        self.fuel = self.fuel.min(1.0);
        if self.sunk >= SHIPS_TO_SINK {
            w.win();
        }
        w.entities[0].x = w.agent().x.max(left_limit(w));
    }

    fn overlay(&self, _: &World, scene: &mut Scene) {
        let camera = scene.camera;
        scene.fill(camera.fixed_box(0.25, 0.25, 20.0 * self.fuel, 0.5), [66, 245, 135, 255]);
        scene.fill(camera.fixed_box(0.25, 0.75, self.sunk as f32, 0.5), [245, 66, 144, 255]);
    }
}
