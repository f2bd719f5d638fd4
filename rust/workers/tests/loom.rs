//! The rings and their wake-ups under the weakest memory ordering that a processor may have.
//!
//! Loom fails a model that deadlocks, or that touches a `Cell` from two threads unsynchronised.
#![cfg(loom)]

use loom::cell::Cell;
use loom::sync::Arc;
use loom::thread;
use paceline_workers::{EventCount, Ring, URGENT};

fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(test);
}

#[derive(Default)]
struct Shared {
    ring: Ring,
    for_reader: EventCount,
    for_writer: EventCount,
    /// Stands for memory that a message hands over, such as a row of observations.
    row: Cell<u8>,
}

#[test]
fn the_last_of_several_answers_wakes_the_parent() {
    model(|| {
        let events = Arc::new(EventCount::default());
        for events in [events.clone(), events.clone()] {
            thread::spawn(move || events.notify(1));
        }
        assert!(events.wait(0, 2, None));
    });
}

#[test]
fn a_wake_up_for_one_wait_is_not_lost_in_the_next() {
    model(|| {
        let events = Arc::new(EventCount::default());
        let theirs = events.clone();
        thread::spawn(move || (0..3).for_each(|_| theirs.notify(1)));
        assert!(events.wait(0, 1, None) && events.wait(1, 2, None));
    });
}

#[test]
fn a_message_hands_over_what_was_written_before_it() {
    model(|| {
        let shared = Arc::new(Shared::default());
        let writer = shared.clone();
        thread::spawn(move || {
            writer.row.set(7);
            // SAFETY: only this thread writes.
            unsafe { writer.ring.write(&[1]) };
        });
        let mut received = Vec::new();
        while received.is_empty() {
            thread::yield_now();
            // SAFETY: only this thread reads.
            unsafe { shared.ring.read(&mut received) };
        }
        assert_eq!(shared.row.get(), 7);
    });
}

#[test]
fn room_is_used_again_only_after_the_reader_has_left_it() {
    model(|| {
        let shared = Arc::new(Shared::default());
        // SAFETY: only this thread writes.
        let write = |data: &[u8]| unsafe { shared.ring.write(data) };
        assert_eq!(write(&[1, 2]), 2);
        let reader = shared.clone();
        thread::spawn(move || {
            reader.row.set(7);
            // SAFETY: only this thread reads.
            unsafe { reader.ring.read(&mut Vec::new()) };
        });
        assert!(write(&[3]) == 0 || shared.row.get() == 7);
    });
}

#[test]
fn a_writer_that_finds_the_ring_full_is_woken_once_there_is_room() {
    const MESSAGE: [u8; 3] = [1, 2, 3];
    model(|| {
        let shared = Arc::new(Shared::default());
        let writer = shared.clone();
        thread::spawn(move || {
            let mut rest = &MESSAGE[..];
            while !rest.is_empty() {
                let since = writer.for_writer.count();
                // SAFETY: only this thread writes.
                rest = &rest[unsafe { writer.ring.write(rest) }..];
                writer.for_reader.notify(1);
                assert!(rest.is_empty() || writer.for_writer.wait(since, 1, None));
            }
        });
        let mut received = Vec::new();
        while received != MESSAGE {
            let since = shared.for_reader.count();
            // SAFETY: only this thread reads.
            if unsafe { shared.ring.read(&mut received) } {
                shared.for_writer.notify(URGENT);
            }
            assert!(received == MESSAGE || shared.for_reader.wait(since, 1, None));
        }
    });
}
