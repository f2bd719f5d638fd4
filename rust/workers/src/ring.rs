//! A stream of bytes from one writer to one reader.

use std::cell::UnsafeCell;
use std::ptr::copy_nonoverlapping;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicBool, AtomicUsize};

/// A power of two, so that positions may wrap around.
pub const CAPACITY: usize = if cfg!(loom) { 2 } else { 1 << 18 };

/// Valid, and empty, when zeroed.
#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub struct Ring {
    written: CachePadded<AtomicUsize>,
    read: CachePadded<AtomicUsize>,
    /// The writer has more, and wants to be told when there is room.
    stalled: AtomicBool,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: the counters give each byte to the writer or to the reader, never to both.
unsafe impl Sync for Ring {}

impl Ring {
    /// Writes as much of `data` as there is room for, and says how much that was. If that is not
    /// all, the [`Self::read`] that makes more room returns `true`.
    ///
    /// # Safety
    /// Nobody else may be writing.
    pub unsafe fn write(&self, data: &[u8]) -> usize {
        // SAFETY: the caller's promise.
        let fill = |data| unsafe { self.fill(data) };
        let count = fill(data);
        if count == data.len() {
            return count;
        }
        // Both sides swap the flag. So either the reader sees it, or the room that it made is seen.
        self.stalled.swap(true, SeqCst);
        count + fill(&data[count..])
    }

    /// # Safety
    /// Nobody else may be writing.
    unsafe fn fill(&self, data: &[u8]) -> usize {
        let written = self.written.load(SeqCst);
        let room = CAPACITY.saturating_sub(written.wrapping_sub(self.read.load(SeqCst)));
        let (count, start) = (data.len().min(room), written % CAPACITY);
        let (first, second) = data[..count].split_at(count.min(CAPACITY - start));
        let bytes = self.bytes.get().cast::<u8>();
        // SAFETY: both ranges are inside the ring, and the reader is done with them.
        unsafe {
            copy_nonoverlapping(first.as_ptr(), bytes.add(start), first.len());
            copy_nonoverlapping(second.as_ptr(), bytes, second.len());
        }
        self.written.store(written.wrapping_add(count), SeqCst);
        count
    }

    /// Appends all that has been written to `out`, and says whether the writer must be woken.
    ///
    /// # Safety
    /// Nobody else may be reading.
    pub unsafe fn read(&self, out: &mut Vec<u8>) -> bool {
        let read = self.read.load(SeqCst);
        let count = self.written.load(SeqCst).wrapping_sub(read).min(CAPACITY);
        if count == 0 {
            return false;
        }
        let start = read % CAPACITY;
        let first = count.min(CAPACITY - start);
        let bytes = self.bytes.get().cast::<u8>();
        // SAFETY: both ranges are inside the ring, and the writer keeps off them until `read` moves.
        unsafe {
            out.extend_from_slice(std::slice::from_raw_parts(bytes.add(start), first));
            out.extend_from_slice(std::slice::from_raw_parts(bytes, count - first));
        }
        self.read.store(read.wrapping_add(count), SeqCst);
        self.stalled.swap(false, SeqCst)
    }

    /// Empties a ring that nobody is using.
    pub fn clear(&self) {
        self.read.store(self.written.load(SeqCst), SeqCst);
        self.stalled.store(false, SeqCst);
    }
}
