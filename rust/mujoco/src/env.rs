//! A task and its physics behind the [`Env`] trait.

use std::collections::BTreeMap;
use std::sync::Arc;

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader, Writer, damaged};
use paceline_core::{
    Action, ActionSpace, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec, Transition, Value,
};
use serde::Deserialize;

use crate::infos::{InfoColumns, Infos};
use crate::library::Object;
use crate::physics::{Array, Blueprint, Physics};
use crate::settings::Settings;
use crate::stored::{self, Values};
use crate::tasks::Task;

/// About the cheapest task's step. It is enough for every env to be a unit of work of its own.
const STEP_NANOS: u64 = 20_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    kind: Arc<str>,
    task: Arc<Task>,
    blueprint: Arc<Blueprint>,
    observation_len: usize,
    /// The bits of each setting's numbers, because JSON has no infinities.
    settings: BTreeMap<String, Vec<u64>>,
    /// The names of the task's infos, and of those of all tasks in the pool.
    infos: Vec<String>,
    pool_infos: Vec<String>,
    #[serde(skip)]
    columns: std::sync::OnceLock<Arc<InfoColumns>>,
}

pub struct MujocoEnv(Box<Inner>);

struct Inner {
    kind: Arc<str>,
    task: Arc<Task>,
    columns: Arc<InfoColumns>,
    physics: Physics,
    settings: Settings,
    rng: Pcg64,
    /// The next reset goes on with `rng`, whatever its seed.
    keep_rng: bool,
    /// The time limit is kept here and not by the pool, because programs change it.
    steps: u64,
    /// Where Reacher's target or Pusher's object began.
    place: [f64; 2],
    /// The env's own values of the model's fields that its start state has changed.
    own_values: Values,
    observation: Vec<f64>,
    infos: Infos,
}

impl Inner {
    fn update_observation(&mut self) {
        self.task.observe(&self.physics, &self.settings, &mut self.observation);
    }

    fn undo_start_state(&mut self) -> Result<()> {
        self.physics.change_model(&std::mem::take(&mut self.own_values)).map(drop)
    }
}

impl Env for MujocoEnv {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        let physics = Physics::new(config.blueprint.clone())?;
        let mut settings = Settings {
            init_qpos: vec![0.0; physics.len(Array::Qpos)],
            init_qvel: vec![0.0; physics.len(Array::Qvel)],
            ..Settings::default()
        };
        for (name, bits) in &config.settings {
            settings.set(name, bytemuck::cast_slice(bits))?;
        }
        if config.columns.get().is_none() {
            let tendons = physics.len(Array::TenLength);
            let columns = InfoColumns::new(&config.infos, &config.pool_infos, tendons)?;
            config.columns.get_or_init(|| Arc::new(columns));
        }
        let env = Inner {
            kind: config.kind.clone(),
            task: config.task.clone(),
            columns: config.columns.wait().clone(),
            physics,
            settings,
            rng: Pcg64::default(),
            keep_rng: false,
            steps: 0,
            place: [0.0; 2],
            own_values: Vec::new(),
            observation: vec![0.0; config.observation_len],
            infos: Infos::default(),
        };
        Ok(Self(Box::new(env)))
    }

    fn spec(&self) -> Spec {
        Spec {
            kind: self.0.kind.to_string(),
            frame_shape: vec![self.0.observation.len()],
            dtype: Dtype::F64,
            stack: None,
            actions: ActionSpace::Continuous(self.0.physics.len(Array::Ctrl)),
            infos: self.0.columns.layout.clone(),
            max_steps: None,
            step_nanos: STEP_NANOS,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        let env = &mut *self.0;
        if let (Some(seed), false) = (seed, std::mem::take(&mut env.keep_rng)) {
            env.rng = Pcg64::new(seed);
        }
        env.undo_start_state()?;
        env.place = env.task.start(&mut env.physics, &env.settings, &mut env.rng)?;
        env.steps = 0;
        env.infos = env.task.position_infos(&env.physics, &env.settings);
        env.update_observation();
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let env = &mut *self.0;
        let (reward, terminated) =
            env.task.step(&mut env.physics, &env.settings, action, &mut env.infos)?;
        env.steps += 1;
        env.update_observation();
        Ok(Transition::new(reward, terminated, env.steps as f64 >= env.settings.max_episode_steps))
    }

    fn observe(&mut self, frame: &mut [u8]) {
        frame.copy_from_slice(bytemuck::cast_slice(&self.0.observation));
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        self.0.columns.write(&self.0.infos, &self.0.physics, row);
    }

    fn own_infos(&self) -> Option<&Layout> {
        Some(&self.0.columns.own)
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        let Inner { physics, settings, infos, .. } = &mut *self.0;
        let blueprint = physics.blueprint();
        stored::write_values(&physics.data_values(), &blueprint.data, out);
        stored::write_values(&physics.model_changes(), &blueprint.model, out);
        out.put(infos.values).put(infos.present).put(infos.in_other_dtype).put(infos.tendons);
        for name in Settings::stored() {
            settings.field(name).into_iter().flatten().for_each(|number| _ = out.put(*number));
        }
        stored::write_values(&self.0.own_values, &self.0.physics.blueprint().model, out);
        out.put(self.0.rng).put(self.0.steps).put(self.0.place);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let env = &mut *self.0;
        let blueprint = env.physics.blueprint();
        let data = stored::read_data(input, &blueprint.data)?;
        let changes = stored::read_changes(input, &blueprint.model)?;
        let infos = Infos {
            values: input.get()?,
            present: input.get()?,
            in_other_dtype: input.get()?,
            tendons: input.get()?,
        };
        let mut settings = env.settings.clone();
        for name in Settings::stored() {
            for number in settings.field(name).into_iter().flatten() {
                *number = input.within(name, f64::NEG_INFINITY..=f64::INFINITY)?;
            }
        }
        let bodies = env.physics.len(Array::BodyMass);
        if settings.frame_skip > Settings::MAX_FRAME_SKIP || settings.main_body as usize >= bodies {
            return Err(damaged("its frame_skip or main_body is out of range"));
        }
        let own_values = stored::read_changes(input, &blueprint.model)?;
        let (rng, steps) = (input.get()?, input.within("step count", ..1u64 << 62)?);
        env.place = input.get()?;

        if generators == Generators::Restore {
            env.physics.revert_model()?;
            env.physics.change_model(&changes)?;
            env.physics.load_data(&data)?;
            (env.settings, env.own_values) = (settings, own_values);
            (env.rng, env.steps, env.infos) = (rng, steps, infos);
        } else {
            // A start state brings its own changes to the model, for one episode. The env keeps
            // its other changes and its settings, which may have been set env by env.
            env.undo_start_state()?;
            env.own_values = env.physics.change_model(&changes)?;
            env.physics.load_data(&data)?;
            env.steps = 0;
            env.infos = env.task.position_infos(&env.physics, &env.settings);
        }
        env.update_observation();
        Ok(())
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        Some(&mut self.0.rng)
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        let env = &mut *self.0;
        let numbers = match name {
            "elapsed_steps" => return Ok(Value::Int(env.steps as i64)),
            "place" => Some(&mut env.place[..]),
            _ => env.settings.field(name),
        };
        let missing = || Error::NoAttribute(format!("this env has no setting {name}"));
        Ok(Value::Floats(numbers.ok_or_else(missing)?.to_vec()))
    }

    /// Only the family's Python side sets anything, and it has checked the values.
    fn check_set(&self, _name: &str, _value: &Value) -> Result<()> {
        Ok(())
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let env = &mut *self.0;
        match (name, value) {
            ("step_in" | "copy_into", Value::Bytes { data, .. }) => {
                let addresses: [usize; 2] = bytemuck::pod_read_unaligned(data);
                let [model, data] = addresses.map(|address| address as Object);
                // SAFETY: the Python side has compared these objects with the blueprint, and holds
                // them for as long as it lets this env run.
                unsafe { env.physics.move_into(model, data, name == "copy_into")? };
            }
            ("observe", _) => env.update_observation(),
            ("keep_np_random", &Value::Int(keep)) => env.keep_rng = keep != 0,
            ("elapsed_steps", &Value::Int(steps)) => env.steps = steps as u64,
            ("place", Value::Floats(place)) => env.place.copy_from_slice(place),
            _ => env.settings.set(name, &value.to_floats())?,
        }
        Ok(())
    }
}
