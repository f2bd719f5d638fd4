//! Memory in as few huge pages as possible.
//!
//! A step of many envs touches more small pages than the processor can remember, and finding one
//! again costs as much as reading it. Most blocks are far smaller than a huge page, and share them.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use memmap2::{MmapMut, MmapRaw};

use crate::memory::check_reserve;
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
/// Less memory than this in all is not worth the unused rest of a huge page.
const SMALLEST_TOTAL: usize = HUGE_PAGE / 2;
/// Blocks begin at multiples of this, which is a pair of cache lines.
const ALIGNMENT: usize = 128;

/// It never takes a block back. A mapping is freed once the arena and its blocks are gone.
#[derive(Default)]
pub struct Arena {
    /// What is left of each mapping.
    free: Mutex<Vec<Block<u8>>>,
}

/// A part of a mapping that no other block overlaps.
pub struct Block<T> {
    mapping: Arc<MmapRaw>,
    items: NonNull<[T]>,
}

// SAFETY: a block owns its items, as a `Box` does.
unsafe impl<T: Send> Send for Block<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Block<T> {}

impl Arena {
    /// An arena for this many bytes in all, unless the heap serves them as well.
    pub fn for_total(bytes: usize) -> Option<Self> {
        (bytes >= SMALLEST_TOTAL).then(Self::default)
    }

    pub fn zeros<T: Pod>(&self, count: usize) -> Result<Block<T>> {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        let size = count.saturating_mul(size_of::<T>());
        if size > isize::MAX as usize {
            return Err(Error::OutOfMemory(size));
        }
        let size = size.next_multiple_of(ALIGNMENT);
        let mut free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
        let place = free.iter().position(|rest| rest.len() >= size).unwrap_or(free.len());
        if place == free.len() {
            // Each mapping wastes part of one huge page, so later ones are larger.
            let least = HUGE_PAGE << (2 * place).min(5);
            free.push(map(size.max(least).next_multiple_of(HUGE_PAGE))?);
        }
        let rest = &mut free[place];
        let (taken, left) = rest.split_at_mut(size);
        let items = NonNull::slice_from_raw_parts(NonNull::from(taken).cast(), count);
        rest.items = left.into();
        Ok(Block { mapping: rest.mapping.clone(), items })
    }
}

/// Maps whole huge pages.
fn map(size: usize) -> Result<Block<u8>> {
    check_reserve()?;
    let mapping = MmapMut::map_anon(size + HUGE_PAGE).map_err(|_| Error::OutOfMemory(size))?;
    // This is only a hint, so it may fail.
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    let mapping = Arc::new(MmapRaw::from(mapping));
    let start = mapping.as_mut_ptr().map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    let start = NonNull::new(start).expect("a mapping is not at address 0");
    Ok(Block { mapping, items: NonNull::slice_from_raw_parts(start, size) })
}

impl<T> Deref for Block<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the items are aligned, lie in the mapping that this keeps, and began as zeros,
        // which are values of a `Pod` type.
        unsafe { self.items.as_ref() }
    }
}

impl<T> DerefMut for Block<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and no other block has these items.
        unsafe { self.items.as_mut() }
    }
}

#[test]
fn blocks_begin_as_zeros_and_keep_their_own_items_after_the_arena() {
    let (arena, mut blocks) = (Arena::default(), Vec::new());
    for (number, count) in (1..).zip([0, 1, 33, 600_000, 5, 500_000, HUGE_PAGE / 4, 7]) {
        let mut block = arena.zeros::<u32>(count).unwrap();
        assert!(block.len() == count && block.iter().all(|&item| item == 0));
        block.fill(number);
        blocks.push((number, block));
    }
    drop(arena);
    assert!(blocks.iter().all(|(number, block)| block.iter().all(|item| item == number)));
}
