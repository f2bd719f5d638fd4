//! Buffers that are lent out, and are used again only after their holder has let go.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use crate::arena::{Arena, Block};
use crate::sync::{Arc, Mutex, lock};
use crate::{Error, Result};

/// Keeps returned buffers for reuse.
pub struct BufferPool<T> {
    free: Arc<Mutex<FreeList<T>>>,
}

struct FreeList<T> {
    idle: Vec<T>,
    capacity: usize,
}

impl<T> BufferPool<T> {
    /// Keeps up to `capacity` returned buffers, and frees any more.
    pub fn new(capacity: usize) -> Self {
        Self { free: Arc::new(Mutex::new(FreeList { idle: Vec::new(), capacity })) }
    }

    /// Lends the buffer returned last, which is the likeliest to be in cache, or else a new one.
    pub fn lend<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Lease<T>, E> {
        let idle = lock(&self.free).idle.pop();
        Ok(Lease { buffer: Some(idle.map_or_else(make, Ok)?), free: self.free.clone() })
    }
}

impl<T> Drop for BufferPool<T> {
    fn drop(&mut self) {
        *lock(&self.free) = FreeList { idle: Vec::new(), capacity: 0 };
    }
}

/// Sole use of a buffer. It may outlive its [`BufferPool`].
pub struct Lease<T> {
    /// `None` only while dropping.
    buffer: Option<T>,
    free: Arc<Mutex<FreeList<T>>>,
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.buffer.as_ref().expect("a lease holds its buffer")
    }
}

impl<T> DerefMut for Lease<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.buffer.as_mut().expect("a lease holds its buffer")
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        let mut free = lock(&self.free);
        if free.idle.len() < free.capacity {
            free.idle.extend(self.buffer.take());
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Memory that starts on a cache line, as JAX needs in order to share it.
pub struct Buffer(Storage);

enum Storage {
    Heap(Vec<CacheLine>),
    Arena(Block<CacheLine>),
}

impl Buffer {
    /// At least `bytes` zeroed bytes.
    pub fn zeroed(bytes: usize) -> Result<Self> {
        Self::zeroed_in(None, bytes)
    }

    /// The same, from `arena` if there is one and it can map the memory.
    pub fn zeroed_in(arena: Option<&Arena>, bytes: usize) -> Result<Self> {
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        let storage = match arena.and_then(|arena| arena.zeros(lines).ok()) {
            Some(block) => Ok(Storage::Arena(block)),
            None => bytemuck::try_zeroed_vec(lines).map(Storage::Heap),
        };
        storage.map(Self).map_err(|()| Error::OutOfMemory(bytes))
    }

    #[inline]
    fn lines(&self) -> &[CacheLine] {
        match &self.0 {
            Storage::Heap(lines) => lines,
            Storage::Arena(lines) => lines,
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self.lines())
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut::<CacheLine, _>(match &mut self.0 {
            Storage::Heap(lines) => lines,
            Storage::Arena(lines) => lines,
        })
    }
}
