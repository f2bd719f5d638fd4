//! A word in shared memory that one thread sleeps on, and that any process can wake it from.

use std::time::Duration;

use crate::sync::AtomicU32;

/// Valid when zeroed.
#[derive(Default)]
#[repr(C)]
pub struct Futex {
    pub word: AtomicU32,
    #[cfg(any(windows, loom))]
    sleeper: system::Sleeper,
}

impl Futex {
    /// Sleeps while the word holds `seen`, though it may return early. Returns `false` if a signal
    /// cut the sleep short.
    pub fn sleep(&self, seen: u32, timeout: Option<Duration>) -> bool {
        system::sleep(self, seen, timeout)
    }

    /// Call this after changing the word.
    pub fn wake(&self) {
        system::wake(self);
    }
}

#[cfg(all(target_os = "linux", not(loom)))]
mod system {
    use rustix::io::Errno;
    use rustix::thread::futex::{self, Flags};

    use super::{Duration, Futex};

    pub fn sleep(futex: &Futex, seen: u32, timeout: Option<Duration>) -> bool {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        futex::wait(&futex.word, Flags::empty(), seen, timeout.as_ref()) != Err(Errno::INTR)
    }

    pub fn wake(futex: &Futex) {
        // This fails only for an address that is not mapped.
        let _ = futex::wake(&futex.word, Flags::empty(), 1);
    }
}

/// `WaitOnAddress` works within one process only, so the sleeper waits for an event that is named
/// after its thread. Thread ids are unique across processes.
#[cfg(all(windows, not(loom)))]
mod system {
    use std::os::windows::io::{AsRawHandle, OwnedHandle};
    use std::sync::atomic::Ordering::SeqCst;

    use windows_sys::Win32::System::Threading::{
        CreateEventW, GetCurrentThreadId, INFINITE, SetEvent, WaitForSingleObject,
    };

    use super::{AtomicU32, Duration, Futex};

    /// The id of the thread that slept last.
    pub type Sleeper = AtomicU32;

    /// Opens a thread's event, or else makes it. It lasts while any process has it open.
    fn event_of(thread: u32) -> Option<OwnedHandle> {
        let name: Vec<u16> = format!("paceline-wake-{thread}\0").encode_utf16().collect();
        // SAFETY: the name ends with a zero, and the call returns a new handle or null.
        unsafe { crate::os::owned(CreateEventW(std::ptr::null(), 0, 0, name.as_ptr())) }
    }

    pub fn sleep(futex: &Futex, seen: u32, timeout: Option<Duration>) -> bool {
        // SAFETY: this call has no conditions.
        let thread = unsafe { GetCurrentThreadId() };
        let Some(event) = event_of(thread) else {
            std::thread::sleep(Duration::from_millis(1)); // The system is out of handles.
            return true;
        };
        // A waker that misses this store has changed the word before the load below.
        futex.sleeper.store(thread, SeqCst);
        if futex.word.load(SeqCst) == seen {
            let milliseconds = |time: Duration| time.as_micros().div_ceil(1000).try_into().ok();
            let limit = timeout.and_then(milliseconds).unwrap_or(INFINITE);
            // SAFETY: the handle is open.
            unsafe { WaitForSingleObject(event.as_raw_handle(), limit) };
        }
        true
    }

    pub fn wake(futex: &Futex) {
        if let Some(event) = event_of(futex.sleeper.load(SeqCst)) {
            // SAFETY: the handle is open.
            unsafe { SetEvent(event.as_raw_handle()) };
        }
    }
}

/// Polls, ever more rarely, so that a short wait ends promptly and a long one costs little.
#[cfg(not(any(target_os = "linux", windows, loom)))]
mod system {
    use super::{Duration, Futex};

    pub fn sleep(futex: &Futex, seen: u32, timeout: Option<Duration>) -> bool {
        let start = std::time::Instant::now();
        while futex.word.load(std::sync::atomic::Ordering::SeqCst) == seen
            && timeout.is_none_or(|timeout| start.elapsed() < timeout)
        {
            let pause = start.elapsed() / 8;
            std::thread::sleep(pause.clamp(Duration::from_micros(20), Duration::from_millis(20)));
        }
        true
    }

    pub fn wake(_: &Futex) {}
}

/// What a kernel does, for loom.
#[cfg(loom)]
mod system {
    use loom::sync::{Condvar, Mutex};

    use super::{Duration, Futex};

    pub type Sleeper = (Mutex<()>, Condvar);

    pub fn sleep(futex: &Futex, seen: u32, _: Option<Duration>) -> bool {
        let queue = futex.sleeper.0.lock().unwrap();
        if futex.word.load(std::sync::atomic::Ordering::Relaxed) == seen {
            drop(futex.sleeper.1.wait(queue));
        }
        true
    }

    pub fn wake(futex: &Futex) {
        let _queue = futex.sleeper.0.lock().unwrap();
        futex.sleeper.1.notify_one();
    }
}
