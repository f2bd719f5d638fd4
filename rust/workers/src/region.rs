//! Mapped memory.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU8, Ordering};

use memmap2::{MmapOptions, MmapRaw};

/// A multiple of every system's page size.
pub const PAGE_ALIGNMENT: usize = 1 << 16;
const SMALLEST_PAGE: usize = 1 << 12;

/// Page-aligned memory that starts out zeroed. A page costs nothing until it is touched.
pub struct Region {
    map: MmapRaw,
    file: Option<File>,
}

impl Region {
    /// Memory shared with every process that maps `file`, or this process's own without one.
    pub fn new(bytes: usize, file: Option<File>) -> io::Result<Self> {
        let bytes = bytes.max(1);
        let mut options = MmapOptions::new();
        options.len(bytes);
        let Some(shared) = &file else { return Ok(Self { map: options.map_anon()?.into(), file }) };
        if shared.metadata()?.len() < bytes as u64 {
            shared.set_len(bytes as u64)?;
        }
        Ok(Self { map: options.map_raw(shared)?, file })
    }

    /// The address of `bytes` bytes at `offset`. It is valid for as long as the region lives.
    pub fn at(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset + bytes <= self.map.len(), "a range must lie inside its region");
        self.map.as_mut_ptr().wrapping_add(offset)
    }

    /// Replaces the pages of a range by private copies at the same address. Other threads may go
    /// on reading and writing them meanwhile.
    ///
    /// # Safety
    /// No other process may be writing those pages. `offset` is a multiple of [`PAGE_ALIGNMENT`].
    pub unsafe fn make_private(&self, offset: usize, bytes: usize) -> io::Result<()> {
        // SAFETY: the pages show the same contents before and after.
        unsafe { self.remap(offset, bytes, false)? };
        // A private page follows the file until it is first written. An optimiser would drop an
        // atomic addition of a zero that it can see.
        for page in (0..bytes).step_by(SMALLEST_PAGE) {
            // SAFETY: the byte lies in the region, and adding 0 atomically loses no other write.
            let byte = unsafe { AtomicU8::from_ptr(self.at(offset + page, 1)) };
            byte.fetch_add(std::hint::black_box(0), Ordering::Relaxed);
        }
        Ok(())
    }

    /// Undoes [`Self::make_private`], and drops the copies.
    ///
    /// # Safety
    /// Nothing in this process may be using those pages.
    pub unsafe fn make_shared(&self, offset: usize, bytes: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.remap(offset, bytes, true) }
    }

    /// # Safety
    /// Nothing may be harmed by the pages then showing the file's contents.
    #[cfg_attr(not(unix), allow(unused_variables))]
    unsafe fn remap(&self, offset: usize, bytes: usize, shared: bool) -> io::Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| bytes > 0) else { return Ok(()) };
        #[cfg(unix)]
        {
            use rustix::mm::{MapFlags, ProtFlags, mmap};
            let flags = MapFlags::FIXED | if shared { MapFlags::SHARED } else { MapFlags::PRIVATE };
            let (start, access) = (self.at(offset, bytes), ProtFlags::READ | ProtFlags::WRITE);
            // SAFETY: this replaces only pages of the region's own mapping, by the same file's.
            unsafe { mmap(start.cast(), bytes, access, flags, file, offset as u64)? };
        }
        Ok(())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_private_range_keeps_its_contents_until_it_is_shared_again() {
        let (file, bytes) = (crate::shared_file().unwrap(), 3 * SMALLEST_PAGE + 1);
        let theirs = Region::new(2 * PAGE_ALIGNMENT, file.try_clone().ok()).unwrap();
        let ours = Region::new(2 * PAGE_ALIGNMENT, Some(file)).unwrap();
        // SAFETY: this thread alone uses both mappings, and keeps no reference into them.
        unsafe {
            let fill =
                |value| theirs.at(0, 2 * PAGE_ALIGNMENT).write_bytes(value, 2 * PAGE_ALIGNMENT);
            let read = |at| std::slice::from_raw_parts(ours.at(at, bytes), bytes).to_vec();
            fill(1);
            ours.make_private(PAGE_ALIGNMENT, bytes).unwrap();
            fill(2);
            assert_eq!((read(0), read(PAGE_ALIGNMENT)), (vec![2; bytes], vec![1; bytes]));
            ours.make_shared(PAGE_ALIGNMENT, bytes).unwrap();
            assert_eq!(read(PAGE_ALIGNMENT), vec![2; bytes]);
        }
    }
}
