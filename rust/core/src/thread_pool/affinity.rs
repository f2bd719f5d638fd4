//! The cores that this process may use, and thread pinning, where the platform has it.
//!
//! A new thread inherits the affinity of the one that starts it, which may be narrower than the
//! process's: with `OMP_PROC_BIND=true`, importing torch pins the main thread to one core.

pub use platform::process_cores;
pub(super) use platform::{confine, thread_cores};

/// How many cores this process may use, after its affinity and its cgroup's quota.
pub fn available_cores() -> usize {
    let count = || std::thread::available_parallelism().map_or(1, usize::from);
    let cores = process_cores();
    if cores == thread_cores() {
        return count();
    }
    // The standard library knows the quota, but goes by the calling thread's affinity.
    let widened = std::thread::Builder::new().spawn(move || {
        confine(&cores);
        count()
    });
    widened.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(count)
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::BTreeSet;
    use std::ffi::c_int;

    use libloading::os::unix::Library;
    use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

    /// The variables that make an OpenMP runtime pin threads.
    const OPENMP_BINDING: [&str; 4] =
        ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
    const OPENMP_LIBRARIES: [&str; 3] = ["/libgomp", "/libomp", "/libiomp"];

    fn cores_of(thread: Option<Pid>) -> Vec<usize> {
        let Ok(set) = sched_getaffinity(thread) else { return Vec::new() };
        (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
    }

    pub fn thread_cores() -> Vec<usize> {
        cores_of(None)
    }

    /// The cores of this thread, of the main thread, and of an OpenMP runtime that has pinned it.
    pub fn process_cores() -> Vec<usize> {
        let main = cores_of(Pid::from_raw(std::process::id() as i32));
        let mut cores: BTreeSet<_> = main.iter().copied().chain(thread_cores()).collect();
        if OPENMP_BINDING.iter().any(|name| std::env::var_os(name).is_some()) {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
            let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
            let runtimes = paths.filter(|path| OPENMP_LIBRARIES.iter().any(|n| path.contains(n)));
            for places in runtimes.collect::<BTreeSet<_>>().into_iter().filter_map(openmp_places) {
                // Any other affinity is one that the user has set since.
                if places.first() == Some(&main) {
                    cores.extend(places.into_iter().flatten());
                }
            }
        }
        cores.into_iter().collect()
    }

    /// The groups of cores that a loaded runtime binds its threads to. It made them from the
    /// affinity that the process had, before it bound the main thread to the first.
    fn openmp_places(path: &str) -> Option<Vec<Vec<usize>>> {
        // SAFETY: the library is loaded already, so no initialiser runs. The functions have these
        // types in OpenMP 4.5, and the last writes as many ids as the second has counted.
        unsafe {
            let library = Library::new(path).ok()?;
            let count = library.get::<extern "C" fn() -> c_int>(b"omp_get_num_places").ok()?;
            let size =
                library.get::<extern "C" fn(c_int) -> c_int>(b"omp_get_place_num_procs").ok()?;
            let ids =
                library.get::<extern "C" fn(c_int, *mut c_int)>(b"omp_get_place_proc_ids").ok()?;
            let place = |index| {
                let mut cores = vec![0; size(index).max(0) as usize];
                ids(index, cores.as_mut_ptr());
                cores.into_iter().map(|core| core as usize).collect()
            };
            Some((0..count()).map(place).collect())
        }
    }

    /// Sets the calling thread's affinity.
    pub fn confine(cores: &[usize]) {
        let mut set = CpuSet::new();
        cores.iter().filter(|&&core| core < CpuSet::MAX_CPU).for_each(|&core| set.set(core));
        // This fails only if the cores have been taken away since; the thread then stays as it is.
        let _ = sched_setaffinity(None, &set);
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn thread_cores() -> Vec<usize> {
        Vec::new()
    }

    /// Empty, because this platform does not say.
    pub fn process_cores() -> Vec<usize> {
        Vec::new()
    }

    pub fn confine(_cores: &[usize]) {}
}
