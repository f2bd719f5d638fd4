//! The autoreset state machine: an env's phase, time limit and statistics. Every backend runs
//! this one copy, through a [`Driver`].

use std::time::{Duration, Instant};

use crate::pending::EnvStatus;
use crate::snapshot::{Reader, Writer};
use crate::{Error, Result};

/// Gymnasium's three autoreset modes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Autoreset {
    NextStep,
    SameStep,
    Disabled,
}

impl std::str::FromStr for Autoreset {
    type Err = Error;

    /// Parses the value of a `gymnasium.vector.AutoresetMode`.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "NextStep" => Ok(Self::NextStep),
            "SameStep" => Ok(Self::SameStep),
            "Disabled" => Ok(Self::Disabled),
            _ => Err(Error::Invalid(format!("unknown autoreset mode {name:?}"))),
        }
    }
}

/// The result of one step of an env.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transition {
    pub reward: f64,
    /// What the statistics count: the reward before any clipping.
    pub score: f64,
    pub terminated: bool,
    pub truncated: bool,
    pub scope: Scope,
}

impl Transition {
    #[inline]
    pub fn new(reward: f64, terminated: bool, truncated: bool) -> Self {
        Self { reward, score: reward, terminated, truncated, scope: Scope::Game }
    }
}

/// What a raised `terminated` or `truncated` puts an end to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Game,
    /// The episode, but not the game that the statistics describe: a lost life.
    Episode,
    /// Nothing. The flag is a signal to the learner, and no reset follows.
    Signal,
}

/// Whether a reset began a new game, or a new episode of the old one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    NewGame,
    SameGame,
    /// The old game was to go on, but it ended within the reset, having earned `score` more.
    AfterGameOver {
        score: f64,
    },
}

/// An env, with its action and its outputs at hand, as the state machine sees it.
pub trait Driver {
    type Error;

    fn step(&mut self) -> Result<Transition, Self::Error>;

    /// Sets the present observation and info aside, because a reset is about to replace them.
    fn keep_final(&mut self) -> Result<(), Self::Error>;

    /// Resets the env. It may carry on with the same game only if `game_open`.
    fn reset(&mut self, game_open: bool) -> Result<Start, Self::Error>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Never reset, or left in an unknown state by a failure.
    Unstarted,
    Running,
    /// The episode is over and its reset is still to come.
    Ended,
}

/// What a step or reset reports, besides the observation and the env's own info.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    pub reward: f64,
    pub terminated: bool,
    pub truncated: bool,
    /// The driver was told to keep a final observation.
    pub has_final: bool,
    /// A game ended, and [`Lifecycle::last_game`] describes it.
    pub has_statistics: bool,
}

/// Gymnasium's `info["episode"]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    pub score: f64,
    pub length: u64,
    pub seconds: f64,
}

impl Statistics {
    /// The game's duration as gymnasium reports it, to the microsecond.
    pub fn rounded_seconds(self) -> f64 {
        (self.seconds * 1e6).round() / 1e6
    }
}

#[derive(Clone, Debug)]
pub struct Lifecycle {
    mode: Autoreset,
    phase: Phase,
    game_open: bool,
    max_steps: u64,
    /// The steps of this episode.
    steps: u64,
    /// The score and the steps of this game, which can span several episodes.
    score: f64,
    length: u64,
    report: Report,
    /// Present when statistics are reported.
    timing: Option<Box<Timing>>,
}

#[derive(Clone, Debug)]
struct Timing {
    since: Instant,
    /// Time that the game had run before `since`, in the process that took a snapshot.
    earlier: Duration,
    last_game: Statistics,
}

impl Timing {
    fn seconds(&self) -> f64 {
        self.earlier.saturating_add(self.since.elapsed()).as_secs_f64()
    }

    fn restart(&mut self, earlier: Duration) {
        (self.since, self.earlier) = (Instant::now(), earlier);
    }
}

impl Lifecycle {
    pub fn new(mode: Autoreset, max_steps: Option<u64>, statistics: bool) -> Self {
        let timing = statistics.then(|| {
            let (since, earlier) = (Instant::now(), Duration::ZERO);
            Box::new(Timing { since, earlier, last_game: Statistics::default() })
        });
        Self {
            mode,
            phase: Phase::Unstarted,
            game_open: false,
            max_steps: max_steps.unwrap_or(u64::MAX),
            steps: 0,
            score: 0.0,
            length: 0,
            report: Report::default(),
            timing,
        }
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn mode(&self) -> Autoreset {
        self.mode
    }

    #[inline]
    pub fn status(&self) -> EnvStatus {
        match self.phase {
            Phase::Unstarted => EnvStatus::Unstarted,
            Phase::Ended if self.mode == Autoreset::Disabled => EnvStatus::Finished,
            _ => EnvStatus::Running,
        }
    }

    /// The outcome of the latest step or reset.
    #[inline]
    pub fn report(&self) -> Report {
        self.report
    }

    /// The statistics of the game that the latest step or reset ended, if they are being recorded.
    pub fn last_game(&self) -> Option<Statistics> {
        self.timing.as_ref().filter(|_| self.report.has_statistics).map(|timing| timing.last_game)
    }

    /// Says why env `index` may not be stepped now. Check a whole batch before moving any env.
    #[inline]
    pub fn check_step(&self, index: usize) -> Result<()> {
        match self.status() {
            EnvStatus::Unstarted => Err(Error::ResetNeeded(index)),
            EnvStatus::Finished => Err(Error::Finished(index)),
            EnvStatus::Running => Ok(()),
        }
    }

    /// The steps since the episode began.
    #[inline]
    pub fn episode_steps(&self) -> u64 {
        self.steps
    }

    /// Lets an episode that has ended be stepped on, as gymnasium lets a single env be.
    pub fn reopen(&mut self) {
        if self.phase == Phase::Ended {
            (self.phase, self.game_open) = (Phase::Running, true);
        }
    }

    /// Takes over an episode that began elsewhere, `steps` ago.
    pub fn go_on_from(&mut self, steps: u64) {
        (self.phase, self.game_open) = (Phase::Running, true);
        (self.steps, self.length) = (steps, steps);
    }

    /// Replaces the latest reward with what wrappers outside the env have made of it.
    pub fn set_reward(&mut self, reward: f64) {
        self.report.reward = reward;
    }

    /// Demands a reset before the next step.
    pub fn invalidate(&mut self) {
        (self.phase, self.game_open) = (Phase::Unstarted, false);
    }

    /// A reset that the caller asked for.
    pub fn reset<D: Driver>(&mut self, driver: &mut D) -> Result<(), D::Error> {
        self.report = Report::default();
        self.begin(driver)
    }

    /// One step, with whatever autoreset is due. If the driver fails, a reset is needed.
    #[inline]
    pub fn step<D: Driver>(&mut self, driver: &mut D) -> Result<(), D::Error> {
        if self.phase != Phase::Running {
            return self.reset(driver);
        }
        self.phase = Phase::Unstarted;
        let transition = driver.step()?;
        self.phase = Phase::Running;
        self.conclude(transition, driver)
    }

    /// The rest of a step that a running env has taken.
    #[inline(always)]
    pub(crate) fn conclude<D: Driver>(
        &mut self,
        transition: Transition,
        driver: &mut D,
    ) -> Result<(), D::Error> {
        let Transition { reward, score, terminated, mut truncated, mut scope } = transition;
        self.steps += 1;
        self.length += 1;
        self.score += score;
        if self.length >= self.max_steps {
            (truncated, scope) = (true, Scope::Game);
        }
        self.report = Report { reward, terminated, truncated, ..Report::default() };
        if (terminated || truncated) && scope != Scope::Signal {
            self.end(scope, driver)?;
        }
        Ok(())
    }

    fn end<D: Driver>(&mut self, scope: Scope, driver: &mut D) -> Result<(), D::Error> {
        self.phase = Phase::Ended;
        self.game_open = scope != Scope::Game;
        if scope == Scope::Game {
            self.record_game();
        }
        self.autoreset_if_same_step(driver)
    }

    fn record_game(&mut self) {
        if let Some(timing) = &mut self.timing {
            timing.last_game =
                Statistics { score: self.score, length: self.length, seconds: timing.seconds() };
            self.report.has_statistics = true;
        }
    }

    #[inline]
    fn autoreset_if_same_step<D: Driver>(&mut self, driver: &mut D) -> Result<(), D::Error> {
        if self.mode == Autoreset::SameStep && self.phase == Phase::Ended {
            driver.keep_final().inspect_err(|_| self.invalidate())?;
            self.report.has_final = true;
            self.begin(driver)?;
        }
        Ok(())
    }

    /// Completes a restore, once the env has been loaded. A snapshot from another autoreset mode
    /// may still owe the reset that a same-step pool does within the step.
    pub fn finish_restore<D: Driver>(&mut self, driver: &mut D) -> Result<(), D::Error> {
        self.autoreset_if_same_step(driver)
    }

    fn begin<D: Driver>(&mut self, driver: &mut D) -> Result<(), D::Error> {
        let game_open = self.game_open && self.phase != Phase::Unstarted;
        self.invalidate();
        let start = driver.reset(game_open)?;
        if let Start::AfterGameOver { score } = start {
            self.score += score;
            self.record_game();
        }
        if start != Start::SameGame {
            (self.score, self.length) = (0.0, 0);
            if let Some(timing) = &mut self.timing {
                timing.restart(Duration::ZERO);
            }
        }
        (self.phase, self.game_open, self.steps) = (Phase::Running, true, 0);
        Ok(())
    }

    /// Writes the state of a started env. The mode and the limit are options, and are left out.
    pub fn save(&self, out: &mut Writer) {
        let Report { reward, terminated, truncated, has_final, .. } = self.report;
        let last_game = self.last_game();
        out.put(self.phase == Phase::Ended).put(self.game_open);
        out.put(self.steps).put(self.score).put(self.length);
        out.put(self.timing.as_ref().map_or(0.0, |timing| timing.seconds()));
        out.put(reward).put(terminated).put(truncated).put(has_final).put(last_game.is_some());
        let Statistics { score, length, seconds } = last_game.unwrap_or_default();
        out.put(score).put(length).put(seconds);
    }

    pub fn load(&mut self, input: &mut Reader<'_>) -> Result<()> {
        const COUNTS: std::ops::RangeTo<u64> = ..1 << 62;
        self.phase = if input.get()? { Phase::Ended } else { Phase::Running };
        self.game_open = input.get()?;
        self.steps = input.within("step count", COUNTS)?;
        self.score = input.get()?;
        self.length = input.within("game length", COUNTS)?;
        let earlier = Duration::try_from_secs_f64(input.get()?).unwrap_or_default();
        self.report = Report {
            reward: input.get()?,
            terminated: input.get()?,
            truncated: input.get()?,
            has_final: input.get()?,
            has_statistics: input.get()?,
        };
        let last_game =
            Statistics { score: input.get()?, length: input.get()?, seconds: input.get()? };
        if let Some(timing) = &mut self.timing {
            timing.restart(earlier);
            timing.last_game = last_game;
        }
        Ok(())
    }
}
