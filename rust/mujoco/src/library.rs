//! Calls into MuJoCo. Its errors become `Err`, where by default they would end the process.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use paceline_core::{Error, Result};
use serde::{Deserialize, Deserializer};

use crate::clock::ClockSlot;

/// An `mjModel*` or an `mjData*`.
pub type Object = *mut u8;

/// A C function of type `F`, given by its address.
#[derive(Clone, Copy)]
pub struct Function<F>(pub F);

impl<'de, F: Copy> Deserialize<'de> for Function<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let address = std::num::NonZeroUsize::deserialize(deserializer)?;
        // SAFETY: `F` is a function pointer, and the Python side looked this address up under the
        // name of the field, in a library that Python never unloads.
        Ok(Self(unsafe { std::mem::transmute_copy(&address) }))
    }
}

pub type Stage = Function<unsafe extern "C" fn(model: Object, data: Object)>;
/// Installs a handler of messages of type `M`.
type Setter<M> = Function<unsafe extern "C" fn(Option<unsafe extern "C" fn(*const M)>)>;

/// The functions of MuJoCo that the tasks need.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Library {
    pub step: Stage,
    pub forward: Stage,
    pub reset_data: Stage,
    pub rne_post_constraint: Stage,
    pub make_data: Function<unsafe extern "C" fn(model: Object) -> Object>,
    pub copy_data: Function<unsafe extern "C" fn(to: Object, model: Object, from: Object)>,
    pub copy_model: Function<unsafe extern "C" fn(to: Object, from: Object) -> Object>,
    pub delete_data: Function<unsafe extern "C" fn(Object)>,
    pub delete_model: Function<unsafe extern "C" fn(Object)>,
    pub clock: ClockSlot,
    handlers: Handlers,
}

/// How to give one thread its own message handlers, as MuJoCo's Python bindings do.
#[derive(Deserialize)]
#[serde(untagged)]
enum Handlers {
    Log {
        log: Setter<LogMessage>,
    },
    /// Releases from before `mjLogMessage`.
    Separate {
        error: Setter<c_char>,
        warning: Setter<c_char>,
    },
}

/// The start of `mjLogMessage`.
#[repr(C)]
struct LogMessage {
    level: c_int,
    topic: c_int,
    subject: [c_char; 0],
}

const LOG_WARNING: c_int = 2;
const LOG_ERROR: c_int = 3;

/// A pool of thousands of unstable envs need not report them all.
const MAX_WARNINGS: usize = 64;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

thread_local! {
    /// Where the call in progress jumps to on an error. It is null between calls.
    static EXIT: Cell<*mut c_void> = const { Cell::new(null_mut()) };
    static ERROR: RefCell<String> = const { RefCell::new(String::new()) };
}

unsafe extern "C" {
    fn paceline_try(
        body: unsafe extern "C" fn(*mut c_void, *mut c_void),
        context: *mut c_void,
    ) -> c_int;
    fn paceline_escape(exit: *mut c_void) -> !;
}

/// Whether this thread is inside [`Library::call`].
pub fn is_calling() -> bool {
    !EXIT.get().is_null()
}

/// MuJoCo's warnings since the last call. They wait here for the calling thread, because the
/// user's warning handler may be a Python function.
pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut WARNINGS.lock().unwrap_or_else(PoisonError::into_inner))
}

unsafe extern "C" fn on_warning(text: *const c_char) {
    let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    if warnings.len() < MAX_WARNINGS {
        // SAFETY: MuJoCo passes a C string.
        warnings.push(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
    }
}

unsafe extern "C" fn on_error(text: *const c_char) {
    // SAFETY: MuJoCo passes a C string.
    ERROR.set(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
    // SAFETY: the handler is installed only inside `Library::call`, whose exit is still live, and
    // no frame between here and there has anything to drop.
    unsafe { paceline_escape(EXIT.get()) }
}

unsafe extern "C" fn on_message(message: *const LogMessage) {
    // SAFETY: MuJoCo passes a whole message, whose subject is a C string.
    unsafe {
        let subject = (&raw const (*message).subject).cast();
        match (*message).level {
            LOG_ERROR => on_error(subject),
            LOG_WARNING => on_warning(subject),
            _ => {}
        }
    }
}

impl Library {
    /// Runs `work`, which calls MuJoCo and may be abandoned at any of those calls.
    ///
    /// # Safety
    ///
    /// `work` must hold nothing that needs dropping.
    pub unsafe fn call<W: FnMut()>(&self, mut work: W) -> Result<()> {
        unsafe extern "C" fn body<W: FnMut()>(work: *mut c_void, exit: *mut c_void) {
            EXIT.set(exit);
            // SAFETY: this is the pointer that `call` passed.
            unsafe { (*work.cast::<W>())() }
        }
        self.set_handlers(true);
        // SAFETY: `body` takes a `W`, and the caller promises that it can be jumped out of.
        let failed = unsafe { paceline_try(body::<W>, (&raw mut work).cast()) } != 0;
        self.set_handlers(false);
        EXIT.set(null_mut());
        if failed {
            return Err(Error::Failed(format!("MuJoCo failed: {}", ERROR.take().trim_end())));
        }
        Ok(())
    }

    fn set_handlers(&self, on: bool) {
        // SAFETY: each setter stores a handler of the type that it takes, for this thread alone.
        unsafe {
            match self.handlers {
                Handlers::Log { log } => log.0(on.then_some(on_message)),
                Handlers::Separate { error, warning } => {
                    error.0(on.then_some(on_error));
                    warning.0(on.then_some(on_warning));
                }
            }
        }
    }
}
