//! Sends jobs to the shards, and routes their replies.

use std::ops::Range;

use paceline_core::pending::PendingTracker;
use paceline_workers::{Channel, current_core};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use super::requests::{Request, Requests};
use super::results::BatchLease;
use crate::message::Message;
use crate::outputs::SCRATCH;
use crate::protocol::{Command, EnvResult, JobKind, NO_ENV, ReplyKind, read_reply};

/// The parent's side of one shard.
#[derive(Default)]
pub struct Connection {
    pub envs: Range<usize>,
    /// `None` for the shard in the caller's own thread, whose jobs wait in `inline_jobs`.
    pub channel: Option<Channel>,
    pub inline_jobs: Vec<Vec<u8>>,
    /// Jobs sent and not yet done, wanted or not.
    pub open_jobs: usize,
    /// Whether an env has given a result since the worker was started.
    pub gave_result: bool,
    /// The job number of the call whose value is awaited, and the value once it is here.
    pub awaited_call: Option<usize>,
    pub call_result: Option<PyResult<Py<PyAny>>>,
    /// Calls whose values are not wanted, though their failures are.
    pub background_calls: Vec<usize>,
}

impl Connection {
    fn send(&mut self, message: Vec<u8>) {
        self.open_jobs += 1;
        match &mut self.channel {
            None => self.inline_jobs.push(message),
            Some(channel) => {
                channel.queue(&message);
                channel.flush(1);
            }
        }
    }
}

/// Commands whose results are returned together.
pub struct Batch {
    pub job: usize,
    pub envs: Vec<usize>,
    /// Where the envs write their observations, if not in the scratch batch.
    pub output: Option<BatchLease>,
    /// The envs that are in an unknown state if the batch is given up.
    pub moved: Vec<usize>,
    pub is_restore: bool,
}

/// One env's part of a job.
pub struct EnvCommand {
    pub env: usize,
    pub command: Command,
    /// `None` for an action, which a replacement worker would have no use for.
    pub argument: Option<Py<PyAny>>,
}

/// A job's messages, each with its worker, ready to be sent.
pub struct EncodedJob {
    pub job: usize,
    kind: JobKind,
    commands: Vec<EnvCommand>,
    messages: Vec<(usize, Vec<u8>)>,
}

pub struct Dispatcher {
    pub connections: Vec<Connection>,
    /// The worker of each env.
    owners: Vec<usize>,
    pub requests: Requests<EnvCommand, Message, PyErr>,
    pub batch: Option<Batch>,
    /// The first failure of a background call, until it has been raised.
    pub background_failure: Option<PyErr>,
    /// A Ctrl-C or the like that the caller has not been given yet.
    interrupt: Option<PyErr>,
    codec: Py<PyAny>,
    jobs: usize,
}

impl Dispatcher {
    pub fn new(connections: Vec<Connection>, tracker: PendingTracker, codec: Py<PyAny>) -> Self {
        let each = connections.iter().enumerate();
        let owners = each.flat_map(|(worker, c)| c.envs.clone().map(move |_| worker)).collect();
        Self {
            connections,
            owners,
            requests: Requests::new(tracker),
            batch: None,
            background_failure: None,
            interrupt: None,
            codec,
            jobs: 0,
        }
    }

    fn next_job(&mut self) -> usize {
        self.jobs += 1;
        self.jobs
    }

    /// Writes a job's messages, which can fail, without sending any. `write_action` adds the
    /// argument of a command that has none of its own, given the command's position.
    pub fn encode(
        &mut self,
        py: Python<'_>,
        (kind, output): (JobKind, usize),
        commands: Vec<EnvCommand>,
        mut write_action: impl FnMut(usize, &mut Message) -> PyResult<()>,
    ) -> PyResult<EncodedJob> {
        let job = self.next_job();
        let mut messages: Vec<Option<Message>> = self.connections.iter().map(|_| None).collect();
        for (row, EnvCommand { env, command, argument }) in commands.iter().enumerate() {
            let message = messages[self.owners[*env]].get_or_insert_with(|| {
                let mut message = Message::new(1000);
                message.byte(kind as u8).word(job).word(output);
                message
            });
            message.word(*env).byte(*command as u8);
            match argument {
                Some(argument) => message.value(argument.bind(py))?,
                None => write_action(row, message)?,
            }
        }
        let used = messages.into_iter().enumerate().filter_map(|(w, message)| Some((w, message?)));
        let encoded =
            used.map(|(worker, message)| Ok((worker, message.encode(self.codec.bind(py))?)));
        Ok(EncodedJob { job, kind, commands, messages: encoded.collect::<PyResult<_>>()? })
    }

    pub fn send(&mut self, EncodedJob { job, kind, commands, mut messages }: EncodedJob) {
        // A worker that wakes on this core may take it over, and so delay the jobs after its own.
        let here = current_core();
        let waits_here = |(worker, _): &(usize, Vec<u8>)| {
            let channel = self.connections[*worker].channel.as_ref();
            channel.is_some_and(|channel| channel.control().home_core() == here)
        };
        if let Some(position) = messages.iter().position(waits_here) {
            messages[position..].rotate_left(1);
        }
        messages.into_iter().for_each(|(worker, message)| self.connections[worker].send(message));
        for command in commands {
            self.requests.submit(command.env, Request { job, kind, command });
        }
    }

    /// Sends each worker its call, or none if one cannot be encoded.
    pub fn call(&mut self, calls: &[(usize, Bound<'_, PyAny>)], awaited: bool) -> PyResult<()> {
        let job = self.next_job();
        let encode = |(_, request): &(usize, Bound<'_, PyAny>)| {
            let mut message = Message::new(0);
            message.byte(JobKind::Call as u8).word(job).object(request);
            message.encode(self.codec.bind(request.py()))
        };
        let messages = calls.iter().map(encode).collect::<PyResult<Vec<_>>>()?;
        for (&(worker, _), message) in calls.iter().zip(messages) {
            let connection = &mut self.connections[worker];
            if awaited {
                (connection.awaited_call, connection.call_result) = (Some(job), None);
            } else {
                connection.background_calls.push(job);
            }
            connection.send(message);
        }
        Ok(())
    }

    /// Gives a replacement worker the commands that the dead one did not finish.
    pub fn resend(&mut self, py: Python<'_>, worker: usize) -> PyResult<()> {
        let leased = self.batch.as_ref().and_then(|batch| batch.output.as_deref().copied());
        let jobs = [(JobKind::Stream, SCRATCH), (JobKind::Batch, leased.unwrap_or(SCRATCH))];
        for (kind, output) in jobs {
            let unfinished = self.connections[worker].envs.clone().filter_map(|env| {
                let sent = &self.requests.in_flight(env).filter(|r| r.kind == kind)?.command;
                let argument =
                    sent.argument.as_ref().map_or_else(|| py.None(), |a| a.clone_ref(py));
                Some(EnvCommand { env, command: sent.command, argument: Some(argument) })
            });
            let job = self.encode(py, (kind, output), unfinished.collect(), |_, _| Ok(()))?;
            self.send(job);
        }
        Ok(())
    }

    /// Sends and receives all that it can without waiting.
    pub fn poll(&mut self, py: Python<'_>) {
        for worker in 0..self.connections.len() {
            if self.connections[worker].open_jobs == 0 {
                continue;
            }
            self.connections[worker].channel.as_mut().map(|channel| channel.flush(1));
            while let Some(bytes) =
                self.connections[worker].channel.as_mut().and_then(Channel::receive)
            {
                self.receive(py, worker, bytes);
            }
        }
    }

    pub fn receive(&mut self, py: Python<'_>, worker: usize, bytes: Vec<u8>) {
        let mut message = Message::from_bytes(bytes);
        let mut loaded = message.load_objects(self.codec.bind(py));
        if let Err(first) = loaded {
            // Unpickling runs Python code, in which a signal handler can raise. If it then works,
            // that is what happened, and the reply is sound.
            loaded = message.load_objects(self.codec.bind(py));
            match &loaded {
                Ok(()) => _ = self.interrupt.get_or_insert(first),
                Err(second) => [&first, second].iter().for_each(|e| self.keep_interrupt(py, e)),
            }
        }
        let connection = &mut self.connections[worker];
        let mut input = message.cursor();
        let (kind, job, env) = read_reply(&mut input);
        let content = match kind {
            ReplyKind::Done => {
                connection.open_jobs -= 1;
                return connection.background_calls.retain(|&call| call != job);
            }
            ReplyKind::EnvResult => {
                connection.gave_result = true;
                let status = EnvResult::read(&message).outcome.status;
                return self.requests.complete(env, job, loaded.map(|()| (status, message)));
            }
            _ => loaded.and_then(|()| input.value().to_python(py)),
        };
        match content {
            Ok(value) if kind == ReplyKind::Value => {
                if connection.awaited_call.take_if(|call| *call == job).is_some() {
                    connection.call_result = Some(Ok(value.unbind()));
                }
            }
            Ok(exception) => self.fail(py, worker, (job, env), PyErr::from_value(exception)),
            Err(error) => self.fail(py, worker, (job, env), error),
        }
    }

    /// Keeps the failure of an env, or of a whole job, for whoever waits for that job.
    fn fail(&mut self, py: Python<'_>, worker: usize, (job, env): (usize, usize), error: PyErr) {
        if self.connections[worker].channel.is_none() {
            self.keep_interrupt(py, &error);
        }
        let connection = &mut self.connections[worker];
        if env != NO_ENV {
            self.requests.complete(env, job, Err(error));
        } else if connection.awaited_call.take_if(|call| *call == job).is_some() {
            connection.call_result = Some(Err(error));
        } else if connection.background_calls.contains(&job) {
            self.background_failure.get_or_insert(error);
        } else {
            for env in connection.envs.clone() {
                self.requests.complete(env, job, Err(error.clone_ref(py)));
            }
        }
    }

    /// Notes an error of the caller's own thread, unless it is an `Exception`. A signal handler
    /// may have raised it, so it must come out even if nobody wants the job that it interrupted.
    pub fn keep_interrupt(&mut self, py: Python<'_>, error: &PyErr) {
        if !error.is_instance_of::<PyException>(py) {
            self.interrupt.get_or_insert_with(|| error.clone_ref(py));
        }
    }

    /// Raises the interrupt that was kept, so that no later `recv` raises it again.
    pub fn raise_interrupt(&mut self, py: Python<'_>) -> PyResult<()> {
        let Some(interrupt) = self.interrupt.take() else { return Ok(()) };
        self.requests.stream_failure.take_if(|error| error.value(py).is(interrupt.value(py)));
        Err(interrupt)
    }

    /// Gives up the batch, if there is one. Its envs then need a reset.
    pub fn abandon_batch(&mut self) {
        self.requests.batch_failure = None;
        let Some(batch) = self.batch.take() else { return };
        batch.envs.iter().for_each(|&env| self.requests.discard(env));
        batch.moved.iter().for_each(|&env| self.requests.tracker.fail(env));
        let channels = self.connections.iter().filter_map(|c| c.channel.as_ref());
        channels.for_each(|channel| channel.control().cancel(batch.job as u64));
    }
}
