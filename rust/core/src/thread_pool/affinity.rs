//! Thread pinning, where the platform has it.

use crate::Result;

/// The cores that this process may use, starting from the `offset`-th and wrapping around.
#[cfg(target_os = "linux")]
pub(super) fn cores_from(offset: usize) -> Result<Vec<usize>> {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let allowed = sched_getaffinity(None)
        .map_err(|error| crate::Error::Failed(format!("cannot read the CPU affinity: {error}")))?;
    let mut cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&c| allowed.is_set(c)).collect();
    let first = offset % cores.len();
    cores.rotate_left(first);
    Ok(cores)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn cores_from(_offset: usize) -> Result<Vec<usize>> {
    Err(crate::Error::Invalid("thread_affinity_offset is supported on Linux only".into()))
}

/// Pins the calling thread to one of [`cores_from`].
#[cfg(target_os = "linux")]
pub(super) fn pin(core: usize) {
    let mut set = rustix::thread::CpuSet::new();
    set.set(core);
    // This fails only if the core has been taken away since; the thread then runs unpinned.
    let _ = rustix::thread::sched_setaffinity(None, &set);
}

#[cfg(not(target_os = "linux"))]
pub(super) fn pin(_core: usize) {}
