//! Records and rows, as the arrays and the info dict that gymnasium's interface returns.

use std::sync::atomic::{AtomicU64, Ordering};

use numpy::PyArray1;
use paceline_core::lease::{Buffer, Lease, Lender};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::infos::merge;
use super::messages::Record;
use super::sheets::{HOME, Sheets};
use super::values::Parcel;
use paceline_python::arrays::Memory;
use paceline_python::errors::to_python;

type Array<'py> = Bound<'py, PyAny>;
pub type Step<'py> = (Array<'py>, Array<'py>, Array<'py>, Array<'py>, Bound<'py, PyDict>);

/// What an info has, besides the envs' own entries.
#[derive(Clone, Copy)]
pub struct Extras {
    pub env_id: bool,
    pub endings: bool,
}

static FORKS: AtomicU64 = AtomicU64::new(0);

/// Called before a fork. The child inherits the arrays that are on loan, but shares their memory
/// with the workers, so that must never be written again.
#[pyfunction]
pub fn retire_lent_sheets() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

/// A sheet that the caller holds.
struct Loan {
    sheet: Option<Lease<usize>>,
    sheets: Py<Sheets>,
    forks: u64,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.sheets.get().is_shared && FORKS.load(Ordering::Relaxed) != self.forks {
            std::mem::forget(self.sheet.take());
        }
    }
}

pub struct Packer {
    sheets: Py<Sheets>,
    /// The numbers of sheets that have come back, and of those never lent.
    returned: Lender<usize>,
    unused: std::ops::Range<usize>,
    /// Buffers of `batch_size` rows, for observations that are copied from the home sheet.
    copies: Lender<Buffer>,
    pub batch_size: usize,
}

impl Packer {
    pub fn new(sheets: Py<Sheets>, batch_size: usize, lend: bool) -> Self {
        let count = sheets.get().count;
        let unused = HOME + 1..if lend { count } else { HOME + 1 };
        Self { sheets, returned: Lender::new(count), unused, copies: Lender::new(4), batch_size }
    }

    /// A sheet for a job of all envs, unless the caller holds every one.
    pub fn lend(&mut self) -> Option<Lease<usize>> {
        self.returned.lend(|| self.unused.next().ok_or(())).ok()
    }

    /// Every one of `envs` has answered, and wrote its row in `sheet` or else at home.
    pub fn pack<'py>(
        &self,
        py: Python<'py>,
        envs: &[usize],
        parcels: &[Parcel],
        sheet: Option<Lease<usize>>,
        extras: Extras,
    ) -> PyResult<Step<'py>> {
        let records: Vec<_> = parcels.iter().map(Record::read).collect();
        let mut opaque: Vec<_> = records.iter().map(|record| record.opaque).collect();
        let observations =
            self.sheets.get().batch(py, &self.memory(py, envs, sheet)?, &mut opaque)?;

        let mut entries = Vec::new();
        for (row, &Record { finals, info, statistics, .. }) in records.iter().enumerate() {
            let parts = if extras.endings { &[finals, info, statistics][..] } else { &[info] };
            entries.extend(parts.iter().filter(|part| !part.is_empty()).map(|&part| (row, part)));
        }
        let info = merge(py, envs.len(), &entries)?;
        if extras.env_id {
            info.set_item("env_id", PyArray1::from_iter(py, envs.iter().map(|&env| env as i32)))?;
            info.set_item("_env_id", PyArray1::from_iter(py, envs.iter().map(|_| true)))?;
        }
        let outcomes = || records.iter().map(|record| record.outcome);
        Ok((
            observations,
            column(py, outcomes().map(|outcome| outcome.reward)),
            column(py, outcomes().map(|outcome| outcome.terminated)),
            column(py, outcomes().map(|outcome| outcome.truncated)),
            info,
        ))
    }

    fn memory<'py>(
        &self,
        py: Python<'py>,
        envs: &[usize],
        sheet: Option<Lease<usize>>,
    ) -> PyResult<Memory<'py>> {
        let sheets = self.sheets.get();
        if let Some(sheet) = sheet {
            let (start, bytes) = sheets.sheet(*sheet);
            let forks = FORKS.load(Ordering::Relaxed);
            let loan = Loan { sheet: Some(sheet), sheets: self.sheets.clone_ref(py), forks };
            // SAFETY: the loan keeps the mapping alive, and the sheet out of every later job.
            // Shards work in order and all have answered, so no earlier job still writes to it.
            return unsafe { Memory::from_raw(py, loan, start, bytes) };
        }
        let make = || Buffer::zeroed(sheets.bytes_for(envs.len()));
        let usual = envs.len() == self.batch_size;
        let buffer = if usual { self.copies.lend(make) } else { Lender::new(0).lend(make) };
        let mut buffer = buffer.map_err(to_python)?;
        // SAFETY: these envs have answered their latest orders, so nobody writes their rows.
        unsafe { sheets.gather(envs, buffer.bytes_mut()) };
        Memory::leased(py, buffer)
    }
}

fn column<'py, T: numpy::Element>(py: Python<'py>, values: impl Iterator<Item = T>) -> Array<'py> {
    PyArray1::from_slice(py, &values.collect::<Vec<_>>()).into_any()
}
