//! Envs that step together, or from a snapshot, do what a lone env does.

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{Action, Env, Transition};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::env::{Config, Task, TaskEnv};
use crate::{lander, walker};

pub fn cases(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn started<T: Task>(settings: T::Settings, seed: u32) -> TaskEnv<T> {
    let mut env = TaskEnv::new(&Config { max_steps: None, settings }).unwrap();
    env.reset(Some(&seed.into()), &[]).unwrap();
    env
}

fn saved(env: &mut impl Env) -> Vec<u8> {
    let mut out = Writer::new("", 0);
    env.save(&mut out).unwrap();
    out.finish()
}

fn observed<T: Task>(env: &mut TaskEnv<T>) -> Vec<u8> {
    let mut frame = vec![0; size_of::<T::Observation>()];
    env.observe(&mut frame);
    frame
}

/// The envs go on after their episodes end, so that bodies come to lie on the ground in every way.
fn compare_with_lone_envs<T: Task>(settings: T::Settings, width: usize, count: u32, seed: u32) {
    let make = || (0..count).map(|env| started::<T>(settings, seed + env)).collect::<Vec<_>>();
    let (mut together, mut alone, mut rng) = (make(), make(), Pcg64::new(&seed.into()));
    for step in 0..200 {
        let numbers: Vec<_> = (0..count as usize * width).map(|_| rng.uniform(-1.2, 1.0)).collect();
        let mut group: Vec<_> =
            together.iter_mut().zip(numbers.chunks(width).map(Action::F64)).collect();
        let mut results = vec![Transition::default(); group.len()];
        TaskEnv::step_together(&mut group, &mut results).unwrap();
        for (((env, action), result), lone) in group.into_iter().zip(results).zip(&mut alone) {
            assert_eq!(lone.step(action).unwrap(), result, "at step {step}");
            assert_eq!(observed(lone), observed(env), "at step {step}");
            let snapshot = saved(lone);
            lone.load(&mut Reader::open(&snapshot).unwrap(), Generators::Restore).unwrap();
        }
    }
}

const WINDY: lander::Settings = lander::Settings {
    continuous: true,
    gravity: -10.0,
    enable_wind: true,
    wind_power: 15.0,
    turbulence_power: 1.5,
};

proptest! {
    #![proptest_config(cases(4))]

    #[test]
    fn landers_in_lanes_equal_lone_ones(count in 2..20u32, seed in 0..1_000_000u32) {
        compare_with_lone_envs::<lander::Lander>(WINDY, 2, count, seed);
    }

    #[test]
    fn walkers_in_lanes_equal_lone_ones(count in 2..20u32, seed in 0..1_000_000u32) {
        compare_with_lone_envs::<walker::Walker>(walker::Settings { hardcore: true }, 4, count, seed);
    }
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn an_altered_snapshot_is_refused_or_can_be_stepped(from_end in 1..700usize, byte: u8) {
        let mut env = started::<walker::Walker>(walker::Settings { hardcore: true }, 0);
        (0..10).for_each(|_| _ = env.step(Action::F32(&[0.5; 4])));
        let mut snapshot = saved(&mut env);
        let at = snapshot.len() - from_end;
        snapshot[at] = byte;
        match env.load(&mut Reader::reopen(&snapshot).unwrap(), Generators::Restore) {
            Ok(()) => (0..3).for_each(|_| _ = env.step(Action::F32(&[0.5; 4])).map(|_| observed(&mut env))),
            Err(error) => prop_assert!(error.to_string().contains("the snapshot is damaged")),
        }
        prop_assert!(env.reset(None, &[]).is_ok());
    }
}
