//! Tests of whole games on made-up images, which need no download.

use std::sync::Arc;

use proptest::prelude::*;

use crate::config::{Flags, Mode, Options};
use crate::draw::{FRAME_BYTES, Painter, SIDE, as_frame, plain};
use crate::games::GAMES;
use crate::images::{Decoded, Images};
use crate::play::{Ending, Play};
use crate::state::Form;
use crate::world::random::Random;

/// Noise of any size, half of it opaque, with some equal rows. `seed` chooses the set.
fn made_up_images(game: &str, seed: u32) -> Arc<Images> {
    let decode = move |name: &str| {
        let hash = name.bytes().fold(seed, |hash, byte| hash.rotate_left(5) ^ u32::from(byte));
        let mut random = Random::new(hash);
        let largest = if name.contains("backgrounds") { 500 } else { 40 };
        let [width, height] = [(); 2].map(|()| largest / 16 + random.index(largest));
        let channels = 3 + random.index(2);
        let mut bytes: Vec<_> =
            (0..=width * height * channels).map(|_| random.raw() as u8).collect();
        bytes.copy_within(..width * channels, width * channels);
        Ok(Decoded { width, height, channels, bytes })
    };
    Arc::new(Images::new(game, Box::new(decode)).unwrap())
}

/// A game with options that `seed` chooses.
fn random_game(game: &str, seed: u32) -> Play {
    let mut random = Random::new(seed);
    let third = match game {
        "chaser" | "leaper" | "starpilot" => Mode::Extreme,
        "dodgeball" => random.pick(&[Mode::Extreme, Mode::Memory]),
        "caveflyer" | "heist" | "jumper" | "maze" | "miner" => Mode::Memory,
        _ => Mode::Hard,
    };
    let mode = random.pick(&[Mode::Easy, Mode::Hard, third]);
    let mut rarely = || random.below(4) == 0;
    let flags = Flags {
        center_agent: !rarely(),
        paint_vel_info: rarely(),
        restrict_themes: rarely(),
        use_backgrounds: !rarely(),
        use_monochrome_assets: rarely(),
        use_sequential_levels: rarely(),
        use_generated_assets: false,
    };
    let options =
        Options { game: game.into(), mode, flags, num_levels: 0, start_level: 0, debug_mode: 0 };
    let mut play = Play::new(&options, made_up_images(game, seed)).unwrap();
    play.seed(seed);
    play.show().unwrap();
    play
}

fn step(play: &mut Play, random: &mut Random) {
    let action = Some(random.below(15) as u32).filter(|_| random.below(40) > 0);
    if play.step(action).unwrap() != Ending::GoesOn {
        play.show().unwrap();
    }
}

fn frame_of(play: &mut Play) -> Vec<u8> {
    let mut frame = vec![77; FRAME_BYTES];
    play.paint(as_frame(&mut frame));
    frame
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(6, |cases| cases.parse().unwrap()),
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_fast_painters_equal_the_plain_one(seed: u32) {
        for (game, _) in GAMES {
            let (mut play, mut random) = (random_game(game, seed), Random::new(!seed));
            for time in 0..60 {
                if time == 40 {
                    // Starpilot's background shows two tiles only late in a level.
                    play.state.world.time += random.below(400);
                }
                step(&mut play, &mut random);
                let expected = plain::paint(&play.scene, SIDE).unwrap();
                assert!(frame_of(&mut play) == expected, "{game} at step {time}");
                if time % 8 == 0 {
                    let mut frame = vec![77; FRAME_BYTES];
                    Painter::default().paint_portably(&mut play.scene, as_frame(&mut frame));
                    assert!(frame == expected, "{game} at step {time}, without vector instructions");
                }
            }
        }
    }

    #[test]
    fn a_saved_game_goes_on_as_the_original_does(seed: u32, official: bool) {
        let form = if official { Form::Official } else { Form::Compact };
        for (game, _) in GAMES {
            let (mut play, mut twin) = (random_game(game, seed), random_game(game, seed));
            let mut random = Random::new(!seed);
            (0..50).for_each(|_| step(&mut play, &mut random));
            twin.state = twin.read_state(&play.write_state(form).unwrap(), form).unwrap();
            for _ in 0..50 {
                step(&mut twin, &mut random.clone());
                step(&mut play, &mut random);
                assert!(frame_of(&mut twin) == frame_of(&mut play), "{game}");
            }
            assert_eq!(twin.write_state(form).unwrap(), play.write_state(form).unwrap());
        }
    }

    /// Overflow checks are on in tests, so this also finds sums that a state could make wrap.
    #[test]
    fn a_mutated_state_is_refused_or_plays_on(seed: u32) {
        let reals = [0.0, -1.0, 0.5, 63.9, -64.0, 9e5, -9e5, 1e-40, f32::NAN, f32::INFINITY];
        let integers = [0, 1, 2, 5, 7, 54, 59, 64, -1, 1 << 29, -1 << 29, i32::MAX, i32::MIN];
        let words: Vec<_> = reals.map(f32::to_bits).into_iter().chain(integers.map(|n| n as u32)).collect();
        let mut accepted = 0;
        for ((game, _), form) in GAMES.into_iter().flat_map(|g| [(g, Form::Official), (g, Form::Compact)]) {
            let (mut play, mut random) = (random_game(game, seed), Random::new(!seed));
            (0..20).for_each(|_| step(&mut play, &mut random));
            let whole = play.write_state(form).unwrap();
            // Most of a state is generators and cells, so most mutations aim at the rest.
            let agent = play.state.world.agent();
            let position = [agent.x, agent.y].map(f32::to_le_bytes);
            let agent = whole.windows(8).position(|bytes| bytes == position.as_flattened()).unwrap();
            for _ in 0..60 {
                let mut bytes = whole.clone();
                for _ in 0..=random.below(2) {
                    let at = match random.below(4) {
                        0 => random.index(bytes.len() - 4),
                        1 => bytes.len() - 4 * (1 + random.index(30)),
                        _ => agent - 64 + 4 * random.index(40 + 31 * play.state.world.entities.len().min(4)),
                    };
                    let at = at.min(bytes.len() - 4);
                    bytes[at..at + 4].copy_from_slice(&random.pick(&words).to_le_bytes());
                }
                if random.below(20) == 0 {
                    bytes.truncate(random.index(bytes.len()));
                }
                match play.read_state(&bytes, form) {
                    Err(error) => {
                        let text = error.to_string();
                        assert!(text.starts_with("the snapshot is damaged: ") || text.starts_with("the state "));
                    }
                    Ok(state) => {
                        (play.state, accepted) = (state, accepted + 1);
                        play.show().unwrap();
                        for _ in 0..6 {
                            frame_of(&mut play);
                            step(&mut play, &mut random);
                        }
                    }
                }
            }
        }
        assert!((100..1800).contains(&accepted), "{accepted} of 1920 were accepted");
    }
}
