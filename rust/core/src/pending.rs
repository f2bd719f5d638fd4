//! The bookkeeping of `send` and `recv`, which every backend shares: which envs may move, which
//! are in flight, and which results are delivered next. Each operation costs O(1) per env named.

use crate::{Error, Result};

/// Whether an env can take a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EnvStatus {
    /// Never reset, or left in an unknown state by a failure.
    Unstarted,
    Running,
    /// Its episode is over and autoreset is disabled.
    Finished,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Idle,
    /// Sent an action or a reset, and not done yet.
    InFlight,
    /// Done, and waiting for `recv`.
    Ready,
}

/// An env is pending from [`Self::submit`] until [`Self::deliver`] returns it.
pub struct PendingTracker {
    batch_size: usize,
    statuses: Vec<EnvStatus>,
    not_running: usize,
    stages: Vec<Stage>,
    in_flight: usize,
    ready: Queue,
    /// All false between calls of `check_ids`.
    seen: Vec<bool>,
    deliveries: u64,
    last_delivery: Vec<usize>,
    /// The delivery before the last, until the last has been undone.
    earlier_delivery: Option<Vec<usize>>,
}

impl PendingTracker {
    /// `recv` waits for `batch_size` envs, or, if that is `num_envs`, for all that were sent.
    pub fn new(num_envs: usize, batch_size: usize) -> Result<Self> {
        if !(1..=num_envs).contains(&batch_size) {
            let text = format!("batch_size must be from 1 to num_envs ({num_envs})");
            return Err(Error::Invalid(text));
        }
        Ok(Self {
            batch_size,
            statuses: vec![EnvStatus::Unstarted; num_envs],
            not_running: num_envs,
            stages: vec![Stage::Idle; num_envs],
            in_flight: 0,
            ready: Queue::new(num_envs),
            seen: vec![false; num_envs],
            deliveries: 0,
            last_delivery: Vec::new(),
            earlier_delivery: None,
        })
    }

    pub fn num_envs(&self) -> usize {
        self.stages.len()
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn status(&self, env: usize) -> EnvStatus {
        self.statuses[env]
    }

    #[inline]
    pub fn set_status(&mut self, env: usize, status: EnvStatus) {
        let before = std::mem::replace(&mut self.statuses[env], status);
        self.not_running += usize::from(status != EnvStatus::Running);
        self.not_running -= usize::from(before != EnvStatus::Running);
    }

    #[inline]
    pub fn is_pending(&self, env: usize) -> bool {
        self.stages[env] != Stage::Idle
    }

    pub fn is_in_flight(&self, env: usize) -> bool {
        self.stages[env] == Stage::InFlight
    }

    /// How many envs have been submitted and have neither completed nor failed.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// How many results are waiting to be delivered.
    pub fn ready(&self) -> usize {
        self.ready.len
    }

    /// The envs of those results, in the order in which they will be.
    pub fn ready_envs(&self) -> Vec<usize> {
        self.ready.first(self.ready.len).collect()
    }

    /// Refuses an id that names no env. The other methods panic on one.
    #[inline]
    pub fn check_id(&self, env: usize) -> Result<()> {
        if env < self.num_envs() {
            return Ok(());
        }
        Err(Error::Invalid(format!("env id {env} is outside 0 to {}", self.num_envs() - 1)))
    }

    /// Refuses ids that are out of range or repeated.
    pub fn check_ids(&mut self, envs: &[usize]) -> Result<()> {
        envs.iter().try_for_each(|&env| self.check_id(env))?;
        let repeated = envs.iter().find(|&&env| std::mem::replace(&mut self.seen[env], true));
        envs.iter().for_each(|&env| self.seen[env] = false);
        repeated.map_or(Ok(()), |env| Err(Error::Invalid(format!("env id {env} is given twice"))))
    }

    #[inline]
    pub fn check_idle(&self, env: usize) -> Result<()> {
        if self.is_pending(env) { Err(Error::Pending(env)) } else { Ok(()) }
    }

    #[inline]
    pub fn check_started(&self, env: usize) -> Result<()> {
        match self.statuses[env] {
            EnvStatus::Unstarted => Err(Error::ResetNeeded(env)),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn check_steppable(&self, env: usize) -> Result<()> {
        self.check_idle(env)?;
        match self.statuses[env] {
            EnvStatus::Finished => Err(Error::Finished(env)),
            _ => self.check_started(env),
        }
    }

    /// As [`Self::check_steppable`] for every env, in constant time if it passes.
    #[inline]
    pub fn check_all_steppable(&self) -> Result<()> {
        if self.not_running + self.in_flight + self.ready.len == 0 {
            return Ok(());
        }
        (0..self.num_envs()).try_for_each(|env| self.check_steppable(env))
    }

    /// Notes that an env has been sent an action or a reset. It replaces what the env had pending.
    #[inline]
    pub fn submit(&mut self, env: usize) {
        self.discard(env);
        self.stages[env] = Stage::InFlight;
        self.in_flight += 1;
    }

    /// Puts an env's result at the back of the queue.
    #[inline(always)]
    pub fn complete(&mut self, env: usize, status: EnvStatus) {
        self.discard(env);
        self.set_status(env, status);
        self.stages[env] = Stage::Ready;
        self.ready.push_back(env);
    }

    /// Notes that an env has no result to come, and needs a reset.
    pub fn fail(&mut self, env: usize) {
        self.discard(env);
        self.set_status(env, EnvStatus::Unstarted);
    }

    /// Drops an env's request or undelivered result, if it has one.
    #[inline(always)]
    pub fn discard(&mut self, env: usize) {
        match std::mem::replace(&mut self.stages[env], Stage::Idle) {
            Stage::Idle => {}
            Stage::InFlight => self.in_flight -= 1,
            Stage::Ready => self.ready.remove(env),
        }
    }

    /// Drops every request and result.
    pub fn clear(&mut self) {
        (0..self.num_envs()).for_each(|env| self.discard(env));
        (self.last_delivery, self.earlier_delivery) = (Vec::new(), None);
    }

    /// How many envs the next `recv` delivers. It is an error if too few have been sent.
    pub fn wanted(&self) -> Result<usize> {
        let sent = self.in_flight + self.ready.len;
        let takes_all = self.batch_size == self.num_envs() && sent > 0;
        let wanted = if takes_all { sent } else { self.batch_size };
        if sent < wanted { Err(Error::NothingSent { wanted, sent }) } else { Ok(wanted) }
    }

    /// How many more envs must complete before the next `recv` can deliver.
    pub fn missing(&self) -> Result<usize> {
        Ok(self.wanted()?.saturating_sub(self.ready.len))
    }

    /// Removes the results that have waited longest, so that no env starves, and returns their
    /// envs. None may be [`Self::missing`].
    pub fn deliver(&mut self) -> Result<Vec<usize>> {
        let wanted = self.wanted()?;
        if wanted > self.ready.len {
            return Err(Error::Failed("the results to deliver are not all ready".into()));
        }
        Ok(self.deliver_first(wanted))
    }

    /// As [`Self::deliver`], for all the results that are ready, however many they are.
    pub fn deliver_ready(&mut self) -> Vec<usize> {
        self.deliver_first(self.ready.len)
    }

    fn deliver_first(&mut self, wanted: usize) -> Vec<usize> {
        let mut envs = self.earlier_delivery.take().unwrap_or_default();
        envs.clear();
        envs.extend(self.ready.first(wanted).inspect(|&env| self.stages[env] = Stage::Idle));
        self.ready.remove_first(&envs);
        // Sorting a smaller batch would send its low ids first, and so give them more turns.
        if self.batch_size == self.num_envs() {
            envs.sort_unstable();
        }
        self.earlier_delivery = Some(std::mem::replace(&mut self.last_delivery, envs));
        self.deliveries += 1;
        self.last_delivery.clone()
    }

    /// How many times [`Self::deliver`] has succeeded: a mark for [`Self::redeliver`].
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    /// The envs that were delivered last, unless everything has been cleared since.
    pub fn last_delivery(&self) -> &[usize] {
        &self.last_delivery
    }

    /// Takes over what another pool delivered last, when this one goes on in its place.
    pub fn set_last_delivery(&mut self, envs: &[usize]) -> Result<()> {
        self.check_ids(envs).map(|()| envs.clone_into(&mut self.last_delivery))
    }

    /// Puts the last delivery back at the front of the queue, if it came after `mark`. This is for
    /// a caller that was interrupted, and cannot tell whether its `recv` had taken the results.
    /// Their envs must not have moved since.
    pub fn redeliver(&mut self, mark: u64) {
        let Some(earlier) = self.earlier_delivery.take_if(|_| self.deliveries > mark) else {
            return;
        };
        for env in std::mem::replace(&mut self.last_delivery, earlier).into_iter().rev() {
            if self.stages[env] == Stage::Idle {
                self.stages[env] = Stage::Ready;
                self.ready.push_front(env);
            }
        }
    }
}

/// A queue of distinct envs, from which any can be removed at once: a circular, doubly linked list
/// whose head is the entry after the last env's.
struct Queue {
    next: Vec<usize>,
    previous: Vec<usize>,
    len: usize,
}

impl Queue {
    fn new(envs: usize) -> Self {
        Self { next: vec![envs; envs + 1], previous: vec![envs; envs + 1], len: 0 }
    }

    fn head(&self) -> usize {
        self.next.len() - 1
    }

    /// The `count` envs at the front.
    fn first(&self, count: usize) -> impl Iterator<Item = usize> {
        let mut env = self.head();
        (0..count).map(move |_| {
            env = self.next[env];
            env
        })
    }

    /// Removes the envs that [`Self::first`] gave.
    fn remove_first(&mut self, envs: &[usize]) {
        let head = self.head();
        let after = self.next[envs.last().copied().unwrap_or(head)];
        (self.next[head], self.previous[after]) = (after, head);
        self.len -= envs.len();
    }

    fn push_front(&mut self, env: usize) {
        self.insert_after(self.head(), env);
    }

    #[inline]
    fn push_back(&mut self, env: usize) {
        self.insert_after(self.previous[self.head()], env);
    }

    #[inline]
    fn insert_after(&mut self, before: usize, env: usize) {
        let after = std::mem::replace(&mut self.next[before], env);
        self.previous[after] = env;
        (self.previous[env], self.next[env]) = (before, after);
        self.len += 1;
    }

    #[inline]
    fn remove(&mut self, env: usize) {
        let (before, after) = (self.previous[env], self.next[env]);
        (self.next[before], self.previous[after]) = (after, before);
        self.len -= 1;
    }
}
