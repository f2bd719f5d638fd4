//! Every interleaving, up to a few preemptions, of the pool's wake-ups, its gate and the leases.
//! `make test` runs them, and `make sweep` does so with more preemptions.
//!
//! Loom fails a model that deadlocks, or that touches a `Cell` from two threads unsynchronised.
#![cfg(loom)]

use loom::cell::Cell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;
use paceline_core::Error;
use paceline_core::lease::BufferPool;
use paceline_core::thread_pool::{Returns, Signal, Task, ThreadPool};

/// So costly that each item is a chunk, and each thread gets a share.
const COSTLY: u64 = 1_000_000;

/// `LOOM_MAX_PREEMPTIONS` overrides the bound. One more takes about twenty times as long.
fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = builder.preemption_bound.or(Some(preemptions));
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
        self.signal.wake();
    }

    /// Only one thread may call this.
    fn wait_for(&self, count: usize) {
        let reached = || self.count.load(Relaxed) >= count;
        while !reached() {
            self.signal.sleep(None, reached);
        }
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
        let ours = Arc::new(Tally::default());
        let theirs = ours.clone();
        let waker = thread::spawn(move || (0..2).for_each(|_| theirs.add()));
        ours.wait_for(1);
        ours.wait_for(2);
        waker.join().unwrap();
    });
}

#[test]
fn each_round_sees_the_last_and_no_guest_outstays_it() {
    model(1, || {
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
    model(0, || {
        let mut cells = [0; 3].map(Cell::new);
        run_until(&mut ThreadPool::new(3, 1, None).unwrap(), &mut cells, 2);
        assert!(cells.iter().all(|cell| cell.get() == 1));
    });
}

/// Adds one to each cell. The caller is held up until a worker has done `last`.
fn run_until(pool: &mut ThreadPool, cells: &mut [Cell<u32>], last: usize) {
    let (caller, done) = (thread::current().id(), Tally::default());
    let work = |index, cell: &mut Cell<u32>| {
        cell.set(cell.get() + 1);
        if index == last {
            done.add();
        } else if thread::current().id() == caller {
            done.wait_for(1);
        }
        Ok(())
    };
    pool.for_each(cells, COSTLY, &mut || false, work).unwrap();
}

#[test]
fn a_round_gets_its_second_thread_beside_the_spare_worker() {
    model(1, || {
        let mut pool = ThreadPool::new(2, 1, None).unwrap();
        pool.prepare_tasks().unwrap();
        run_until(&mut pool, &mut [0; 2].map(Cell::new), 1);
    });
}

#[test]
fn a_round_ends_when_workers_bring_in_other_workers() {
    model(0, || {
        let mut pool = ThreadPool::new(4, 1, None).unwrap();
        let mut cells = [0; 4].map(Cell::new);
        run_until(&mut pool, &mut cells, 3);
        assert!(cells.iter().all(|cell| cell.get() == 1));
    });
}

#[test]
fn a_failure_on_any_thread_ends_the_round() {
    model(1, || {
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
fn a_task_of_each_team_gets_a_worker_while_the_other_task_lasts() {
    struct Wait(Arc<Tally>, Arc<Tally>);
    impl Task for Wait {
        fn run(self: Box<Self>) {
            self.0.wait_for(1);
            self.1.add();
        }
    }
    model(1, || {
        let [first, second] = [(); 2].map(|()| Arc::new(Tally::default()));
        let mut pool = ThreadPool::new(2, 2, None).unwrap();
        pool.prepare_tasks().unwrap();
        let wait = Box::new(Wait(first.clone(), second.clone()));
        pool.spawn([wait as Box<dyn Task>, Box::new(Add(first))]);
        second.wait_for(1);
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
    for awaited in [1, 3] {
        model(2, move || {
            let returns = Arc::new(Returns::new(3));
            let workers = [1, 2].map(|count| {
                let returns = returns.clone();
                thread::spawn(move || {
                    let tickets = returns.draw_tickets(count);
                    returns.put(tickets.clone(), (tickets.start, Box::new(Cell::new(tickets.end))));
                })
            });
            let mut next = 0;
            while next < 3 {
                assert!(returns.wait(next..awaited.max(next + 1), None));
                let (start, end) = returns.take(next).unwrap();
                assert_eq!(start, next);
                next = end.get();
            }
            workers.into_iter().for_each(|worker| worker.join().unwrap());
        });
    }
}

#[test]
fn a_ticket_shows_the_batches_that_earlier_holders_knew_of() {
    model(3, || {
        let shared = Arc::new((Returns::<()>::new(2), AtomicUsize::new(0)));
        let theirs = shared.clone();
        let other = thread::spawn(move || {
            theirs.1.store(1, Relaxed);
            theirs.0.draw_tickets(1);
        });
        let ticket = shared.0.draw_tickets(1).start;
        assert!(shared.1.load(Relaxed) >= ticket);
        other.join().unwrap();
    });
}
