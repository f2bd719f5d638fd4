//! LunarLander-v3.

use std::f64::consts::PI;
use std::hint::black_box;
use std::sync::LazyLock;

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Reader, Writer};
use paceline_core::{Action, ActionSpace, Result};
use serde::Deserialize;

use crate::env::{Ids, Task};
use crate::physics::{Fixture, Ground, Joint, JointDef, Mover, Part, Polygon, Shape, World, point};
use crate::{FPS, SCALE, VIEW_HEIGHT, VIEW_WIDTH};

const MAIN_ENGINE_POWER: f64 = 13.0;
const SIDE_ENGINE_POWER: f64 = 0.6;
const INITIAL_FORCE: f64 = 1000.0;
const HELIPAD_HEIGHT: f64 = VIEW_HEIGHT / 4.0;
/// The points of the moon's surface.
const CHUNKS: usize = 11;

// These are in pixels.
const OUTLINE: [[f64; 2]; 6] =
    [[-14.0, 17.0], [-17.0, 0.0], [-17.0, -10.0], [17.0, -10.0], [17.0, 0.0], [14.0, 17.0]];
const LEG_AWAY: f64 = 20.0;
const LEG_DOWN: f64 = 18.0;

static HULL: LazyLock<Part> = LazyLock::new(|| {
    Part::new(Polygon::new(OUTLINE.map(|[x, y]| point(x / SCALE, y / SCALE))), 5.0, 0.1)
});
static LEG: LazyLock<Part> =
    LazyLock::new(|| Part::new(Polygon::rectangle(point(2.0 / SCALE, 8.0 / SCALE)), 1.0, 0.2));

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub continuous: bool,
    pub gravity: f64,
    pub enable_wind: bool,
    pub wind_power: f64,
    pub turbulence_power: f64,
}

/// A force or a torque that varies with time and never repeats.
struct Gust {
    power: f64,
    time: i64,
}

impl Gust {
    fn next(&mut self) -> f64 {
        let time = self.time as f64;
        self.time += 1;
        ((0.02 * time).sin() + (PI * 0.01 * time).sin()).tanh() * self.power
    }
}

#[derive(Default)]
pub struct Lander {
    /// The wind and the turbulence.
    gusts: Option<[Gust; 2]>,
    /// The potential whose change is the reward.
    shaping: f64,
}

/// The power of the main engine, and that of the side engines with its direction as its sign.
fn throttles(action: Action<'_>) -> [f64; 2] {
    let [main, side] = match action {
        Action::Discrete(2) => return [1.0, 0.0],
        Action::Discrete(0) => return [0.0, 0.0],
        Action::Discrete(side) => return [0.0, f64::from(side) - 2.0],
        Action::F32(numbers) => [numbers[0].into(), numbers[1].into()],
        Action::F64(numbers) => [numbers[0], numbers[1]],
    };
    [
        if main > 0.0 { (main.min(1.0) + 1.0) * 0.5 } else { 0.0 },
        if side.abs() > 0.5 { side.clamp(-1.0, 1.0) } else { 0.0 },
    ]
}

fn moon(rng: &mut Pcg64) -> Ground {
    let mut heights = [0; CHUNKS + 1].map(|_| rng.uniform(0.0, VIEW_HEIGHT / 2.0));
    heights[CHUNKS / 2 - 2..=CHUNKS / 2 + 2].fill(HELIPAD_HEIGHT);
    let surface = |i: usize| {
        let sum = heights[(i + CHUNKS) % (CHUNKS + 1)] + heights[i] + heights[i + 1];
        point(VIEW_WIDTH / (CHUNKS - 1) as f64 * i as f64, 0.33 * sum)
    };
    let floor = Fixture::new(Shape::edge(point(0.0, 0.0), point(VIEW_WIDTH, 0.0)), 0.2, 0);
    let slopes =
        (1..CHUNKS).map(|i| Fixture::new(Shape::edge(surface(i - 1), surface(i)), 0.1, i as u8));
    Ground { fixtures: [floor].into_iter().chain(slopes).collect(), chain_start: 1 }
}

/// The observation, before it is rounded.
fn state(world: &World) -> [f64; 8] {
    let lander = &world.movers[0];
    let ([x, y], motion) = (lander.position(), lander.motion);
    [
        (x - VIEW_WIDTH / 2.0) / (VIEW_WIDTH / 2.0),
        (y - (HELIPAD_HEIGHT + LEG_DOWN / SCALE)) / (VIEW_HEIGHT / 2.0),
        f64::from(motion.linear.x) * (VIEW_WIDTH / 2.0) / FPS,
        f64::from(motion.linear.y) * (VIEW_HEIGHT / 2.0) / FPS,
        lander.angle(),
        20.0 * f64::from(motion.angular) / FPS,
        world.movers[1].on_ground.into(),
        world.movers[2].on_ground.into(),
    ]
}

impl Task for Lander {
    type Settings = Settings;
    type Observation = [f32; 8];

    const STEP_NANOS: u64 = 2_500;

    fn kind(settings: Settings) -> String {
        let Settings { continuous, gravity, enable_wind, wind_power, turbulence_power } = settings;
        let name = format!("LunarLander continuous={continuous} gravity={gravity}");
        match enable_wind {
            true => format!("{name} wind_power={wind_power} turbulence_power={turbulence_power}"),
            false => name,
        }
    }

    fn actions(settings: Settings) -> ActionSpace {
        if settings.continuous { ActionSpace::Continuous(2) } else { ActionSpace::Discrete(4) }
    }

    /// Each episode has a new world, whose ids rise in the order of creation.
    fn start(settings: Settings, _ids: &Ids, rng: &mut Pcg64) -> (Self, World) {
        let ground = moon(rng);
        let (x, y) = (VIEW_WIDTH / 2.0, VIEW_HEIGHT);
        let mut movers = vec![Mover::new(&HULL, point(x, y), 0.0, CHUNKS as u8)];
        let [push_x, push_y] = [0; 2].map(|_| rng.uniform(-INITIAL_FORCE, INITIAL_FORCE));
        movers[0].apply_force(point(push_x, push_y), 0.0);
        let gusts = settings.enable_wind.then(|| {
            let gust = |power| Gust { power, time: i64::from(rng.integers(0, 2 * 9999)) - 9999 };
            [settings.wind_power, settings.turbulence_power].map(gust)
        });

        let mut joints = Vec::new();
        for (side, limits) in [(-1.0, [0.9 - 0.5, 0.9]), (1.0, [-0.9, -0.9 + 0.5])] {
            let (leg, origin) = (movers.len(), point(x - side * LEG_AWAY / SCALE, y));
            movers.push(Mover::new(&LEG, origin, (side * 0.05) as f32, (CHUNKS + leg) as u8));
            let def = JointDef {
                movers: [0, leg],
                anchors: [point(0.0, 0.0), point(side * LEG_AWAY / SCALE, LEG_DOWN / SCALE)],
                limits: limits.map(|limit: f64| limit as f32),
            };
            let mut joint = Joint::new(def, &movers);
            (joint.motor_speed, joint.max_torque) = ((0.3 * side) as f32, 40.0);
            joints.insert(0, joint);
        }
        let world = World { gravity: point(0.0, settings.gravity), ground, movers, joints };
        (Self { gusts, shaping: 0.0 }, world)
    }

    fn act(&mut self, world: &mut World, action: Action<'_>, rng: &mut Pcg64) {
        let [lander, left, right] = &mut world.movers[..] else { unreachable!("it has two legs") };
        if let Some([wind, turbulence]) = &mut self.gusts
            && !(left.on_ground || right.on_ground)
        {
            lander.apply_force(point(wind.next(), 0.0), turbulence.next() as f32);
        }
        let scatter = [0; 2].map(|_| rng.uniform(-1.0, 1.0) / SCALE);
        let [main, side] = throttles(action);
        if main == 0.0 && side == 0.0 {
            return;
        }
        // The compiler would merge these into `sincos`, whose last bit can differ.
        let (sin, cos) = (lander.angle().sin(), black_box(lander.angle()).cos());
        let [x, y] = lander.position();
        let recoil = |[x, y]: [f64; 2], power: f64, throttle: f64| {
            point(-x * power * throttle, -y * power * throttle)
        };
        let offset =
            |along: f64, across: f64| [sin * along - cos * across, -cos * along - sin * across];
        if main != 0.0 {
            let jet = offset(4.0 / SCALE + 2.0 * scatter[0], scatter[1]);
            lander
                .apply_impulse(recoil(jet, MAIN_ENGINE_POWER, main), point(x + jet[0], y + jet[1]));
        }
        if side != 0.0 {
            let jet = offset(scatter[0], 3.0 * scatter[1] + side.signum() * 12.0 / SCALE);
            let at = point(x + jet[0] - sin * 17.0 / SCALE, y + jet[1] + cos * 14.0 / SCALE);
            lander.apply_impulse(recoil(jet, SIDE_ENGINE_POWER, side.abs()), at);
        }
    }

    fn judge(&mut self, world: &World, action: Action<'_>) -> (f64, bool) {
        let [x, y, speed_x, speed_y, angle, _, left, right] = state(world);
        let (distance, speed) =
            ((x * x + y * y).sqrt(), (speed_x * speed_x + speed_y * speed_y).sqrt());
        let shaping =
            -100.0 * distance - 100.0 * speed - 100.0 * angle.abs() + 10.0 * left + 10.0 * right;
        let gain = shaping - std::mem::replace(&mut self.shaping, shaping);
        let [main, side] = throttles(action);
        match &world.movers[0] {
            lander if !lander.awake => (100.0, true),
            lander if lander.has_touched || x.abs() >= 1.0 => (-100.0, true),
            _ => (gain - main * 0.30 - side.abs() * 0.03, false),
        }
    }

    fn observe(world: &World) -> [f32; 8] {
        state(world).map(|number| number as f32)
    }

    fn save(&self, out: &mut Writer) {
        out.put(self.shaping);
        self.gusts.iter().flatten().for_each(|gust| _ = out.put(gust.time));
    }

    fn load(&mut self, input: &mut Reader<'_>) -> Result<()> {
        self.shaping = input.within("the shaping", f64::MIN..=f64::MAX)?;
        for gust in self.gusts.iter_mut().flatten() {
            gust.time = input.within("the wind's time", -9999..1 << 53)?;
        }
        Ok(())
    }
}
