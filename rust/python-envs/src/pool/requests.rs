//! The command that each env is working on, and its latest result.

use paceline_core::pending::{EnvStatus, PendingTracker};

use crate::protocol::JobKind;

/// A command that has been sent to an env. A reply with any other job number is stale.
pub struct Request<C> {
    pub job: usize,
    pub kind: JobKind,
    /// What to send again if the worker is replaced.
    pub command: C,
}

/// Adds lockstep batches, results of type `R` and failures of type `E` to the tracker of `send`
/// and `recv`.
pub struct Requests<C, R, E> {
    pub tracker: PendingTracker,
    in_flight: Vec<Option<Request<C>>>,
    /// A result stays after its delivery, in case that is undone.
    results: Vec<Option<R>>,
    /// How many of the requests in flight belong to the batch.
    pub batch_missing: usize,
    /// The first failure of the batch, and the first for `recv`, until each has been raised.
    pub batch_failure: Option<E>,
    pub stream_failure: Option<E>,
}

impl<C, R, E> Requests<C, R, E> {
    pub fn new(tracker: PendingTracker) -> Self {
        let envs = 0..tracker.num_envs();
        Self {
            tracker,
            in_flight: envs.clone().map(|_| None).collect(),
            results: envs.map(|_| None).collect(),
            batch_missing: 0,
            batch_failure: None,
            stream_failure: None,
        }
    }

    pub fn in_flight(&self, env: usize) -> Option<&Request<C>> {
        self.in_flight[env].as_ref()
    }

    /// The result of an env that has completed its latest request.
    pub fn result(&self, env: usize) -> &R {
        self.results[env].as_ref().expect("the env has replied")
    }

    /// Notes a request. It replaces whatever the env was doing, or had to deliver.
    pub fn submit(&mut self, env: usize, request: Request<C>) {
        self.discard(env);
        self.tracker.submit(env);
        self.batch_missing += usize::from(request.kind == JobKind::Batch);
        self.in_flight[env] = Some(request);
    }

    /// Drops an env's request or undelivered result.
    pub fn discard(&mut self, env: usize) {
        self.tracker.discard(env);
        if self.in_flight[env].take().is_some_and(|request| request.kind == JobKind::Batch) {
            self.batch_missing -= 1;
        }
    }

    /// Records an env's reply to `job`, unless it is stale.
    pub fn complete(&mut self, env: usize, job: usize, reply: Result<(EnvStatus, R), E>) {
        let Some(request) = self.in_flight(env).filter(|request| request.job == job) else {
            return;
        };
        let streamed = request.kind == JobKind::Stream;
        self.discard(env);
        match reply {
            Ok((status, result)) => {
                self.results[env] = Some(result);
                if streamed {
                    self.tracker.complete(env, status);
                } else {
                    self.tracker.set_status(env, status);
                }
            }
            Err(error) => {
                self.tracker.fail(env);
                let first =
                    if streamed { &mut self.stream_failure } else { &mut self.batch_failure };
                first.get_or_insert(error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use EnvStatus::{Running, Unstarted};

    use super::*;

    fn sent(kind: JobKind) -> Requests<(), &'static str, &'static str> {
        let mut requests = Requests::new(PendingTracker::new(3, 2).unwrap());
        (0..3).for_each(|env| requests.submit(env, Request { job: 1, kind, command: () }));
        requests
    }

    #[test]
    fn the_results_of_a_batch_never_reach_recv() {
        let mut requests = sent(JobKind::Batch);
        for env in 0..3 {
            assert_eq!(requests.batch_missing, 3 - env);
            requests.complete(env, 1, Ok((Running, "step")));
        }
        assert_eq!((requests.batch_missing, requests.tracker.ready()), (0, 0));
        assert!(requests.tracker.check_all_steppable().is_ok());
    }

    #[test]
    fn a_reply_to_a_replaced_request_is_dropped() {
        let mut requests = sent(JobKind::Stream);
        requests.submit(0, Request { job: 2, kind: JobKind::Batch, command: () });
        requests.complete(0, 1, Err("stale"));
        assert_eq!((requests.batch_missing, requests.stream_failure), (1, None));
        requests.complete(0, 2, Ok((Running, "reset")));
        requests.complete(0, 2, Ok((Running, "repeated")));
        assert_eq!((requests.batch_missing, *requests.result(0)), (0, "reset"));
    }

    #[test]
    fn a_failure_costs_only_its_own_env_and_a_delivery_can_be_undone() {
        let mut requests = sent(JobKind::Stream);
        requests.complete(2, 1, Ok((Running, "first")));
        requests.complete(1, 1, Err("broken"));
        requests.complete(0, 1, Ok((Running, "second")));
        assert_eq!((requests.stream_failure, requests.batch_failure), (Some("broken"), None));
        assert_eq!(requests.tracker.status(1), Unstarted);
        for _ in 0..2 {
            let mark = requests.tracker.deliveries();
            let envs = requests.tracker.deliver().unwrap();
            let results: Vec<_> = envs.iter().map(|&env| *requests.result(env)).collect();
            assert_eq!(results, ["first", "second"]);
            requests.tracker.redeliver(mark);
        }
    }
}
