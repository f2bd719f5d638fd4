//! The frame stack: each frame is written once, and the stack is gathered on the way out.

use crate::arena::Arena;
use crate::lease::Buffer;
use crate::snapshot::{Reader, Writer};
use crate::{Error, Result};

/// What stands for the frames before an episode's first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    Zero,
    Repeat,
}

pub struct FrameRing {
    memory: Buffer,
    frame_bytes: usize,
    bytes: usize,
    /// The offset of the oldest frame, which is the next to be replaced.
    oldest: usize,
}

impl FrameRing {
    pub fn new(depth: usize, frame_bytes: usize, arena: Option<&Arena>) -> Result<Self> {
        let bytes = depth * frame_bytes;
        Ok(Self { memory: Buffer::zeroed_in(arena, bytes)?, frame_bytes, bytes, oldest: 0 })
    }

    /// A ring for each of `envs`.
    pub fn for_envs(envs: usize, depth: usize, frame_bytes: usize) -> Result<Vec<Self>> {
        let arena = Arena::for_total(envs * depth * frame_bytes);
        (0..envs).map(|_| Self::new(depth, frame_bytes, arena.as_ref())).collect()
    }

    /// The frames in the order in which they lie in memory.
    pub fn frames(&self) -> &[u8] {
        &self.memory.bytes()[..self.bytes]
    }

    fn frames_mut(&mut self) -> &mut [u8] {
        &mut self.memory.bytes_mut()[..self.bytes]
    }

    /// Drops the oldest frame and returns its memory, to be filled with the newest.
    pub fn push(&mut self) -> &mut [u8] {
        let (start, end) = (self.oldest, self.oldest + self.frame_bytes);
        self.oldest = if end == self.bytes { 0 } else { end };
        &mut self.frames_mut()[start..end]
    }

    /// Starts an episode with the frame that `first` writes.
    pub fn restart(&mut self, padding: Padding, first: impl FnOnce(&mut [u8])) {
        self.oldest = 0;
        let split = self.bytes - self.frame_bytes;
        let (older, newest) = self.frames_mut().split_at_mut(split);
        first(newest);
        match padding {
            Padding::Zero => older.fill(0),
            Padding::Repeat => {
                older.chunks_exact_mut(newest.len().max(1)).for_each(|o| o.copy_from_slice(newest));
            }
        }
    }

    /// The frame that was pushed `age` frames before the newest.
    pub fn frame(&self, age: usize) -> &[u8] {
        let start = (self.oldest + self.bytes - (age + 1) * self.frame_bytes) % self.bytes;
        &self.frames()[start..start + self.frame_bytes]
    }

    /// Pushes a copy of the newest frame and returns it, to be changed.
    pub fn repeat(&mut self) -> &mut [u8] {
        let newest = (self.oldest + self.bytes - self.frame_bytes) % self.bytes;
        let (source, target) = (newest..newest + self.frame_bytes, self.oldest);
        self.frames_mut().copy_within(source, target);
        self.push()
    }

    /// Copies the stack, oldest frame first.
    pub fn gather(&self, out: &mut [u8]) {
        self.gather_rest(0, out);
    }

    /// As [`Self::gather`], when the first `done` bytes are already in `out`.
    pub(crate) fn gather_rest(&self, done: usize, out: &mut [u8]) {
        let (newer, older) = self.frames().split_at(self.oldest);
        let (first, second) = out.split_at_mut(older.len());
        let (of_older, of_newer) = (done.min(older.len()), done.saturating_sub(older.len()));
        first[of_older..].copy_from_slice(&older[of_older..]);
        second[of_newer..].copy_from_slice(&newer[of_newer..]);
    }

    /// The inverse of [`Self::gather`].
    pub fn set(&mut self, stack: &[u8]) -> Result<()> {
        if stack.len() != self.bytes {
            return Err(Error::Invalid(format!("a stack has {} bytes", self.bytes)));
        }
        self.oldest = 0;
        self.frames_mut().copy_from_slice(stack);
        Ok(())
    }

    pub fn save(&self, out: &mut Writer) {
        let (newer, older) = self.frames().split_at(self.oldest);
        out.raw(older).raw(newer);
    }

    pub fn load(&mut self, input: &mut Reader<'_>) -> Result<()> {
        self.oldest = 0;
        input.fill(self.frames_mut())
    }
}

/// Copies the frames that will outlast a ring's next push to their places in the next stack.
///
/// With many envs, neither is in the cache. An env that computes for long can prefetch one frame's
/// memory at a time, and have it copied while it is at hand. What it leaves is copied afterwards.
pub struct StackCopy<'a> {
    ring: &'a FrameRing,
    stack: &'a mut [u8],
    /// The bytes of `stack` that have been written.
    pub(crate) done: usize,
}

impl<'a> StackCopy<'a> {
    pub(crate) fn new(ring: &'a FrameRing, stack: &'a mut [u8]) -> Self {
        Self { ring, stack, done: 0 }
    }

    /// The ring's memory, and the stack's.
    pub fn memory(&self) -> [&[u8]; 2] {
        [self.ring.frames(), self.stack]
    }

    /// The place in the ring of the next frame to be copied, and the stack from its place there.
    pub fn next_frame(&self) -> [&[u8]; 2] {
        [self.source(), &self.stack[self.done..]]
    }

    fn source(&self) -> &'a [u8] {
        let FrameRing { frame_bytes, bytes, oldest, .. } = *self.ring;
        let start = oldest + frame_bytes + self.done;
        &self.ring.frames()[if start < bytes { start } else { start - bytes }..][..frame_bytes]
    }

    /// Copies one more frame. Returns false if only the new one is left.
    pub fn advance(&mut self) -> bool {
        let (frame, end) = (self.source(), self.done + self.ring.frame_bytes);
        let is_old = end < self.ring.bytes;
        if is_old {
            self.stack[self.done..end].copy_from_slice(frame);
            self.done = end;
        }
        is_old
    }
}

#[test]
fn a_stack_is_the_same_however_much_of_it_was_copied_before_the_push() {
    for (depth, pushes, advances) in (0..5 * 6 * 7).map(|n| (1 + n % 5, n / 5 % 6, n / 30)) {
        let (mut ring, mut stack) =
            (FrameRing::new(depth, 3, None).unwrap(), vec![0xff; 3 * depth]);
        (1..=pushes as u8).for_each(|number| ring.push().fill(number));
        let mut copy = StackCopy::new(&ring, &mut stack);
        assert_eq!((0..advances).filter(|_| copy.advance()).count(), advances.min(depth - 1));
        let done = copy.done;
        ring.push().fill(pushes as u8 + 1);
        ring.gather_rest(done, &mut stack);
        let frames = (0..depth).rev().map(|age| [(pushes + 1).saturating_sub(age) as u8; 3]);
        assert_eq!(stack, frames.flatten().collect::<Vec<_>>());
    }
}
