//! The memory that one call returns, which workers fill a row each.

use std::ops::Range;

use crate::lease::{Buffer, Lease, Lender};
use crate::lifecycle::Report;
use crate::pool::{Interrupt, Pool};
use crate::{InfoField, MAX_INFOS, Result, Spec};

/// Idle buffers kept for reuse. A loop that holds the last few observations stays within this.
const IDLE_BUFFERS: usize = 4;

/// The observations have a buffer of their own, so that keeping a reward does not keep them.
pub struct Sheet {
    pub rows: usize,
    pub observations: Lease<Buffer>,
    pub scalars: Lease<Buffer>,
    pub columns: Columns,
}

/// Where each column of [`Sheet::scalars`] starts. Rewards come first, at 0.
#[derive(Clone, Copy)]
pub struct Columns {
    stride: usize,
    infos: usize,
}

impl Columns {
    /// The column of an info field. The one after the env's own is for env ids.
    pub fn info(self, field: usize) -> usize {
        8 * self.stride * (1 + field)
    }

    pub fn terminated(self) -> usize {
        self.info(self.infos + 1)
    }

    pub fn truncated(self) -> usize {
        self.terminated() + self.stride
    }

    /// Room for the mask of an info field. Workers do not write there.
    pub fn mask(self, field: usize) -> usize {
        self.truncated() + self.stride * (1 + field)
    }

    fn bytes(self) -> usize {
        self.mask(self.infos + 1)
    }
}

/// Makes the sheets of one batch.
pub(crate) struct Sheets {
    observations: Lender<Buffer>,
    scalars: Lender<Buffer>,
    usual_rows: usize,
    obs_bytes: usize,
    infos: &'static [InfoField],
}

impl Sheets {
    pub fn new(spec: &Spec, usual_rows: usize) -> Self {
        let (observations, scalars) = (Lender::new(IDLE_BUFFERS), Lender::new(IDLE_BUFFERS));
        Self { observations, scalars, usual_rows, obs_bytes: spec.obs_bytes(), infos: spec.infos }
    }

    /// A sheet whose contents are arbitrary until it is filled.
    pub fn blank(&self, rows: usize) -> Result<Sheet> {
        let columns = Columns { stride: rows.next_multiple_of(64), infos: self.infos.len() };
        let lend = |lender: &Lender<Buffer>, bytes| {
            let make = || Buffer::zeroed(bytes);
            if rows == self.usual_rows { lender.lend(make) } else { Lender::new(0).lend(make) }
        };
        let observations = lend(&self.observations, rows.saturating_mul(self.obs_bytes))?;
        Ok(Sheet { rows, observations, scalars: lend(&self.scalars, columns.bytes())?, columns })
    }

    /// Calls `work` on chunks of items, in parallel, with the rows of the same indices.
    pub fn fill<T: Send>(
        &self,
        sheet: &mut Sheet,
        pool: &mut Pool,
        items: &mut [T],
        item_nanos: u64,
        interrupt: Interrupt<'_>,
        work: impl Fn(&mut [T], Rows<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        assert!(items.len() == sheet.rows && sheet.columns.infos == self.infos.len());
        let table = &Table {
            observations: sheet.observations.bytes_mut()[..items.len() * self.obs_bytes]
                .as_mut_ptr(),
            scalars: sheet.scalars.bytes_mut()[..sheet.columns.bytes()].as_mut_ptr(),
            obs_bytes: self.obs_bytes,
            columns: sheet.columns,
            flags: [sheet.columns.terminated(), sheet.columns.truncated()],
            infos: self.infos,
        };
        pool.for_chunks(items, item_nanos, interrupt, |first, chunk| {
            work(chunk, Rows { table, indices: first..first + chunk.len() })
        })
    }
}

struct Table {
    observations: *mut u8,
    scalars: *mut u8,
    obs_bytes: usize,
    columns: Columns,
    /// The two columns that every row writes, worked out once.
    flags: [usize; 2],
    infos: &'static [InfoField],
}

// SAFETY: the pointers are used only through `Row`s, and no two rows share a byte.
unsafe impl Sync for Table {}

/// The sole right to write some rows. `fill` hands out each index below the row count once.
pub(crate) struct Rows<'a> {
    table: &'a Table,
    indices: Range<usize>,
}

impl Rows<'_> {
    /// The index of the next row.
    pub fn start(&self) -> usize {
        self.indices.start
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
    table: &'a Table,
    index: usize,
}

impl Row<'_> {
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub fn observation(&mut self) -> &mut [u8] {
        let Table { observations, obs_bytes, .. } = *self.table;
        // SAFETY: `fill` checked that the buffer holds every row, and this row is ours alone.
        unsafe {
            std::slice::from_raw_parts_mut(observations.add(self.index * obs_bytes), obs_bytes)
        }
    }

    /// This row's element of a column whose elements have `size` bytes.
    #[inline]
    fn cell(&mut self, column: usize, size: usize) -> &mut [u8] {
        // SAFETY: each column has room for an element in every row, `fill` checked that the
        // buffer holds every column, and this row is ours alone.
        unsafe {
            std::slice::from_raw_parts_mut(self.table.scalars.add(column + self.index * size), size)
        }
    }

    #[inline(always)]
    pub fn write(&mut self, report: Report, info: impl FnOnce() -> [i64; MAX_INFOS]) {
        let Table { flags: [terminated, truncated], infos, .. } = *self.table;
        self.cell(0, 8).copy_from_slice(&report.reward.to_ne_bytes());
        self.cell(terminated, 1)[0] = u8::from(report.terminated);
        self.cell(truncated, 1)[0] = u8::from(report.truncated);
        if !infos.is_empty() {
            self.write_info(info());
        }
    }

    fn write_info(&mut self, info: [i64; MAX_INFOS]) {
        let Table { columns, infos, .. } = *self.table;
        for (field, (InfoField { dtype, .. }, value)) in infos.iter().zip(info).enumerate() {
            dtype.store(self.cell(columns.info(field), dtype.size()), 0, value);
        }
    }
}
