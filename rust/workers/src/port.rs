//! Messages of any size over a desk's rings. No call blocks, so two full rings cannot deadlock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::ring::{CAPACITY, Ring};
use crate::{Bell, Board, Desk, URGENT};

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

/// The parent's or the worker's end of a desk.
pub struct Port {
    board: Arc<Board>,
    worker: usize,
    /// 0 for the parent, 1 for the worker.
    side: usize,
    outbox: Queue,
    inbox: Queue,
}

impl Port {
    pub fn of_parent(board: Arc<Board>, worker: usize) -> Self {
        Self::open(board, worker, 0)
    }

    pub fn of_worker(board: Arc<Board>, worker: usize) -> Self {
        Self::open(board, worker, 1)
    }

    fn open(board: Arc<Board>, worker: usize, side: usize) -> Self {
        assert!(!board.desk(worker).taken[side].swap(true, SeqCst), "an end has one port");
        Self { board, worker, side, outbox: Queue::default(), inbox: Queue::default() }
    }

    /// Forgets all traffic, so that a new worker can take the desk.
    ///
    /// # Safety
    /// This must be the parent's port, and the worker must have ended.
    pub unsafe fn clear(&mut self) {
        self.desk().clear();
        (self.outbox, self.inbox) = Default::default();
    }

    pub fn desk(&self) -> &Desk {
        self.board.desk(self.worker)
    }

    fn ring(&self, side: usize) -> &Ring {
        &self.desk().rings[side]
    }

    fn peer(&self) -> &Bell {
        if self.side == 0 { &self.desk().bell } else { self.board.bell() }
    }

    pub fn queue(&mut self, message: &[u8]) {
        self.outbox.bytes.extend_from_slice(&message.len().to_ne_bytes());
        self.outbox.bytes.extend_from_slice(message);
    }

    /// Sends what is queued and rings the peer `times`. If not all fits it returns `false`, and
    /// this side's bell rings when it is worth calling again.
    pub fn flush(&mut self, times: u32) -> bool {
        if self.outbox.rest().is_empty() {
            return true;
        }
        let mut done = self.write();
        if !done {
            // The reader may have made room before it could see the flag.
            self.ring(self.side).stalled.store(true, SeqCst);
            done = self.write();
        }
        self.peer().ring(if done { times } else { URGENT });
        done
    }

    fn write(&mut self) -> bool {
        // SAFETY: this is the only port of the end that writes this ring.
        let count = unsafe { self.ring(self.side).write(self.outbox.rest()) };
        self.outbox.advance(count);
        self.outbox.rest().is_empty()
    }

    /// The next message, if all of it has arrived.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        self.take().or_else(|| {
            let ring = &self.board.desk(self.worker).rings[1 - self.side];
            // SAFETY: this is the only port of the end that reads this ring.
            let any = unsafe { ring.read(&mut self.inbox.bytes) };
            if any && ring.stalled.swap(false, SeqCst) {
                self.peer().ring(URGENT);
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
    fn exchange(mut port: Port, bell: &Bell, messages: &[Vec<u8>]) -> Vec<Vec<u8>> {
        messages.iter().for_each(|message| port.queue(message));
        let mut received = Vec::new();
        loop {
            let since = bell.count();
            let sent = port.flush(1);
            received.extend(std::iter::from_fn(|| port.receive()));
            if sent && received.len() == messages.len() {
                return received;
            }
            assert!(bell.wait(since, 1, Duration::ZERO, Some(Duration::from_secs(20))));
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
            let board = Arc::new(Board::new(2, None).unwrap());
            let parent = Port::of_parent(board.clone(), 1);
            let worker = Port::of_worker(board.clone(), 1);
            std::thread::scope(|scope| {
                let theirs = scope.spawn(|| exchange(worker, &board.desk(1).bell, &messages));
                assert!(exchange(parent, board.bell(), &messages) == messages);
                assert!(theirs.join().unwrap() == messages);
            });
        }
    }
}
