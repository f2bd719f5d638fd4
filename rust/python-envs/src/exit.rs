//! Daemon threads that are inside Rust code when the interpreter exits.
//!
//! Before 3.14, Python ends such a thread with `pthread_exit` when it next asks for the GIL. Under
//! glibc that unwinds the stack, and unwinding through Rust frames aborts the whole process. Python
//! 3.14 leaves the thread asleep instead, and this module does the same for earlier versions.

/// From now on, the calling thread sleeps for good if the exiting interpreter tries to end it.
pub fn park_at_interpreter_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::HANDLER.with(|()| {});
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::c_void;

    /// Room for a `struct _pthread_cleanup_buffer`.
    type CleanupBuffer = [usize; 4];

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut CleanupBuffer,
            routine: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
    }

    thread_local! {
        // glibc runs a handler once the unwinding has passed its buffer. It counts a buffer that is
        // not on the stack as passed, so this one runs before any frame is unwound.
        // SAFETY: the buffer is never freed, so the handler may stay registered.
        pub static HANDLER: () = unsafe {
            _pthread_cleanup_push(Box::leak(Box::default()), park, std::ptr::null_mut());
        };
    }

    extern "C" fn park(_: *mut c_void) {
        // SAFETY: this function may be called at any time, without the GIL.
        while unsafe { pyo3::ffi::Py_IsInitialized() } == 0 {
            std::thread::sleep(std::time::Duration::MAX);
        }
    }
}
