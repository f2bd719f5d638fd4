//! Writing a [`Destination`] from several threads at once, each to rows of its own.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use super::{Destination, FLAGS_IN_A_LINE, Offsets, OutputLayout};
use crate::lifecycle::{Report, Statistics};
use crate::thread_pool::{Interrupt, ThreadPool};
use crate::{Column, Layout, Number, Result};

thread_local! {
    /// The columns of the few rows that this thread is writing. See [`Table::write`].
    static DRAFT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A destination that several threads write at once, each to rows of its own.
pub(crate) struct Table<'a> {
    layout: &'a OutputLayout,
    /// In a draft, the destination's index of its first row.
    first: usize,
    rows: usize,
    observations: *mut u8,
    obs_bytes: usize,
    columns: *mut u8,
    offsets: Offsets,
    has_usual_infos: bool,
}

// SAFETY: the pointers are used only through `Rows` and `Row`s, and no two rows share a byte.
unsafe impl Sync for Table<'_> {}

impl<'a> Table<'a> {
    /// Panics if the destination is too small.
    #[inline]
    pub fn new(layout: &'a OutputLayout, rows: usize, destination: Destination<'a>) -> Self {
        // SAFETY: the destination stays borrowed for as long as the table lives.
        unsafe { Self::at(layout, rows, destination.addresses(layout, rows)) }
    }

    /// # Safety
    /// The addresses come from [`Destination::addresses`] with this `layout` and these `rows`, and
    /// that memory outlives the table.
    #[inline]
    pub unsafe fn at(
        layout: &'a OutputLayout,
        rows: usize,
        [observations, columns]: [*mut u8; 2],
    ) -> Self {
        Self {
            layout,
            first: 0,
            rows,
            observations,
            obs_bytes: layout.obs_bytes,
            columns,
            offsets: Offsets::new(rows),
            has_usual_infos: layout.own_columns > 0 || layout.episode_steps.is_some(),
        }
    }

    /// Lends `work` some rows, while other threads may be writing others.
    ///
    /// A few rows share their cache lines with those of many other threads, and each write would
    /// take a line away from all of them. But most flags, masks and infos are the same as when the
    /// memory was last used. So they are written to a draft, and only what differs is copied.
    ///
    /// # Safety
    /// Nothing else reads or writes these rows meanwhile.
    #[inline]
    pub unsafe fn write<T>(&self, indices: Range<usize>, work: impl FnOnce(Rows<'_>) -> T) -> T {
        assert!(indices.start <= indices.end && indices.end <= self.rows);
        let (first, rows) = (indices.start, indices.len());
        if rows >= self.rows.min(FLAGS_IN_A_LINE) {
            let mut rows = Rows { table: self, indices };
            rows.clear_infos();
            return work(rows);
        }
        let mut bytes = DRAFT.take();
        bytes.clear();
        bytes.resize(rows * (Offsets::INFOS + self.layout.infos.row_bytes()), 0);
        let observations = self.observations.wrapping_add(first * self.obs_bytes);
        let (columns, offsets) = (bytes.as_mut_ptr(), Offsets { stride: rows });
        let draft = Table { first, rows, observations, columns, offsets, ..*self };
        let result = work(Rows { table: &draft, indices: 0..rows });
        // An array starts at its place in a single row times the stride.
        let copy = |place: usize, size: usize| {
            let new = &bytes[place * rows..][..size * rows];
            let start = place * self.offsets.stride + size * first;
            // SAFETY: `Destination::addresses` checked that the memory holds every array, and these
            // are the elements of the caller's rows.
            let old = unsafe { std::slice::from_raw_parts_mut(self.columns.add(start), new.len()) };
            if old != new {
                old.copy_from_slice(new);
            }
        };
        let one = Offsets { stride: 1 };
        copy(one.rewards(), size_of::<f64>());
        [one.terminated(), one.truncated(), one.has_final()].into_iter().for_each(|f| copy(f, 1));
        for column in self.layout.infos.columns() {
            copy(one.values(column), column.bytes());
            copy(one.mask(column), 1);
        }
        DRAFT.set(bytes);
        result
    }

    /// Calls `work` on chunks of `items`, in parallel, with the rows of the same indices.
    pub fn fill<T: Send>(
        self,
        threads: &mut ThreadPool,
        items: &mut [T],
        item_nanos: u64,
        interrupt: Interrupt<'_>,
        work: impl Fn(&mut [T], Rows<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        assert_eq!(items.len(), self.rows);
        let table = &self;
        threads.for_chunks(items, item_nanos, interrupt, |first, chunk| {
            // SAFETY: the pool hands out each index once, and this method owns the table.
            unsafe { table.write(first..first + chunk.len(), |rows| work(chunk, rows)) }
        })
    }
}

/// The sole right to write some rows. [`Table::fill`] hands out each index once.
pub(crate) struct Rows<'a> {
    table: &'a Table<'a>,
    indices: Range<usize>,
}

impl Rows<'_> {
    /// The index of the next row.
    pub fn start(&self) -> usize {
        self.table.first + self.indices.start
    }

    /// Makes every info absent, so that a row has to write only those that it has.
    #[inline]
    fn clear_infos(&mut self) {
        let Table { layout, columns, offsets, .. } = *self.table;
        let Range { start, end } = self.indices;
        // SAFETY: `Destination::addresses` checked that the memory holds every array, and only the elements of
        // these rows are written.
        let clear = |array: usize, size: usize| unsafe {
            columns.add(array + start * size).write_bytes(0, (end - start) * size);
        };
        if layout.same_step {
            clear(offsets.has_final(), 1);
        }
        for column in layout.infos.columns() {
            clear(offsets.values(column), column.bytes());
            clear(offsets.mask(column), 1);
        }
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        self.indices.next().map(|index| Row { table: self.table, index })
    }
}

/// The sole right to write one row.
pub(crate) struct Row<'a> {
    table: &'a Table<'a>,
    index: usize,
}

impl Row<'_> {
    #[inline]
    pub fn index(&self) -> usize {
        self.table.first + self.index
    }

    #[inline]
    pub fn observation(&mut self) -> &mut [u8] {
        let Table { observations, obs_bytes, .. } = *self.table;
        // SAFETY: `Destination::addresses` checked that the memory holds every row, and this row is ours alone.
        unsafe {
            std::slice::from_raw_parts_mut(observations.add(self.index * obs_bytes), obs_bytes)
        }
    }

    /// Writes this row's element of the array at one of the [`Offsets`].
    #[inline]
    fn put<const N: usize>(&mut self, array: usize, bytes: [u8; N]) {
        // SAFETY: `Destination::addresses` checked that the memory holds every array, callers pass an element
        // of the array's size, and this row is ours alone.
        unsafe { self.table.columns.add(array + self.index * N).cast::<[u8; N]>().write(bytes) }
    }

    #[inline(always)]
    pub fn write_report(&mut self, report: Report) {
        let offsets = self.table.offsets;
        self.put(offsets.rewards(), report.reward.to_ne_bytes());
        self.put(offsets.terminated(), [report.terminated.into()]);
        self.put(offsets.truncated(), [report.truncated.into()]);
    }

    #[inline]
    fn infos(&mut self, range: Range<usize>) -> InfoRow<'_> {
        let Table { layout, columns, offsets: Offsets { stride }, .. } = *self.table;
        let base = columns.wrapping_add(Offsets::INFOS * stride);
        let columns = &layout.infos.columns()[range];
        InfoRow { columns, base, stride, row: self.index, memory: PhantomData }
    }

    /// Whether there are infos besides those of [`Self::write_ending`].
    #[inline]
    pub fn has_usual_infos(&self) -> bool {
        self.table.has_usual_infos
    }

    #[inline]
    pub fn write_episode_steps(&mut self, steps: u64) {
        if let Some(column) = self.table.layout.episode_steps {
            self.infos(column..column + 1).set(0, steps);
        }
    }

    /// The columns that the env declared.
    #[inline]
    pub fn own_infos(&mut self) -> InfoRow<'_> {
        self.infos(0..self.table.layout.own_columns)
    }

    /// Writes what a row has only when an episode has ended. `final_info` is a record of the env's
    /// own columns, as [`InfoRow::of_record`] writes it.
    pub fn write_ending(&mut self, game: Option<Statistics>, final_info: Option<&[u8]>) {
        let layout = self.table.layout;
        let own = layout.own_columns;
        let write_game = |infos: &mut InfoRow<'_>| {
            if let Some(game) = game {
                infos.set(own, game.score);
                infos.set(own + 1, game.length);
                infos.set(own + 2, game.rounded_seconds());
            }
        };
        write_game(&mut self.infos(0..layout.final_columns.start));
        let Some(record) = final_info.filter(|_| layout.same_step) else { return };
        self.put(self.table.offsets.has_final(), [1]);
        let mut infos = self.infos(layout.final_columns.clone());
        for (index, column) in layout.infos.columns()[..own].iter().enumerate() {
            if let Some(value) = record_value(record, column) {
                infos.present(index).copy_from_slice(value);
            }
        }
        write_game(&mut infos);
    }
}

/// One env's part of the columns of its [`Layout`]. Those that it does not set are absent.
pub struct InfoRow<'a> {
    columns: &'a [Column],
    base: *mut u8,
    /// Each column has room for this many rows.
    stride: usize,
    row: usize,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> InfoRow<'a> {
    /// A row that is stored by itself, in a record of [`Layout::row_bytes`]. This clears it.
    pub fn of_record(layout: &'a Layout, record: &'a mut Vec<u8>) -> Self {
        record.clear();
        record.resize(layout.row_bytes(), 0);
        let (columns, base) = (layout.columns(), record.as_mut_ptr());
        Self { columns, base, stride: 1, row: 0, memory: PhantomData }
    }

    /// Sets the scalar column at this index of the layout, casting to its dtype.
    #[inline]
    pub fn set(&mut self, column: usize, value: impl Number) {
        self.set_array(column, &[value]);
    }

    /// Sets all elements of a column, in row-major order, casting to its dtype.
    #[inline]
    pub fn set_array(&mut self, column: usize, values: &[impl Number]) {
        let dtype = self.columns[column].dtype();
        let cell = self.present(column);
        assert_eq!(cell.len(), values.len() * dtype.size(), "info {column} has another shape");
        values.iter().enumerate().for_each(|(index, &value)| dtype.store(cell, index, value));
    }

    /// Marks a column as present, and returns the memory of its value.
    #[inline]
    fn present(&mut self, column: usize) -> &mut [u8] {
        let (start, bytes) = (self.columns[column].start, self.columns[column].bytes());
        // SAFETY: the memory holds `stride` values and then `stride` mask bytes for each column of
        // the layout, `row` is below `stride`, and this row is ours alone.
        unsafe {
            let values = self.base.add(start * self.stride);
            values.add(bytes * self.stride + self.row).write(1);
            std::slice::from_raw_parts_mut(values.add(bytes * self.row), bytes)
        }
    }
}

/// The value of a column in a record that [`InfoRow::of_record`] wrote, if it is present.
pub fn record_value<'a>(record: &'a [u8], column: &Column) -> Option<&'a [u8]> {
    let (value, mask) = record[column.start..].split_at(column.bytes());
    (mask[0] != 0).then_some(value)
}
