//! What the parent and a shard say to each other.
//!
//! ```text
//! job:    Task | number | Envs: sheet, (env | Order | argument)*  or  Request: value
//! answer: Answer | number | env | Record: Outcome, opaque leaves, endings, info  or  a value
//! ```

use paceline_core::Error;

use super::values::{Cursor, Parcel};

macro_rules! tags {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            pub fn read(input: &mut Cursor<'_>) -> Self {
                [$(Self::$variant,)*][usize::from(input.byte())]
            }
        }
    };
}

tags!(Task {
    /// Envs whose results are wanted together. The first failure ends the job.
    Batch,
    /// Envs that each answer as soon as they are done.
    Stream,
    /// A call of the Python side of the worker.
    Request,
});

tags!(Order {
    /// Its argument is the action.
    Step,
    /// Its argument is the seed and the options.
    Reset,
    /// Its argument is a snapshot.
    Restore,
    /// Write the present observation again, for a masked reset that leaves this env alone.
    Show,
});

tags!(Answer {
    Record,
    Reply,
    Failure,
    /// The job's last answer.
    Done,
});

tags!(
    /// The parent's copy of what an env's lifecycle would say to a step.
    Standing {
        Unstarted,
        Steppable,
        Finished,
    }
);

impl Standing {
    pub fn of(verdict: paceline_core::Result<()>) -> Self {
        match verdict {
            Ok(()) => Self::Steppable,
            Err(Error::Finished(_)) => Self::Finished,
            Err(_) => Self::Unstarted,
        }
    }
}

/// Stands for the env in an answer that is about the whole job.
pub const NO_ENV: usize = usize::MAX;

/// Begins an answer, with room for about `bytes`.
pub fn answer(kind: Answer, job: usize, env: usize, bytes: usize) -> Parcel {
    let mut parcel = Parcel::new(bytes);
    parcel.byte(kind as u8).word(job).word(env);
    parcel
}

pub fn read_answer(input: &mut Cursor<'_>) -> (Answer, usize, usize) {
    (Answer::read(input), input.word(), input.word())
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub standing: Standing,
    pub reward: f64,
    pub terminated: bool,
    pub truncated: bool,
    /// It comes from a snapshot that was taken before `recv` had delivered it.
    pub undelivered: bool,
}

impl Outcome {
    pub fn write(self, out: &mut Parcel) {
        out.byte(self.standing as u8).raw(&self.reward.to_ne_bytes());
        out.raw(&[self.terminated, self.truncated, self.undelivered].map(u8::from));
    }
}

/// The result of one order, apart from the numbers of its observation.
pub struct Record<'a> {
    pub outcome: Outcome,
    /// The parts of the observation that are not arrays.
    pub opaque: Cursor<'a>,
    /// The entries `final_obs` and `final_info`.
    pub finals: Cursor<'a>,
    pub info: Cursor<'a>,
    /// The entry `episode`.
    pub statistics: Cursor<'a>,
}

impl<'a> Record<'a> {
    pub fn read(parcel: &'a Parcel) -> Self {
        let mut input = parcel.cursor();
        read_answer(&mut input);
        let (standing, reward) = (Standing::read(&mut input), f64::from_ne_bytes(input.array()));
        let [terminated, truncated, undelivered] = input.array().map(|flag| flag != 0);
        let outcome = Outcome { standing, reward, terminated, truncated, undelivered };
        let [opaque, finals, info, statistics] = std::array::from_fn(|_| input.section());
        Self { outcome, opaque, finals, info, statistics }
    }
}
