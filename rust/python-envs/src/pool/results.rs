//! Turns the envs' results and rows into the arrays and the info that gymnasium's interface returns.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::PyArray1;
use paceline_core::lease::{Buffer, BufferPool, Lease};
use paceline_python::arrays::Memory;
use paceline_python::errors::to_python;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::infos::merge;
use crate::Helpers;
use crate::outputs::{OutputPool, SCRATCH};
use crate::protocol::EnvResult;

type Array<'py> = Bound<'py, PyAny>;
pub type Step<'py> = (Array<'py>, Array<'py>, Array<'py>, Array<'py>, Bound<'py, PyDict>);

/// Sole use of the batch with this number in an [`OutputPool`].
pub type BatchLease = Lease<usize>;

/// What an info has, besides the envs' own entries.
#[derive(Clone, Copy)]
pub struct Extras {
    pub env_id: bool,
    /// `final_obs`, `final_info` and `episode`.
    pub endings: bool,
}

/// The batches that callers hold and that are still in shared memory, by address.
type SharedLoans = BTreeMap<usize, (Py<OutputPool>, usize)>;

fn shared_loans() -> MutexGuard<'static, SharedLoans> {
    static LOANS: Mutex<SharedLoans> = Mutex::new(BTreeMap::new());
    LOANS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Moves the batches that callers hold into private memory. Call it before a fork: the child
/// inherits those arrays, and would otherwise see the workers write later steps into them.
#[pyfunction]
pub fn unshare_lent_batches() -> PyResult<()> {
    for (outputs, batch) in std::mem::take(&mut *shared_loans()).values() {
        // SAFETY: no worker writes a batch that is on loan.
        unsafe { outputs.get().make_private(*batch)? };
    }
    Ok(())
}

/// A batch that the caller holds as arrays.
struct Loan {
    lease: Option<BatchLease>,
    outputs: Py<OutputPool>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (outputs, Some(lease)) = (self.outputs.get(), self.lease.take()) else { return };
        let still_shared = shared_loans().remove(&outputs.batch(*lease).0.addr()).is_some();
        // SAFETY: the last array in this batch has died.
        if !still_shared && unsafe { outputs.make_shared(*lease) }.is_err() {
            // This process would not see what the workers write there.
            std::mem::forget(lease);
        }
    }
}

pub struct StepBuilder {
    outputs: Py<OutputPool>,
    helpers: Helpers,
    /// The numbers of the batches that have come back, and of those never lent.
    returned: BufferPool<usize>,
    unused: std::ops::Range<usize>,
    /// Buffers of `batch_size` rows, for observations that are copied from the scratch batch.
    copies: BufferPool<Buffer>,
    batch_size: usize,
    flat_infos: bool,
}

impl StepBuilder {
    pub fn new(
        outputs: Py<OutputPool>,
        helpers: Helpers,
        batch_size: usize,
        lend: bool,
        flat_infos: bool,
    ) -> Self {
        let count = outputs.get().count;
        let unused = SCRATCH + 1..if lend { count } else { SCRATCH + 1 };
        let (returned, copies) = (BufferPool::new(count), BufferPool::new(4));
        Self { outputs, helpers, returned, unused, copies, batch_size, flat_infos }
    }

    /// A batch for a job of all envs, unless the caller holds every one.
    pub fn lease(&mut self) -> Option<BatchLease> {
        self.returned.lend(|| self.unused.next().ok_or(())).ok()
    }

    /// Every one of `envs` has replied, and wrote its row in `output` or else the scratch batch.
    pub fn build<'py>(
        &self,
        py: Python<'py>,
        envs: &[usize],
        results: &[EnvResult<'_>],
        output: Option<BatchLease>,
        extras: Extras,
    ) -> PyResult<Step<'py>> {
        let mut opaque: Vec<_> = results.iter().map(|result| result.opaque).collect();
        let memory = self.memory(py, envs, output)?;
        let observations = self.outputs.get().observations(py, &memory, &mut opaque)?;

        let mut entries = Vec::with_capacity(envs.len());
        for (row, &EnvResult { finals, info, statistics, .. }) in results.iter().enumerate() {
            let parts = if extras.endings { &[finals, info, statistics][..] } else { &[info] };
            entries.extend(parts.iter().filter(|part| !part.is_empty()).map(|&part| (row, part)));
        }
        let info = merge(self.helpers.info_column.bind(py), envs.len(), &entries, self.flat_infos)?;
        if extras.env_id {
            info.set_item("env_id", column(py, envs.iter().map(|&env| env as i32)))?;
            info.set_item("_env_id", column(py, envs.iter().map(|_| true)))?;
        }
        let outcomes = || results.iter().map(|result| result.outcome);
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
        output: Option<BatchLease>,
    ) -> PyResult<Memory<'py>> {
        let outputs = self.outputs.get();
        if let Some(lease) = output {
            let (start, bytes) = outputs.batch(*lease);
            if outputs.is_shared {
                shared_loans().insert(start.addr(), (self.outputs.clone_ref(py), *lease));
            }
            let loan = Loan { lease: Some(lease), outputs: self.outputs.clone_ref(py) };
            // SAFETY: the loan keeps the mapping alive, and the batch out of every later job.
            // Shards work in order and all have replied, so no earlier job still writes to it.
            return unsafe { Memory::from_raw(py, loan, start, bytes) };
        }
        let make = || Buffer::zeroed(outputs.bytes_for(envs.len()));
        let usual = envs.len() == self.batch_size;
        let buffer = if usual { self.copies.lend(make) } else { BufferPool::new(0).lend(make) };
        let mut buffer = buffer.map_err(to_python)?;
        // SAFETY: these envs have finished their latest commands, so nobody writes their rows.
        unsafe { outputs.gather(envs, buffer.bytes_mut()) };
        Memory::leased(py, buffer)
    }
}

fn column<'py, T: numpy::Element>(py: Python<'py>, values: impl Iterator<Item = T>) -> Array<'py> {
    PyArray1::from_slice(py, &values.collect::<Vec<_>>()).into_any()
}
