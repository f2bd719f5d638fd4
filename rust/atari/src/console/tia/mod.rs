//! The TIA's picture, as ALE draws it: lazily, behind the CPU.
//!
//! A cursor holds the first colour clock not yet drawn. Before a write takes effect, everything up
//! to it is drawn with the old values. Drawing happens only inside the window, so collisions latch
//! only there, and the end of a frame draws nothing. Sound never feeds back, and is left out.

pub mod canvas;
pub mod collisions;
pub mod draw_state;
mod objects;
pub mod paint;
pub mod registers;

pub use canvas::{Canvas, Drawing, Recording, Rows, SpanBuffer};
use collisions::Collisions;
use draw_state::{P0, P1, Shape, TiaDrawState};
use registers::{CTRLPF, VBLANK};
use serde::Deserialize;

pub const LINE_CYCLES: u32 = 76;
pub const LINE_CLOCKS: u32 = 228;
/// The clocks of a line before its pixel 0.
pub const HBLANK: u32 = 68;
/// The clock of a line at which an HMOVE's blank ends.
pub const BLANK_END: u32 = HBLANK + paint::BLANK_WIDTH as u32;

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

/// The fields that translated code uses come last, next to the RAM, where their offsets are short.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Tia {
    /// The pixel at which each movable object starts. The last three are 0, and fill a vector.
    pub positions: [i16; 8],
    pub window_end: u32,
    /// The clock of the screen's row 0: the window's start, but 0 if a power reset came during an
    /// open frame.
    pub top: u32,
    /// The end of the line, if passing it will change anything, and otherwise `u32::MAX`.
    pub turnover: u32,
    /// An HMOVE's blank is pending until the cursor gets here.
    pub blank_until: u32,
    /// The cycle of the last HMOVE. It wraps.
    pub last_hmove: u32,
    /// Latches that are not kept up to date. They count as latched, so that no time goes into them.
    pub ignored_latches: u16,
    shapes: [Shape; 5],
    /// Whether each player's first copy is left out on this line.
    pub skip_first: [bool; 2],
    pub starfield: Starfield,
    pub format: Format,
    /// Derived from the other fields, except for its mirror latch.
    pub state: TiaDrawState,
    /// The value last written to each register.
    pub registers: [u8; 48],
    pub cursor: u32,
    /// Drawing up to here is one span: it passes no turnover and stays in the window. It is 0
    /// while the beam is off, so that the quick way of drawing never has to ask.
    pub one_span_until: u32,
    /// For GRP0 and GRP1, a mask of the players' bytes of `state.graphics` that a write sets, given
    /// the VDEL registers.
    pub shown_by_write: [u32; 2],
    pub collisions: Collisions,
    /// The old GRP0, GRP1 and ENABL, which the VDEL registers select.
    pub delayed: [u8; 3],
    /// On PAL, the low bit of every colour: the parity of the previous frame's line count.
    pub colour_loss: u8,
    /// A mask on writes to colours. It is 0 during a frame that is not recorded, because colours have
    /// no bearing on collisions.
    pub shown_colour_bits: u8,
}

impl Tia {
    pub fn new(format: Format) -> Self {
        let mut tia = Self {
            positions: [0; 8],
            window_end: (u32::from(format.ystart) + u32::from(format.height)) * LINE_CLOCKS,
            top: 0,
            turnover: u32::MAX,
            blank_until: 0,
            last_hmove: 0,
            ignored_latches: 0,
            shapes: [Shape::ABSENT; 5],
            skip_first: [false; 2],
            starfield: Starfield::default(),
            format,
            state: TiaDrawState::new(),
            registers: [0; 48],
            cursor: 0,
            one_span_until: 0,
            shown_by_write: [0; 2],
            collisions: Collisions::default(),
            delayed: [0; 3],
            colour_loss: 0,
            shown_colour_bits: 0,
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
        self.show_colours();
        self.plan_turnover(self.cursor);
    }

    /// Draws up to, but not including, `clock`. Translated code has its own copy of the usual case.
    #[inline(always)]
    pub fn draw_to(&mut self, clock: u32, canvas: &mut Canvas) {
        if clock <= self.cursor {
            return;
        }
        let clock = clock.max(canvas.first_pixel);
        if clock > self.one_span_until || canvas.drawing == Drawing::Exact {
            self.draw_lines(clock, canvas);
        } else {
            self.draw_span(clock, canvas);
        }
    }

    /// As [`Self::draw_to`], before a change to the position or the shape of some `objects`, a bit
    /// for each. If none of them shows, the span goes on. Returns where the cursor is, or would be.
    #[inline(always)]
    fn draw_if_visible(&mut self, objects: u8, clock: u32, canvas: &mut Canvas) -> u32 {
        if !self.state.shows_any(objects) && canvas.drawing == Drawing::Lazy {
            if clock.min(self.window_end) > self.turnover && !self.turnover_shows() {
                self.turn_over();
            }
            if clock <= self.one_span_until {
                return self.cursor.max(clock);
            }
        }
        self.draw_to(clock, canvas);
        self.cursor
    }

    /// Draws a span: a run of clocks in which the draw state does not change.
    #[inline(always)]
    fn draw_span(&mut self, to: u32, canvas: &mut Canvas) {
        let open = self.collisions.open(&self.state);
        canvas.record(&self.state, to);
        let from = std::mem::replace(&mut self.cursor, to);
        self.latch_collisions(open, from, to);
    }

    /// The general case of [`Self::draw_to`].
    #[inline(never)]
    fn draw_lines(&mut self, clock: u32, canvas: &mut Canvas) {
        let to = clock.min(self.window_end);
        // Only after a power reset during an open frame is the cursor above the window.
        if to <= self.cursor || to < self.window_start() {
            return;
        }
        if to > self.turnover && canvas.drawing == Drawing::Lazy && !self.turnover_shows() {
            self.turn_over();
        }
        loop {
            let end = to.min(self.turnover);
            if canvas.drawing == Drawing::Exact {
                canvas.draw_exactly(self, self.cursor, end);
            }
            if end > self.cursor {
                self.draw_span(end, canvas);
            }
            if end == to {
                return;
            }
            self.turn_over();
        }
    }

    /// Notes when drawing will next go strictly past the end of `cursor`'s line, if that matters.
    #[inline(always)]
    fn plan_turnover(&mut self, cursor: u32) {
        let stale_mirror = self.mirror_is_stale();
        self.turnover = if stale_mirror || self.skips_a_copy() || self.starfield.running {
            cursor.max(self.top + 1).next_multiple_of(LINE_CLOCKS)
        } else {
            u32::MAX
        };
        self.update_span_limit();
    }

    #[inline(always)]
    fn update_span_limit(&mut self) {
        self.one_span_until =
            if self.state.blanking == 0 { self.turnover.min(self.window_end) } else { 0 };
    }

    /// Whether the next turnover changes any pixel. If not, it need not end a span.
    #[inline(always)]
    fn turnover_shows(&self) -> bool {
        let regains_copy =
            |player: usize| self.skip_first[player] && self.state.graphics[player] != 0;
        self.mirror_is_stale() || self.starfield.running || regains_copy(P0) || regains_copy(P1)
    }

    /// The two are read one by one, because one load would have to wait for a store to either.
    #[inline(always)]
    fn skips_a_copy(&self) -> bool {
        self.skip_first[P0] | self.skip_first[P1]
    }

    #[inline(always)]
    fn mirror_is_stale(&self) -> bool {
        self.register(CTRLPF, 0) & 1 != self.state.mirror
    }

    /// Does what happens between one line of the window and the next.
    #[inline(always)]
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
        self.update_span_limit();
    }

    /// Starts the blank of an HMOVE at `clock`, which covers the next pixels 0 to 7 to be drawn.
    #[inline(always)]
    fn start_blank(&mut self, clock: u32, canvas: &mut Canvas) {
        // Exact drawing has brought the cursor here already, unless it must stay above the window.
        let reached = if clock < self.window_start() { 0 } else { clock.min(self.window_end) };
        let row = (self.cursor.max(reached) - self.top + LINE_CLOCKS - BLANK_END) / LINE_CLOCKS;
        self.blank_until = self.top + row * LINE_CLOCKS + BLANK_END;
        canvas.blanked[row as usize % 256] = 0xff;
    }
}
