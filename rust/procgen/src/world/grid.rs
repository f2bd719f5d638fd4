//! The cells of a level. No side is longer than 64, so rows and columns are also kept as bit masks.

use super::entity::{Kind, SPACE};

/// A game has fewer kinds of cell than this, SPACE aside.
pub const SLOTS: usize = 8;
/// The slot of SPACE.
pub const EMPTY_SLOT: usize = SLOTS - 1;

/// For each of the game's kinds of cell, in the order of `Game::CELLS`, the columns that hold it.
pub type RowMasks = [u64; SLOTS];

/// The slots of a column's cells: for each of a slot's three bits, the rows that have it.
pub type ColumnSlots = [u64; 3];

/// A column whose cells are all in one slot.
#[inline(always)]
pub fn column_of(slot: usize) -> ColumnSlots {
    [0, 1, 2].map(|bit| (slot as u64 >> bit & 1).wrapping_neg())
}

#[inline(always)]
pub fn slot_in([low, middle, high]: ColumnSlots, row: usize) -> usize {
    (low >> row & 1 | (middle >> row & 1) << 1 | (high >> row & 1) << 2) as usize
}

/// The rows of a column that are in a slot.
#[inline(always)]
pub fn rows_in([low, middle, high]: ColumnSlots, slot: usize) -> u64 {
    let wanted = column_of(slot);
    !(low ^ wanted[0] | middle ^ wanted[1] | high ^ wanted[2])
}

/// Takes some rows of a column from another.
#[inline(always)]
pub fn mixed(own: ColumnSlots, other: ColumnSlots, rows: u64) -> ColumnSlots {
    [0, 1, 2].map(|bit| own[bit] & !rows | other[bit] & rows)
}

pub struct Grid {
    pub width: i32,
    pub height: i32,
    /// What every cell beyond the edge reads as.
    pub outside: Kind,
    /// A bit for each row that has changed since the scene last looked; all for a new level.
    pub changed: u64,
    cells: Vec<Kind>,
    rows: Vec<RowMasks>,
    columns: Vec<ColumnSlots>,
    slots: Box<[u8; 256]>,
}

impl Grid {
    pub fn new(width: i32, height: i32, outside: Kind, kinds: &[Kind]) -> Self {
        let mut slots = Box::new([EMPTY_SLOT as u8; 256]);
        for (slot, &kind) in kinds.iter().enumerate() {
            slots[usize::from(kind)] = slot as u8;
        }
        let cells = vec![SPACE; (width * height) as usize];
        let rows = vec![[0; SLOTS]; height as usize];
        let columns = vec![[0; 3]; width as usize];
        let mut grid = Self { width, height, outside, changed: 0, cells, rows, columns, slots };
        grid.clear(SPACE);
        grid
    }

    /// Fills the whole grid.
    pub fn clear(&mut self, kind: Kind) {
        let mut row = [0; SLOTS];
        row[self.slot(kind)] = u64::MAX >> (64 - self.width);
        self.cells.fill(kind);
        self.rows.fill(row);
        let column = column_of(self.slot(kind));
        self.columns.fill(column);
        self.changed = u64::MAX;
    }

    pub fn slot(&self, kind: Kind) -> usize {
        usize::from(self.slots[usize::from(kind)]) % SLOTS
    }

    pub fn rows(&self) -> &[RowMasks] {
        &self.rows
    }

    pub fn columns(&self) -> &[ColumnSlots] {
        &self.columns
    }

    #[inline(always)]
    pub fn contains(&self, i: i32, j: i32) -> bool {
        ((i as u32) < self.width as u32) & ((j as u32) < self.height as u32)
    }

    #[inline(always)]
    pub fn get(&self, i: i32, j: i32) -> Kind {
        if self.contains(i, j) { self.cells[(j * self.width + i) as usize] } else { self.outside }
    }

    /// The cell that holds a point.
    #[inline(always)]
    pub fn at(&self, x: f32, y: f32) -> Kind {
        self.get(coordinate(x), coordinate(y))
    }

    /// Whether a box lies inside the grid, with nothing but SPACE in the cells that it touches.
    #[inline(always)]
    pub fn is_clear(&self, (left, right): (f32, f32), (bottom, top): (f32, f32)) -> bool {
        let within =
            |low: f32, high: f32, side: i32| (0.0 <= low) & (low <= high) & (high < side as f32);
        if !(within(left, right, self.width) & within(bottom, top, self.height)) {
            return false;
        }
        let columns = u64::MAX << left as u8 & u64::MAX >> (63 - right as u8);
        let rows = &self.rows[usize::from(bottom as u8)..usize::from(top as u8) + 1];
        rows.iter().fold(columns, |clear, row| clear & row[EMPTY_SLOT]) == columns
    }

    #[inline]
    pub fn set(&mut self, i: i32, j: i32, kind: Kind) {
        assert!(self.contains(i, j), "a rule stored a cell beyond the grid");
        let old = std::mem::replace(&mut self.cells[(j * self.width + i) as usize], kind);
        let (old, new) = (self.slot(old), self.slot(kind));
        let row = &mut self.rows[j as usize];
        row[old] &= !(1 << i);
        row[new] |= 1 << i;
        let column = &mut self.columns[i as usize];
        *column = mixed(*column, column_of(new), 1 << j);
        self.changed |= 1 << j;
    }

    pub fn fill(&mut self, left: i32, bottom: i32, width: i32, height: i32, kind: Kind) {
        if width <= 0 || height <= 0 {
            return;
        }
        let (slot, columns) = (self.slot(kind), u64::MAX >> (64 - width) << left);
        for j in bottom..bottom + height {
            self.cells[(j * self.width + left) as usize..][..width as usize].fill(kind);
            let row = &mut self.rows[j as usize];
            *row = row.map(|mask| mask & !columns);
            row[slot] |= columns;
        }
        let rows = u64::MAX >> (64 - height) << bottom;
        for column in &mut self.columns[left as usize..][..width as usize] {
            *column = mixed(*column, column_of(slot), rows);
        }
        self.changed |= rows;
    }

    /// Every cell, row by row from the bottom. The games draw from lists in this order.
    pub fn places(&self) -> impl Iterator<Item = (i32, i32)> + use<> {
        let width = self.width;
        (0..self.height).flat_map(move |j| (0..width).map(move |i| (i, j)))
    }

    /// The cells that pass a test, in the order of [`Self::places`].
    pub fn find(&self, test: impl Fn(i32, i32) -> bool) -> Vec<(i32, i32)> {
        let mut found = Vec::with_capacity(self.cells.len());
        self.places().filter(|&(i, j)| test(i, j)).for_each(|place| found.push(place));
        found
    }
}

/// The column or row of a point, or -1 for any that is negative.
#[inline(always)]
pub fn coordinate(value: f32) -> i32 {
    if value < 0.0 { -1 } else { value as i32 }
}

/// The four cells beside one, in the order in which every rule tries them.
pub fn sides((i, j): (i32, i32)) -> [(i32, i32); 4] {
    [(i - 1, j), (i, j - 1), (i, j + 1), (i + 1, j)]
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
