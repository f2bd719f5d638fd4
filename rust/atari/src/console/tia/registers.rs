//! What a write to each register does, and how long after the write it shows.

use super::draw_state::{BL, M0, P0, P1, PF};
use super::{Canvas, LINE_CLOCKS, Starfield, Tia};

pub const VSYNC: u8 = 0x00;
pub const VBLANK: u8 = 0x01;
pub const WSYNC: u8 = 0x02;
pub const NUSIZ0: u8 = 0x04;
pub const NUSIZ1: u8 = 0x05;
pub const COLUP0: u8 = 0x06;
pub const COLUBK: u8 = 0x09;
pub const CTRLPF: u8 = 0x0a;
pub const REFP0: u8 = 0x0b;
pub const REFP1: u8 = 0x0c;
pub const PF0: u8 = 0x0d;
pub const PF2: u8 = 0x0f;
pub const RESP0: u8 = 0x10;
pub const RESP1: u8 = 0x11;
pub const RESM0: u8 = 0x12;
pub const RESM1: u8 = 0x13;
pub const RESBL: u8 = 0x14;
pub const GRP0: u8 = 0x1b;
pub const GRP1: u8 = 0x1c;
pub const ENAM0: u8 = 0x1d;
pub const ENABL: u8 = 0x1f;
pub const HMP0: u8 = 0x20;
pub const HMM0: u8 = 0x22;
pub const HMBL: u8 = 0x24;
pub const VDELP0: u8 = 0x25;
pub const VDELBL: u8 = 0x27;
pub const RESMP0: u8 = 0x28;
pub const RESMP1: u8 = 0x29;
pub const HMOVE: u8 = 0x2a;
pub const HMCLR: u8 = 0x2b;
pub const CXCLR: u8 = 0x2c;

/// In the eight registers from HMP0 on, the high nibbles of the five HMxx.
pub const MOTION_BITS: u64 = 0xf0_f0f0_f0f0;

/// For a register that only holds a value, the bits that matter. Writing the same ones again
/// changes nothing.
#[inline]
pub const fn held_bits(register: u8) -> Option<u8> {
    match register {
        VBLANK => Some(0x82),
        COLUP0..=COLUBK => Some(0xfe),
        REFP0 | REFP1 => Some(0x08),
        PF0 => Some(0xf0),
        0x0e..=PF2 => Some(0xff),
        ENAM0..=ENABL | RESMP0 | RESMP1 => Some(0x02),
        VDELP0..=VDELBL => Some(0x01),
        _ => None,
    }
}

/// Whether a register bears on neither the picture nor the time: RSYNC, sound and the unused ones.
pub const fn is_inert(register: u8) -> bool {
    matches!(register, 0x03 | 0x15..=0x1a | 0x2d..)
}

/// How many clocks after a write at `clock` its effect shows.
#[inline(always)]
fn delay(register: u8, clock: u32) -> u32 {
    match register {
        VBLANK | REFP0 | REFP1 | GRP0 | GRP1 => 1,
        NUSIZ0 | NUSIZ1 | RESM0 | RESM1 => 8,
        // Until the next playfield bit that is at least two clocks away.
        PF0..=PF2 => 2 + 2u32.wrapping_sub(clock) % 4,
        _ => 0,
    }
}

impl Tia {
    /// If `lazy`, a write that changes nothing visible may leave its drawing to a later one. That
    /// gives the same picture and collisions, as long as the frame reaches the end of the window.
    #[inline(always)]
    pub fn write(
        &mut self,
        register: u8,
        value: u8,
        cycle: u32,
        clock: u32,
        lazy: bool,
        canvas: &mut Canvas,
    ) {
        let due = clock + delay(register, clock);
        let index = |first: u8| usize::from(register - first);
        if !lazy {
            self.draw_to(due, canvas);
        }
        let old = self.registers.get(usize::from(register)).copied().unwrap_or(0);
        if let Some(bits) = held_bits(register) {
            if old == value & bits {
                return;
            }
            match register {
                COLUP0..=COLUBK if self.shown_colour_bits == 0 => {}
                REFP0 | REFP1 => _ = self.draw_if_visible(1 << index(REFP0), due, canvas),
                _ => self.draw_to(due, canvas),
            }
            self.registers[usize::from(register)] = value & bits;
        }
        match register {
            VSYNC => self.draw_to(due, canvas),
            VBLANK => self.update_blanking(),
            COLUP0..=COLUBK => self.update_colour(index(COLUP0)),
            PF0..=PF2 => self.update_playfield(index(PF0)),
            REFP0 | REFP1 => self.place(index(REFP0)),
            ENAM0..=ENABL => self.update_graphics(M0 + index(ENAM0)),
            VDELP0..=VDELBL => {
                self.update_graphics([P0, P1, BL][index(VDELP0)]);
                self.update_delays();
            }
            RESMP0 | RESMP1 => {
                if value & 2 == 0 {
                    self.centre_missile(index(RESMP0));
                }
                self.update_graphics(M0 + index(RESMP0));
            }
            GRP0 | GRP1 => self.write_graphics(index(GRP0), value, due, canvas),
            NUSIZ0 | NUSIZ1 => {
                let player = index(NUSIZ0);
                if old != value & 0x37 || self.skip_first[player] || self.starfield.running {
                    let cursor = self.draw_if_visible((1 << P0 | 1 << M0) << player, due, canvas);
                    self.registers[usize::from(register)] = value & 0x37;
                    if std::mem::take(&mut self.skip_first[player]) {
                        self.plan_turnover(cursor);
                    }
                    self.starfield.altered &= player != P0;
                    self.place(player);
                    self.place(M0 + player);
                }
            }
            CTRLPF if old != value & 0x37 || old & 1 != self.state.mirror => {
                let cursor = self.draw_if_visible(1 << BL | 1 << PF, due, canvas);
                self.registers[usize::from(CTRLPF)] = value & 0x37;
                if self.mirror_is_stale() || (old ^ value) & 1 != 0 {
                    // The mirror is latched unless the right half of the line is about to begin.
                    if clock % LINE_CLOCKS < 147 {
                        self.latch_mirror();
                    }
                    self.plan_turnover(cursor);
                }
                self.update_control();
                self.place(BL);
            }
            RESP0 | RESP1 => self.strobe_player(index(RESP0), clock, canvas),
            RESM0..=RESBL => self.strobe_bar(M0 + index(RESM0), cycle, clock, due, canvas),
            HMP0..=HMBL => {
                let motions = (old >> 4, value >> 4, cycle.wrapping_sub(self.last_hmove));
                if register == HMM0 && motions == (7, 6, 21) {
                    self.draw_to(due, canvas);
                    self.start_starfield();
                }
                self.registers[usize::from(register)] = value;
            }
            HMOVE => self.hmove(cycle, clock, canvas),
            HMCLR => self.registers[usize::from(HMP0)..=usize::from(HMBL)].fill(0),
            CXCLR => self.clear_collisions(due, canvas),
            _ => {}
        }
    }

    fn start_starfield(&mut self) {
        self.starfield = Starfield { running: true, ..Starfield::default() };
        self.place(M0);
        self.plan_turnover(self.cursor);
    }

    /// A write to one player also moves the other's new graphics, and GRP1 the ball's, to the old.
    #[inline(always)]
    fn write_graphics(&mut self, player: usize, value: u8, due: u32, canvas: &mut Canvas) {
        self.registers[usize::from(GRP0) + player] = value;
        self.delayed[1 - player] = self.register(GRP0, 1 - player);
        let (first, second, mut ball) = (self.graphics(P0), self.graphics(P1), 0);
        let mut change = first ^ self.state.graphics[P0] | second ^ self.state.graphics[P1];
        if player == P1 {
            self.delayed[2] = self.register(ENABL, 0);
            ball = self.graphics(BL);
            change |= ball ^ self.state.graphics[BL];
        }
        if change != 0 {
            self.draw_to(due, canvas);
            (self.state.graphics[P0], self.state.graphics[P1]) = (first, second);
            if player == P1 {
                self.state.graphics[BL] = ball;
            }
        }
    }
}
