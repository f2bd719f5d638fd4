//! Where the objects are and what they look like: strobes, HMOVE, and the draw state that follows
//! from the registers.

use wide::i16x8;

use super::draw_state::{BL, COPIES, M0, M1, P0, P1, PF, STRETCH, Shape, WIDTH};
use super::registers::{
    COLUP0, CTRLPF, ENABL, ENAM0, GRP0, HMP0, MOTION_BITS, NUSIZ0, PF0, REFP0, RESMP0, VBLANK,
    VDELP0,
};
use super::{Canvas, HBLANK, LINE_CLOCKS, Tia};

/// Where the beam is among a player's copies, when its position is strobed.
#[derive(Clone, Copy, PartialEq)]
enum Beam {
    Elsewhere,
    AtStartOfCopy,
    InsideCopy,
}

/// Indexed by `[NUSIZ & 7][new position - old position + WIDTH]`.
static BEAMS: [[Beam; 2 * WIDTH]; 8] = {
    let mut table = [[Beam::Elsewhere; 2 * WIDTH]; 8];
    let mut index = 0;
    while index < 8 * 3 * 36 {
        let (nusiz, copy, into) = (index / (3 * 36), index / 36 % 3, index % 36);
        if copy < COPIES[nusiz].len() && into < 4 + 8 * STRETCH[nusiz] {
            let beam = if into < 4 { Beam::AtStartOfCopy } else { Beam::InsideCopy };
            table[nusiz][COPIES[nusiz][copy] + into] = beam;
            table[nusiz][COPIES[nusiz][copy] + into + WIDTH] = beam;
        }
        index += 1;
    }
    table
};

/// `position + distance` around the line.
#[inline(always)]
fn moved(position: i16, distance: i16) -> i16 {
    let sum = position + distance;
    sum + WIDTH as i16 * (i16::from(sum < 0) - i16::from(sum >= WIDTH as i16))
}

/// What an HMOVE does, by the write's cycle in the line. An object that is given `pulses`, which
/// is HMxx's high nibble xor 8, moves right by `base - pulses`, kept within `least..=most`.
#[derive(Clone, Copy)]
struct Motion {
    base: i8,
    least: i8,
    most: i8,
    /// Whether an object moves even though its HMxx is 0.
    drifts: bool,
}

static MOTIONS: [Motion; 76] = {
    let mut table = [Motion { base: 0, least: 0, most: 0, drifts: false }; 76];
    let mut index = 0;
    while index < 76 {
        let cycle = index as i32 % 75;
        let (early, late) = (((70 - 3 * cycle) / 4) as i8, ((222 - 3 * cycle) / 4) as i8);
        match cycle {
            0..=20 => {
                table[index] = Motion { base: 8, least: 8 - early, most: 8, drifts: early < 8 }
            }
            55.. => table[index] = Motion { base: late, least: -15, most: 0, drifts: late < 8 },
            _ => {}
        }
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
        self.collisions.undecided = !self.collisions.latched;
        for object in 0..PF {
            self.place(object);
            self.update_graphics(object);
        }
        self.show_colours();
        (0..3).for_each(|index| self.update_playfield(index));
        self.update_delays();
        self.update_control();
        self.update_blanking();
        self.plan_turnover(self.cursor);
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
    pub(super) fn update_graphics(&mut self, object: usize) {
        self.state.graphics[object] = self.graphics(object);
    }

    /// A write to GRPx shows at once unless its player is delayed. If the other player is delayed,
    /// the write is what shows that player's new graphics.
    #[inline(always)]
    pub(super) fn update_delays(&mut self) {
        let delayed = |player: usize| u32::from(self.register(VDELP0, player) & 1) * 0xff;
        let delayed = delayed(P0) | delayed(P1) << 8;
        self.shown_by_write = [delayed ^ 0x00ff, delayed ^ 0xff00];
    }

    /// Copies the colour registers into the draw state, and makes later writes to them update it.
    #[inline(always)]
    pub fn show_colours(&mut self) {
        let registers: u32 =
            bytemuck::pod_read_unaligned(&self.registers[usize::from(COLUP0)..][..4]);
        let colours = registers & 0xfefe_fefe | u32::from(self.colour_loss) * 0x0101_0101;
        (self.state.colours, self.shown_colour_bits) = (colours.to_ne_bytes(), 0xfe);
    }

    #[inline(always)]
    pub(super) fn update_colour(&mut self, index: usize) {
        self.state.colours[index] = self.register(COLUP0, index) & 0xfe | self.colour_loss;
    }

    #[inline(always)]
    pub(super) fn update_playfield(&mut self, index: usize) {
        self.state.graphics[PF + index] =
            self.register(PF0, index) & if index == 0 { 0xf0 } else { 0xff };
        self.collisions.forget(1 << PF);
    }

    #[inline(always)]
    pub(super) fn update_control(&mut self) {
        let control = self.register(CTRLPF, 0);
        (self.state.score, self.state.priority) = (control >> 1 & 1, control >> 2 & 1);
    }

    #[inline(always)]
    pub(super) fn update_blanking(&mut self) {
        self.state.blanking = self.register(VBLANK, 0) >> 1 & 1;
        self.update_span_limit();
    }

    #[inline(always)]
    pub(super) fn latch_mirror(&mut self) {
        if self.mirror_is_stale() {
            self.state.mirror ^= 1;
            self.collisions.forget(1 << PF);
        }
    }

    /// Brings a movable object's shape and position into the draw state.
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
        let offset = self.shapes[object].at(self.positions[object]);
        if std::mem::replace(&mut self.state.offsets[object], offset) != offset {
            self.collisions.forget(1 << object);
        }
    }

    #[cold]
    pub(super) fn advance_starfield(&mut self) {
        let phase = (self.starfield.phase + 1) % 4;
        (self.starfield.phase, self.starfield.altered) = (phase, true);
        self.positions[M0] = moved(self.positions[M0], [-18, -33, 0, -17][usize::from(phase)]);
        self.place(M0);
    }

    /// Many games strobe an object at the same place on every line, which changes nothing.
    #[inline(always)]
    pub(super) fn strobe_player(&mut self, player: usize, clock: u32, canvas: &mut Canvas) {
        let h = (clock % LINE_CLOCKS) as i16;
        let position = if h < HBLANK as i16 { 3 } else { moved(h, -63) };
        if position == self.positions[player] && !self.skip_first[player] {
            return;
        }
        let mut cursor = self.draw_if_visible(1 << player, clock, canvas);
        let distance = (position - self.positions[player] + WIDTH as i16) as usize;
        let beam = BEAMS[usize::from(self.register(NUSIZ0, player) & 7)][distance];
        // A copy that is already being drawn gets to finish.
        if beam == Beam::InsideCopy {
            self.draw_to(clock + 11, canvas);
            cursor = self.cursor;
        }
        (self.positions[player], self.skip_first[player]) = (position, beam != Beam::AtStartOfCopy);
        self.place(player);
        self.plan_turnover(cursor);
    }

    #[inline(always)]
    pub(super) fn strobe_bar(
        &mut self,
        object: usize,
        cycle: u32,
        clock: u32,
        due: u32,
        canvas: &mut Canvas,
    ) {
        // ALE's corrections for particular games, which it applies to all.
        let position = match (object, cycle.wrapping_sub(self.last_hmove), clock % LINE_CLOCKS) {
            (M0, 20, 69) => 8,
            (M1 | BL, 3, 18) => 3,
            (BL, 18, 60 | 69) => 10,
            (BL, 6, 27) => 5,
            (BL, 7, 30) => 6,
            (_, _, h) if h < HBLANK => 2,
            (_, _, h) => ((h - 64) % 160) as i16,
        };
        if position == self.positions[object] && !self.starfield.running && !self.starfield.altered
        {
            return;
        }
        self.draw_if_visible(1 << object, due, canvas);
        self.positions[object] = position;
        self.starfield.altered &= object != M0;
        self.place(object);
    }

    /// Puts a missile in the middle of its player, as its lock is released.
    pub(super) fn centre_missile(&mut self, player: usize) {
        let stretch = STRETCH[usize::from(self.register(NUSIZ0, player) & 7)];
        self.positions[M0 + player] = moved(self.positions[player], 4 * stretch as i16);
        self.starfield.altered &= player != P0;
        self.place(M0 + player);
    }

    /// HMP0 and the next seven registers, in one load that matches translated code's store.
    #[inline(always)]
    fn motions(&self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.register(HMP0, index)))
    }

    /// Moves all five objects at once.
    #[inline(always)]
    pub(super) fn hmove(&mut self, cycle: u32, clock: u32, canvas: &mut Canvas) {
        let column = (clock % LINE_CLOCKS / 3) as usize;
        let motion = MOTIONS[column];
        self.last_hmove = cycle;
        if self.format.hmove_blank && (column <= 20 || column == 75) {
            self.start_blank(clock, canvas);
        }
        // Many games strobe HMOVE on every line, mostly with nothing to move.
        let requested = self.motions() & MOTION_BITS != 0;
        let reshapes = self.skips_a_copy() || self.starfield.running;
        if requested || motion.drifts || reshapes {
            self.move_objects(motion, clock, canvas);
        }
    }

    #[inline(never)]
    fn move_objects(&mut self, motion: Motion, clock: u32, canvas: &mut Canvas) {
        let all = |number: i8| i16x8::splat(number.into());
        let (objects, width) =
            (i16x8::new([-1, -1, -1, -1, -1, 0, 0, 0]), i16x8::splat(WIDTH as i16));
        let registers = bytemuck::cast([self.motions().to_le(), 0]);
        let pulses: i16x8 = i16x8::from_u8x16_low(registers) >> 4 ^ all(8);
        let distances =
            (all(motion.base) - pulses).max(all(motion.least)).min(all(motion.most)) & objects;
        let moved = !distances.simd_eq(all(0)).to_bitmask() as u8;
        let reshaped = u8::from(self.skip_first[P0]) << P0
            | u8::from(self.skip_first[P1]) << P1
            | u8::from(self.starfield.running | self.starfield.altered) << M0;
        let cursor = self.draw_if_visible(moved | reshaped, clock, canvas);
        if self.skips_a_copy() || self.starfield.running {
            (self.skip_first, self.starfield.running, self.starfield.altered) =
                ([false; 2], false, false);
            [P0, P1, M0].into_iter().for_each(|object| self.place(object));
            self.plan_turnover(cursor);
        }
        let old = i16x8::new(self.positions);
        let sum = old + distances;
        let new = sum + (sum.simd_lt(all(0)) & width) - (sum.simd_gt(width - all(1)) & width);
        self.positions = new.to_array();
        // The offsets begin the second half of the state, and fall as the positions rise.
        bytemuck::cast_mut::<_, [i16x8; 2]>(&mut self.state)[1] += old - new;
        self.collisions.forget(moved);
    }
}
