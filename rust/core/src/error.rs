//! One variant for each exception type that Python callers can tell apart.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument, option or snapshot that cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NoAttribute(String),
    #[error("env {0} needs reset() first. No env was moved.")]
    ResetNeeded(usize),
    #[error(
        "env {0} has finished its episode and autoreset is disabled; reset it with \
         options={{'reset_mask': ...}}. No env was stepped."
    )]
    Finished(usize),
    #[error("env {0} has a result waiting; call recv() until it arrives. No env was moved.")]
    Pending(usize),
    #[error("recv() waits for {wanted} envs, but {sent} have been sent an action or a reset")]
    NothingSent { wanted: usize, sent: usize },
    #[error("interrupted")]
    Interrupted,
    #[error("out of memory: cannot allocate {0} more bytes. Use fewer envs, or raise the limit.")]
    OutOfMemory(usize),
    /// A panic, or a failure of the system or of an outside engine.
    #[error("{0}")]
    Failed(String),
    /// Another error, about one env of a pool.
    #[error("env {0}: {1}")]
    InEnv(usize, Box<Error>),
}

impl Error {
    /// Says which env a bad argument or a failure belongs to.
    #[cold]
    pub fn in_env(self, index: usize) -> Self {
        match self {
            Self::Invalid(_) | Self::Failed(_) => Self::InEnv(index, Box::new(self)),
            other => other,
        }
    }

    /// The env that this error is about, if any. The message then begins with `env {index}`.
    pub fn env_index(&self) -> Option<usize> {
        match *self {
            Self::InEnv(env, _) | Self::ResetNeeded(env) => Some(env),
            Self::Finished(env) | Self::Pending(env) => Some(env),
            _ => None,
        }
    }

    /// As [`Self::catching`], for work on the env at `index`.
    #[inline]
    pub fn of_env<T>(index: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        Self::catching(work).map_err(|error| error.in_env(index))
    }

    /// Runs `work`, turning a panic into an error.
    #[inline]
    pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Self::from_panic(&*panic)))
    }

    #[cold]
    fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = match payload.downcast_ref::<&str>() {
            Some(text) => text,
            None => payload.downcast_ref::<String>().map_or("no message", String::as_str),
        };
        // Libraries panic when they cannot map memory.
        let exhausted = crate::memory::check_not_exhausted().err();
        exhausted.unwrap_or_else(|| Self::Failed(format!("panicked: {text}")))
    }
}
