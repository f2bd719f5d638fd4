//! The agent drifts up a corridor through gaps in walls, collecting fruit and avoiding other food.

use paceline_core::Result;

use crate::config::Options;
use crate::game::Game;
use crate::state::Codec;
use crate::world::entity::{Entity, Kind};
use crate::world::math::{PI, wide};
use crate::world::{Settings, World};

const BAR: Kind = 1;
const BORDER: Kind = 2;
const KEY: Kind = 3;
const JUNK: Kind = 4;
const FRUIT: Kind = 7;
const GATE: Kind = 10;
const LOCK: Kind = 11;
const GIFT: Kind = 12;

const KEY_SPEED: f32 = 0.5;

#[derive(Default)]
pub struct Fruitbot {
    last_throw: i32,
}

fn add_wall(w: &mut World, y: f32, gated: bool) {
    let width = w.size().0;
    let mut share = (wide(w.mode().easy_or(0.2, 0.1)) + 0.2 * wide(w.random.unit())) as f32;
    if gated {
        // The gap is widened to hold a whole number of the gate's panels.
        let (locks, panel) = (2.0 * (0.5 / width), 1.95 / width);
        share = locks + panel * ((share + 0.1 - locks) / panel).ceil();
    }
    let gap = share * width;
    let left = w.random.unit() * (width - gap);
    let right = width - left - gap;
    let piece = |kind, x, rx| Entity { ry: 0.3, ..Entity::new(kind, x, y, rx) };
    w.add(piece(BAR, left / 2.0, left / 2.0));
    w.add(piece(BAR, width - right / 2.0, right / 2.0));
    if gated {
        let side = w.random.below(2) as f32;
        w.add(piece(GATE, left + gap / 2.0 - (2.0 * side - 1.0) * 0.25, gap / 2.0 - 0.25));
        let lock = piece(LOCK, left + 0.25 + side * (gap - 0.5), 0.25);
        w.add(Entity { y: y - 0.45 + 0.3, ry: 0.45, ..lock });
    }
}

impl Game for Fruitbot {
    const CELLS: &[Kind] = &[BORDER];

    fn settings(options: &Options) -> Settings {
        let width = options.mode.easy_or(10, 20);
        Settings {
            width,
            outside: BORDER,
            max_speed: 0.85,
            center_agent: options.flags.center_agent,
            visibility: width as f32,
            background_tiling: -1.0,
            ..Settings::square(60)
        }
    }

    fn build_level(&mut self, w: &mut World) {
        self.last_throw = 0;
        let (walls, slack, gate_chance, themes) =
            w.mode().easy_or((5, 36, 0.0, 2), (10, 16, 0.125, 6));
        let mut extras = vec![0; walls];
        (0..slack).for_each(|_| extras[w.random.index(walls)] += 1);
        let mut y = 0;
        for extra in extras {
            y += 4 + extra;
            let gated = extra >= 2 && w.random.unit() < gate_chance;
            add_wall(w, y as f32, gated);
        }
        w.agent_mut().y = 0.4;
        let counts = [FRUIT, JUNK].map(|kind| (kind, 10 + w.random.below(10)));
        for i in 0..w.grid.width {
            let theme = w.random_theme(GIFT);
            w.add(Entity { theme, ..Entity::in_cell(GIFT, (i, 59), 0.5) });
        }
        let (first_food, (width, height)) = (w.entities.len(), w.size());
        for (kind, count) in counts {
            (0..count).for_each(|_| _ = w.spawn(kind, (0.5, 0.5), [0.0, 0.0, width, height]));
        }
        for index in first_food..w.entities.len() {
            w.entities[index].theme = w.random.below(themes) as u8;
            match w.aspect(&w.entities[index]) {
                aspect @ ..=1.0 => w.entities[index].rx *= aspect,
                aspect => w.entities[index].ry /= aspect,
            }
        }
        w.agent_mut().rotation = -PI / 2.0;
    }

    fn transfer(&mut self, _: &World, c: &mut Codec<'_>) -> Result<()> {
        c.fixed("a constant of the keys", &[5.0, KEY_SPEED])?;
        c.counts([&mut self.last_throw])
    }

    fn read_move(&mut self, w: &mut World) {
        w.input.ay = 0.2;
    }

    fn on_touch(&mut self, w: &mut World, index: usize) {
        match w.entities[index].kind {
            BAR | GATE => w.lose(),
            GIFT => w.win(),
            kind @ (FRUIT | JUNK) => {
                w.outcome.reward += if kind == FRUIT { 1.0 } else { -4.0 };
                w.entities[index].doomed = true;
            }
            _ => {}
        }
    }

    fn on_hit(&mut self, w: &mut World, index: usize, other: usize) {
        match (w.entities[index].kind, w.entities[other].kind) {
            (KEY, BAR) => w.entities[index].doomed = true,
            (KEY, LOCK) => {
                (w.entities[index].doomed, w.entities[other].doomed) = (true, true);
                let y = w.entities[other].y;
                let is_its_gate = |e: &&mut Entity| e.kind == GATE && (e.y - y).abs() < 1.0;
                if let Some(gate) = w.entities.iter_mut().find(is_its_gate) {
                    gate.doomed = true;
                }
            }
            _ => {}
        }
    }

    fn finish_step(&mut self, w: &mut World) {
        if w.input.special == 1 && w.time - self.last_throw >= 8 {
            let key = Entity::new(KEY, w.agent().x, w.agent().y, 0.25).moving(0.0, KEY_SPEED);
            w.add(Entity { lifespan: 8, hits_entities: true, ..key });
            self.last_throw = w.time;
        }
    }

    fn camera_centre(w: &World) -> (f32, f32) {
        let (agent, middle) = (w.agent(), w.size().0 / 2.0);
        (middle, (wide(agent.y) + wide(middle) - 2.0 * wide(agent.ry)) as f32)
    }

    fn tiling(entity: &Entity) -> f32 {
        match entity.kind {
            BAR => 1.0,
            GATE => 3.25,
            _ => 0.0,
        }
    }
}
