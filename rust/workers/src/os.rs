//! The calls that only Linux has, and what stands in for them elsewhere.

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

/// Returns once the process `pid`, an ancestor of this one, has ended.
#[cfg(unix)]
pub fn outlive(pid: u32) {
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
pub fn die() {
    use rustix::process::{Signal, getpid, kill_process};
    // A process may always signal itself.
    let _ = kill_process(getpid(), Signal::KILL);
}
