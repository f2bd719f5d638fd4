//! Pools of an env that adds up its actions, and panics on request.

use paceline_core::output::{Offsets, OutputBatch, OutputPool};
use paceline_core::ring::Padding;
use paceline_core::snapshot::{Flags, Generators, Reader, Writer};
use paceline_core::{
    Action, ActionSpace, Actions, Autoreset, Column, Dtype, DynPool, Env, Error, InfoRow, Layout,
    NativePool, Options, ResetRequest, Result, Seed, Spec, Stack, Transition,
};

const ENVS: usize = 70;
const PANIC: i64 = 9;
const CHEAP: u64 = 1;
const COSTLY: u64 = 50_000;

struct Adder<const TOGETHER: bool> {
    sum: u8,
    step_nanos: u64,
}

impl<const TOGETHER: bool> Env for Adder<TOGETHER> {
    type Config = u64;

    const STEPS_TOGETHER: bool = TOGETHER;

    fn new(&step_nanos: &u64) -> Result<Self> {
        assert!(step_nanos > 0, "a step cannot be free");
        Ok(Self { sum: 0, step_nanos })
    }

    fn spec(&self) -> Spec {
        Spec {
            kind: "Adder".into(),
            frame_shape: vec![1],
            dtype: Dtype::U8,
            stack: Some(Stack { depth: 2, padding: Padding::Zero }),
            actions: ActionSpace::Discrete(10),
            infos: Layout::new([
                Column::scalar("sum", Dtype::I32),
                Column::array("even/parts", Dtype::F32, &[2]),
            ]),
            max_steps: Some(6),
            step_nanos: self.step_nanos,
        }
    }

    fn reset(&mut self, _: Option<&Seed>, _: &[f64]) -> Result<()> {
        self.sum = 1;
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let Action::Discrete(action) = action else { unreachable!() };
        assert!(i64::from(action) != PANIC, "as asked");
        self.sum += action as u8;
        Ok(Transition::new(action.into(), self.sum > 15, false))
    }

    fn observe(&mut self, frame: &mut [u8]) {
        frame[0] = self.sum;
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        row.set(0, self.sum);
        if self.sum.is_multiple_of(2) {
            row.set_array(1, &[0.5, 0.25].map(|part| part * f64::from(self.sum)));
        }
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        out.put(self.sum);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, _: Generators) -> Result<()> {
        input.within("the sum", ..100).map(|sum| self.sum = sum)
    }
}

type Info = Option<Vec<f64>>;

struct Pool {
    envs: Box<dyn DynPool>,
    /// The latest rows. The memory is reused, so stale values would show.
    batch: OutputBatch,
}

impl Pool {
    fn of<E: Env<Config = u64>>(nanos: u64, autoreset: Autoreset) -> Result<Self> {
        Self::with_threads::<E>(3, nanos, autoreset)
    }

    fn with_threads<E: Env<Config = u64>>(
        threads: usize,
        nanos: u64,
        autoreset: Autoreset,
    ) -> Result<Self> {
        let options = Options {
            autoreset,
            threads,
            pin_from: None,
            batch_size: ENVS,
            statistics: true,
            dense_infos: false,
            episode_steps: true,
        };
        let mut choices = [1; ENVS];
        choices[ENVS - 1] = 0;
        let envs =
            NativePool::<E>::new(vec![nanos, nanos.max(1)], &choices, options, &mut || false)?;
        let batch = OutputPool::new(ENVS).lend(envs.outputs(), ENVS)?;
        let mut pool = Self { envs: Box::new(envs), batch };
        pool.reset();
        Ok(pool)
    }

    fn new(autoreset: Autoreset) -> Self {
        Self::of::<Adder<false>>(COSTLY, autoreset).unwrap()
    }

    fn reset(&mut self) {
        let request = ResetRequest { seeds: &[const { None }; ENVS], mask: None, options: &[] };
        self.envs.reset(request, self.batch.destination(), &mut || false).unwrap();
    }

    fn step(&mut self, actions: &[i64]) -> Result<()> {
        self.envs.step(Actions::Discrete(actions), self.batch.destination(), &mut || false)
    }

    fn send(&mut self, actions: &[i64]) -> Result<()> {
        self.envs.send(Actions::Discrete(actions), &Vec::from_iter(0..actions.len()))
    }

    fn recv(&mut self) -> Result<Vec<usize>> {
        self.envs.wait(&mut || false)?;
        self.envs.recv(self.batch.destination())
    }

    fn snapshot(&mut self, env: usize) -> Vec<u8> {
        self.envs.snapshot(&[env], &mut || false).unwrap().remove(0)
    }

    fn restore_all(&mut self, snapshot: &[u8]) -> Result<()> {
        let (all, out) = (Vec::from_iter(0..ENVS), self.batch.destination());
        self.envs.restore(&[snapshot; ENVS], &all, out, &mut || false)
    }

    /// The latest observations, rewards, flags and infos, but for the times.
    fn rows(&self) -> (&[u8], &[u8], Vec<Info>) {
        let columns = self.envs.outputs().infos.columns().iter().map(Column::name);
        let untimed = columns.filter(|name| !name.ends_with("/t"));
        let infos = untimed.flat_map(|name| (0..ENVS).map(|env| self.info(name, env)));
        let reports = &self.batch.columns.bytes()[..Offsets::new(ENVS).env_ids()];
        (self.batch.observations.bytes(), reports, infos.collect())
    }

    /// One env's value in the latest rows, if it has one.
    fn info(&self, name: &str, env: usize) -> Info {
        let column = self.envs.outputs().infos.columns().iter().find(|c| c.name() == name).unwrap();
        let (offsets, bytes) = (Offsets::new(ENVS), self.batch.columns.bytes());
        let cell = &bytes[offsets.values(column) + env * column.bytes()..][..column.bytes()];
        let mut value = vec![0.0; column.shape().iter().product()];
        column.dtype().convert(cell, Dtype::F64, bytemuck::cast_slice_mut(&mut value));
        let present = bytes[offsets.mask(column) + env] == 1;
        assert!(present || cell.iter().all(|&byte| byte == 0));
        present.then_some(value)
    }
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

fn one_panic() -> [i64; ENVS] {
    std::array::from_fn(|env| if env == 41 { PANIC } else { 1 })
}

#[test]
fn a_panic_in_a_step_is_an_error_and_a_reset_revives_the_pool() {
    for nanos in [CHEAP, COSTLY] {
        for (pool, expected) in [
            (Pool::of::<Adder<false>>(nanos, Autoreset::NextStep), "env 41: panicked: as asked"),
            (Pool::of::<Adder<true>>(nanos, Autoreset::NextStep), "panicked: as asked"),
        ] {
            let mut pool = pool.unwrap();
            assert_eq!(message(pool.step(&one_panic())), expected);
            assert!(matches!(pool.step(&[1; ENVS]), Err(Error::ResetNeeded(_))));
            pool.reset();
            pool.step(&[4; ENVS]).unwrap();
            assert_eq!(pool.batch.observations.bytes()[..2 * ENVS], [1, 5].repeat(ENVS));
        }
    }
}

#[test]
fn a_panic_in_the_background_is_reported_once_and_spares_the_others() {
    let mut pool = Pool::new(Autoreset::NextStep);
    pool.send(&one_panic()).unwrap();
    assert_eq!(pool.recv().unwrap_err().env_index(), Some(41));
    assert_eq!(pool.recv().unwrap(), Vec::from_iter((0..ENVS).filter(|&env| env != 41)));
    assert!(matches!(pool.send(&[1; ENVS]), Err(Error::ResetNeeded(41))));
}

#[test]
fn a_panic_in_a_constructor_is_an_error() {
    let result = Pool::of::<Adder<false>>(0, Autoreset::NextStep);
    assert_eq!(message(result), "env 69: panicked: a step cannot be free");
}

#[test]
fn stepping_together_gives_what_stepping_singly_gives() {
    for (nanos, mode) in [(CHEAP, Autoreset::NextStep), (500, Autoreset::SameStep)] {
        let mut singly = Pool::of::<Adder<false>>(nanos, mode).unwrap();
        let mut together = Pool::of::<Adder<true>>(nanos, mode).unwrap();
        for round in 0..40 {
            let actions: Vec<i64> = (0..ENVS as i64).map(|env| env * (round + env) % 8).collect();
            singly.step(&actions).unwrap();
            together.step(&actions).unwrap();
            assert_eq!(singly.rows(), together.rows());
        }
    }
}

#[test]
fn rows_that_many_threads_write_equal_those_that_one_writes_over_older_ones() {
    let mut one = Pool::of::<Adder<false>>(CHEAP, Autoreset::SameStep).unwrap();
    let mut many = Pool::new(Autoreset::SameStep);
    let mut sent = Pool::with_threads::<Adder<false>>(20, 10_000, Autoreset::SameStep).unwrap();
    for round in 0..40 {
        let actions: Vec<i64> = (0..ENVS as i64).map(|env| env * (round + env) % 8).collect();
        one.step(&actions).unwrap();
        many.step(&actions).unwrap();
        sent.send(&actions).unwrap();
        sent.envs.wait(&mut || false).unwrap();
        sent.batch = sent.envs.recv_batch().unwrap().0;
        assert_eq!(one.rows(), many.rows());
        assert_eq!(one.rows(), sent.rows());
    }
}

#[test]
fn a_column_is_present_only_where_the_env_sets_it() {
    let mut pool = Pool::new(Autoreset::NextStep);
    let mut sums = [1; ENVS];
    for round in 0..3 {
        let actions: [i64; ENVS] = std::array::from_fn(|env| (env as i64 + round) % 3);
        pool.step(&actions).unwrap();
        for (env, sum) in sums.iter_mut().enumerate() {
            *sum += actions[env];
            let parts = (*sum % 2 == 0).then(|| vec![*sum as f64 / 2.0, *sum as f64 / 4.0]);
            assert_eq!(pool.info("sum", env), Some(vec![*sum as f64]));
            assert_eq!(pool.info("even/parts", env), parts);
        }
    }
}

/// Each env ends its episode with a sum of 16, in a step whose result is still undelivered.
fn snapshot_of_an_ending(mode: Autoreset) -> Vec<u8> {
    let mut pool = Pool::new(mode);
    pool.step(&[8; ENVS]).unwrap();
    pool.send(&[7; ENVS]).unwrap();
    pool.snapshot(3)
}

#[test]
fn a_same_step_pool_delivers_an_ending_that_was_saved_under_any_mode() {
    for mode in [Autoreset::SameStep, Autoreset::NextStep, Autoreset::Disabled] {
        let mut pool = Pool::new(Autoreset::SameStep);
        pool.restore_all(&snapshot_of_an_ending(mode)).unwrap();
        assert_eq!(pool.info("final_info/sum", 5), None);
        pool.recv().unwrap();
        assert_eq!(pool.envs.final_observation(5), [9, 16]);
        for (name, expected) in [
            ("sum", Some(vec![1.0])),
            ("even/parts", None),
            ("episode_step", Some(vec![0.0])),
            ("episode/r", Some(vec![15.0])),
            ("final_info/sum", Some(vec![16.0])),
            ("final_info/even/parts", Some(vec![8.0, 4.0])),
            ("final_info/episode/l", Some(vec![2.0])),
        ] {
            assert_eq!(pool.info(name, 5), expected, "{name} from {mode:?}");
        }
    }
}

#[test]
fn other_modes_refuse_an_undelivered_same_step_ending_but_take_a_delivered_one() {
    let snapshot = snapshot_of_an_ending(Autoreset::SameStep);
    let mut pool = Pool::new(Autoreset::NextStep);
    assert!(message(pool.restore_all(&snapshot)).contains("SameStep"));
    pool.step(&[1; ENVS]).unwrap();
    let flags = Flags::read(&snapshot).unwrap();
    assert_eq!(flags, Flags { ended: false, game_open: true, undelivered: true });
    pool.restore_all(&Flags { undelivered: false, ..flags }.write(&snapshot).unwrap()).unwrap();
    assert_eq!(pool.info("sum", 0), Some(vec![1.0]));
}

#[test]
fn checking_a_snapshot_loads_it_into_no_env_of_the_pool() {
    let mut pool = Pool::new(Autoreset::NextStep);
    let good = pool.snapshot(0);
    let mut bad = good[..good.len() - 4].to_vec();
    *bad.last_mut().unwrap() = 200;
    bad.extend(crc32fast::hash(&bad).to_le_bytes());
    pool.step(&[2; ENVS]).unwrap();
    let damage = "the snapshot is damaged: the sum is 200";
    assert_eq!(
        message(pool.envs.check_snapshots(&[&good, &bad], &[7, 7])),
        format!("env 7: {damage}")
    );
    assert_eq!(
        message(pool.envs.set_start_states(&[&good, &bad], &mut || false)),
        format!("state 1: {damage}")
    );
    pool.step(&[2; ENVS]).unwrap();
    assert!((0..ENVS).all(|env| pool.info("sum", env) == Some(vec![5.0])));
}

#[test]
fn a_row_that_a_worker_wrote_is_the_one_that_its_env_would_write_now() {
    let never = &mut || false;
    // With 10,000 ns a step, a request has several envs, and so its rows can span two batches.
    for (batch_size, autoreset, nanos) in [
        (1, Autoreset::NextStep, CHEAP),
        (3, Autoreset::SameStep, COSTLY),
        (4, Autoreset::SameStep, 10_000),
        (7, Autoreset::SameStep, 10_000),
    ] {
        let options = Options {
            autoreset,
            threads: 3,
            pin_from: None,
            batch_size,
            statistics: false,
            dense_infos: false,
            episode_steps: true,
        };
        let mut envs =
            NativePool::<Adder<false>>::new(vec![nanos], &[0; 7], options, never).unwrap();
        let all = ResetRequest { seeds: &[const { None }; 7], mask: None, options: &[] };
        envs.send_reset(all, never).unwrap();
        let saved = envs.snapshot(&[0], never).unwrap().remove(0);
        let (spare, mut random) = (OutputPool::new(batch_size), 1u64);
        let mut below = |limit: u64| {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (random >> 33) % limit
        };
        for _ in 0..1000 {
            let mut other = spare.lend(envs.outputs(), batch_size).unwrap();
            match below(20) {
                0 => envs.send_reset(all, never).unwrap(),
                1 => envs
                    .restore(&[&saved], &[below(7) as usize], other.destination(), never)
                    .unwrap(),
                2..6 => envs.wait_for_all(never).unwrap(),
                _ => {}
            }
            envs.wait(never).unwrap();
            let mark = envs.tracker().deliveries();
            let env_ids = if below(10) == 0 {
                envs.recv(other.destination()).unwrap()
            } else {
                let (batch, env_ids) = envs.recv_batch().unwrap();
                envs.redeliver(mark);
                assert_eq!(envs.recv(other.destination()).unwrap(), env_ids);
                assert_eq!(batch.observations.bytes(), other.observations.bytes());
                assert_eq!(batch.columns.bytes(), other.columns.bytes());
                env_ids
            };
            let actions: Vec<_> = env_ids.iter().map(|_| below(9) as i64).collect();
            envs.send(Actions::Discrete(&actions), &env_ids).unwrap();
        }
    }
}
