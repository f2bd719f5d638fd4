//! Buffers that are lent out, and are used again only after their holder has let go.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use crate::sync::{Arc, Mutex, lock};
use crate::{Error, Result};

/// A stock of idle buffers.
pub struct Lender<T> {
    shelf: Arc<Mutex<Shelf<T>>>,
}

struct Shelf<T> {
    idle: Vec<T>,
    capacity: usize,
}

impl<T> Lender<T> {
    /// Keeps up to `capacity` returned buffers, and frees any more.
    pub fn new(capacity: usize) -> Self {
        Self { shelf: Arc::new(Mutex::new(Shelf { idle: Vec::new(), capacity })) }
    }

    /// Lends the buffer returned last, which is the likeliest to be in cache, or else a new one.
    pub fn lend<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Lease<T>, E> {
        let idle = lock(&self.shelf).idle.pop();
        Ok(Lease { buffer: Some(idle.map_or_else(make, Ok)?), shelf: self.shelf.clone() })
    }
}

impl<T> Drop for Lender<T> {
    fn drop(&mut self) {
        *lock(&self.shelf) = Shelf { idle: Vec::new(), capacity: 0 };
    }
}

/// Sole use of a buffer. It may outlive its [`Lender`].
pub struct Lease<T> {
    /// `None` only while dropping.
    buffer: Option<T>,
    shelf: Arc<Mutex<Shelf<T>>>,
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
        let mut shelf = lock(&self.shelf);
        if shelf.idle.len() < shelf.capacity {
            shelf.idle.extend(self.buffer.take());
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Heap memory that starts on a cache line, as JAX needs in order to share it.
pub struct Buffer(Vec<CacheLine>);

impl Buffer {
    /// At least `bytes` zeroed bytes.
    pub fn zeroed(bytes: usize) -> Result<Self> {
        let lines = bytemuck::try_zeroed_vec(bytes.div_ceil(size_of::<CacheLine>()));
        lines.map(Self).map_err(|()| Error::OutOfMemory(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
