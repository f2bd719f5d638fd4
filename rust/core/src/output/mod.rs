//! The memory that one call fills: a row for each env, written by whichever thread steps it.

mod rows;

use std::cell::Cell;
use std::ops::Range;

pub use self::rows::{InfoRow, record_value};
pub(crate) use self::rows::{Row, Rows, Table};
use crate::arena::Arena;
use crate::lease::{Buffer, BufferPool, Lease};
use crate::{Autoreset, Column, Dtype, Layout, Options, Result, Spec};

/// Idle buffers kept for reuse. A loop that holds the last few observations stays within this.
const IDLE_BUFFERS: usize = 4;
/// The flags of this many rows fill a cache line of 64 bytes.
const FLAGS_IN_A_LINE: usize = 64;
/// The dict in which a same-step autoreset reports the step that ended the episode.
pub const FINAL_INFO: &str = "final_info";

/// What a pool reports for each env.
#[derive(Clone)]
pub struct OutputLayout {
    /// The shape of one observation, stack included.
    pub obs_shape: Vec<usize>,
    pub obs_dtype: Dtype,
    pub obs_bytes: usize,
    /// See [`crate::Env::OBSERVES_TUPLE`].
    pub obs_is_tuple: bool,
    /// The env's own columns; then `episode`'s if statistics are recorded; then, under same-step
    /// autoreset, all of those again inside [`FINAL_INFO`].
    pub infos: Layout,
    /// Whether rows can have a final observation.
    pub same_step: bool,
    own_columns: usize,
    /// The columns inside [`FINAL_INFO`].
    final_columns: Range<usize>,
    /// The index of the column `episode_step`, which comes last.
    episode_steps: Option<usize>,
}

impl OutputLayout {
    pub(crate) fn new(spec: &Spec, obs_is_tuple: bool, options: &Options) -> Self {
        let mut columns = spec.infos.columns().to_vec();
        if options.statistics {
            let episode = [("r", Dtype::F64), ("l", Dtype::I64), ("t", Dtype::F64)];
            columns.extend(episode.map(|(n, dtype)| Column::scalar(n, dtype).nested_in("episode")));
        }
        let same_step = options.autoreset == Autoreset::SameStep;
        let first_final = columns.len();
        if same_step {
            columns.extend(columns.clone().iter().map(|column| column.nested_in(FINAL_INFO)));
        }
        let final_columns = first_final..columns.len();
        let episode_steps = options.episode_steps.then_some(columns.len());
        columns.extend(episode_steps.map(|_| Column::scalar("episode_step", Dtype::I32)));
        let depth = spec.stack.map(|stack| stack.depth);
        Self {
            obs_shape: depth.into_iter().chain(spec.frame_shape.iter().copied()).collect(),
            obs_dtype: spec.dtype,
            obs_bytes: spec.obs_bytes(),
            obs_is_tuple,
            infos: Layout::new(columns),
            same_step,
            own_columns: spec.infos.columns().len(),
            final_columns,
            episode_steps,
        }
    }

    /// The size of [`Destination::columns`] for this many rows.
    #[inline]
    pub fn column_bytes(&self, rows: usize) -> usize {
        Offsets::new(rows).stride * (Offsets::INFOS + self.infos.row_bytes())
    }
}

/// Where each array starts in [`Destination::columns`]. Each starts on a cache line.
#[derive(Clone, Copy)]
pub struct Offsets {
    /// The number of rows, rounded up.
    stride: usize,
}

impl Offsets {
    /// The bytes that a row has before its infos.
    const INFOS: usize = 16;

    #[inline]
    pub fn new(rows: usize) -> Self {
        Self { stride: rows.next_multiple_of(FLAGS_IN_A_LINE) }
    }

    /// An array of `f64`.
    pub fn rewards(self) -> usize {
        0
    }

    pub fn terminated(self) -> usize {
        8 * self.stride
    }

    pub fn truncated(self) -> usize {
        9 * self.stride
    }

    /// Which rows have a final observation. It is written under same-step autoreset only.
    pub fn has_final(self) -> usize {
        10 * self.stride
    }

    /// Room for each row's env id, an `i32`. The pool does not write there.
    pub fn env_ids(self) -> usize {
        11 * self.stride
    }

    /// Room for the mask of the env ids.
    pub fn env_id_mask(self) -> usize {
        15 * self.stride
    }

    /// The values of a column of [`OutputLayout::infos`]. They are zero where it is absent.
    #[inline]
    pub fn values(self, column: &Column) -> usize {
        (Self::INFOS + column.start) * self.stride
    }

    /// Which rows have that column.
    #[inline]
    pub fn mask(self, column: &Column) -> usize {
        self.values(column) + column.bytes() * self.stride
    }
}

/// Memory for a pool to fill, whoever owns it. Its contents do not matter beforehand.
pub struct Destination<'a> {
    /// One observation for each row, aligned for its dtype.
    pub observations: &'a mut [u8],
    /// Everything else, at its [`Offsets`].
    pub columns: &'a mut [u8],
}

impl Destination<'_> {
    /// Where its two parts start. Panics if either is too small.
    #[inline]
    pub(crate) fn addresses(self, layout: &OutputLayout, rows: usize) -> [*mut u8; 2] {
        let observations = self.observations[..rows * layout.obs_bytes].as_mut_ptr();
        [observations, self.columns[..layout.column_bytes(rows)].as_mut_ptr()]
    }
}

/// A destination of leased buffers. There are two, so that keeping a reward does not keep the
/// observations.
pub struct OutputBatch {
    pub rows: usize,
    pub observations: Lease<Buffer>,
    pub columns: Lease<Buffer>,
}

impl OutputBatch {
    #[inline]
    pub fn destination(&mut self) -> Destination<'_> {
        Destination {
            observations: self.observations.bytes_mut(),
            columns: self.columns.bytes_mut(),
        }
    }
}

/// Lends [`OutputBatch`]es, and reuses those of the usual size.
pub struct OutputPool {
    observations: BufferPool<Buffer>,
    columns: BufferPool<Buffer>,
    usual_rows: usize,
    /// How many buffers of the usual size have been made for observations.
    made: Cell<usize>,
}

impl OutputPool {
    pub fn new(usual_rows: usize) -> Self {
        let [observations, columns] = [IDLE_BUFFERS; 2].map(BufferPool::new);
        Self { observations, columns, usual_rows, made: Cell::new(0) }
    }

    /// Every call must pass the same `layout`.
    #[inline]
    pub fn lend(&self, layout: &OutputLayout, rows: usize) -> Result<OutputBatch> {
        if rows != self.usual_rows {
            let lend = |bytes| BufferPool::new(0).lend(|| Buffer::zeroed(bytes));
            let observations = lend(rows.saturating_mul(layout.obs_bytes))?;
            return Ok(OutputBatch {
                rows,
                observations,
                columns: lend(layout.column_bytes(rows))?,
            });
        }
        let observations = self.observations.lend(|| {
            // Only the first few use huge pages. Each rounds up to 2 MB, which would add up if the
            // caller kept every batch.
            let bytes = rows.saturating_mul(layout.obs_bytes);
            let is_early = self.made.replace(self.made.get() + 1) < IDLE_BUFFERS;
            Buffer::zeroed_in(Arena::for_total(bytes).filter(|_| is_early).as_ref(), bytes)
        })?;
        let columns = self.columns.lend(|| Buffer::zeroed(layout.column_bytes(rows)))?;
        Ok(OutputBatch { rows, observations, columns })
    }
}
