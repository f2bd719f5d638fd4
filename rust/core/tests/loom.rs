//! Every interleaving, up to a few preemptions, of the pool's wake-ups, its gate and the leases.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p paceline-core --release --test loom --target-dir target/loom`
//!
//! Loom fails a model that deadlocks, or that touches a `Cell` from two threads unsynchronised.
#![cfg(loom)]

use loom::cell::Cell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use loom::thread;
use paceline_core::Error;
use paceline_core::lease::BufferPool;
use paceline_core::thread_pool::{Returns, Signal, Task, ThreadPool};

/// So costly that each item is a chunk, and each thread gets a share.
const COSTLY: u64 = 1_000_000;

fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(test);
}

fn count(pool: &mut ThreadPool, cells: &mut [Cell<u32>]) {
    let add = |_, cell: &mut Cell<u32>| {
        cell.set(cell.get() + 1);
        Ok(())
    };
    pool.for_each(cells, COSTLY, &mut || false, add).unwrap();
}

#[derive(Default)]
struct Tally {
    count: AtomicUsize,
    signal: Signal,
}

impl Tally {
    fn add(&self) {
        self.count.fetch_add(1, Relaxed);
        self.signal.wake(1);
    }

    fn wait_for(&self, count: usize) {
        assert!(self.signal.wait(None, || self.count.load(Relaxed) >= count));
    }
}

struct Add(Arc<Tally>);

impl Task for Add {
    fn run(self: Box<Self>) {
        self.0.add();
    }
}

#[test]
fn no_wake_up_is_lost() {
    model(5, || {
        let shared = Arc::new((AtomicBool::new(false), Signal::default()));
        let theirs = shared.clone();
        let waker = thread::spawn(move || {
            theirs.0.store(true, Relaxed);
            theirs.1.wake(1);
        });
        assert!(shared.1.wait(None, || shared.0.load(Relaxed)));
        waker.join().unwrap();
    });
}

#[test]
fn each_round_sees_the_last_and_no_guest_outstays_it() {
    model(3, || {
        let mut pool = ThreadPool::new(2, 1, None).unwrap();
        let mut cells = [Cell::new(0), Cell::new(0)];
        for round in 1..=2 {
            count(&mut pool, &mut cells);
            assert!(cells.iter().all(|cell| cell.get() == round));
        }
    });
}

#[test]
fn two_guests_share_a_round() {
    model(1, || {
        let mut cells = [0; 3].map(Cell::new);
        count(&mut ThreadPool::new(3, 1, None).unwrap(), &mut cells);
        assert!(cells.iter().all(|cell| cell.get() == 1));
    });
}

#[test]
fn a_round_gets_its_second_thread_whichever_worker_wakes() {
    model(1, || {
        let mut pool = ThreadPool::new(2, 1, None).unwrap();
        pool.prepare_tasks().unwrap();
        let begun = Tally::default();
        let meet = |_| {
            begun.add();
            begun.wait_for(2);
            Ok(())
        };
        pool.run(2, COSTLY, &mut || false, &meet).unwrap();
    });
}

#[test]
fn a_failure_on_any_thread_ends_the_round() {
    model(3, || {
        let mut pool = ThreadPool::new(2, 1, None).unwrap();
        let fail = |chunk: std::ops::Range<usize>| match chunk.start {
            1 => Err(Error::Failed("broken".into())),
            _ => Ok(()),
        };
        assert!(matches!(pool.run(2, COSTLY, &mut || false, &fail), Err(Error::Failed(_))));
    });
}

#[test]
fn a_task_never_waits_beside_a_sleeping_worker() {
    model(3, || {
        // Loom cannot see the ordering that the task queue gives, so this comes before the worker.
        let done = Arc::new(Tally::default());
        let mut pool = ThreadPool::new(1, 2, None).unwrap();
        pool.prepare_tasks().unwrap();
        for count in 1..=2 {
            pool.spawn([Box::new(Add(done.clone())) as Box<dyn Task>]);
            done.wait_for(count);
        }
    });
}

#[test]
fn a_buffer_has_one_holder_and_may_outlive_its_lender() {
    model(5, || {
        let lender = BufferPool::new(1);
        let lend = || lender.lend(|| Ok::<_, ()>(Box::new(Cell::new(0)))).unwrap();
        let first = lend();
        let holder = thread::spawn(move || {
            first.set(1);
            assert_eq!(first.get(), 1);
        });
        let second = lend();
        second.set(2);
        drop(lender);
        holder.join().unwrap();
        assert_eq!(second.get(), 2);
    });
}

#[test]
fn returns_arrive_in_ticket_order_and_their_taker_is_always_woken() {
    for count in [1, 2] {
        model(3, move || {
            let returns = Arc::new(Returns::new(2));
            let workers = [returns.clone(), returns.clone()].map(|returns| {
                thread::spawn(move || {
                    let ticket = returns.draw_ticket();
                    returns.put(ticket, Box::new(Cell::new(ticket)));
                })
            });
            for ticket in 0..2 {
                assert_eq!(returns.take(ticket, count, None).unwrap().get(), ticket);
            }
            workers.into_iter().for_each(|worker| worker.join().unwrap());
        });
    }
}
