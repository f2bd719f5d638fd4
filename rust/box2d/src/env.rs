//! What the two envs share: seeding, stepping in lanes, snapshots and the episode's history.

use arrayvec::ArrayVec;
use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader, Writer, damaged};
use paceline_core::{
    Action, ActionSpace, Dtype, Env, Error, Layout, Result, Seed, Spec, Transition, Value,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::history::History;
use crate::physics::{Island, LANES, World};

/// The rank of the id that Box2D gives each fixture, in the order of creation. No world has more.
pub type Ids = [u8; 256];

fn to_ids(bytes: &[u8]) -> Result<Ids> {
    let mut seen = [false; 256];
    let is_new = |&id: &u8| !std::mem::replace(&mut seen[usize::from(id)], true);
    let ids = bytes.try_into().ok().filter(|_| bytes.iter().all(is_new));
    ids.ok_or_else(|| damaged("its ids are not each there once"))
}

/// An episode's rules, and its state besides the world.
pub trait Task: Default + Send + 'static {
    /// Gymnasium's keywords.
    type Settings: Copy + DeserializeOwned + Send + Sync;
    /// An array of `f32`s.
    type Observation: bytemuck::Pod;

    const STEP_NANOS: u64;

    /// Part of the snapshot format.
    fn kind(settings: Self::Settings) -> String;
    fn actions(settings: Self::Settings) -> ActionSpace;

    fn start(settings: Self::Settings, ids: &Ids, rng: &mut Pcg64) -> (Self, World);

    /// Turns the ids of `world` into those that the next episode gets.
    fn recycle_ids(_ids: &mut Ids, _world: &World) {}

    /// What comes before the world's step.
    fn act(&mut self, world: &mut World, action: Action<'_>, rng: &mut Pcg64);

    /// What comes after it. Returns the reward, and whether the episode has terminated.
    fn judge(&mut self, world: &World, action: Action<'_>) -> (f64, bool);

    fn observe(world: &World) -> Self::Observation;

    /// Writes what steps have changed since `start`.
    fn save(&self, out: &mut Writer);
    fn load(&mut self, input: &mut Reader<'_>) -> Result<()>;
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config<Settings> {
    pub max_steps: Option<u64>,
    pub settings: Settings,
}

pub struct TaskEnv<T: Task>(Box<Episode<T>>);

struct Episode<T: Task> {
    config: Config<T::Settings>,
    task: T,
    world: World,
    rng: Pcg64,
    history: History,
    ids: Ids,
    next_ids: Ids,
}

impl<T: Task> Episode<T> {
    fn build(&mut self, ids: Ids, rng: &mut Pcg64) {
        (self.task, self.world) = T::start(self.config.settings, &ids, rng);
        (self.ids, self.next_ids) = (ids, ids);
        T::recycle_ids(&mut self.next_ids, &self.world);
    }

    fn begin_step(&mut self, action: Action<'_>) -> Option<Island> {
        self.task.act(&mut self.world, action, &mut self.rng);
        self.history.generator = self.rng;
        self.world.begin_step()
    }

    fn finish_step(&mut self, action: Action<'_>, island: Option<&Island>) -> Transition {
        if let Some(island) = island {
            self.world.finish_step(island);
        }
        let (reward, terminated) = self.task.judge(&self.world, action);
        Transition::new(reward, terminated, false)
    }

    fn step(&mut self, action: Action<'_>) -> Transition {
        let mut island = self.begin_step(action);
        Island::solve(island.as_mut_slice());
        self.finish_step(action, island.as_ref())
    }
}

impl<T: Task> Env for TaskEnv<T> {
    type Config = Config<T::Settings>;

    const STEPS_TOGETHER: bool = true;
    const LANES: usize = LANES;

    fn new(&config: &Self::Config) -> Result<Self> {
        let (task, world, rng, history) = Default::default();
        let ids = std::array::from_fn(|index| index as u8);
        Ok(Self(Box::new(Episode { config, task, world, rng, history, ids, next_ids: ids })))
    }

    fn spec(&self) -> Spec {
        let Config { max_steps, settings } = self.0.config;
        Spec {
            kind: T::kind(settings),
            frame_shape: vec![size_of::<T::Observation>() / size_of::<f32>()],
            dtype: Dtype::F32,
            stack: None,
            actions: T::actions(settings),
            infos: Layout::default(),
            max_steps,
            step_nanos: T::STEP_NANOS,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        let episode = &mut *self.0;
        let mut rng = seed.map_or(episode.rng, Pcg64::new);
        episode.history.begin(rng);
        episode.build(episode.next_ids, &mut rng);
        episode.rng = rng;
        // Gymnasium's reset ends with an idle step.
        episode.step(match T::actions(episode.config.settings) {
            ActionSpace::Discrete(_) => Action::Discrete(0),
            ActionSpace::Continuous(width) => Action::F64(&[0.0; 4][..width]),
        });
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        self.0.history.add(action, self.0.rng);
        Ok(self.0.step(action))
    }

    fn step_together(
        envs: &mut [(&mut Self, Action<'_>)],
        results: &mut [Transition],
    ) -> Result<()> {
        for (envs, results) in envs.chunks_mut(LANES).zip(results.chunks_mut(LANES)) {
            let (mut islands, mut places) = (ArrayVec::<_, LANES>::new(), [None; LANES]);
            for ((Self(episode), action), place) in envs.iter_mut().zip(&mut places) {
                episode.history.add(*action, episode.rng);
                if let Some(island) = episode.begin_step(*action) {
                    *place = Some(islands.len());
                    islands.push(island);
                }
            }
            Island::solve(&mut islands);
            for (((env, action), place), result) in envs.iter_mut().zip(places).zip(results) {
                *result = env.0.finish_step(*action, place.map(|place| &islands[place]));
            }
        }
        Ok(())
    }

    fn observe(&mut self, frame: &mut [u8]) {
        frame.copy_from_slice(bytemuck::bytes_of(&T::observe(&self.0.world)));
    }

    /// The ground is not stored. It follows from the generator that the episode began with.
    fn save(&mut self, out: &mut Writer) -> Result<()> {
        let Episode { task, world, rng, history, ids, .. } = &*self.0;
        out.raw(ids).blob(history.entries()).put(history.generator).put(*rng);
        task.save(out);
        world.save(out);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let episode = &mut *self.0;
        let ids = to_ids(input.raw(size_of::<Ids>())?)?;
        let mut first = episode.history.load(input, T::actions(episode.config.settings))?;
        let rng = input.get()?;
        if generators == Generators::Restore {
            episode.rng = rng;
        }
        episode.build(ids, &mut first);
        episode.task.load(input)?;
        episode.world.load(input)
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        Some(&mut self.0.rng)
    }

    /// `"state"` is all but the generator, in a snapshot's envelope.
    fn get(&mut self, name: &str) -> Result<Value> {
        match name {
            "history" => Ok(self.0.history.entries().to_vec().into()),
            "ids" => Ok(self.0.ids.to_vec().into()),
            "had_float32" => Ok(Value::Int(self.0.history.had_float32.into())),
            "state" => {
                let mut out = Writer::new(&T::kind(self.0.config.settings), 0);
                self.save(&mut out).map(|()| out.finish().into())
            }
            _ => Err(Error::NoAttribute(format!("this env has no attribute {name:?}"))),
        }
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        match name {
            "next_ids" => to_ids(value.bytes()?).map(drop),
            "state" => Reader::open(value.bytes()?)?.expect_kind(&T::kind(self.0.config.settings)),
            _ => Err(Error::NoAttribute(format!("this env has no attribute {name:?} to set"))),
        }
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        if name == "state" {
            return self.load(&mut Reader::reopen(value.bytes()?)?, Generators::Keep);
        }
        self.0.next_ids = to_ids(value.bytes()?)?;
        Ok(())
    }
}
