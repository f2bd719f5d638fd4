//! Each frame samples a few thousand pixels scattered over 350 MB of images, so drawing spends
//! much of its time on address translation. Huge pages remove that, and change no byte.

use std::ops::Range;

/// Runs `load`, and asks for huge pages under the large blocks of memory that it has mapped.
pub fn under<T>(load: impl FnOnce() -> T) -> T {
    let before = private_memory();
    let loaded = load();
    let blocks = large_gains(&before, private_memory());
    // This copies the memory, which can take a second. It is only a hint, so failures are ignored.
    let _ = std::thread::Builder::new().spawn(move || blocks.into_iter().for_each(collapse));
    loaded
}

/// The writable mappings that no file backs, in order. There are none where `/proc` is missing.
fn private_memory() -> Vec<Range<usize>> {
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [range, "rw-p", _, _, "0", ..] = fields[..] else { return None };
        let (start, end) = range.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines().filter_map(parse).collect()
}

fn large_gains(before: &[Range<usize>], after: Vec<Range<usize>>) -> Vec<Range<usize>> {
    const LARGE: usize = 16 << 20;
    let mut gains = Vec::new();
    for Range { mut start, end } in after {
        for old in before {
            if old.start < end && old.end > start {
                gains.push(start..old.start);
                start = old.end;
            }
        }
        gains.push(start..end);
    }
    gains.retain(|gain| gain.len() >= LARGE);
    gains
}

#[cfg(target_os = "linux")]
fn collapse(block: Range<usize>) {
    const MADV_COLLAPSE: libc::c_int = 25;
    // SAFETY: this advice leaves the contents and the validity of any memory as they are.
    unsafe { libc::madvise(block.start as *mut _, block.len(), MADV_COLLAPSE) };
}

#[cfg(not(target_os = "linux"))]
fn collapse(_block: Range<usize>) {}

#[test]
fn memory_that_was_there_before_is_left_out() {
    let mib = |start: usize, end: usize| start << 20..end << 20;
    let before = [mib(0, 50), mib(130, 140), mib(300, 400)];
    let after = vec![mib(0, 90), mib(100, 145), mib(200, 201), mib(310, 390)];
    assert_eq!(large_gains(&before, after), [mib(50, 90), mib(100, 130)]);
}
