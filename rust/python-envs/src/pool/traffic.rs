//! Jobs on their way to the shards, and answers on their way back.

use std::ops::Range;

use paceline_core::lease::Lease;
use paceline_workers::Port;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::ledger::{Flight, Ledger};
use crate::messages::{Answer, NO_ENV, Order, Standing, Task, read_answer};
use crate::sheets::HOME;
use crate::values::Parcel;

/// The parent's side of one shard.
pub struct Link {
    pub envs: Range<usize>,
    /// `None` for an inline shard, whose jobs wait in `inline`.
    pub port: Option<Port>,
    pub inline: Vec<Vec<u8>>,
    /// Jobs sent and not yet done, wanted or not.
    pub open_jobs: usize,
    /// Whether an env has answered since the worker was started.
    pub productive: bool,
    /// The request whose reply is awaited, and the reply once it is here.
    pub asked: Option<usize>,
    pub reply: Option<PyResult<Py<PyAny>>>,
    /// Requests whose replies are not wanted, though their failures are.
    pub notices: Vec<usize>,
}

impl Link {
    pub fn new(envs: Range<usize>, port: Option<Port>) -> Self {
        let (inline, notices) = (Vec::new(), Vec::new());
        Self {
            envs,
            port,
            inline,
            open_jobs: 0,
            productive: false,
            asked: None,
            reply: None,
            notices,
        }
    }

    fn send(&mut self, message: Vec<u8>) {
        self.open_jobs += 1;
        match &mut self.port {
            None => self.inline.push(message),
            Some(port) => {
                port.queue(&message);
                port.flush(1);
            }
        }
    }
}

/// Orders whose results are returned together.
pub struct Batch {
    pub job: usize,
    pub envs: Vec<usize>,
    pub sheet: Option<Lease<usize>>,
    /// The envs that are in an unknown state if the batch is given up.
    pub moved: Vec<usize>,
    pub is_restore: bool,
}

/// One env's part of a job.
pub struct Item {
    pub env: usize,
    pub order: Order,
    pub argument: Option<Py<PyAny>>,
}

/// A job's messages, each with its worker, ready to go.
pub struct Draft {
    pub job: usize,
    task: Task,
    items: Vec<Item>,
    messages: Vec<(usize, Vec<u8>)>,
}

pub struct Traffic {
    pub links: Vec<Link>,
    /// The worker of each env.
    owners: Vec<usize>,
    pub ledger: Ledger,
    pub batch: Option<Batch>,
    /// Why a worker could not be set up.
    pub setup_failure: Option<PyErr>,
    /// A Ctrl-C or the like that the caller has not been given yet.
    interrupt: Option<PyErr>,
    codec: Py<PyAny>,
    jobs: usize,
}

impl Traffic {
    pub fn new(links: Vec<Link>, codec: Py<PyAny>) -> Self {
        let each = links.iter().enumerate();
        let owners: Vec<_> = each.flat_map(|(w, link)| link.envs.clone().map(move |_| w)).collect();
        let ledger = Ledger::new(owners.len());
        Self {
            links,
            owners,
            ledger,
            batch: None,
            setup_failure: None,
            interrupt: None,
            codec,
            jobs: 0,
        }
    }

    fn next_job(&mut self) -> usize {
        self.jobs += 1;
        self.jobs
    }

    /// Writes a job's messages, which can fail, without sending any. `action` adds the argument
    /// of an item that has none of its own, given the item's position.
    pub fn draft(
        &mut self,
        py: Python<'_>,
        (task, sheet): (Task, usize),
        items: Vec<Item>,
        mut action: impl FnMut(usize, &mut Parcel) -> PyResult<()>,
    ) -> PyResult<Draft> {
        let job = self.next_job();
        let mut parcels: Vec<Option<Parcel>> = self.links.iter().map(|_| None).collect();
        for (row, item) in items.iter().enumerate() {
            let parcel = parcels[self.owners[item.env]].get_or_insert_with(|| {
                let mut parcel = Parcel::new(0);
                parcel.byte(task as u8).word(job).word(sheet);
                parcel
            });
            parcel.word(item.env).byte(item.order as u8);
            match &item.argument {
                Some(argument) => parcel.value(argument.bind(py))?,
                None => action(row, parcel)?,
            }
        }
        let used = parcels.into_iter().enumerate().filter_map(|(w, parcel)| Some((w, parcel?)));
        let messages = used.map(|(worker, parcel)| Ok((worker, parcel.seal(self.codec.bind(py))?)));
        Ok(Draft { job, task, items, messages: messages.collect::<PyResult<_>>()? })
    }

    pub fn send(&mut self, Draft { job, task, items, messages }: Draft) {
        messages.into_iter().for_each(|(worker, message)| self.links[worker].send(message));
        for Item { env, order, argument } in items {
            self.ledger.depart(env, Flight { job, task, order, argument });
        }
    }

    /// Sends each worker its request, or none if one cannot be packed.
    pub fn request(
        &mut self,
        requests: &[(usize, Bound<'_, PyAny>)],
        wanted: bool,
    ) -> PyResult<()> {
        let job = self.next_job();
        let seal = |(_, request): &(usize, Bound<'_, PyAny>)| {
            let mut parcel = Parcel::new(0);
            parcel.byte(Task::Request as u8).word(job).object(request);
            parcel.seal(self.codec.bind(request.py()))
        };
        let messages = requests.iter().map(seal).collect::<PyResult<Vec<_>>>()?;
        for (&(worker, _), message) in requests.iter().zip(messages) {
            let link = &mut self.links[worker];
            if wanted {
                (link.asked, link.reply) = (Some(job), None);
            } else {
                link.notices.push(job);
            }
            link.send(message);
        }
        Ok(())
    }

    /// Gives a worker's successor the orders that the worker left unanswered.
    pub fn resend(&mut self, py: Python<'_>, worker: usize) -> PyResult<()> {
        let lent = self.batch.as_ref().and_then(|batch| batch.sheet.as_deref().copied());
        for (task, sheet) in [(Task::Stream, HOME), (Task::Batch, lent.unwrap_or(HOME))] {
            let unanswered = self.links[worker].envs.clone().filter_map(|env| {
                let flight = self.ledger.entries[env].flight.as_ref().filter(|f| f.task == task)?;
                let argument =
                    flight.argument.as_ref().map_or_else(|| py.None(), |a| a.clone_ref(py));
                Some(Item { env, order: flight.order, argument: Some(argument) })
            });
            let draft = self.draft(py, (task, sheet), unanswered.collect(), |_, _| Ok(()))?;
            self.send(draft);
        }
        Ok(())
    }

    /// Moves what can be moved without waiting, both ways.
    pub fn pump(&mut self, py: Python<'_>) {
        for worker in 0..self.links.len() {
            if self.links[worker].open_jobs == 0 {
                continue;
            }
            self.links[worker].port.as_mut().map(|port| port.flush(1));
            while let Some(message) = self.links[worker].port.as_mut().and_then(Port::receive) {
                self.receive(py, worker, message);
            }
        }
    }

    pub fn receive(&mut self, py: Python<'_>, worker: usize, message: Vec<u8>) {
        let (parcel, loaded) = Parcel::open(message, self.codec.bind(py));
        if let Err(error) = &loaded {
            self.keep_interrupt(py, error);
        }
        let link = &mut self.links[worker];
        let mut input = parcel.cursor();
        let (answer, job, env) = read_answer(&mut input);
        let content = match answer {
            Answer::Done => {
                link.open_jobs -= 1;
                return link.notices.retain(|&notice| notice != job);
            }
            Answer::Record => {
                link.productive = true;
                return self.ledger.land(env, job, loaded.map(|()| parcel));
            }
            Answer::Reply | Answer::Failure => loaded.and_then(|()| input.value().to_python(py)),
        };
        let error = match content {
            Ok(reply) if answer == Answer::Reply => {
                if link.asked.take_if(|asked| *asked == job).is_some() {
                    link.reply = Some(Ok(reply.unbind()));
                }
                return;
            }
            Ok(exception) => PyErr::from_value(exception),
            Err(error) => error,
        };
        if link.port.is_none() {
            self.keep_interrupt(py, &error);
        }
        let link = &mut self.links[worker];
        if env != NO_ENV {
            self.ledger.land(env, job, Err(error));
        } else if link.asked.take_if(|asked| *asked == job).is_some() {
            link.reply = Some(Err(error));
        } else if link.notices.contains(&job) {
            self.setup_failure.get_or_insert(error);
        } else {
            for env in link.envs.clone() {
                if self.ledger.awaits(env, job) {
                    self.ledger.land(env, job, Err(error.clone_ref(py)));
                }
            }
        }
    }

    /// Notes an error of the caller's own thread, unless it is an `Exception`. A signal handler
    /// may have raised it, so it must come out even if nobody wants the job that it landed in.
    pub fn keep_interrupt(&mut self, py: Python<'_>, error: &PyErr) {
        if !error.is_instance_of::<PyException>(py) {
            self.interrupt.get_or_insert_with(|| error.clone_ref(py));
        }
    }

    /// Raises what `keep_interrupt` kept, so that no later `recv` raises it again.
    pub fn raise_interrupt(&mut self, py: Python<'_>) -> PyResult<()> {
        let Some(interrupt) = self.interrupt.take() else { return Ok(()) };
        self.ledger.stream_failure.take_if(|error| error.value(py).is(interrupt.value(py)));
        Err(interrupt)
    }

    /// Gives up the batch, whose envs then need a reset, and stops awaiting replies.
    pub fn abandon(&mut self) {
        self.ledger.batch_failure = None;
        self.links.iter_mut().for_each(|link| (link.asked, link.reply) = (None, None));
        let Some(batch) = self.batch.take() else { return };
        batch.envs.iter().for_each(|&env| self.ledger.forget(env));
        batch.moved.iter().for_each(|&env| self.ledger.entries[env].standing = Standing::Unstarted);
        let ports = self.links.iter().filter_map(|link| link.port.as_ref());
        ports.for_each(|port| port.desk().cancel(batch.job as u64));
    }
}
