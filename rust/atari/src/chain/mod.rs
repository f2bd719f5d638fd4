//! ale-py's env under any chain of known wrappers, for `paceline.vectorize`. Unlike the pipelines,
//! a chain differs from the Python wrappers in nothing: each layer calls the one inside it just as
//! its class does. Image wrappers commute with those layers, so they are the bare env's options.

mod base;
mod layers;

use base::{Base, Info, MAX_KEYS};
use layers::Layer;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec, Transition, Value,
};
use serde::Deserialize;

use crate::pipeline::AtariEnv;
use crate::pipeline::ale_env::LATEST;

#[derive(Deserialize)]
pub struct Config {
    base: <AtariEnv as Env>::Config,
    /// Outermost first.
    layers: Vec<Layer>,
    /// The info keys of the statistics.
    keys: Vec<String>,
}

pub struct ChainEnv {
    base: Box<Base>,
    layers: Vec<Layer>,
    keys: Vec<String>,
}

// The info columns. The three counters come first, and each key's `r`, `l` and `t` last.
const SEEDS: usize = 3;
/// Present while the attribute `"finished"` has episodes to give.
const HAS_FINISHED: usize = 4;
const EPISODES: usize = 5;

impl ChainEnv {
    fn statistics(&self) -> impl Iterator<Item = &layers::Statistics> {
        self.layers.iter().filter_map(|layer| match layer {
            Layer::Statistics(statistics) => Some(statistics),
            _ => None,
        })
    }
}

impl Env for ChainEnv {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        let base = Box::new(Base::new(AtariEnv::new(&config.base)?));
        let env = Self { base, layers: config.layers.clone(), keys: config.keys.clone() };
        if env.keys.len() > MAX_KEYS || env.statistics().any(|own| own.key >= env.keys.len()) {
            return Err(Error::Invalid(format!("statistics have at most {MAX_KEYS} info keys")));
        }
        Ok(env)
    }

    fn spec(&self) -> Spec {
        let counters = ["lives", "episode_frame_number", "frame_number"];
        let mut columns = counters.map(|name| Column::scalar(name, Dtype::I64)).to_vec();
        columns.push(Column::array("seeds", Dtype::U32, &[2]));
        columns.push(Column::scalar("has_finished", Dtype::Bool));
        for key in &self.keys {
            let parts = [("r", Dtype::F64), ("l", Dtype::I64), ("t", Dtype::F64)];
            columns
                .extend(parts.map(|(part, dtype)| Column::scalar(format!("{key}/{part}"), dtype)));
        }
        Spec { infos: Layout::new(columns), ..self.base.env.spec() }
    }

    fn reset(&mut self, mut seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        if let Some(seeds) = self.base.first_seeds.take() {
            self.base.seed(seeds)?;
            seed = None;
        }
        layers::reset(&mut self.layers, &mut self.base, seed)?;
        self.base.shown();
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let Action::Discrete(index) = action else {
            return Err(Error::Invalid(format!("{action:?} is not an Atari action")));
        };
        let result = layers::step(&mut self.layers, &mut self.base, index as u8, Some(LATEST));
        self.base.shown();
        Ok(Transition::new(result.reward as f64, result.terminated, result.truncated))
    }

    fn observe(&mut self, frame: &mut [u8]) {
        self.base.env.observe(frame);
    }

    fn prepare_observation(&mut self) {
        self.base.env.prepare_observation();
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        let info = &self.base.info;
        if info.has_counters {
            self.base.env.info(row);
        }
        if let Some(seeds) = &info.seeds {
            row.set_array(SEEDS, seeds);
        }
        if !self.base.finished.is_empty() {
            row.set(HAS_FINISHED, true);
        }
        for (key, episode) in info.episodes[..self.keys.len()].iter().enumerate() {
            if let Some(episode) = episode {
                row.set(EPISODES + 3 * key, episode.score);
                row.set(EPISODES + 3 * key + 1, episode.length);
                row.set(EPISODES + 3 * key + 2, episode.seconds);
            }
        }
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        self.base.env.save(out)?;
        self.base.info.save(out);
        self.layers.iter().for_each(|layer| layer.save(&self.base.env.inner, out));
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        self.base.first_seeds = None;
        self.base.env.load(input, generators)?;
        self.base.info = Info::load(input)?;
        if generators == Generators::Keep {
            self.base.info.seeds = None;
        }
        self.layers.iter_mut().try_for_each(|layer| layer.load(self.base.ale(), input, generators))
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        let numbers = match name {
            // Reading empties the log.
            "finished" => (self.base.finished.drain(..))
                .flat_map(|(id, e)| [id.into(), e.score as f64, e.length as f64, e.seconds])
                .collect(),
            "statistics" => (self.statistics())
                .flat_map(|s| [s.id.into(), s.score as f64, s.length as f64, s.total_steps as f64])
                .collect(),
            _ => return self.base.env.get(name),
        };
        Ok(Value::Floats(numbers))
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        match (name, &value.to_floats()[..]) {
            ("first_seeds", [_, _] | []) => Ok(()),
            _ => self.base.env.check_set(name, value),
        }
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match (name, &value.to_floats()[..]) {
            ("first_seeds", &[own, games]) => {
                self.base.first_seeds = Some([own as u32, games as u32]);
            }
            ("first_seeds", _) => {}
            _ => self.base.env.set(name, value)?,
        }
        Ok(())
    }
}
