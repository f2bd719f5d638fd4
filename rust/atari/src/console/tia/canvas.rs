//! Where the TIA's drawing goes.

use std::ops::Range;

use paceline_simd::{Portable, Simd, Vector, dispatch};

use super::collisions::LatchUse;
use super::draw_state::{BL, M0, M1, P0, P1, PF, TiaDrawState, WIDTH};
use super::paint::{BLANK_WIDTH, Line, paint};
use super::{HBLANK, LINE_CLOCKS, Tia};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drawing {
    /// Collisions, and a [`Recording`] if the canvas has room for spans. It is right only for a
    /// frame that covers the whole window.
    Lazy,
    /// Pixels, at once and piece by piece as ALE draws them. It shows in a frame that does not
    /// reach the end of the window: the old picture stays below, with a few stray pixels between.
    Exact,
}

/// A set of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rows(pub [u64; 4]);

impl Rows {
    pub const ALL: Self = Self([u64::MAX; 4]);

    #[inline(always)]
    pub fn insert(&mut self, row: usize) {
        self.0[row / 64 % 4] |= 1 << (row % 64);
    }

    /// The rows above `row`.
    #[inline(always)]
    fn above(row: usize) -> &'static Self {
        static ABOVE: [Rows; 257] = {
            let (mut table, mut row) = ([Rows([0; 4]); 257], 0);
            while row < 256 {
                table[row + 1] = table[row];
                table[row + 1].0[row / 64] |= 1 << (row % 64);
                row += 1;
            }
            table
        };
        &ABOVE[row.min(256)]
    }

    /// The range may be empty, but not reversed.
    #[inline(always)]
    pub fn insert_all(&mut self, rows: Range<usize>) {
        let (first, end) = (Self::above(rows.start), Self::above(rows.end));
        (0..4).for_each(|word| self.0[word] |= first.0[word] ^ end.0[word]);
    }

    /// Runs of up to `longest` rows, from the top down. `longest` is below 64.
    #[inline(always)]
    pub fn runs(self, longest: u32) -> impl Iterator<Item = Range<usize>> {
        let (mut word, mut rest) = (0, self.0[0]);
        std::iter::from_fn(move || {
            while rest == 0 {
                word += 1;
                rest = *self.0.get(word)?;
            }
            let first = rest.trailing_zeros();
            let length = (rest >> first).trailing_ones().min(longest);
            rest ^= ((1 << length) - 1) << first;
            let first = 64 * word + first as usize;
            Some(first..first + length as usize)
        })
    }

    /// The bits from `row` to the end of its word, which cover any of [`Self::runs`] from there.
    #[inline(always)]
    pub fn bits_from(&self, row: usize) -> u64 {
        self.0[row / 64 % 4] >> (row % 64)
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        (0..4).for_each(|word| self.0[word] |= other.0[word]);
    }

    #[inline(always)]
    pub fn meets(&self, other: &Self) -> bool {
        (0..4).fold(0, |shared, word| shared | self.0[word] & other.0[word]) != 0
    }
}

/// A whole frame, as the draw states that followed each other.
#[derive(Clone, Copy)]
pub struct Recording<'a> {
    /// Their ends rise, and the last is not before the end of the window.
    pub spans: &'a [TiaDrawState],
    /// The clock at which row 0 begins.
    pub top: u32,
    /// The rows whose first pixels an HMOVE blanked.
    pub blanked: Rows,
}

/// No frame has more spans. A window has at most 255 lines of 76 cycles, and the most that an
/// instruction ends is two spans in three cycles.
pub const MAX_SPANS: usize = 1 << 14;
pub type SpanBuffer = Box<[TiaDrawState; MAX_SPANS]>;

pub struct Canvas {
    pub drawing: Drawing,
    /// Present while a frame is recorded. The first `span_count` are in use.
    pub spans: Option<SpanBuffer>,
    pub span_count: u32,
    /// Translated code notes here the clock of pixel 0 of a line that has begun. Lazy drawing that
    /// enters the line goes on to there, so further writes in the horizontal blank end no span.
    pub first_pixel: u32,
    pub latch_use: LatchUse,
    /// For each row, `0xff` if an HMOVE has blanked its first pixels.
    pub blanked: [u8; 256],
    /// The screen, while drawing is exact.
    pub pixels: Vec<u8>,
    /// Room to paint a piece of a row, and the vector beyond it.
    line: [Line; 1],
}

impl Canvas {
    pub fn new() -> Self {
        Self {
            drawing: Drawing::Lazy,
            spans: None,
            span_count: 0,
            first_pixel: 0,
            latch_use: LatchUse::default(),
            blanked: [0; 256],
            pixels: Vec::new(),
            line: [[0; _]],
        }
    }

    pub fn begin(&mut self, tia: &Tia) {
        (self.span_count, self.first_pixel, self.blanked) = (0, 0, [0; 256]);
        self.latch_use = LatchUse::default();
        self.blanked[0] = 0xff * u8::from(tia.blank_is_pending());
    }

    #[inline(always)]
    pub fn record(&mut self, state: &TiaDrawState, end: u32) {
        if let Some(spans) = &mut self.spans {
            state.record_until(end, &mut spans[self.span_count as usize % MAX_SPANS]);
            self.span_count += 1;
        }
    }

    pub fn recording(&self, top: u32) -> Recording<'_> {
        let spans = self.spans.as_ref().map_or(&[][..], |all| &all[..self.span_count as usize]);
        let bits = |row: usize| u64::from(Portable.load(&self.blanked[row..]).top_bits());
        let blanked = Rows([0, 64, 128, 192].map(|row| bits(row) | bits(row + 32) << 32));
        Recording { spans, top, blanked }
    }

    /// Draws clocks `from..to` in pieces, each of which is the part that lies on one line.
    #[inline(never)]
    pub(super) fn draw_exactly(&mut self, tia: &Tia, mut from: u32, to: u32) {
        while from < to {
            let line_start = from - from % LINE_CLOCKS;
            let end = to.min(line_start + LINE_CLOCKS);
            let row = ((line_start - tia.top) / LINE_CLOCKS) as usize;
            if let Some(row) = self.pixels.get_mut(row * WIDTH..(row + 1) * WIDTH) {
                let x = |clock: u32| (clock - line_start).saturating_sub(HBLANK) as usize;
                if x(from) != x(end) {
                    let line = &mut self.line;
                    dispatch!(|simd| draw_piece(simd, &tia.state, line, row, x(from), x(end)));
                }
                if from < tia.blank_until && x(from) < BLANK_WIDTH {
                    // A piece that ends inside the horizontal blank zeroes too much.
                    let excess = HBLANK.saturating_sub(end - line_start) as usize;
                    row[x(from)..BLANK_WIDTH + excess].fill(0);
                }
            }
            from = end;
        }
    }
}

#[inline(always)]
fn draw_piece(
    simd: impl Simd,
    state: &TiaDrawState,
    line: &mut [Line; 1],
    row: &mut [u8],
    from: usize,
    to: usize,
) {
    paint(simd, &state.recorded_until(0), from, to, |value| [value], line);
    row[from..to].copy_from_slice(&line[0][from..to]);
    let group = to - to % 4;
    if (from..to).contains(&group) && fills_whole_group(state, group) {
        row[to..group + 4].fill(line[0][group]);
    }
}

/// ALE writes four pixels at once where only these combinations are live and nothing movable
/// reaches into the group. A piece that ends inside the group thereby runs past its end.
#[inline(always)]
fn fills_whole_group(state: &TiaDrawState, group: usize) -> bool {
    let live = state.live();
    let is_among = |pairs: &[(usize, usize)]| {
        pairs.iter().fold(0_u64, |sets, (a, b)| sets | 1 << (1 << a | 1 << b)) >> live & 1 != 0
    };
    let simple = live.is_power_of_two()
        || is_among(&[(P0, P1), (M0, M1), (BL, M0), (BL, M1), (BL, P1)])
        || state.score == 0 && is_among(&[(PF, P0), (PF, P1), (PF, BL)]);
    let reaches =
        |object: usize| live >> object & 1 != 0 && state.shape(object)[group..][..4] != [0; 4];
    simple && state.blanking == 0 && !(0..PF).any(reaches)
}
