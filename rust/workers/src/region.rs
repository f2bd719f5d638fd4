//! Mapped memory.

use std::fs::File;
use std::io;

use memmap2::{MmapOptions, MmapRaw};

/// Page-aligned memory that starts out zeroed. A page costs nothing until it is touched.
pub struct Region(MmapRaw);

impl Region {
    /// Memory shared with every process that maps `file`, or this process's own without one.
    pub fn new(bytes: usize, file: Option<&File>) -> io::Result<Self> {
        let bytes = bytes.max(1);
        let mut options = MmapOptions::new();
        options.len(bytes);
        let Some(file) = file else { return Ok(Self(options.map_anon()?.into())) };
        if file.metadata()?.len() < bytes as u64 {
            file.set_len(bytes as u64)?;
        }
        options.map_raw(file).map(Self)
    }

    /// The address of `bytes` bytes at `offset`. It is valid for as long as the region lives.
    pub fn at(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset + bytes <= self.0.len(), "a range must lie inside its region");
        self.0.as_mut_ptr().wrapping_add(offset)
    }
}
