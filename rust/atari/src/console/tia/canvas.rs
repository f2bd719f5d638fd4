//! Where the TIA's drawing goes.

use super::look::{BL, BLANKING, Look, M0, M1, OBJECTS, P0, P1, PF, SCORE, WIDTH};
use super::paint::{BLANK_WIDTH, Line, paint};
use super::{HBLANK, LINE_CLOCKS, Tia};
use crate::simd::Baseline;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Drawing {
    /// Collisions only.
    #[default]
    Unseen,
    /// A [`Recording`], from which pixels can be painted later.
    Recorded,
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

    #[inline(always)]
    pub fn contains(&self, row: usize) -> bool {
        self.0[row / 64 % 4] >> (row % 64) & 1 != 0
    }
}

/// A whole frame, as the looks that followed each other.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub pieces: Vec<Look>,
    /// The rows whose first pixels an HMOVE blanked.
    pub blanked: Rows,
}

#[derive(Default)]
pub struct Canvas {
    pub drawing: Drawing,
    pub recording: Recording,
    /// The screen, while drawing is exact.
    pub pixels: Vec<u8>,
}

impl Canvas {
    pub fn begin(&mut self, tia: &Tia) {
        self.recording.pieces.clear();
        self.recording.blanked = Rows::default();
        if tia.blank_is_pending() {
            self.recording.blanked.insert(0);
        }
    }

    /// Draws clocks `from..to`, a line at a time.
    pub(super) fn draw_exactly(&mut self, tia: &Tia, mut from: u32, to: u32) {
        while from < to {
            let line_start = from - from % LINE_CLOCKS;
            let end = to.min(line_start + LINE_CLOCKS);
            let row = ((line_start - tia.top) / LINE_CLOCKS) as usize;
            if let Some(row) = self.pixels.get_mut(row * WIDTH..(row + 1) * WIDTH) {
                let x = |clock: u32| (clock - line_start).saturating_sub(HBLANK) as usize;
                draw_piece(&tia.look, row, x(from), x(end));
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

fn draw_piece(look: &Look, row: &mut [u8], from: usize, to: usize) {
    if from == to {
        return;
    }
    let mut line: [Line; 1] = [[0; _]];
    paint::<Baseline, 1>((), look, from, to, |value| [value], &mut line);
    row[from..to].copy_from_slice(&line[0][from..to]);
    let group = to - to % 4;
    if (from..to).contains(&group) && fills_whole_group(look, group) {
        row[to..group + 4].fill(line[0][group]);
    }
}

/// ALE writes four pixels at once where only these combinations are live and nothing movable
/// reaches into the group. A piece that ends inside the group thereby runs past its end.
fn fills_whole_group(look: &Look, group: usize) -> bool {
    let live = look.live & OBJECTS;
    let is = |&(a, b): &(usize, usize)| live == 1 << a | 1 << b;
    let simple = live.count_ones() == 1
        || [(P0, P1), (M0, M1), (BL, M0), (BL, M1), (BL, P1)].iter().any(is)
        || look.live & SCORE == 0 && [(PF, P0), (PF, P1), (PF, BL)].iter().any(is);
    let reaches =
        |object: usize| live >> object & 1 != 0 && look.shape(object, group as u8)[..4] != [0; 4];
    simple && look.live & BLANKING == 0 && !(0..PF).any(reaches)
}
