//! Messages of any size between the parent and one worker. No call blocks, so two full ring
//! buffers cannot deadlock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::ring::CAPACITY;
use crate::{ControlBlock, EventCount, URGENT, WorkerControl};

const HEADER: usize = size_of::<usize>();

/// Bytes, of which the first `used` have been dealt with.
#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    used: usize,
}

impl Queue {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.used..]
    }

    fn advance(&mut self, count: usize) {
        self.used += count;
        if self.used >= self.bytes.len() - self.used {
            self.bytes.drain(..self.used);
            self.used = 0;
            self.bytes.shrink_to(64 * CAPACITY);
        }
    }
}

/// The parent's or the worker's end of their connection.
pub struct Channel {
    block: Arc<ControlBlock>,
    worker: usize,
    /// 0 for the parent, 1 for the worker.
    side: usize,
    outbox: Queue,
    inbox: Queue,
}

impl Channel {
    pub fn of_parent(block: Arc<ControlBlock>, worker: usize) -> Self {
        Self::open(block, worker, 0)
    }

    pub fn of_worker(block: Arc<ControlBlock>, worker: usize) -> Self {
        Self::open(block, worker, 1)
    }

    fn open(block: Arc<ControlBlock>, worker: usize, side: usize) -> Self {
        assert!(!block.worker(worker).opened[side].swap(true, SeqCst), "an end is opened once");
        Self { block, worker, side, outbox: Queue::default(), inbox: Queue::default() }
    }

    /// Drops all messages, so that a new worker can open the other end.
    ///
    /// # Safety
    /// This must be the parent's end, and the worker must have ended.
    pub unsafe fn clear(&mut self) {
        self.control().clear();
        (self.outbox, self.inbox) = Default::default();
    }

    pub fn control(&self) -> &WorkerControl {
        self.block.worker(self.worker)
    }

    fn peer(&self) -> &EventCount {
        if self.side == 0 { &self.control().events } else { self.block.parent_events() }
    }

    pub fn queue(&mut self, message: &[u8]) {
        self.outbox.bytes.extend_from_slice(&message.len().to_ne_bytes());
        self.outbox.bytes.extend_from_slice(message);
    }

    /// Sends what is queued, as `events` events for the peer. If not all fits it returns `false`,
    /// and this side gets an event when it is worth calling again.
    pub fn flush(&mut self, events: u32) -> bool {
        if self.outbox.rest().is_empty() {
            return true;
        }
        // SAFETY: only this end writes this ring, and it is opened once.
        let count = unsafe { self.control().rings[self.side].write(self.outbox.rest()) };
        self.outbox.advance(count);
        let done = self.outbox.rest().is_empty();
        self.peer().notify(if done { events } else { URGENT });
        done
    }

    /// The next message, if all of it has arrived.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        self.take().or_else(|| {
            let ring = &self.block.worker(self.worker).rings[1 - self.side];
            // SAFETY: only this end reads this ring, and it is opened once.
            if unsafe { ring.read(&mut self.inbox.bytes) } {
                self.peer().notify(URGENT);
            }
            self.take()
        })
    }

    fn take(&mut self) -> Option<Vec<u8>> {
        let (header, rest) = self.inbox.rest().split_first_chunk::<HEADER>()?;
        let message = rest.get(..usize::from_ne_bytes(*header))?.to_vec();
        self.inbox.advance(HEADER + message.len());
        Some(message)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Sends `messages` while receiving as many, and fails rather than miss a wake-up.
    fn exchange(mut channel: Channel, events: &EventCount, messages: &[Vec<u8>]) -> Vec<Vec<u8>> {
        messages.iter().for_each(|message| channel.queue(message));
        let mut received = Vec::new();
        loop {
            let since = events.count();
            let sent = channel.flush(1);
            received.extend(std::iter::from_fn(|| channel.receive()));
            if sent && received.len() == messages.len() {
                return received;
            }
            assert!(events.wait(since, 1, Some(Duration::from_secs(20))));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 40, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn messages_of_any_size_cross_both_ways_at_once(
            sizes in prop::collection::vec(prop_oneof![0..64usize, 0..3 * CAPACITY], 1..12),
        ) {
            let message = |&size: &usize| (0..size).map(|i| ((i + size) % 251) as u8).collect();
            let messages: Vec<Vec<u8>> = sizes.iter().map(message).collect();
            let block = Arc::new(ControlBlock::new(2, None).unwrap());
            let parent = Channel::of_parent(block.clone(), 1);
            let worker = Channel::of_worker(block.clone(), 1);
            std::thread::scope(|scope| {
                let theirs = scope.spawn(|| exchange(worker, &block.worker(1).events, &messages));
                assert!(exchange(parent, block.parent_events(), &messages) == messages);
                assert!(theirs.join().unwrap() == messages);
            });
        }
    }
}
