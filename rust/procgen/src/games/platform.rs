//! What the four platform games share: climber, coinrun, jumper and ninja.

use crate::world::World;
use crate::world::entity::{Entity, Kind, PLAYER, TRAIL};
use crate::world::math::wide;

pub const GRAVITY: f32 = 0.2;
/// The share of its grip that the agent has in the air.
pub const AIR_GRIP: f32 = 0.15;
/// The first of the agent's two walking images.
pub const WALKING_IMAGE: Kind = 12;

#[derive(Clone, Copy)]
pub struct Stance {
    /// The agent was standing when this step began.
    pub supported: bool,
    pub faces_right: bool,
}

impl Default for Stance {
    fn default() -> Self {
        Self { supported: false, faces_right: true }
    }
}

impl Stance {
    /// Looks at the direction that is pressed, and at the two cells underfoot.
    pub fn update(&mut self, w: &World, is_ground: impl Fn(Kind) -> bool) {
        if w.input.ax != 0.0 {
            self.faces_right = w.input.ax > 0.0;
        }
        let agent = w.agent();
        let (y, reach) = ((wide(agent.y) - (wide(agent.ry) + 0.01)) as f32, wide(agent.rx) - 0.01);
        let feet = [wide(agent.x) - reach, wide(agent.x) + reach];
        self.supported = feet.iter().any(|&x| is_ground(w.grid.at(x as f32, y)));
    }

    pub fn grip(&self, w: &World) -> f32 {
        if self.supported { w.settings.mix } else { w.settings.mix * AIR_GRIP }
    }

    pub fn steer_sideways(&self, w: &mut World) {
        w.entities[0].vx = w.steered(w.agent().vx, self.grip(w), w.input.ax);
    }

    pub fn fall(&self, w: &mut World) {
        if !self.supported && w.agent().vy > -2.0 {
            w.agent_mut().vy -= GRAVITY;
        }
    }

    /// An entity's image, which for the agent is a pose.
    pub fn pose(&self, w: &World, entity: &Entity) -> Kind {
        if entity.image != PLAYER {
            entity.image
        } else if !self.supported {
            WALKING_IMAGE
        } else if w.input.ax == 0.0 && wide(w.agent().vx.abs()) < 0.01 {
            PLAYER
        } else {
            WALKING_IMAGE + animation_frame(w)
        }
    }
}

/// 0 and 1 in turn, for five steps each.
pub fn animation_frame(w: &World) -> Kind {
    (w.time / 5 % 2) as Kind
}

/// An enemy that starts off to the left or to the right. Its two images are 6 and 7.
pub fn patrol(kind: Kind, place: (i32, i32), direction: i32) -> Entity {
    let enemy = Entity::in_cell(kind, place, 0.5).moving(0.15 * direction as f32, 0.0);
    Entity { solid: true, image: 6, ..enemy }
}

/// A puff of dust at an entity's feet.
pub fn dust(entity: &Entity) -> Entity {
    let dust = Entity::new(TRAIL, entity.x, entity.y - entity.ry * 0.5, 0.3).moving(0.0, 0.01);
    Entity { ry: 0.2, lifespan: 8, alpha: 0.5, ..dust }
}
