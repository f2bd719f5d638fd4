//! Fetching memory into the cache while a frame runs.
//!
//! With many envs, nothing that a step uses after its frames is still in the cache. Emulation
//! hardly uses memory, so translated code asks for it meanwhile, a cache line at a time.

const CACHE_LINE: usize = 64;

/// The addresses are only ever prefetched, so they need not stay valid.
pub struct Prefetch {
    /// Each WSYNC adds the stride to the address, and fetches it and the one at this distance.
    pub(super) address: usize,
    pub(super) distance: usize,
    pub(super) stride: usize,
    end: usize,
    /// Each span that is recorded fetches its own offset in the recording, from both of these.
    pub(super) beside_spans: [usize; 2],
}

impl Prefetch {
    /// Prepares for a copy that fills `to`.
    pub fn copy(&mut self, [from, to]: [&[u8]; 2]) {
        self.address = from.as_ptr().addr();
        self.distance = to.as_ptr().addr().wrapping_sub(self.address);
        (self.stride, self.end) = (CACHE_LINE, self.address + to.len());
    }

    /// Names the memory that the next recording will be used with.
    pub fn with_recording(&mut self, stretches: [&[u8]; 2]) {
        self.beside_spans = stretches.map(|bytes| bytes.as_ptr().addr());
    }

    /// To be called between frames.
    #[inline]
    pub(super) fn stop_at_end(&mut self) {
        if self.address >= self.end {
            *self = Self { beside_spans: self.beside_spans, ..Self::default() };
        }
    }
}

impl Default for Prefetch {
    /// It names a valid address, because the processor would look up an invalid one each time.
    fn default() -> Self {
        static ANYWHERE: u8 = 0;
        let address = (&raw const ANYWHERE).addr();
        Self { address, distance: 0, stride: 0, end: 0, beside_spans: [address; 2] }
    }
}
