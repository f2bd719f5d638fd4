//! Turning a shortage of memory, as under `ulimit -v`, into an error.
//!
//! Rust aborts the process when an ordinary allocation fails. So [`ReserveAllocator`] holds some
//! address space back, and gives it up to let the work in progress go on. The next
//! [`check_reserve`] then ends that work with an error. An allocation that can be larger than the
//! reserve is preceded by [`check_room`].

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::{Error, Result};

/// Just above the largest block that glibc keeps for itself when it is freed. It is never touched,
/// so it takes no physical memory.
const RESERVE: Layout = Layout::new::<[u8; 33 << 20]>();
/// The reserve covers allocations below this size.
const SMALL: usize = 4 << 20;

static HELD: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// Takes the reserve if it is not held, and fails if there is no room for it.
#[inline]
pub fn check_reserve() -> Result<()> {
    if HELD.load(Ordering::Relaxed).is_null() { take_reserve() } else { Ok(()) }
}

#[cold]
fn take_reserve() -> Result<()> {
    // SAFETY: the layout is not empty.
    let block = unsafe { System.alloc(RESERVE) };
    // Another thread may have taken it meanwhile.
    if block.is_null() && HELD.load(Ordering::Relaxed).is_null() {
        return Err(Error::OutOfMemory(RESERVE.size()));
    }
    if !block.is_null() {
        free_reserve(HELD.swap(block, Ordering::AcqRel));
    }
    Ok(())
}

fn free_reserve(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: it was allocated with this layout, and the caller swapped it out of `HELD`.
        unsafe { System.dealloc(block, RESERVE) }
    }
}

/// Fails unless there is room for `count` items of `item_bytes` each, besides the reserve.
#[inline]
pub fn check_room(count: usize, item_bytes: usize) -> Result<()> {
    let bytes = count.saturating_mul(item_bytes);
    check_reserve()?;
    if bytes < SMALL {
        return Ok(());
    }
    let layout = Layout::array::<u8>(bytes).map_err(|_| Error::OutOfMemory(bytes))?;
    // SAFETY: the layout is not empty, and the block is freed with it.
    unsafe {
        // The compiler would otherwise drop an allocation that is never used.
        let block = std::hint::black_box(System.alloc(layout));
        if block.is_null() {
            return Err(Error::OutOfMemory(bytes));
        }
        System.dealloc(block, layout);
    }
    Ok(())
}

/// Whether so little memory is left that it is the likely cause of a failure in other code.
pub(crate) fn check_not_exhausted() -> Result<()> {
    check_room(1, SMALL)
}

/// Starts to load the cache lines of `bytes` at any address, valid or not.
///
/// A batch's steps push the caller's own data out of the caches. Asking for all of it at once is
/// several times faster than waiting for each line in turn.
#[inline]
pub fn prefetch<T>(address: *const T, bytes: usize) {
    let first = address.cast::<u8>();
    for offset in (0..bytes).step_by(64).chain(bytes.checked_sub(1)) {
        let _line = first.wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing, and never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
    }
}

/// [`prefetch`] for a slice.
#[inline]
pub fn prefetch_all<T>(items: &[T]) {
    prefetch(items.as_ptr(), size_of_val(items));
}

/// The system's allocator, which tries once more after giving up the reserve.
pub struct ReserveAllocator;

#[inline]
fn with_retry(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if !block.is_null() {
        return block;
    }
    free_reserve(HELD.swap(ptr::null_mut(), Ordering::AcqRel));
    allocate()
}

// SAFETY: each method passes its arguments to the system's allocator, and a call that failed has
// changed nothing, so it can be repeated.
unsafe impl GlobalAlloc for ReserveAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the system allocator's.
        with_retry(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        with_retry(|| unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        with_retry(|| unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
