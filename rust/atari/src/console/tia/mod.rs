//! The TIA's picture, as ALE draws it: lazily, behind the CPU.
//!
//! A cursor holds the first colour clock not yet drawn. Before a write takes effect, everything up
//! to it is drawn with the old values. Drawing happens only inside the window, so collisions latch
//! only there, and the end of a frame draws nothing. Sound never feeds back, and is left out.

mod canvas;
mod collisions;
pub mod look;
mod objects;
pub mod paint;
pub mod registers;

pub use canvas::{Canvas, Drawing, Recording, Rows};
use collisions::Collisions;
use look::{Look, MIRROR, Shape, WIDTH};
use registers::{CTRLPF, VBLANK};
use serde::Deserialize;

pub const LINE_CYCLES: u32 = 76;
pub const LINE_CLOCKS: u32 = 228;
/// The clocks of a line before its pixel 0.
pub const HBLANK: u32 = 68;
/// The clock of a line at which an HMOVE's blank ends.
const BLANK_END: u32 = HBLANK + paint::BLANK_WIDTH as u32;

/// How ALE sets up the picture for a cartridge.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub struct Format {
    pub pal: bool,
    /// The first line of the window.
    pub ystart: u8,
    pub height: u8,
    pub hmove_blank: bool,
}

/// The effect on missile 0 that Cosmic Ark is known for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Starfield {
    pub running: bool,
    pub phase: u8,
    /// The phase has altered the missile's appearance, and no write has restored it.
    pub altered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Tia {
    /// The value last written to each register.
    pub registers: [u8; 48],
    /// Derived from the other fields, except for its mirror latch.
    pub look: Look,
    pub cursor: u32,
    pub window_end: u32,
    /// The clock of the screen's row 0: the window's start, but 0 if a power reset came during an
    /// open frame.
    pub top: u32,
    /// The end of the line, if passing it will change anything, and otherwise `u32::MAX`.
    turnover: u32,
    /// An HMOVE's blank is pending until the cursor gets here.
    pub blank_until: u32,
    /// The cycle of the last HMOVE. It wraps.
    pub last_hmove: u32,
    pub collisions: Collisions,
    pub positions: [u8; 5],
    shapes: [Shape; 5],
    /// The old GRP0, GRP1 and ENABL, which the VDEL registers select.
    pub delayed: [u8; 3],
    /// Whether each player's first copy is left out on this line.
    pub skip_first: [bool; 2],
    pub starfield: Starfield,
    /// On PAL, the low bit of every colour: the parity of the previous frame's line count.
    pub colour_loss: u8,
    pub format: Format,
}

/// The pixels before `clock`, counted from the row that starts at clock 0.
#[inline(always)]
fn pixels_before(clock: u32) -> usize {
    (clock / LINE_CLOCKS) as usize * WIDTH + (clock % LINE_CLOCKS).saturating_sub(HBLANK) as usize
}

impl Tia {
    pub fn new(format: Format) -> Self {
        let mut tia = Self {
            registers: [0; 48],
            look: bytemuck::Zeroable::zeroed(),
            cursor: 0,
            window_end: (u32::from(format.ystart) + u32::from(format.height)) * LINE_CLOCKS,
            top: 0,
            turnover: u32::MAX,
            blank_until: 0,
            last_hmove: 0,
            collisions: Collisions::default(),
            positions: [0; 5],
            shapes: [Shape::ABSENT; 5],
            delayed: [0; 3],
            skip_first: [false; 2],
            starfield: Starfield::default(),
            colour_loss: 0,
            format,
        };
        tia.refresh();
        tia
    }

    pub fn window_start(&self) -> u32 {
        u32::from(self.format.ystart) * LINE_CLOCKS
    }

    #[inline(always)]
    pub fn grounds_pots(&self) -> bool {
        self.registers[VBLANK as usize] & 0x80 != 0
    }

    pub fn blank_is_pending(&self) -> bool {
        self.cursor < self.blank_until
    }

    pub fn start_frame(&mut self, odd_lines: bool) {
        self.top = self.window_start();
        self.blank_until = if self.blank_is_pending() { self.top + BLANK_END } else { 0 };
        self.cursor = self.top;
        self.colour_loss = u8::from(odd_lines && self.format.pal);
        (0..4).for_each(|index| self.update_colour(index));
        self.plan_turnover();
    }

    /// Draws up to, but not including, `clock`.
    #[inline(always)]
    pub fn draw_to(&mut self, clock: u32, canvas: &mut Canvas) {
        let to = clock.min(self.window_end);
        if to <= self.cursor {
            return;
        }
        if to > self.turnover || canvas.drawing == Drawing::Exact {
            self.draw_lines(to, canvas);
        } else if canvas.drawing == Drawing::Unseen && self.collisions.open(self.look.live) == 0 {
            self.cursor = to;
        } else {
            self.draw_span(to, canvas);
        }
    }

    /// Draws a stretch in which nothing changes. Every call in here is the last thing done, which
    /// spares saving registers.
    #[inline(never)]
    fn draw_span(&mut self, to: u32, canvas: &mut Canvas) {
        let clock = to;
        let (from, to) = (pixels_before(self.cursor - self.top), pixels_before(clock - self.top));
        if from != to && canvas.drawing == Drawing::Recorded {
            let (pieces, piece) = (&mut canvas.recording.pieces, self.look.trimmed());
            let index = pieces.len();
            if index == pieces.capacity() {
                return self.grow_and_draw_span(clock, canvas);
            }
            pieces.push(piece);
            pieces[index].end = to as u16;
        }
        self.cursor = clock;
        let open = self.collisions.open(self.look.live);
        if open != 0 && from != to {
            self.latch_collisions(open, from, to);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow_and_draw_span(&mut self, to: u32, canvas: &mut Canvas) {
        canvas.recording.pieces.reserve(1024);
        self.draw_span(to, canvas);
    }

    #[inline(never)]
    fn draw_lines(&mut self, to: u32, canvas: &mut Canvas) {
        // Only after a power reset during an open frame is the cursor above the window.
        if to < self.window_start() {
            return;
        }
        loop {
            let end = to.min(self.turnover);
            if canvas.drawing == Drawing::Exact {
                canvas.draw_exactly(self, self.cursor, end);
            }
            self.draw_span(end, canvas);
            if end == to {
                return;
            }
            self.turn_over();
        }
    }

    /// Notes when drawing will next go strictly past the end of a line, if that matters.
    #[inline(always)]
    fn plan_turnover(&mut self) {
        let stale_mirror = (self.registers[CTRLPF as usize] ^ self.look.control) & MIRROR != 0;
        self.turnover = if stale_mirror || self.skip_first != [false; 2] || self.starfield.running {
            self.cursor.max(self.top + 1).next_multiple_of(LINE_CLOCKS)
        } else {
            u32::MAX
        };
    }

    fn turn_over(&mut self) {
        self.latch_mirror();
        for player in 0..2 {
            if std::mem::take(&mut self.skip_first[player]) {
                self.place(player);
            }
        }
        if self.starfield.running {
            self.advance_starfield();
            self.turnover += LINE_CLOCKS;
        } else {
            self.turnover = u32::MAX;
        }
    }

    /// Starts an HMOVE's blank, which covers the next pixels 0 to 7 to be drawn.
    #[inline(always)]
    fn start_blank(&mut self, canvas: &mut Canvas) {
        let row = (self.cursor - self.top + LINE_CLOCKS - BLANK_END) / LINE_CLOCKS;
        self.blank_until = self.top + row * LINE_CLOCKS + BLANK_END;
        canvas.recording.blanked.insert(row as usize);
    }
}
