//! The calls that differ between systems.

use std::fs::File;
use std::io;
#[cfg(windows)]
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};

#[cfg(windows)]
use windows_sys::Win32::System::Threading;

/// A file that has no name, so nothing is left of it once the last process lets go.
pub fn shared_file() -> io::Result<File> {
    memory_file().map_or_else(tempfile::tempfile, Ok)
}

/// Gives up a file for its descriptor, or on Windows its handle, of which only 32 bits are used.
pub fn into_raw(file: File) -> i32 {
    #[cfg(unix)]
    return std::os::fd::IntoRawFd::into_raw_fd(file);
    #[cfg(windows)]
    return std::os::windows::io::IntoRawHandle::into_raw_handle(file) as i32;
}

/// Opens the file behind a number from [`into_raw`] once more.
///
/// # Safety
/// It must stay open during this call.
pub unsafe fn duplicate(raw: i32) -> io::Result<File> {
    assert!(raw >= 0, "an open file's number is not negative");
    #[cfg(unix)]
    // SAFETY: the caller's promise.
    let borrowed = unsafe { std::os::fd::BorrowedFd::borrow_raw(raw) };
    #[cfg(windows)]
    // SAFETY: the caller's promise.
    let borrowed = unsafe { std::os::windows::io::BorrowedHandle::borrow_raw(raw as RawHandle) };
    Ok(borrowed.try_clone_to_owned()?.into())
}

/// A file that lives in memory and has no name, if the system has such files. It does not count
/// against the size of /dev/shm, which is small in containers.
fn memory_file() -> Option<File> {
    #[cfg(target_os = "linux")]
    return rustix::fs::memfd_create("paceline", rustix::fs::MemfdFlags::CLOEXEC)
        .ok()
        .map(File::from);
    #[cfg(not(target_os = "linux"))]
    None
}

/// The core that the calling thread is running on, if the system tells.
pub fn current_core() -> Option<usize> {
    #[cfg(target_os = "linux")]
    return Some(rustix::thread::sched_getcpu());
    #[cfg(not(target_os = "linux"))]
    None
}

/// Keeps the calling thread on one core until it is dropped.
pub struct Pinned {
    #[cfg(target_os = "linux")]
    before: rustix::thread::CpuSet,
}

#[cfg(target_os = "linux")]
impl Pinned {
    /// Does nothing if the thread may not use `core`, or is pinned already.
    pub fn to(core: usize) -> Option<Self> {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
        let before = sched_getaffinity(None).ok()?;
        if core >= CpuSet::MAX_CPU || !before.is_set(core) || before.count() == 1 {
            return None;
        }
        let mut only = CpuSet::new();
        only.set(core);
        sched_setaffinity(None, &only).ok().map(|()| Self { before })
    }
}

#[cfg(not(target_os = "linux"))]
impl Pinned {
    pub fn to(_core: usize) -> Option<Self> {
        None
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // This fails only if all those cores have been taken away since.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::sched_setaffinity(None, &self.before);
    }
}

/// Returns once the process `pid`, an ancestor of this one, has ended.
#[cfg(unix)]
pub fn wait_for_exit(pid: u32) {
    use rustix::io::Errno;
    use rustix::process::{Pid, getppid, test_kill_process};
    let Some(pid) = Pid::from_raw(pid as i32) else { return };
    let parent = getppid();
    #[cfg(target_os = "linux")]
    if let Ok(handle) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()) {
        use rustix::event::{PollFd, PollFlags, poll};
        loop {
            match poll(&mut [PollFd::new(&handle, PollFlags::IN)], None) {
                Ok(_) => return,
                Err(Errno::INTR) => {}
                Err(_) => break,
            }
        }
    }
    while getppid() == parent && test_kill_process(pid) != Err(Errno::SRCH) {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

/// Ends this process without running any of its code, which may be what hangs.
#[cfg(unix)]
pub fn kill_this_process() {
    use rustix::process::{Signal, getpid, kill_process};
    // A process may always signal itself.
    let _ = kill_process(getpid(), Signal::KILL);
}

/// # Safety
/// `handle` is null, or is open and has no other owner.
#[cfg(windows)]
pub unsafe fn owned(handle: RawHandle) -> Option<OwnedHandle> {
    // SAFETY: the caller's promise.
    unsafe { HandleOrNull::from_raw_handle(handle) }.try_into().ok()
}

#[cfg(windows)]
pub fn wait_for_exit(pid: u32) {
    // SAFETY: the call returns a new handle, or null if the process is gone.
    let process = unsafe { owned(Threading::OpenProcess(Threading::PROCESS_SYNCHRONIZE, 0, pid)) };
    if let Some(process) = process {
        // SAFETY: the handle is open.
        unsafe { Threading::WaitForSingleObject(process.as_raw_handle(), Threading::INFINITE) };
    }
}

#[cfg(windows)]
pub fn kill_this_process() {
    // SAFETY: a process may always end itself.
    unsafe { Threading::TerminateProcess(Threading::GetCurrentProcess(), 1) };
}
