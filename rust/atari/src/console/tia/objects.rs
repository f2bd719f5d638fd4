//! Where the objects are and what they look like: strobes, HMOVE, and the derived [`Look`].
//!
//! [`Look`]: super::look::Look

use super::look::{
    BL, BLANKING, COPIES, M0, M1, MIRROR, P0, P1, PF, PRIORITY, SCORE, STRETCH, Shape,
};
use super::registers::{
    COLUP0, CTRLPF, ENABL, ENAM0, GRP0, HMP0, NUSIZ0, PF0, REFP0, RESMP0, VBLANK, VDELP0,
};
use super::{Canvas, HBLANK, LINE_CLOCKS, Tia};

/// `position + distance` around the line, for a distance of at least -160.
#[inline(always)]
fn moved(position: u8, distance: i32) -> u8 {
    ((i32::from(position) + distance + 160) as u32 % 160) as u8
}

/// How far an HMOVE moves an object, by the write's cycle in the line and HMxx's high nibble.
static MOTION: [[i8; 16]; 76] = {
    let mut table = [[0; 16]; 76];
    let mut index = 0;
    while index < 76 * 16 {
        let (cycle, pulses) = ((index / 16 % 75) as i32, (index % 16) as i32 ^ 8);
        let (early, late) = ((70 - 3 * cycle) / 4, (222 - 3 * cycle) / 4);
        table[index / 16][index % 16] = match cycle {
            0..=20 => 8 - if pulses < early { pulses } else { early },
            55.. if pulses > late => late - pulses,
            _ => 0,
        } as i8;
        index += 1;
    }
    table
};

impl Tia {
    #[inline(always)]
    pub(super) fn register(&self, first: u8, index: usize) -> u8 {
        self.registers[usize::from(first) + index]
    }

    /// Rebuilds everything that is derived from the stored fields.
    pub fn refresh(&mut self) {
        for object in 0..PF {
            self.place(object);
            self.show(object, self.graphics(object));
        }
        (0..4).for_each(|index| self.update_colour(index));
        (0..3).for_each(|index| self.update_playfield(index));
        self.update_control();
        self.update_blanking();
        self.plan_turnover();
    }

    #[inline(always)]
    fn set_live(&mut self, bit: u8, on: bool) {
        self.look.live = self.look.live & !bit | if on { bit } else { 0 };
    }

    /// What a movable object should show, by the registers.
    #[inline(always)]
    pub(super) fn graphics(&self, object: usize) -> u8 {
        let current = |index: usize, register: u8| match self.register(VDELP0, index) & 1 {
            0 => self.registers[usize::from(register)],
            _ => self.delayed[index],
        };
        match object {
            P0 | P1 => current(object, GRP0 + object as u8),
            M0 | M1 => self.register(ENAM0, object - M0) & !self.register(RESMP0, object - M0) & 2,
            _ => current(2, ENABL) & 2,
        }
    }

    #[inline(always)]
    pub(super) fn show(&mut self, object: usize, graphics: u8) {
        self.look.graphics[object] = graphics;
        self.set_live(1 << object, graphics != 0);
    }

    #[inline(always)]
    pub(super) fn update_colour(&mut self, index: usize) {
        self.look.colours[index] = self.register(COLUP0, index) & 0xfe | self.colour_loss;
    }

    #[inline(always)]
    pub(super) fn update_playfield(&mut self, index: usize) {
        self.look.playfield[index] =
            self.register(PF0, index) & if index == 0 { 0xf0 } else { 0xff };
        let [a, b, c] = self.look.playfield;
        self.set_live(1 << PF, a | b | c != 0);
        self.collisions.forget(PF);
    }

    #[inline(always)]
    pub(super) fn update_control(&mut self) {
        let control = self.register(CTRLPF, 0);
        self.look.control = self.look.control & MIRROR | control & PRIORITY;
        self.set_live(SCORE, control & 2 != 0);
    }

    #[inline(always)]
    pub(super) fn update_blanking(&mut self) {
        self.set_live(BLANKING, self.register(VBLANK, 0) & 2 != 0);
    }

    #[inline(always)]
    pub(super) fn latch_mirror(&mut self) {
        if (self.look.control ^ self.register(CTRLPF, 0)) & MIRROR != 0 {
            self.look.control ^= MIRROR;
            self.collisions.forget(PF);
        }
    }

    /// Brings a movable object's shape and position into the look.
    #[inline(always)]
    pub(super) fn place(&mut self, object: usize) {
        let nusiz = self.register(NUSIZ0, object % 2);
        self.shapes[object] = match (object, self.starfield.altered, self.starfield.phase) {
            (P0 | P1, ..) => {
                Shape::player(nusiz, self.register(REFP0, object) & 8 != 0, self.skip_first[object])
            }
            (M0, true, 1) => Shape::bar(nusiz, nusiz >> 4 | 1),
            (M0, true, 2) => Shape::ABSENT,
            (M0 | M1, ..) => Shape::bar(nusiz, nusiz >> 4),
            _ => Shape::bar(0, self.register(CTRLPF, 0) >> 4),
        };
        self.look.offsets[object] = self.shapes[object].at(self.positions[object]);
        self.collisions.forget(object);
    }

    pub(super) fn advance_starfield(&mut self) {
        let phase = (self.starfield.phase + 1) % 4;
        (self.starfield.phase, self.starfield.altered) = (phase, true);
        self.positions[M0] = moved(self.positions[M0], [-18, -33, 0, -17][usize::from(phase)]);
        self.place(M0);
    }

    pub(super) fn strobe_player(&mut self, player: usize, clock: u32, canvas: &mut Canvas) {
        let h = clock % LINE_CLOCKS;
        let position = if h < HBLANK { 3 } else { ((h - 63) % 160) as u8 };
        let distance = usize::from(moved(position, -i32::from(self.positions[player])));
        let nusiz = usize::from(self.register(NUSIZ0, player) & 7);
        let mut starting = false;
        for into in COPIES[nusiz].iter().map(|copy| distance.wrapping_sub(*copy)) {
            starting |= into < 4;
            // A copy that is already being drawn gets to finish.
            if (4..4 + 8 * STRETCH[nusiz]).contains(&into) {
                self.draw_to(clock + 11, canvas);
            }
        }
        (self.positions[player], self.skip_first[player]) = (position, !starting);
        self.place(player);
        self.plan_turnover();
    }

    pub(super) fn strobe_bar(&mut self, object: usize, cycle: u32, clock: u32) {
        // ALE's corrections for particular games, which it applies to all.
        self.positions[object] =
            match (object, cycle.wrapping_sub(self.last_hmove), clock % LINE_CLOCKS) {
                (M0, 20, 69) => 8,
                (M1 | BL, 3, 18) => 3,
                (BL, 18, 60 | 69) => 10,
                (BL, 6, 27) => 5,
                (BL, 7, 30) => 6,
                (_, _, h) if h < HBLANK => 2,
                (_, _, h) => ((h - 64) % 160) as u8,
            };
        self.starfield.altered &= object != M0;
        self.place(object);
    }

    /// Puts a missile in the middle of its player, as its lock is released.
    pub(super) fn centre_missile(&mut self, player: usize) {
        let stretch = STRETCH[usize::from(self.register(NUSIZ0, player) & 7)];
        self.positions[M0 + player] = moved(self.positions[player], 4 * stretch as i32);
        self.starfield.altered &= player != P0;
        self.place(M0 + player);
    }

    /// Moves all five objects at once.
    #[inline(always)]
    pub(super) fn hmove(&mut self, cycle: u32, clock: u32, canvas: &mut Canvas) {
        let column = (clock % LINE_CLOCKS / 3) as usize;
        let motion = &MOTION[column];
        let distances: [i8; 5] =
            std::array::from_fn(|object| motion[usize::from(self.register(HMP0, object) >> 4)]);
        let reshapes = self.skip_first != [false; 2] || self.starfield.running;
        let blanks = self.format.hmove_blank && (column <= 20 || column == 75);
        self.draw_to(clock, canvas);
        self.last_hmove = cycle;
        if blanks {
            self.start_blank(canvas);
        }
        if reshapes {
            (self.skip_first, self.starfield.running, self.starfield.altered) =
                ([false; 2], false, false);
            [P0, P1, M0].into_iter().for_each(|object| self.place(object));
            self.plan_turnover();
        }
        if distances != [0; 5] {
            for (object, distance) in distances.into_iter().enumerate() {
                if distance != 0 {
                    self.positions[object] = moved(self.positions[object], distance.into());
                    self.look.offsets[object] = self.shapes[object].at(self.positions[object]);
                    self.collisions.forget(object);
                }
            }
        }
    }
}
