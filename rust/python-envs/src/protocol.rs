//! The messages between the parent and a shard.
//!
//! ```text
//! job:    JobKind | job number | Batch or Stream: output batch, (env | Command | argument)*
//!                              | Call: the request
//! reply:  ReplyKind | job number | env | an EnvResult, a value, an exception or nothing
//! ```

use paceline_core::pending::EnvStatus;

use crate::message::{Cursor, Message};

macro_rules! tags {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            pub fn read(input: &mut Cursor<'_>) -> Self {
                [$(Self::$variant,)*][usize::from(input.byte())]
            }
        }
    };
}

tags!(JobKind {
    /// Commands whose results are wanted together. The first failure ends the job.
    Batch,
    /// Commands for `recv`. Each result is sent as soon as its env is done.
    Stream,
    /// A call of the worker's Python object.
    Call,
});

tags!(Command {
    /// Its argument is the action.
    Step,
    /// Its argument is the seed and the options.
    Reset,
    /// Its argument is a snapshot, or a header and the env's views.
    Restore,
    /// Write the present observation again, for a masked reset that leaves this env alone.
    Observe,
});

tags!(ReplyKind {
    EnvResult,
    /// What a call returned.
    Value,
    Failure,
    /// The job's last reply.
    Done,
});

/// Stands for the env in a reply that is about the whole job.
pub const NO_ENV: usize = usize::MAX;

const STATUSES: [EnvStatus; 3] = [EnvStatus::Unstarted, EnvStatus::Running, EnvStatus::Finished];

/// Begins a reply, with room for about `bytes`.
pub fn begin_reply(kind: ReplyKind, job: usize, env: usize, bytes: usize) -> Message {
    let mut message = Message::new(bytes);
    message.byte(kind as u8).word(job).word(env);
    message
}

/// The kind, job number and env of a reply.
pub fn read_reply(input: &mut Cursor<'_>) -> (ReplyKind, usize, usize) {
    (ReplyKind::read(input), input.word(), input.word())
}

/// The fixed-size part of an [`EnvResult`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub status: EnvStatus,
    pub reward: f64,
    pub terminated: bool,
    pub truncated: bool,
    /// It comes from a snapshot that was taken before `recv` had delivered it.
    pub undelivered: bool,
}

impl Outcome {
    pub fn write(self, out: &mut Message) {
        let status = STATUSES.iter().position(|&status| status == self.status);
        out.byte(status.expect("every status is listed") as u8).raw(&self.reward.to_ne_bytes());
        out.raw(&[self.terminated, self.truncated, self.undelivered].map(u8::from));
    }
}

/// The result of one command, apart from the arrays of its observation.
pub struct EnvResult<'a> {
    pub outcome: Outcome,
    /// The parts of the observation that are not arrays.
    pub opaque: Cursor<'a>,
    /// The info entries `final_obs` and `final_info`.
    pub finals: Cursor<'a>,
    pub info: Cursor<'a>,
    /// The info entry `episode`.
    pub statistics: Cursor<'a>,
}

impl<'a> EnvResult<'a> {
    pub fn read(message: &'a Message) -> Self {
        let mut input = message.cursor();
        read_reply(&mut input);
        let status = STATUSES[usize::from(input.byte())];
        let reward = f64::from_ne_bytes(input.array());
        let [terminated, truncated, undelivered] = input.array().map(|flag| flag != 0);
        let outcome = Outcome { status, reward, terminated, truncated, undelivered };
        let [opaque, finals, info, statistics] = std::array::from_fn(|_| input.section());
        Self { outcome, opaque, finals, info, statistics }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::message::Value;
    use crate::numbers::Kind;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_result_reads_back_as_it_was_written(
            (job, env, status) in (any::<usize>(), any::<usize>(), 0..3usize),
            reward in -1e9..1e9,
            [terminated, truncated, undelivered] in any::<[bool; 3]>(),
            entries in prop::collection::vec(
                (any::<[char; 3]>(), prop::collection::vec(0..4usize, 0..4)), 0..6,
            ),
        ) {
            let entries: Vec<(String, Vec<usize>, Vec<u8>)> = entries
                .into_iter()
                .map(|(key, shape)| {
                    let bytes = (0..8 * shape.iter().product::<usize>()).map(|i| i as u8).collect();
                    (String::from_iter(key), shape, bytes)
                })
                .collect();
            let status = STATUSES[status];
            let outcome = Outcome { status, reward, terminated, truncated, undelivered };
            let mut message = begin_reply(ReplyKind::EnvResult, job, env, 0);
            outcome.write(&mut message);
            for count in [0, 0, entries.len(), 0] {
                let write = |out: &mut Message| {
                    for (key, shape, bytes) in &entries[..count] {
                        out.text(key).numbers(Kind::F64, Some(shape), bytes);
                    }
                    Ok(())
                };
                assert!(message.section(write).is_ok());
            }

            assert_eq!(read_reply(&mut message.cursor()), (ReplyKind::EnvResult, job, env));
            let result = EnvResult::read(&message);
            assert_eq!(result.outcome, outcome);
            assert!([result.opaque, result.finals, result.statistics].iter().all(Cursor::is_empty));
            let read = result.info.pairs().map(|pair| {
                let (Value::Text(key), Value::Numbers(array)) = pair else { panic!("wrong types") };
                (String::from_utf8_lossy(key).into(), array.dims().collect(), array.bytes.to_vec())
            });
            assert_eq!(read.collect::<Vec<_>>(), entries);
        }
    }
}
