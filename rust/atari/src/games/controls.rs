//! ALE's 18 actions, and how they reach the ports.

use super::catalog::{Cartridge, Paddles};
use crate::console::{Inputs, Pot};

pub const NOOP: u8 = 0;
pub const FIRE: u8 = 1;
pub const RIGHT: u8 = 3;
pub const LEFT: u8 = 4;
pub const DOWN: u8 = 5;
pub const UP_FIRE: u8 = 10;
pub const ACTIONS: u8 = 18;
/// Not actions of the agent: the console's switches held, with the controls idle.
pub const RESET: u8 = 40;
pub const SELECT: u8 = 41;

/// How far one step at full strength turns a paddle.
const PADDLE_SPEED: f32 = 23_000.0;

/// The directions of an action, as the bits up, down, left and right from the lowest.
fn directions(action: u8) -> u8 {
    match action {
        2..ACTIONS => [1, 8, 4, 2, 9, 5, 10, 6][usize::from(action - 2) % 8],
        _ => 0,
    }
}

impl Paddles {
    pub fn centre(self) -> i32 {
        (self.range.0 + self.range.1) / 2
    }

    pub fn turned(self, resistance: i32, action: u8, strength: f32) -> i32 {
        let change = (PADDLE_SPEED * strength.abs()) as i32;
        let sign = i32::from(directions(action) & 4 != 0) - i32::from(directions(action) & 8 != 0);
        resistance.saturating_add(sign * change).clamp(self.range.0, self.range.1)
    }
}

fn charging(resistance: i32) -> Pot {
    Pot::Charging((1.6 * f64::from(resistance) * 1e-8 * 1.19e6) as u32)
}

impl Cartridge {
    /// The inputs while ALE probes the video format.
    pub fn probe_inputs(&self) -> Inputs {
        let Inputs { pots, .. } = self.inputs(NOOP, 0, 0);
        let pots = pots.map(|pot| if pot == Pot::Open { pot } else { Pot::Shorted });
        Inputs { swchb: self.probe_swchb, pots, ..Inputs::IDLE }
    }

    /// A pressed button or switch reads 0.
    #[inline]
    pub fn inputs(&self, action: u8, resistance: i32, difficulty: u8) -> Inputs {
        let fire = matches!(action, FIRE | UP_FIRE..ACTIONS);
        let switches = u8::from(action == RESET) | u8::from(action == SELECT) << 1;
        let mut inputs = Inputs { swchb: difficulty << 6 | 0x3f & !switches, ..Inputs::IDLE };
        if let Some(paddles) = self.paddles {
            let own = usize::from(paddles.swapped);
            inputs.swcha = !(u8::from(fire) << (7 - own));
            inputs.pots[own] = charging(resistance);
            inputs.pots[1 - own] = charging(paddles.centre());
            if paddles.right_port {
                inputs.pots[2..].fill(Pot::Shorted);
            }
        } else {
            inputs.swcha = !(directions(action) << if self.swap_ports { 0 } else { 4 });
            inputs.fire[usize::from(self.swap_ports)] = fire;
        }
        inputs
    }
}
