//! Reading and rewriting the header that all snapshots share.

use paceline_core::snapshot::{Flags, Reader};
use paceline_python::arrays::to_bytes;
use paceline_python::errors::to_python;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(snapshot_kind, module)?)?;
    module.add_function(wrap_pyfunction!(snapshot_flags, module)?)?;
    module.add_function(wrap_pyfunction!(with_snapshot_flags, module)?)
}

/// The kind of env that a snapshot is of.
#[pyfunction]
fn snapshot_kind(snapshot: &[u8]) -> PyResult<String> {
    Ok(String::from_utf8_lossy(Reader::open(snapshot).map_err(to_python)?.kind()).into())
}

/// A snapshot's flags `ended`, `game_open` and `undelivered`.
#[pyfunction]
fn snapshot_flags(snapshot: &[u8]) -> PyResult<(bool, bool, bool)> {
    let Flags { ended, game_open, undelivered } = Flags::read(snapshot).map_err(to_python)?;
    Ok((ended, game_open, undelivered))
}

/// A copy of a snapshot in which the flags given are replaced.
#[pyfunction]
#[pyo3(signature = (snapshot, *, ended=None, game_open=None, undelivered=None))]
fn with_snapshot_flags<'py>(
    py: Python<'py>,
    snapshot: &[u8],
    ended: Option<bool>,
    game_open: Option<bool>,
    undelivered: Option<bool>,
) -> PyResult<Bound<'py, PyBytes>> {
    let old = Flags::read(snapshot).map_err(to_python)?;
    let new = Flags {
        ended: ended.unwrap_or(old.ended),
        game_open: game_open.unwrap_or(old.game_open),
        undelivered: undelivered.unwrap_or(old.undelivered),
    };
    to_bytes(py, &new.write(snapshot).map_err(to_python)?)
}
