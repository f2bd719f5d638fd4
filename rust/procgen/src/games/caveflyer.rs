//! A ship that turns and thrusts flies through a cave to the green saucer, shooting red ones.

use paceline_core::Result;

use crate::config::{Mode, Options};
use crate::game::Game;
use crate::state::Codec;
use crate::world::cave::Cave;
use crate::world::entity::{Entity, Kind};
use crate::world::math::{PI, cos_sin, wide};
use crate::world::{Settings, World};

const HOME: Kind = 1;
const METEOR: Kind = 2;
const SAUCER: Kind = 3;
const SHOT: Kind = 4;
const PATROL: Kind = 5;
const ROCK: Kind = 8;
const FLAME: Kind = 9;

#[derive(Default)]
pub struct Caveflyer;

fn heading(agent: &Entity) -> f32 {
    PI / 2.0 - agent.rotation
}

fn add_hazards(w: &mut World, spots: &[(i32, i32)]) {
    let count = spots.len() / 80;
    for (number, spot) in w.random.distinct(spots.len(), 3 * count).into_iter().enumerate() {
        let kind = [METEOR, SAUCER, PATROL][number / count];
        let mut entity = Entity { hits_entities: true, ..Entity::in_cell(kind, spots[spot], 0.5) };
        if kind == SAUCER {
            entity.health = 5.0;
        } else if kind == PATROL {
            let speed = (0.1 * wide(w.random.unit()) + 0.1) as f32 * w.random.direction() as f32;
            *if w.random.unit() < 0.5 { &mut entity.vx } else { &mut entity.vy } = speed;
            entity.solid = true;
        }
        w.add(entity);
    }
}

impl Game for Caveflyer {
    const CELLS: &[Kind] = &[ROCK];

    fn settings(options: &Options) -> Settings {
        Settings {
            outside: ROCK,
            mix: 0.9,
            center_agent: options.flags.center_agent,
            visibility: options.mode.easy_or(10.0, 16.0),
            ..Settings::square(options.mode.choose(30, 40, 60))
        }
    }

    fn build_level(&mut self, w: &mut World) {
        let mut cave = Cave::from_fn(w.grid.width, |_, _| w.random.unit() >= 0.5);
        (0..4).for_each(|_| cave.smooth());
        cave = cave.largest_room();
        let room = cave.places();
        let ends = w.random.distinct(room.len(), 2);
        let (start, target) = (room[ends[0]], room[ends[1]]);
        w.agent_mut().move_to_cell(start);
        w.add(Entity { hits_entities: true, ..Entity::in_cell(HOME, target, 0.5) });
        let route = cave.path(start, target);
        if w.mode() != Mode::Memory {
            cave.trim_to(&route);
        }
        for _ in 0..4 {
            cave.smooth();
            cave.open(&route);
        }
        cave.copy_to(&mut w.grid, ROCK);
        cave.close(&route);
        add_hazards(w, &cave.places());
    }

    fn transfer(&mut self, _: &World, _: &mut Codec<'_>) -> Result<()> {
        Ok(())
    }

    fn read_move(&mut self, w: &mut World) {
        let (agent, thrust) = (*w.agent(), [-0.33, 0.0, 1.0][w.input.movement as usize % 3]);
        let (cos, sin) = cos_sin(heading(&agent));
        if w.input.presses_up() {
            let x = (wide(agent.x) - wide(agent.rx) * cos) as f32;
            let y = (wide(agent.y) - wide(agent.ry) * sin) as f32;
            let flame = Entity::new(FLAME, x, y, 0.5 * agent.rx);
            let rotation = -heading(&agent) - PI / 2.0;
            w.add(Entity { lifespan: 4, growth: 1.25, fade: 0.8, rotation, ..flame });
        }
        w.input.turn = w.input.ax;
        (w.input.ax, w.input.ay) = ((wide(thrust) * cos) as f32, (wide(thrust) * sin) as f32);
    }

    fn steer(&mut self, w: &mut World) {
        let (power, agent) = (w.settings.mix * w.settings.max_speed, &mut w.entities[0]);
        agent.vx = (wide(agent.vx) + wide(power * w.input.ax) * 0.2) as f32;
        agent.vy = (wide(agent.vy) + wide(power * w.input.ay) * 0.2) as f32;
        w.damp_agent();
    }

    fn bounces(mover: Kind, other: Kind) -> bool {
        (mover == PATROL) & (other == ROCK)
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            HOME => w.win(),
            METEOR | SAUCER | PATROL => w.lose(),
            _ => {}
        }
    }

    fn on_hit(&mut self, w: &mut World, index: usize, other: usize) {
        if w.entities[other].kind != SHOT {
            return;
        }
        let target = &mut w.entities[index];
        let (vx, vy) = (target.vx, target.vy);
        if target.kind == SAUCER {
            target.health -= 1.0;
            if target.health <= 0.0 {
                target.doomed = true;
                w.outcome.reward += 3.0;
                w.add(w.entities[index].explosion());
            }
        }
        w.entities[other].doomed = true;
        w.add(w.entities[other].explosion().moving(vx, vy));
    }

    fn finish_step(&mut self, w: &mut World) {
        if w.input.special == 1 {
            let (agent, (cos, sin)) = (*w.agent(), cos_sin(heading(w.agent())));
            let shot = Entity::new(SHOT, agent.x, agent.y, 0.1).moving(cos as f32, sin as f32);
            w.add(Entity { ry: 0.25, lifespan: 10, rotation: agent.rotation, ..shot });
        }
        for index in (0..w.entities.len()).rev() {
            let entity = &mut w.entities[index];
            let Entity { kind, x, y, rx, ry, vx, vy, .. } = *entity;
            let in_rock = |x| w.grid.at(x, y - ry) == ROCK || w.grid.at(x, y + ry) == ROCK;
            if kind == PATROL {
                entity.face(vx, vy, -PI / 2.0);
            } else if kind == SHOT && (in_rock(x - rx) || in_rock(x + rx)) {
                entity.doomed = true;
                w.add(w.entities[index].explosion());
            }
        }
        w.sweep(1);
    }
}
