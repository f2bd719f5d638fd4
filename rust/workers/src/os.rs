//! The calls that only Linux has, and what stands in for them elsewhere.

use std::fs::File;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps while `word` holds `seen`. Returns `false` if a signal cut the sleep short.
#[cfg(target_os = "linux")]
pub fn sleep(word: &AtomicU32, seen: u32, timeout: Option<Duration>) -> bool {
    use rustix::thread::futex;
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    futex::wait(word, futex::Flags::empty(), seen, timeout.as_ref()) != Err(rustix::io::Errno::INTR)
}

#[cfg(target_os = "linux")]
pub fn wake(word: &AtomicU32) {
    use rustix::thread::futex;
    // This fails only for an address that is not mapped.
    let _ = futex::wake(word, futex::Flags::empty(), 1);
}

/// Polls, ever more rarely, so that a short wait ends promptly and a long one costs little.
#[cfg(not(target_os = "linux"))]
pub fn sleep(word: &AtomicU32, seen: u32, timeout: Option<Duration>) -> bool {
    let start = std::time::Instant::now();
    while word.load(std::sync::atomic::Ordering::SeqCst) == seen
        && timeout.is_none_or(|timeout| start.elapsed() < timeout)
    {
        let pause = start.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_micros(20), Duration::from_millis(20)));
    }
    true
}

#[cfg(not(target_os = "linux"))]
pub fn wake(_word: &AtomicU32) {}

/// A file that lives in memory and has no name, if the system has such files. It does not count
/// against the size of /dev/shm, which is small in containers.
pub fn memory_file() -> Option<File> {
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
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Ends this process without running any of its code, which may be what hangs.
#[cfg(unix)]
pub fn kill_this_process() {
    use rustix::process::{Signal, getpid, kill_process};
    // A process may always signal itself.
    let _ = kill_process(getpid(), Signal::KILL);
}
