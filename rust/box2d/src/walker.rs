//! BipedalWalker-v3 and BipedalWalkerHardcore-v3.

use std::hint::black_box;
use std::sync::LazyLock;

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Reader, Writer};
use paceline_core::{Action, ActionSpace, Result};
use serde::Deserialize;

use crate::env::{Ids, Task};
use crate::physics::{Joint, JointDef, Mover, Part, Polygon, World, point};
use crate::terrain::{self, sign};
use crate::{FPS, SCALE, VIEW_HEIGHT, VIEW_WIDTH};

const MAX_TORQUE: f64 = 80.0;
const TORQUE_COST: f64 = 0.00035 * MAX_TORQUE;
/// For each number of an action (a hip, its knee, the other hip, its knee), the place of its joint
/// in the order of solving, and its motor's speed.
const MOTORS: [(usize, f64); 4] = [(2, 4.0), (3, 6.0), (1, 4.0), (0, 6.0)];
const FINISH: f64 = (terrain::LENGTH as u32 - terrain::MAX_GRASS) as f64 * terrain::SPACING;
/// The clouds are only drawn, but they take this many numbers from the generator.
const CLOUD_DRAWS: usize = 110;

/// In pixels.
const OUTLINE: [[f64; 2]; 5] = [[-30.0, 9.0], [6.0, 9.0], [34.0, 1.0], [34.0, -8.0], [-30.0, -8.0]];
const HIP_HEIGHT: f64 = -8.0 / SCALE;
const LEG_WIDTH: f64 = 8.0 / SCALE;
const LEG_LENGTH: f64 = 34.0 / SCALE;

static HULL: LazyLock<Part> = LazyLock::new(|| {
    Part::new(Polygon::new(OUTLINE.map(|[x, y]| point(x / SCALE, y / SCALE))), 5.0, 0.1)
});
/// A thigh and a shin.
static LEG: LazyLock<[Part; 2]> = LazyLock::new(|| {
    let part =
        |width: f64| Part::new(Polygon::rectangle(point(width / 2.0, LEG_LENGTH / 2.0)), 1.0, 0.2);
    [LEG_WIDTH, 0.8 * LEG_WIDTH].map(part)
});
/// The reach of each of the lidar's rays, forward and down.
static RAYS: LazyLock<[[f64; 2]; 10]> = LazyLock::new(|| {
    // The C library must compute these, in two calls, as it does for Python.
    let angle = |ray: usize| black_box(1.5 * ray as f64 / 10.0);
    std::array::from_fn(|ray| {
        [angle(ray).sin(), angle(ray).cos()].map(|part| part * (160.0 / SCALE))
    })
});

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub hardcore: bool,
}

#[derive(Default)]
pub struct Walker {
    /// The potential whose change is the reward.
    shaping: f64,
}

impl Task for Walker {
    type Settings = Settings;
    type Observation = [f32; 24];

    const STEP_NANOS: u64 = 10_000;

    fn kind(settings: Settings) -> String {
        format!("BipedalWalker hardcore={}", settings.hardcore)
    }

    fn actions(_settings: Settings) -> ActionSpace {
        ActionSpace::Continuous(4)
    }

    fn start(settings: Settings, ids: &Ids, rng: &mut Pcg64) -> (Self, World) {
        let ground = terrain::generate(settings.hardcore, ids, rng);
        (0..CLOUD_DRAWS).for_each(|_| _ = rng.next_u64());
        let ids = &ids[ground.fixtures.len()..];
        let x = terrain::SPACING * f64::from(terrain::START_PAD) / 2.0;
        let y = terrain::HEIGHT + 2.0 * LEG_LENGTH;
        let mut movers = vec![Mover::new(&HULL, point(x, y), 0.0, ids[0])];
        movers[0].apply_force(point(rng.uniform(-5.0, 5.0), 0.0), 0.0);
        for angle in [-0.05, 0.05] {
            for (part, depth) in LEG.iter().zip([LEG_LENGTH / 2.0, LEG_LENGTH * 3.0 / 2.0]) {
                let origin = point(x, y - depth - HIP_HEIGHT);
                movers.push(Mover::new(part, origin, angle, ids[movers.len()]));
            }
        }
        let top = point(0.0, LEG_LENGTH / 2.0);
        let hip = |thigh: usize| JointDef {
            movers: [0, thigh],
            anchors: [point(0.0, HIP_HEIGHT), top],
            limits: [-0.8, 1.1],
        };
        let knee = |thigh: usize| JointDef {
            movers: [thigh, thigh + 1],
            anchors: [point(0.0, -LEG_LENGTH / 2.0), top],
            limits: [-1.6, -0.1],
        };
        let joints = [knee(3), hip(3), hip(1), knee(1)].map(|def| Joint::new(def, &movers)).into();
        (Self::default(), World { gravity: point(0.0, -10.0), ground, movers, joints })
    }

    /// Gymnasium keeps the world, even when it is seeded again. It destroys the terrain from newest
    /// to oldest and then the movers from oldest to newest, and Box2D reuses the last freed id first.
    fn recycle_ids(ids: &mut Ids, world: &World) {
        let movers = world.movers.len();
        ids[..world.ground.fixtures.len() + movers].rotate_right(movers);
        ids[..movers].reverse();
    }

    fn act(&mut self, world: &mut World, action: Action<'_>, _rng: &mut Pcg64) {
        world.movers.iter_mut().for_each(|mover| mover.awake = true);
        for (index, (place, speed)) in MOTORS.into_iter().enumerate() {
            let (direction, torque) = match action {
                Action::F32(all) => {
                    (all[index].into(), MAX_TORQUE as f32 * all[index].abs().min(1.0))
                }
                Action::F64(all) => (all[index], (MAX_TORQUE * all[index].abs().min(1.0)) as f32),
                Action::Discrete(_) => unreachable!("the pool checks actions"),
            };
            let joint = &mut world.joints[place];
            (joint.motor_speed, joint.max_torque) = ((speed * sign(direction)) as f32, torque);
        }
    }

    fn judge(&mut self, world: &World, action: Action<'_>) -> (f64, bool) {
        let hull = &world.movers[0];
        let [x, _] = hull.position();
        let shaping = 130.0 * x / SCALE - 5.0 * hull.angle().abs();
        let gain = shaping - std::mem::replace(&mut self.shaping, shaping);
        if hull.has_touched || x < 0.0 {
            return (-100.0, true);
        }
        // numpy subtracts the costs in the precision of the action.
        let reward = match action {
            Action::F32(all) => all
                .iter()
                .fold(gain as f32, |sum, a| sum - TORQUE_COST as f32 * a.abs().min(1.0))
                .into(),
            Action::F64(all) => {
                all.iter().fold(gain, |sum, a| sum - TORQUE_COST * a.abs().min(1.0))
            }
            Action::Discrete(_) => unreachable!("the pool checks actions"),
        };
        (reward, x > FINISH)
    }

    fn observe(world: &World) -> [f32; 24] {
        let (hull, movers) = (&world.movers[0], &world.movers);
        let ([x, y], motion) = (hull.position(), hull.motion);
        let [hip, knee, other_hip, other_knee] = MOTORS.map(|(place, speed)| {
            let joint = &world.joints[place];
            (f64::from(joint.angle(movers)), f64::from(joint.speed(movers)) / speed)
        });
        let body = [
            hull.angle(),
            2.0 * f64::from(motion.angular) / FPS,
            0.3 * f64::from(motion.linear.x) * VIEW_WIDTH / FPS,
            0.3 * f64::from(motion.linear.y) * VIEW_HEIGHT / FPS,
            hip.0,
            hip.1,
            knee.0 + 1.0,
            knee.1,
            movers[2].on_ground.into(),
            other_hip.0,
            other_hip.1,
            other_knee.0 + 1.0,
            other_knee.1,
            movers[4].on_ground.into(),
        ];
        let ends = RAYS.map(|[forward, down]| point(x + forward, y - down));
        let lidar = world.ground.cast_rays(point(x, y), ends);
        std::array::from_fn(|i| body.get(i).map_or_else(|| lidar[i - body.len()], |&x| x as f32))
    }

    fn save(&self, out: &mut Writer) {
        out.put(self.shaping);
    }

    fn load(&mut self, input: &mut Reader<'_>) -> Result<()> {
        self.shaping = input.within("the shaping", f64::MIN..=f64::MAX)?;
        Ok(())
    }
}
