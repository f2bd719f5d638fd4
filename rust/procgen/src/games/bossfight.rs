//! The agent duels one large ship, which can be hurt only while its shield is down.

use paceline_core::Result;

use crate::config::Options;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{EXPLOSION, Entity, Kind, PLAYER};
use crate::world::math::{PI, cos_sin, wide};
use crate::world::{Settings, World};

const SHOT: Kind = 1;
const BOSS: Kind = 2;
const SHIELD: Kind = 3;
/// The boss's shot.
const BOLT: Kind = 4;
const AFTERGLOW: Kind = 5;
const RICOCHET: Kind = 6;
const ROCK: Kind = 7;

const BOSS_INDEX: usize = 1;
const SHIELD_INDEX: usize = 2;
/// The boss flies in straight legs of this many steps.
const LEG_STEPS: i32 = 20;
const UNSHIELDED_LEGS: i32 = 500;

#[derive(Default)]
pub struct Bossfight {
    /// The kind of volley in each round.
    attacks: Vec<i32>,
    attack: i32,
    round: i32,
    /// The hits that end a round.
    round_health: i32,
    shielded: bool,
    shield_legs: i32,
    legs_left: i32,
    leg_timer: i32,
    hurt_until: i32,
    last_shot: i32,
    shot_theme: u8,
    bolt_theme: u8,
    /// It is drawn and saved, but nothing reads it.
    spare_flag: bool,
    /// This step's draws for the angle of a bolt, for firing, and for a place. They outlive a reset.
    rolls: [f32; 4],
}

fn bolt_speed(w: &World) -> f32 {
    w.mode().easy_or(0.5, 0.75)
}

impl Bossfight {
    fn begin_round(&mut self, w: &mut World) {
        (self.shielded, self.leg_timer, self.legs_left) = (true, LEG_STEPS, self.shield_legs);
        self.attack = self.attacks[self.round as usize % self.attacks.len()];
        w.entities[BOSS_INDEX] = w.entities[BOSS_INDEX].moving(0.0, 0.0);
    }

    fn begin_leg(&mut self, w: &mut World) {
        let ([.., roll_x, roll_y], boss) = (self.rolls, &mut w.entities[BOSS_INDEX]);
        boss.vx = (roll_x * 14.0 + 3.0 - boss.x) / LEG_STEPS as f32;
        boss.vy = (roll_y * 8.0 + 3.0 + 6.0 - boss.y) / LEG_STEPS as f32;
        self.leg_timer = LEG_STEPS;
        if self.legs_left > 0 {
            self.legs_left -= 1;
        } else {
            self.legs_left = if self.shielded { UNSHIELDED_LEGS } else { self.shield_legs };
            self.shielded = !self.shielded;
        }
    }

    fn fire(&self, w: &mut World, angle: f32) {
        let (boss, speed, (cos, sin)) =
            (w.entities[BOSS_INDEX], wide(bolt_speed(w)), cos_sin(angle));
        let bolt = Entity::new(BOLT, boss.x, boss.y, 0.5);
        let bolt = bolt.moving((speed * cos) as f32, (speed * sin) as f32);
        w.add(Entity { theme: self.bolt_theme, lifespan: 50, spin: PI / 8.0, ..bolt });
    }

    /// A fan, a swinging cross, a ring or a single bolt, when one is due.
    fn fire_volley(&self, w: &mut World) {
        let (time, roll) = (w.time, self.rolls[0]);
        let (period, bolts) = [(8, 5), (5, 4), (10, 8), (4, 1)][self.attack as usize];
        if time % period != 0 {
            return;
        }
        for i in (0..bolts).map(|i| i as f32) {
            let angle = match self.attack {
                0 => (wide(PI) * 1.5 + wide((i - 2.0) * PI / 8.0)) as f32,
                1 => {
                    let swing = f64::from((8 - time / 5 % 16).abs());
                    (wide(PI) * (1.25 + swing / 16.0) + wide(i * PI / 2.0)) as f32
                }
                2 => PI / 4.0 * i + roll * 2.0 * PI,
                _ => PI * (1.0 + roll),
            };
            self.fire(w, angle);
        }
    }

    fn damage_boss(&mut self, w: &mut World, shot: usize) {
        w.entities[BOSS_INDEX].health -= 1.0;
        let health = w.entities[BOSS_INDEX].health;
        if health as i32 % self.round_health == 0 {
            w.outcome.reward += 1.0;
            if health == 0.0 {
                w.win();
            } else {
                self.round += 1;
                self.begin_round(w);
                (self.leg_timer, self.hurt_until) = (40, w.time + 40);
            }
        }
        w.entities[shot].doomed = true;
        let boss = w.entities[BOSS_INDEX];
        w.add(w.entities[shot].explosion().moving(boss.vx, boss.vy));
    }
}

impl Game for Bossfight {
    const FIXED: &[Kind] = &[BOSS, SHIELD];

    fn settings(_: &Options) -> Settings {
        Settings { time_limit: 4000, max_speed: 0.85, ..Settings::square(20) }
    }

    fn build_level(&mut self, w: &mut World) {
        (self.hurt_until, self.last_shot, self.round) = (0, 0, 0);
        let theme = w.random_theme(BOSS);
        let boss = w.fitted(Entity { theme, ..Entity::new(BOSS, 10.0, 10.0, 3.0) });
        let [rx, ry] = [boss.rx, boss.ry].map(|radius| (1.2 * wide(radius)) as f32);
        self.round_health = 1 + w.random.below(9);
        let rounds = 1 + w.random.below(5);
        self.shield_legs = 2 + w.random.below(w.mode().easy_or(2, 4));
        w.add(Entity { health: (self.round_health * rounds) as f32, ..boss });
        w.add(Entity { ry, ..Entity::new(SHIELD, 10.0, 10.0, rx) });
        w.entities[0].theme = w.random_theme(PLAYER);
        self.shot_theme = w.random.below(3) as u8;
        self.bolt_theme = w.random.below(3) as u8;
        self.attacks = (0..rounds).map(|_| w.random.below(4)).collect();
        self.begin_round(w);
        w.agent_mut().rx = 0.75;
        w.fit_height(0);
        w.place_agent();
        w.entities[0].y = w.agent().ry;
        self.spare_flag = w.random.unit() > 0.5;
        let low = 2.0 * w.agent().ry + 0.6 + 0.5;
        for _ in 0..1 + w.random.below(3) {
            let y = w.random.unit() * (6.0 - low - 0.6) + low;
            let x = w.random.unit() * (20.0 - 2.0 * 0.6) + 0.6;
            let theme = w.random_theme(ROCK);
            let rock = Entity::new(ROCK, x, y, 0.6);
            w.add_unless_crowded(w.fitted(Entity {
                theme,
                health: 3.0,
                hits_entities: true,
                ..rock
            }));
        }
    }

    fn transfer(&mut self, w: &World, c: &mut Codec<'_>) -> Result<()> {
        c.list("an attack", &mut self.attacks, 1..=64, 0..=3)?;
        c.counts([&mut self.last_shot, &mut self.legs_left, &mut self.shield_legs])?;
        c.fixed("a constant of the boss", &[UNSHIELDED_LEGS, self.attacks.len() as i32])?;
        c.within("the round", &mut self.round, 0..=1 << 20)?;
        c.within("a round's health", &mut self.round_health, 1..=1 << 20)?;
        c.fixed("a constant of the boss", &[LEG_STEPS])?;
        c.counts([&mut self.leg_timer])?;
        c.within("the attack", &mut self.attack, 0..=3)?;
        c.within("the shots' theme", &mut self.shot_theme, 0..=2)?;
        c.within("the bolts' theme", &mut self.bolt_theme, 0..=2)?;
        c.counts([&mut self.hurt_until])?;
        c.flags([&mut self.shielded, &mut self.spare_flag])?;
        c.fixed("a constant of the boss", &[0.1, bolt_speed(w), 0.1, 0.025])?;
        c.reals(self.rolls.each_mut())
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        w.outcome.done |= matches!(w.entities[index].kind, BOSS | ROCK | BOLT);
    }

    fn on_hit(&mut self, w: &mut World, index: usize, other: usize) {
        match (w.entities[index].kind, w.entities[other].kind) {
            (SHOT, SHIELD) if self.shielded => {
                let (cos, sin) = cos_sin((wide(PI) * (1.25 + 0.5 * wide(self.rolls[0]))) as f32);
                let shot = w.entities[index].moving((cos * 0.5) as f32, (sin * 0.5) as f32);
                w.entities[index] =
                    Entity { kind: RICOCHET, age: 0, lifespan: 4, fade: 0.8, ..shot };
            }
            (SHOT, BOSS) if !self.shielded => self.damage_boss(w, index),
            (ROCK, SHOT | BOLT) => {
                w.entities[other].doomed = true;
                w.add(w.entities[other].explosion());
            }
            (ROCK, AFTERGLOW) => w.entities[other].doomed = true,
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        let (agent, boss) = (*w.agent(), w.entities[BOSS_INDEX]);
        (w.entities[SHIELD_INDEX].x, w.entities[SHIELD_INDEX].y) = (boss.x, boss.y);
        self.rolls = std::array::from_fn(|_| w.random.unit());
        let [roll_angle, roll_fire, roll_x, roll_y] = self.rolls;
        if self.leg_timer > 0 {
            self.leg_timer -= 1;
        } else {
            self.begin_leg(w);
        }
        if w.input.special == 1 && w.time - self.last_shot >= 3 {
            let shot = Entity::new(SHOT, agent.x, agent.y, 0.25).moving(0.0, 1.0);
            w.add(Entity { theme: self.shot_theme, hits_entities: true, lifespan: 25, ..shot });
            self.last_shot = w.time;
        }
        if w.time <= self.hurt_until {
            if w.time % 3 == 0 {
                let x = boss.x + (2.0 * roll_x - 1.0) * boss.rx;
                let y = boss.y + (2.0 * roll_y - 1.0) * boss.ry;
                w.add(Entity::new(EXPLOSION, x, y, 0.75));
            }
        } else if self.shielded {
            self.fire_volley(w);
        } else if roll_fire < 0.1 {
            self.fire(w, PI * (1.0 + roll_angle));
        }
        for index in (0..w.entities.len()).rev() {
            if let Entity { kind: BOLT, x, y, vx, vy, rx, ry, rotation, spin, .. } =
                w.entities[index]
            {
                let glow = Entity::new(AFTERGLOW, x, y, rx).moving(vx * 0.5, vy * 0.5);
                let (image, theme) = (BOLT, self.bolt_theme);
                w.add(Entity { ry, image, theme, rotation, spin, fade: 0.7, lifespan: 8, ..glow });
            }
        }
    }

    fn sprite(&self, _: &World, entity: &Entity) -> Option<Kind> {
        (entity.kind != SHIELD || self.shielded).then_some(entity.image)
    }
}
