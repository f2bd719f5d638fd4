//! Making and freeing a dict for each env would cost more than all else that the caller does in a
//! step. So a dict that the program has dropped unchanged is handed out again, with the numbers
//! that have changed, as `zip` does with its tuples.

use paceline_core::memory::prefetch;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use pyo3::{PyTraverseError, PyVisit, ffi};

use super::{Dict, Numbers};
use crate::watch::{dicts_have_versions, item_at, prefetch_entries, version_of};

#[pyclass(module = "paceline._core")]
pub(crate) struct ReusedInfos {
    /// Those of the last two calls, the older first. A loop usually still holds the newer.
    batches: [Option<Batch>; 2],
    has_versions: bool,
}

/// The dicts that one call handed out, and what they held.
struct Batch {
    columns: Vec<Numbers>,
    /// For each env, its value in each column.
    values: Vec<Py<PyAny>>,
    /// Each with its version, if dicts have one.
    dicts: Vec<(Py<PyDict>, Option<u64>)>,
}

#[pymethods]
impl ReusedInfos {
    #[new]
    pub fn new(py: Python<'_>) -> Self {
        Self { batches: [None, None], has_versions: dicts_have_versions(py) }
    }

    pub fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let mut dicts = self.batches.iter().flatten().flat_map(|batch| &batch.dicts);
        dicts.try_for_each(|(dict, _)| visit.call(dict))
    }
}

impl ReusedInfos {
    /// For each of `count` envs, a dict of its numbers that nobody else holds.
    pub fn rows<'py>(
        &mut self,
        py: Python<'py>,
        columns: &[Numbers],
        count: usize,
    ) -> PyResult<Bound<'py, PyList>> {
        self.batches.swap(0, 1);
        // If anything fails, the batch is dropped, so that none is left half updated.
        let mut batch = match self.batches[1].take() {
            Some(batch) if batch.is_like(columns, count) => batch,
            _ => Batch::new(py, columns, count)?,
        };
        // SAFETY: `has_versions` says that dicts have them.
        let version = |dict: &Dict<'_>| self.has_versions.then(|| unsafe { version_of(dict) });
        batch.dicts.iter().for_each(|(dict, _)| prefetch(dict.as_ptr(), 40));
        let changes = batch.changes(columns);
        for &(env, column) in &changes {
            prefetch(batch.values[env * columns.len() + column].as_ptr(), 1);
            if self.has_versions {
                // SAFETY: dicts have versions.
                unsafe { prefetch_entries(batch.dicts[env].0.bind(py)) };
            }
        }
        batch.replace_used_dicts(py, version)?;
        batch.update(py, columns, &changes, version)?;
        PyList::new(py, self.batches[1].insert(batch).dicts.iter().map(|(dict, _)| dict))
    }
}

impl Batch {
    /// Its dicts are empty, and so count as changed by the program.
    fn new(py: Python<'_>, columns: &[Numbers], count: usize) -> PyResult<Self> {
        let row = |env| columns.iter().map(move |column| column.get(py, env).map(Bound::unbind));
        Ok(Self {
            columns: columns.iter().map(|column| column.clone_ref(py)).collect(),
            values: (0..count).flat_map(row).collect::<PyResult<_>>()?,
            dicts: (0..count).map(|_| (PyDict::new(py).unbind(), None)).collect(),
        })
    }

    fn is_like(&self, columns: &[Numbers], count: usize) -> bool {
        (self.columns.len(), self.dicts.len()) == (columns.len(), count)
            && self.columns.iter().zip(columns).all(|(own, other)| own.is_like(other))
    }

    /// Replaces the dicts that the program still holds, or has changed.
    fn replace_used_dicts(
        &mut self,
        py: Python<'_>,
        version: impl Fn(&Dict<'_>) -> Option<u64>,
    ) -> PyResult<()> {
        let width = self.columns.len();
        for (env, (dict, seen)) in self.dicts.iter_mut().enumerate() {
            let keys = self.columns.iter().map(|column| &column.key);
            let mut items = keys.zip(&self.values[env * width..]);
            // SAFETY: the dict is alive, and the thread is attached.
            let is_unshared = unsafe { ffi::Py_REFCNT(dict.as_ptr()) } == 1;
            let is_unchanged = match version(dict.bind(py)) {
                None => holds_just(dict.bind(py), items.clone()),
                now => now == *seen,
            };
            if !(is_unshared && is_unchanged) {
                let new = PyDict::new(py);
                items.try_for_each(|(key, value)| new.set_item(key, value))?;
                *seen = version(&new);
                std::mem::replace(dict, new.unbind()).drop_ref(py);
            }
        }
        Ok(())
    }

    /// The env and the column of each number that differs in `columns`.
    fn changes(&self, columns: &[Numbers]) -> Vec<(usize, usize)> {
        let mut changes = Vec::with_capacity(self.values.len());
        for (column, (old, new)) in self.columns.iter().zip(columns).enumerate() {
            let next = |&env: &usize| new.next_difference(old, env + 1);
            let envs = std::iter::successors(new.next_difference(old, 0), next);
            changes.extend(envs.map(|env| (env, column)));
        }
        changes
    }

    fn update(
        &mut self,
        py: Python<'_>,
        columns: &[Numbers],
        changes: &[(usize, usize)],
        version: impl Fn(&Dict<'_>) -> Option<u64>,
    ) -> PyResult<()> {
        for &(env, column) in changes {
            let ((dict, seen), value) = (&mut self.dicts[env], columns[column].get(py, env)?);
            dict.bind(py).set_item(&columns[column].key, &value)?;
            *seen = version(dict.bind(py));
            let place = &mut self.values[env * columns.len() + column];
            std::mem::replace(place, value.unbind()).drop_ref(py);
        }
        let pairs = self.columns.iter_mut().zip(columns);
        pairs.for_each(|(old, new)| old.bytes.copy_from_slice(&new.bytes));
        Ok(())
    }
}

/// Whether `dict` holds just these objects, in this order.
fn holds_just<'a>(
    dict: &Dict<'_>,
    mut items: impl ExactSizeIterator<Item = (&'a Py<PyAny>, &'a Py<PyAny>)>,
) -> bool {
    let mut position = 0;
    dict.len() == items.len()
        && items.all(|(k, v)| item_at(dict, &mut position) == Some([k.as_ptr(), v.as_ptr()]))
}
