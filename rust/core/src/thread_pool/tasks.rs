//! The queues of background tasks. Workers form teams, and each team has a queue of its own.

use std::ops::Range;

use crossbeam_queue::ArrayQueue;

/// The most workers that share a queue. With fewer, a few slow tasks would hold up those behind.
const TEAM: usize = if cfg!(loom) { 1 } else { 8 };

/// Background work. It must not unwind.
pub trait Task: Send {
    fn run(self: Box<Self>);
}

pub(super) struct Tasks {
    queues: Box<[ArrayQueue<Box<dyn Task>>]>,
    workers: usize,
}

impl Tasks {
    pub fn new(workers: usize, capacity: usize) -> Self {
        let teams = workers.div_ceil(TEAM);
        let queues = (0..teams).map(|_| ArrayQueue::new(capacity.div_ceil(teams).max(1))).collect();
        Self { queues, workers }
    }

    pub fn team_of(&self, worker: usize) -> usize {
        worker * self.queues.len() / self.workers
    }

    pub fn members(&self, team: usize) -> Range<usize> {
        let first = |team: usize| (team * self.workers).div_ceil(self.queues.len());
        first(team)..first(team + 1)
    }

    /// Every team, beginning with `first`.
    pub fn teams_from(&self, first: usize) -> impl Iterator<Item = usize> {
        let first = first % self.queues.len();
        (first..self.queues.len()).chain(0..first)
    }

    pub fn waiting(&self, team: usize) -> usize {
        self.queues[team].len()
    }

    /// Gives a task to the team whose `turn` it is, or to the next with room.
    pub fn push(&self, turn: usize, task: Box<dyn Task>) {
        let refused =
            self.teams_from(turn).try_fold(task, |task, team| self.queues[team].push(task).err());
        assert!(refused.is_none(), "more tasks than the pool was made for");
    }

    /// The team's oldest task, or else another team's.
    pub fn pop(&self, team: usize) -> Option<Box<dyn Task>> {
        self.teams_from(team).find_map(|team| self.queues[team].pop())
    }
}
