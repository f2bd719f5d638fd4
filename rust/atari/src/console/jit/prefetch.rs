//! Fetching memory into the cache while a frame runs.
//!
//! After a step, the pool copies an env's stack of frames to the batch, and with many envs neither
//! is in the cache. Emulation hardly uses memory, so each WSYNC asks for a cache line of both.

const CACHE_LINE: usize = 64;

/// The addresses are only ever prefetched, so they need not stay valid.
pub struct Prefetch {
    /// The latest address in the first stretch, and the distance to that in the second.
    pub(super) address: usize,
    pub(super) distance: usize,
    /// What each WSYNC adds to the address.
    pub(super) stride: usize,
    end: usize,
}

impl Prefetch {
    pub fn new(first: &[u8], second: &[u8]) -> Self {
        let address = first.as_ptr().addr();
        let distance = second.as_ptr().addr().wrapping_sub(address);
        Self { address, distance, stride: CACHE_LINE, end: address + first.len() }
    }

    /// To be called between frames.
    #[inline]
    pub(super) fn stop_at_end(&mut self) {
        if self.address >= self.end {
            *self = Self::default();
        }
    }
}

impl Default for Prefetch {
    /// It stays at one valid address, because the processor would look up an invalid one each time.
    fn default() -> Self {
        static ANYWHERE: u8 = 0;
        Self { address: (&raw const ANYWHERE).addr(), distance: 0, stride: 0, end: 0 }
    }
}
