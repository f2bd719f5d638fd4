//! Batches of an env that adds up its actions, and panics on request.

use paceline_core::ring::Padding;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, ActionSpace, Actions, Autoreset, Batch, Dtype, Env, Error, Options, Output, Result,
    Seed, Spec, Stack, Transition, Vector,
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
        assert!(step_nanos > 0, "free lunch");
        Ok(Self { sum: 0, step_nanos })
    }

    fn spec(&self) -> Spec {
        Spec {
            kind: "Adder".into(),
            frame_shape: vec![1],
            dtype: Dtype::U8,
            stack: Some(Stack { depth: 2, padding: Padding::Zero }),
            actions: ActionSpace::Discrete(10),
            infos: &[],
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

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        out.put(self.sum);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, _: Generators) -> Result<()> {
        input.get().map(|sum| self.sum = sum)
    }
}

fn build<E: Env<Config = u64>>(nanos: u64, autoreset: Autoreset) -> Result<Box<dyn Vector>> {
    let options =
        Options { autoreset, threads: 3, pin_from: None, batch_size: ENVS, statistics: true };
    let mut choices = [0; ENVS];
    choices[ENVS - 1] = 1;
    let mut envs = Batch::<E>::new(&[nanos.max(1), nanos], &choices, options, &mut || false)?;
    reset(&mut envs);
    Ok(Box::new(envs))
}

fn reset(envs: &mut dyn Vector) {
    envs.reset(&[const { None }; ENVS], None, &[], &mut || false).unwrap();
}

fn step(envs: &mut dyn Vector, actions: &[i64]) -> Result<Output> {
    envs.step(Actions::Discrete(actions), &mut || false)
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

fn one_panic() -> [i64; ENVS] {
    std::array::from_fn(|env| if env == 41 { PANIC } else { 1 })
}

#[test]
fn a_panic_in_a_step_is_an_error_and_a_reset_revives_the_batch() {
    for nanos in [CHEAP, COSTLY] {
        for (envs, expected) in [
            (build::<Adder<false>>(nanos, Autoreset::NextStep), "env 41: panicked: as asked"),
            (build::<Adder<true>>(nanos, Autoreset::NextStep), "panicked: as asked"),
        ] {
            let envs = &mut *envs.unwrap();
            assert_eq!(message(step(envs, &one_panic())), expected);
            assert!(matches!(step(envs, &[1; ENVS]), Err(Error::ResetNeeded(_))));
            reset(envs);
            let sheet = step(envs, &[4; ENVS]).unwrap().sheet;
            assert_eq!(sheet.observations.bytes()[..2 * ENVS], [1, 5].repeat(ENVS));
        }
    }
}

#[test]
fn a_panic_in_the_background_is_reported_once_and_spares_the_others() {
    let mut envs = build::<Adder<false>>(COSTLY, Autoreset::NextStep).unwrap();
    envs.send(Actions::Discrete(&one_panic()), &Vec::from_iter(0..ENVS)).unwrap();
    let first = envs.recv(&mut || false);
    assert_eq!(message(first), "env 41: panicked: as asked");
    let others = (0..ENVS).filter(|&env| env != 41).collect();
    assert_eq!(envs.recv(&mut || false).unwrap().env_ids, Some(others));
    assert!(matches!(envs.send(Actions::Discrete(&[1]), &[41]), Err(Error::ResetNeeded(41))));
}

#[test]
fn a_panic_in_a_constructor_is_an_error() {
    let result = build::<Adder<false>>(0, Autoreset::NextStep);
    assert_eq!(message(result), "env 69: panicked: free lunch");
}

#[test]
fn stepping_together_gives_what_stepping_singly_gives() {
    for (nanos, mode) in [(CHEAP, Autoreset::NextStep), (500, Autoreset::SameStep)] {
        let mut singly = build::<Adder<false>>(nanos, mode).unwrap();
        let mut together = build::<Adder<true>>(nanos, mode).unwrap();
        for round in 0..40 {
            let actions: Vec<i64> = (0..ENVS as i64).map(|env| env * (round + env) % 8).collect();
            let [a, b] = [&mut singly, &mut together].map(|e| step(&mut **e, &actions).unwrap());
            assert_eq!(a.sheet.observations.bytes(), b.sheet.observations.bytes());
            assert_eq!(a.sheet.scalars.bytes(), b.sheet.scalars.bytes());
            assert_eq!((a.final_obs, a.endings.len()), (b.final_obs, b.endings.len()));
        }
    }
}
