//! The fast paths of the physics, held to the plain ones.

use std::sync::LazyLock;

use paceline_core::random::Pcg64;
use proptest::prelude::*;

use super::continuous::Trail;
use super::impact::Sweep;
use super::lanes::Job;
use super::math::vec2;
use super::mover::Pose;
use super::*;
use crate::env::Task;
use crate::tests::cases;
use crate::walker::{Settings, Walker};

static PLANK: LazyLock<Part> =
    LazyLock::new(|| Part::new(Polygon::rectangle(vec2(0.13, 0.57)), 1.0, 0.2));

/// A limp walker, some steps after it was dropped onto Hardcore's obstacles.
fn fallen_walker(rng: &mut Pcg64) -> Island {
    let ids = std::array::from_fn(|index| (index as u8).wrapping_mul(101));
    let (_, mut world) = Walker::start(Settings { hardcore: true }, &ids, rng);
    let block = &world.ground.fixtures[rng.integers(0, 5) as usize];
    let shift = block.bounds.high + vec2(-0.3, 2.5) - world.movers[0].pose.center;
    for mover in &mut world.movers {
        *mover = Mover::new(mover.part, mover.frame.origin + shift, mover.pose.angle, mover.id);
    }
    for _ in 0..rng.integers(5, 80) {
        let mut island = [world.begin_step().unwrap()];
        Island::solve(&mut island);
        world.finish_step(&island[0]);
    }
    world.begin_step().unwrap()
}

proptest! {
    #![proptest_config(cases(6))]

    #[test]
    fn lanes_of_every_width_equal_plain_numbers(count in 2..20usize, seed: u32) {
        let mut rng = Pcg64::new(&seed.into());
        let mut plain: Vec<_> = (0..count).map(|_| fallen_walker(&mut rng)).collect();
        let (mut portable, mut widest) = (plain.clone(), plain.clone());
        plain.run::<f32>();
        portable.run::<wide::f32x8>();
        Island::solve(&mut widest);
        for (plain, fast) in plain.iter().cycle().zip(portable.iter().chain(&widest)) {
            prop_assert_eq!(&plain.motions, &fast.motions);
            prop_assert_eq!(&plain.joints, &fast.joints);
            prop_assert_eq!(&plain.contacts, &fast.contacts);
        }
    }
}

#[test]
fn a_trail_that_stays_clear_has_no_impact() {
    let mut rng = Pcg64::new(&0.into());
    let mut near = |middle: f32, reach: f32| middle + rng.uniform(-1.0, 1.0) as f32 * reach;
    let (mut clear, mut hits) = (0, 0);
    for round in 0..40_000 {
        let x = near(45.0, 45.0);
        let corners = [vec2(x, 3.0), vec2(x + 0.47, 3.0), vec2(x + 0.47, 2.0), vec2(x, 2.0)];
        let shape = match round % 2 {
            0 => Shape::edge(corners[0], vec2(x + 0.47, near(3.0, 0.1))),
            _ => Shape::Polygon(Box::new(Polygon::new(corners))),
        };
        let speed = [0.01, 0.1, 1.0][round % 3];
        let start = Pose::new(vec2(near(x, 0.7), near(3.6, 0.1)), near(0.0, 0.5));
        let center = vec2(near(start.center.x, speed), near(start.center.y, speed));
        let sweep =
            Sweep { part: &PLANK, start, end: Pose::new(center, near(start.angle, 1.5 * speed)) };
        let impact = sweep.time_of_impact(shape.vertices(), round % 4 == 1);
        let stays_clear = Trail::of(sweep).stays_clear_of(&shape);
        assert!(!(stays_clear && impact.is_some()), "in round {round}");
        (clear, hits) = (clear + u32::from(stays_clear), hits + u32::from(impact.is_some()));
    }
    assert!(clear > 4_000 && hits > 4_000, "only {clear} were clear, and {hits} hit");
}
