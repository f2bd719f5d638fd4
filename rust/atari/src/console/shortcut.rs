//! Jumping over steps whose outcome another console has already found.

use super::machine::Machine;
use super::{Console, Source};

/// All that decides how a console will run. The pictures in its buffers do not.
pub struct Departure(Machine);

impl PartialEq for Departure {
    fn eq(&self, other: &Self) -> bool {
        // The RAM is the likeliest part to differ.
        self.0.ram == other.0.ram && self.0 == other.0
    }
}

/// All that steps change in a console.
pub struct Arrival {
    machine: Machine,
    /// The front buffer, and the other.
    buffers: [Source; 2],
    irregular: u8,
}

impl Arrival {
    pub fn holds_pixels(&self) -> bool {
        self.buffers.iter().any(|source| matches!(source, Source::Pixels(_)))
    }
}

impl Console {
    pub fn departure(&self) -> Departure {
        Departure(self.whole_machine())
    }

    /// Whether the last two steps drew whole frames, so that no older picture can show again.
    pub fn has_redrawn_buffers(&self) -> bool {
        self.irregular & 3 == 0
            && self.buffers.iter().all(|frame| matches!(frame.source, Source::Replay(_)))
    }

    pub fn arrival(&self) -> Arrival {
        let buffers = [self.front, 1 - self.front].map(|at| self.buffers[at].source.clone());
        Arrival { machine: self.whole_machine(), buffers, irregular: self.irregular }
    }

    /// Does what the steps did that led to `arrival`. They must have begun at this console's
    /// [`Departure`], and have redrawn the buffers on their way.
    pub fn skip_to(&mut self, arrival: &Arrival) {
        (self.board.machine, self.irregular) = (arrival.machine, arrival.irregular);
        (self.buffers, self.front) = (arrival.buffers.clone().map(|source| self.number(source)), 0);
    }
}
