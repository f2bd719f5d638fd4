//! The core's errors as the exceptions that gymnasium's vector envs raise.

use std::cell::Cell;

use paceline_core::Error;
use paceline_core::thread_pool::Interrupt;
use pyo3::exceptions::{
    PyAssertionError, PyAttributeError, PyKeyboardInterrupt, PyMemoryError, PyRuntimeError,
    PyValueError,
};
use pyo3::prelude::*;

pyo3::import_exception!(gymnasium.error, AlreadyPendingCallError);
pyo3::import_exception!(gymnasium.error, ClosedEnvironmentError);
pyo3::import_exception!(gymnasium.error, NoAsyncCallError);
pyo3::import_exception!(gymnasium.error, ResetNeeded);

/// Imports the types now. Their first use could come while Python shuts down, when it cannot import.
pub fn import_types(py: Python<'_>) -> PyResult<()> {
    py.import("gymnasium.error")?; // `get_type` would panic if Ctrl-C interrupted this.
    py.get_type::<AlreadyPendingCallError>();
    py.get_type::<ClosedEnvironmentError>();
    py.get_type::<NoAsyncCallError>();
    py.get_type::<ResetNeeded>();
    Ok(())
}

/// An exception about one env has the attributes `env_index` and `env_message`, which is the text
/// after `env {env_index}`. With them, a pool made of other pools can renumber it.
pub fn to_python(error: Error) -> PyErr {
    let text = error.to_string();
    let Some(env) = error.env_index() else { return exception(&error, text) };
    let message = text[format!("env {env}").len()..].to_owned();
    let exception = exception(&error, text);
    let labelled = Python::attach(|py| {
        exception.value(py).setattr("env_index", env)?;
        exception.value(py).setattr("env_message", message)
    });
    labelled.err().unwrap_or(exception)
}

fn exception(error: &Error, text: String) -> PyErr {
    match error {
        Error::InEnv(_, cause) => exception(cause, text),
        Error::Invalid(_) => PyValueError::new_err(text),
        Error::NoAttribute(_) => PyAttributeError::new_err(text),
        Error::ResetNeeded(_) => ResetNeeded::new_err(text),
        Error::Finished(_) => PyAssertionError::new_err(text),
        Error::Pending(_) => AlreadyPendingCallError::new_err((text, "send")),
        Error::NothingSent { .. } => NoAsyncCallError::new_err((text, "send")),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::OutOfMemory(_) => PyMemoryError::new_err(text),
        Error::Failed(_) => PyRuntimeError::new_err(text),
    }
}

pub const CLOSED: &str = "this vector env has been closed";

pub fn closed() -> PyErr {
    ClosedEnvironmentError::new_err(CLOSED)
}

thread_local! {
    /// Whether this thread is running signal handlers in the middle of a native call.
    static IN_SIGNAL_HANDLER: Cell<bool> = const { Cell::new(false) };
}

pub fn in_use() -> PyErr {
    if IN_SIGNAL_HANDLER.get() {
        return crate::guard::nested_call();
    }
    PyRuntimeError::new_err(
        "this vector env is in use by another thread, or by a call that a signal handler has \
         interrupted; it serves one call at a time",
    )
}

/// Runs `work` without the GIL. Its interrupt runs Python's signal handlers, and whatever one of
/// them raises becomes the result.
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(Interrupt<'_>) -> paceline_core::Result<T> + Send,
) -> PyResult<T> {
    let mut raised = None;
    let result = py.detach(|| {
        let mut interrupt = || {
            let outer = IN_SIGNAL_HANDLER.replace(true);
            raised = Python::try_attach(|py| py.check_signals().err()).flatten();
            IN_SIGNAL_HANDLER.set(outer);
            raised.is_some()
        };
        Error::catching(|| work(&mut interrupt))
    });
    raised.map_or_else(|| result.map_err(to_python), Err)
}
