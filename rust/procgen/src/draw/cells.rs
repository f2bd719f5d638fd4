//! The fast painter's grid.
//!
//! Cells are drawn in the official order, column by column and from the bottom up, which shows
//! where two share a pixel. All cells of a column use one pattern of a [`Scaled`] sprite, and all
//! cells of a row the same lines of it. So a stack of equal cells is one loop, with a vector a line.
//!
//! Columns and rows of cells are numbered from the first that is drawn.

use std::ops::Range;

use paceline_simd::{BYTES, Simd, Vector};

use super::blend::{blend_bytes, bytes_mask};
use super::fast::{PARTS, mask_of};
use super::raster::{Runs, Scale};
use super::scaled::Scaled;
use super::scene::Look;
use super::{Frame, ROW_BYTES, SIDE, Scene};
use crate::world::grid::{ColumnSlots, SLOTS, bits, rows_in, slot_in};

/// No row of pixels lies in more than two rows of cells. The rest is room for whole vectors.
const MAX_LINES: usize = 2 * SIDE + 16;
/// The bytes that are copied for a line whose surplus the next column will cover.
const SHORT: usize = 16;

/// Where the cells of one slot lie in this frame.
struct Layout {
    columns: Runs,
    /// For each column, where its pattern begins.
    patterns: [u32; SIDE],
    rows: Runs,
    /// The lines of all rows of cells that have this slot, from the bottom up: where each begins in
    /// a frame, and in a pattern.
    targets: [u32; MAX_LINES],
    sources: [u32; MAX_LINES],
    /// For each row of cells, how many lines come before it.
    lines_before: [u8; SIDE + 1],
}

pub struct CellScratch {
    /// The boxes of the columns, and those of the rows.
    across: Runs,
    down: Runs,
    /// The columns that show, and the rows that show in the part of the frame that is painted.
    shown: Range<usize>,
    wanted: u64,
    slots: [ColumnSlots; SIDE],
    /// The slots that are drawn.
    drawn: u64,
    /// For each column, the cells that hide all that lies under their boxes.
    solid: [u64; SIDE + 1],
    layouts: [Layout; SLOTS],
}

impl Default for CellScratch {
    fn default() -> Self {
        Self {
            across: Runs::default(),
            down: Runs::default(),
            shown: 0..0,
            wanted: 0,
            slots: [[0; 3]; SIDE],
            drawn: 0,
            solid: [0; SIDE + 1],
            layouts: std::array::from_fn(|_| Layout {
                columns: Runs::default(),
                patterns: [0; SIDE],
                rows: Runs::default(),
                targets: [0; MAX_LINES],
                sources: [0; MAX_LINES],
                lines_before: [0; SIDE + 1],
            }),
        }
    }
}

impl CellScratch {
    /// Finds what is to be drawn in the `rows` of the frame, which may have no gap within a row of
    /// cells. For each part of a row, it returns rows in which opaque cells will hide that part.
    #[inline(always)]
    pub fn plan(&mut self, scene: &Scene, rows: u64) -> [u64; PARTS] {
        let cells = &scene.cells;
        self.shown = 0..0;
        if cells.drawn == 0 {
            return [0; PARTS];
        }
        let flat = Scale::flat(scene.cell_box(0, 0).width);
        self.across.measure(flat, cells.columns.len(), |i| scene.cell_box(i, 0).left);
        self.down.measure(flat, cells.rows.len(), |j| scene.cell_box(0, j).top);
        let columns = self.across.occupied();
        self.wanted = self.down.occupied();
        if rows != u64::MAX {
            let shows = |j: usize| u64::from(mask_of(self.down.span(j)) & rows != 0) << j;
            self.wanted = bits(self.wanted).fold(0, |wanted, j| wanted | shows(j));
        }
        if columns == 0 {
            return [0; PARTS];
        }
        self.shown = columns.trailing_zeros() as usize..SIDE - columns.leading_zeros() as usize;
        for column in self.shown.clone() {
            self.slots[column] = cells.column(column);
        }
        (self.solid, self.drawn) = ([0; SIDE + 1], 0);
        for slot in bits(cells.drawn) {
            let slots = &self.slots[self.shown.clone()];
            let used = self.wanted & slots.iter().fold(0, |used, &own| used | rows_in(own, slot));
            let (Some(scaled), 1..) = (&cells.scaled[slot], used) else { continue };
            self.drawn |= 1 << slot;
            let fills_boxes = self.layouts[slot].measure(scene, (slot, scaled), used, rows);
            if fills_boxes && scaled.transparencies.is_none() {
                for (solid, &own) in self.solid[self.shown.clone()].iter_mut().zip(slots) {
                    *solid |= rows_in(own, slot);
                }
            }
        }
        self.hidden()
    }

    /// What [`Self::plan`] returns.
    #[inline(always)]
    fn hidden(&self) -> [u64; PARTS] {
        let (mut cells, mut covered) = ([self.wanted; PARTS], 0);
        for column in self.shown.clone() {
            let Range { start, end } = self.across.span(column);
            covered |= mask_of(start..end);
            // No column is wider than a part.
            for byte in [3 * start, (3 * end).saturating_sub(1)] {
                cells[(byte / BYTES).min(PARTS - 1)] &= self.solid[column];
            }
        }
        let mut hidden = [0; PARTS];
        if covered == u64::MAX {
            for j in bits(cells.iter().fold(0, |any, cells| any | cells)) {
                let rows = mask_of(self.down.span(j));
                for (hidden, cells) in hidden.iter_mut().zip(cells) {
                    *hidden |= rows & (cells >> j & 1).wrapping_neg();
                }
            }
        }
        hidden
    }

    /// Draws what [`Self::plan`] found.
    #[inline(always)]
    pub fn paint(&self, simd: impl Simd, scene: &Scene, frame: &mut Frame) {
        for column in self.shown.clone() {
            let (slots, own) = (self.slots[column], self.across.span(column));
            let next = self.across.span((column + 1).min(SIDE - 1));
            // The next column begins within the short copy, and ends after it.
            let has_room = (next.start <= own.end)
                & (3 * next.start <= 3 * own.start + SHORT)
                & (3 * own.start + SHORT <= 3 * next.end);
            let covered =
                self.solid[column] & self.solid[column + 1] & u64::from(has_room).wrapping_neg();
            let present = bits(self.drawn).fold(0, |cells, slot| cells | rows_in(slots, slot));
            let changes = [slots[0], slots[1], slots[2], self.wanted]
                .iter()
                .fold(1, |changes, rows| changes | rows ^ rows << 1);
            for bottom in bits(changes & present & self.wanted) {
                let end = (changes & !1 << bottom).trailing_zeros() as usize;
                let slot = slot_in(slots, bottom);
                if let Some(scaled) = &scene.cells.scaled[slot] {
                    let is_covered = mask_of(bottom..end) & !covered == 0;
                    self.layouts[slot].paint(
                        simd,
                        scaled,
                        (column, bottom..end),
                        is_covered,
                        frame,
                    );
                }
            }
        }
    }
}

impl Layout {
    /// Lays out a slot that is `used` in some rows of cells, for the `rows` of the frame. It returns
    /// whether the cells have all the pixels of their boxes.
    #[inline(always)]
    fn measure(
        &mut self,
        scene: &Scene,
        (slot, scaled): (usize, &Scaled),
        used: u64,
        rows: u64,
    ) -> bool {
        let (columns, end) = (scene.cells.columns.len(), SIDE - used.leading_zeros() as usize);
        let is_pellet = scene.cells.looks[slot] == Look::Pellet;
        let (across, down) = (scaled.across.unblended(), scaled.down.unblended());
        if is_pellet {
            self.columns.measure(across, columns, |i| scene.cell_box(i, 0).pellet().left);
            self.rows.measure(down, end, |j| scene.cell_box(0, j).pellet().top);
        } else {
            self.columns.measure(across, columns, |i| scene.cell_box(i, 0).left);
            self.rows.measure(down, end, |j| scene.cell_box(0, j).top);
        }
        let is_trimmed = self.columns.trim() | self.rows.trim();
        scaled.find_patterns(self.columns.starts(), columns, &mut self.patterns);
        let mut count = 0;
        for j in bits(used) {
            let down = self.rows.get(j);
            let drawn = rows & mask_of(down.first..down.first + down.count);
            let first = drawn.trailing_zeros() as usize;
            let lines = (SIDE - drawn.leading_zeros() as usize).saturating_sub(first);
            for done in [0, 8].into_iter().take(1 + usize::from(lines > 8)) {
                let y = |i: usize| first + done + i;
                let targets: [u32; 8] = std::array::from_fn(|i| (y(i) * ROW_BYTES) as u32);
                let sources: [u32; 8] =
                    std::array::from_fn(|i| scaled.line(down.source(y(i) - down.first)));
                self.targets[count + done..][..8].copy_from_slice(&targets);
                self.sources[count + done..][..8].copy_from_slice(&sources);
            }
            (self.lines_before[j], self.lines_before[j + 1]) = (count as u8, (count + lines) as u8);
            count += lines;
        }
        !is_pellet && !is_trimmed
    }

    /// Draws a stack of cells. If it `is_covered`, it may spill into the next column.
    #[inline(always)]
    fn paint(
        &self,
        simd: impl Simd,
        scaled: &Scaled,
        (column, rows): (usize, Range<usize>),
        is_covered: bool,
        frame: &mut Frame,
    ) {
        let lines =
            usize::from(self.lines_before[rows.start])..usize::from(self.lines_before[rows.end]);
        let (targets, sources) = (&self.targets[lines.clone()], &self.sources[lines]);
        let Range { start, end } = self.columns.span(column);
        let (first, end, count) = (3 * start, 3 * end, targets.len());
        if first == end {
            return;
        }
        // A vector stays within its row.
        let is_covered = is_covered & (count >= 4);
        let left = if is_covered { first } else { first.min(ROW_BYTES - BYTES) };
        let pattern = scaled.pattern(self.patterns[column] as usize - (first - left));
        let frame = &mut frame.as_flattened_mut()[left..];
        let line = |number: usize| (targets[number] as usize, sources[number] as usize);
        if is_covered {
            return in_fours(
                count,
                #[inline(always)]
                |number| {
                    let (target, source) = line(number);
                    // SAFETY: the target is a row, in which the next column ends after these bytes.
                    let target = unsafe { frame.get_unchecked_mut(target..target + SHORT) };
                    // SAFETY: the source is a line of a trimmed run, so the pattern has it.
                    target
                        .copy_from_slice(unsafe { pattern.get_unchecked(source..source + SHORT) });
                },
            );
        }
        let mask = bytes_mask(simd, first - left..end - left);
        if scaled.transparencies.is_none() && count >= 4 {
            return in_fours(
                count,
                #[inline(always)]
                |number| {
                    let (target, source) = line(number);
                    // SAFETY: the target is a row, which has a vector from `left` on.
                    let target = unsafe { frame.get_unchecked_mut(target..target + BYTES) };
                    // SAFETY: the source is a line of a trimmed run, so the pattern has it.
                    let new = simd.load(unsafe { pattern.get_unchecked(source..source + BYTES) });
                    mask.select(new, simd.load(target)).store(target);
                },
            );
        }
        for (target, source) in (0..count).map(line) {
            let (old, mut new) = (simd.load(&frame[target..]), simd.load(&pattern[source..]));
            if let Some(offset) = scaled.transparencies {
                let transparency = simd.load(&pattern[source + offset..]);
                new = blend_bytes(simd, old, new.and(mask), transparency.and(mask));
            }
            mask.select(new, old).store(&mut frame[target..]);
        }
    }
}

/// Visits four or more numbers in order. The last four may repeat some, which saves a branch that is
/// hard to predict.
#[inline(always)]
fn in_fours(count: usize, mut visit: impl FnMut(usize)) {
    let mut done = 0;
    while done < count {
        let first = done.min(count - 4);
        visit(first);
        visit(first + 1);
        visit(first + 2);
        visit(first + 3);
        done += 4;
    }
}
