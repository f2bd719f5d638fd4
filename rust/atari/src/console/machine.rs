//! Everything in the console that changes, as one flat value that is cheap to copy.

use super::cartridge::Cartridge;
use super::cpu::Cpu;
use super::riot::Timer;
use super::tia::{LINE_CYCLES, Tia};

/// ALE's "no deadline" is a deadline 2^31 - 1 colour clocks away.
const NO_DEADLINE: i64 = i32::MAX as i64 / 3 + 1;

/// What a paddle input reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pot {
    /// A joystick port.
    Open,
    /// No resistance: high even while grounded.
    Shorted,
    /// High this many cycles after the grounding ends.
    Charging(u32),
}

/// The controllers and switches, which are constant during a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inputs {
    pub swcha: u8,
    pub swchb: u8,
    pub fire: [bool; 2],
    pub pots: [Pot; 4],
}

impl Inputs {
    pub const IDLE: Self =
        Self { swcha: 0xff, swchb: 0x3f, fire: [false; 2], pots: [Pot::Open; 4] };
}

/// The order is fixed so that what translated code uses most lies within 128 bytes of the RAM's
/// start, where offsets take one byte.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Machine {
    pub tia: Tia,
    pub cpu: Cpu,
    /// The last byte on the data bus, which shows through the unused bits of TIA reads.
    pub bus: u8,
    pub ram: [u8; 128],
    /// CPU cycles since the start of the frame's line 0. Every remembered time is on this scale.
    pub cycle: u64,
    pub timer: Timer,
    pub swacnt: u8,
    pub inputs: Inputs,
    /// The cycle at which the frame began, somewhere in line 0.
    pub frame_start: u8,
    /// A frame has begun and not ended: the last step ran out of instructions.
    pub frame_open: bool,
    /// The open frame's unfinished part has been greyed.
    pub greyed: bool,
    /// The last finished frame had an odd number of lines.
    pub odd_lines: bool,
    /// From when a VSYNC write can end the frame.
    pub vsync_deadline: i64,
    /// The cycle at which the paddles' grounding last ended. It wraps.
    pub pots_released: u32,
    pub cartridge: Cartridge,
}

impl Machine {
    pub fn new(tia: Tia) -> Self {
        Self {
            cpu: Cpu::POWER_ON,
            bus: 0,
            ram: [0; 128],
            tia,
            cycle: 0,
            timer: Timer::default(),
            swacnt: 0,
            inputs: Inputs::IDLE,
            frame_start: 0,
            frame_open: false,
            greyed: false,
            odd_lines: false,
            vsync_deadline: NO_DEADLINE,
            pots_released: 0,
            cartridge: Cartridge::new(),
        }
    }

    pub fn line(&self) -> u64 {
        self.cycle / u64::from(LINE_CYCLES)
    }

    /// Whether a step that began a frame has also ended it, below the window.
    pub fn drew_whole_window(&self) -> bool {
        !self.frame_open && self.tia.cursor == self.tia.window_end
    }

    pub fn clear_vsync_deadline(&mut self) {
        self.vsync_deadline = NO_DEADLINE + i64::from(self.frame_start);
    }

    /// Makes the present line the frame's line 0, keeping the horizontal phase.
    pub fn start_frame(&mut self) {
        let shift = self.line() * u64::from(LINE_CYCLES);
        self.cycle -= shift;
        self.vsync_deadline = self.vsync_deadline.saturating_sub_unsigned(shift);
        for time in [
            &mut self.timer.started,
            &mut self.pots_released,
            &mut self.tia.last_hmove,
            &mut self.cartridge.dpc.music_cycle,
        ] {
            *time = time.wrapping_sub(shift as u32);
        }
        (self.frame_start, self.frame_open, self.greyed) = (self.cycle as u8, true, false);
        self.tia.start_frame(self.odd_lines);
    }

    /// Bit 7 of a paddle input.
    #[inline]
    pub fn pot_is_high(&self, index: usize) -> bool {
        let since_start = |time: u32| time.wrapping_sub(self.frame_start.into());
        match self.inputs.pots[index] {
            Pot::Open => false,
            Pot::Shorted => true,
            // The comparison is unsigned, so a charge that completed in an earlier frame is low.
            Pot::Charging(cycles) => {
                !self.tia.grounds_pots()
                    && since_start(self.cycle as u32)
                        > since_start(self.pots_released).wrapping_add(cycles)
            }
        }
    }
}
