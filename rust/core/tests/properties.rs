//! The thread pool, the frame ring, the send/recv tracker and the lifecycle, each beside a plain model of it.

use std::collections::VecDeque;

use paceline_core::lifecycle::{Driver, Lifecycle, Scope, Start};
use paceline_core::pending::{EnvStatus, PendingTracker};
use paceline_core::ring::{FrameRing, Padding};
use paceline_core::snapshot::{Reader, Writer};
use paceline_core::thread_pool::ThreadPool;
use paceline_core::{Autoreset, Error, Transition};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Passes what `save` writes to `load`.
fn copy(save: impl FnOnce(&mut Writer), load: impl FnOnce(&mut Reader<'_>) -> Result<(), Error>) {
    let mut out = Writer::new("test", 0);
    save(&mut out);
    let bytes = out.finish();
    let mut input = Reader::open(&bytes).unwrap();
    load(&mut input).unwrap();
    input.finish().unwrap();
}

/// Plays a list of transitions, and counts what the lifecycle asks of it.
struct Script {
    transitions: VecDeque<Transition>,
    resets: usize,
    finals: usize,
}

impl Driver for Script {
    type Error = ();

    fn step(&mut self) -> Result<Transition, ()> {
        self.transitions.pop_front().ok_or(())
    }

    fn keep_final(&mut self) -> Result<(), ()> {
        self.finals += 1;
        Ok(())
    }

    fn reset(&mut self, game_open: bool) -> Result<Start, ()> {
        self.resets += 1;
        Ok(if game_open { Start::SameGame } else { Start::NewGame })
    }
}

fn transitions() -> impl Strategy<Value = Transition> {
    let scopes = select(&[Scope::Game, Scope::Episode, Scope::Signal]);
    let flags = (prop::bool::weighted(0.2), prop::bool::weighted(0.1));
    (-9..9, flags, scopes).prop_map(|(score, (terminated, truncated), scope): (i32, _, _)| {
        let (reward, score) = (score.signum().into(), score.into());
        Transition { reward, score, terminated, truncated, scope }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::with_cases(128)
    })]

    #[test]
    fn a_loop_visits_each_item_once_even_after_a_failed_one(
        threads in 1..24usize,
        spare_worker: bool,
        loops in prop::collection::vec((0..400usize, 0..30_000u64, 0..1200usize), 1..8),
    ) {
        let mut pool = ThreadPool::new(threads, 1, None).unwrap();
        if spare_worker {
            pool.prepare_tasks().unwrap();
        }
        for (len, nanos, bad) in loops {
            let mut visits = vec![Vec::new(); len];
            let result = pool.for_each(&mut visits, nanos, &mut || false, |index, item| {
                item.push(index);
                if index == bad { Err(Error::Failed("broken".into())) } else { Ok(()) }
            });
            let expected = (bad < len).then(|| "broken".to_owned());
            prop_assert_eq!(result.err().map(|error| error.to_string()), expected);
            for (index, seen) in visits.iter().enumerate() {
                prop_assert!(seen == &[index] || (bad < len && seen.is_empty()));
            }
        }
    }

    #[test]
    fn a_ring_is_a_queue_of_frames(
        depth in 1..7usize,
        size in 1..20usize,
        padding in select(&[Padding::Zero, Padding::Repeat]),
        moves in prop::collection::vec((0..6, any::<u8>()), 1..40),
    ) {
        let mut ring = FrameRing::new(depth, size, None).unwrap();
        let mut queue = VecDeque::from(vec![vec![0; size]; depth]);
        for (kind, first) in moves {
            let frame: Vec<u8> = (0..size as u8).map(|at| first.wrapping_add(at)).collect();
            if kind == 0 {
                ring.restart(padding, |out| out.copy_from_slice(&frame));
                let filler = if padding == Padding::Zero { vec![0; size] } else { frame.clone() };
                queue = vec![filler; depth].into();
            } else {
                ring.push().copy_from_slice(&frame);
            }
            queue.pop_front();
            queue.push_back(frame);
            if kind == 1 {
                let saved = std::mem::replace(&mut ring, FrameRing::new(depth, size, None).unwrap());
                copy(|out| saved.save(out), |input| ring.load(input));
            }
            let mut stack = vec![0; depth * size];
            ring.gather(&mut stack);
            prop_assert_eq!(stack, queue.make_contiguous().concat());
        }
    }

    #[test]
    fn the_tracker_delivers_the_results_that_have_waited_longest(
        envs in 1..9usize,
        size in 0..8usize,
        moves in prop::collection::vec((0..9, 0..8usize), 1..120),
    ) {
        let size = 1 + size % envs;
        let mut tracker = PendingTracker::new(envs, size).unwrap();
        let (mut in_flight, mut ready) = (Vec::new(), Vec::new());
        for (kind, env) in moves.into_iter().map(|(kind, env)| (kind, env % envs)) {
            let sent = in_flight.len() + ready.len();
            let wanted = if size == envs && sent > 0 { sent } else { size };
            let missing = (sent >= wanted).then(|| wanted.saturating_sub(ready.len()));
            prop_assert_eq!(tracker.missing().ok(), missing);
            if kind < 6 {
                in_flight.retain(|&other| other != env);
                ready.retain(|&other| other != env);
            }
            match kind {
                0 => {
                    tracker.submit(env);
                    in_flight.push(env);
                }
                1 => tracker.fail(env),
                2..6 => {
                    tracker.complete(env, EnvStatus::Running);
                    ready.push(env);
                }
                _ => {
                    let (mark, taken) = (tracker.deliveries(), if missing == Some(0) { wanted } else { 0 });
                    if size == envs {
                        ready[..taken].sort_unstable();
                    }
                    let earlier = tracker.last_delivery().to_vec();
                    prop_assert_eq!(tracker.deliver().unwrap_or_default(), &ready[..taken]);
                    if kind == 6 {
                        (0..2).for_each(|_| tracker.redeliver(mark));
                        prop_assert_eq!(tracker.last_delivery(), earlier);
                    } else {
                        ready.drain(..taken);
                    }
                }
            }
            let pending = |env| in_flight.contains(&env) || ready.contains(&env);
            prop_assert!((0..envs).all(|env| tracker.is_pending(env) == pending(env)));
            let steppable = (0..envs).all(|env| tracker.check_steppable(env).is_ok());
            prop_assert_eq!(tracker.check_all_steppable().is_ok(), steppable);
        }
    }

    #[test]
    fn every_mode_reports_the_same_episodes_across_a_save(
        mode in select(&[Autoreset::NextStep, Autoreset::SameStep, Autoreset::Disabled]),
        limit in prop::option::of(1..8u64),
        script in prop::collection::vec((transitions(), any::<bool>()), 0..60),
    ) {
        let transitions = script.iter().map(|&(transition, _)| transition).collect();
        let mut env = Script { transitions, resets: 0, finals: 0 };
        let mut lifecycle = Lifecycle::new(mode, limit, true);
        prop_assert!(matches!(lifecycle.check_step(0), Err(Error::ResetNeeded(0))));
        lifecycle.reset(&mut env).unwrap();
        let (mut score, mut length, mut ends) = (0.0, 0, 0);
        for (given, save) in script {
            lifecycle.step(&mut env).unwrap();
            if save {
                let saved = std::mem::replace(&mut lifecycle, Lifecycle::new(mode, limit, true));
                copy(|out| saved.save(out), |input| lifecycle.load(input));
            }
            (score, length) = (score + given.score, length + 1);
            let (late, flagged) = (Some(length) == limit, given.terminated || given.truncated);
            let report = lifecycle.report();
            prop_assert_eq!(
                (report.reward, report.terminated, report.truncated),
                (given.reward, given.terminated, given.truncated || late)
            );
            let game_over = late || (flagged && given.scope == Scope::Game);
            let game = lifecycle.last_game().map(|game| (game.score, game.length));
            prop_assert_eq!(game, game_over.then_some((score, length)));
            if game_over {
                (score, length) = (0.0, 0);
            }
            let ended = late || (flagged && given.scope != Scope::Signal);
            prop_assert_eq!(lifecycle.check_step(0).is_err(), ended && mode == Autoreset::Disabled);
            if ended {
                ends += 1;
                match mode {
                    Autoreset::NextStep => lifecycle.step(&mut env).unwrap(),
                    Autoreset::Disabled => lifecycle.reset(&mut env).unwrap(),
                    Autoreset::SameStep => prop_assert!(report.has_final),
                }
                prop_assert!(mode == Autoreset::SameStep || lifecycle.report() == Default::default());
            }
            prop_assert_eq!(env.resets, 1 + ends);
            prop_assert_eq!(env.finals, if mode == Autoreset::SameStep { ends } else { 0 });
        }
        // The script has run out, so the env fails.
        prop_assert!(lifecycle.step(&mut env).is_err() && lifecycle.check_step(0).is_err());
    }
}
