//! The parent's account of each env: what it was told, and what it has answered.

use std::collections::VecDeque;

use paceline_core::{Error, Result};
use pyo3::prelude::*;

use super::messages::{Order, Record, Standing, Task};
use super::values::Parcel;

/// An order that has not been answered. An answer to any other job is stale.
pub struct Flight {
    pub job: usize,
    pub task: Task,
    pub order: Order,
    /// Kept so that a worker's successor can be told again. A step's action is not needed for that.
    pub argument: Option<Py<PyAny>>,
}

pub struct Entry {
    pub standing: Standing,
    pub flight: Option<Flight>,
    pub record: Option<Parcel>,
}

pub struct Ledger {
    pub entries: Vec<Entry>,
    /// Unanswered orders of the batch, and of streams.
    pub batch_missing: usize,
    pub streaming: usize,
    /// Streamed envs that have a result to deliver, oldest first.
    pub ready: VecDeque<usize>,
    /// The first failure of the batch, and the first of a stream, until each is reported.
    pub batch_failure: Option<PyErr>,
    pub stream_failure: Option<PyErr>,
}

impl Ledger {
    pub fn new(envs: usize) -> Self {
        let entry = |_| Entry { standing: Standing::Unstarted, flight: None, record: None };
        Self {
            entries: (0..envs).map(entry).collect(),
            batch_missing: 0,
            streaming: 0,
            ready: VecDeque::new(),
            batch_failure: None,
            stream_failure: None,
        }
    }

    pub fn check_idle(&self, env: usize) -> Result<()> {
        let Entry { flight, record, .. } = &self.entries[env];
        if flight.is_some() || record.is_some() { Err(Error::Pending(env)) } else { Ok(()) }
    }

    pub fn check_started(&self, env: usize) -> Result<()> {
        match self.entries[env].standing {
            Standing::Unstarted => Err(Error::ResetNeeded(env)),
            _ => Ok(()),
        }
    }

    pub fn check_steppable(&self, env: usize) -> Result<()> {
        self.check_idle(env)?;
        self.check_started(env)?;
        match self.entries[env].standing {
            Standing::Finished => Err(Error::Finished(env)),
            _ => Ok(()),
        }
    }

    fn count(&mut self, task: Task) -> &mut usize {
        if task == Task::Batch { &mut self.batch_missing } else { &mut self.streaming }
    }

    /// Notes an order. It replaces whatever the env was doing, or had to deliver.
    pub fn depart(&mut self, env: usize, flight: Flight) {
        self.forget(env);
        *self.count(flight.task) += 1;
        self.entries[env].flight = Some(flight);
    }

    /// Drops an env's unanswered order or undelivered result.
    pub fn forget(&mut self, env: usize) {
        if let Some(flight) = self.entries[env].flight.take() {
            *self.count(flight.task) -= 1;
        }
        if self.entries[env].record.take().is_some() {
            self.ready.retain(|&other| other != env);
        }
    }

    pub fn awaits(&self, env: usize, job: usize) -> bool {
        self.entries[env].flight.as_ref().is_some_and(|flight| flight.job == job)
    }

    /// Enters an env's answer to `job`, unless it is stale.
    pub fn land(&mut self, env: usize, job: usize, answer: PyResult<Parcel>) {
        let Some(flight) = self.entries[env].flight.take_if(|flight| flight.job == job) else {
            return;
        };
        *self.count(flight.task) -= 1;
        let (entry, streamed) = (&mut self.entries[env], flight.task == Task::Stream);
        match answer {
            Ok(record) => {
                entry.standing = Record::read(&record).outcome.standing;
                entry.record = Some(record);
                self.ready.extend(streamed.then_some(env));
            }
            Err(error) => {
                entry.standing = Standing::Unstarted;
                let first =
                    if streamed { &mut self.stream_failure } else { &mut self.batch_failure };
                first.get_or_insert(error);
            }
        }
    }

    /// How many envs the next `recv` delivers.
    pub fn wanted(&self, batch_size: usize) -> Result<usize> {
        let sent = self.streaming + self.ready.len();
        let wanted = if batch_size == self.entries.len() && sent > 0 { sent } else { batch_size };
        if sent < wanted { Err(Error::NothingSent { wanted, sent }) } else { Ok(wanted) }
    }

    /// Removes the envs that have been ready longest, so that none starves.
    pub fn deliver(&mut self, batch_size: usize) -> Result<Vec<usize>> {
        let mut envs: Vec<usize> = self.ready.drain(..self.wanted(batch_size)?).collect();
        // Smaller batches stay in order of arrival, or low ids would get more turns.
        if batch_size == self.entries.len() {
            envs.sort_unstable();
        }
        Ok(envs)
    }

    pub fn take_records(&mut self, envs: &[usize]) -> Vec<Parcel> {
        let take = |&env: &usize| self.entries[env].record.take().expect("the env has answered");
        envs.iter().map(take).collect()
    }
}
