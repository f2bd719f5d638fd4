//! ale-py's env under any chain of known wrappers, for `paceline.vectorize`. Unlike the pipelines,
//! a chain differs from the Python wrappers in nothing: each layer calls the one inside it just as
//! its class does. Image wrappers commute with those layers, so they are the bare env's options.

mod base;
mod hand_over;
mod layers;

use base::{Base, Info, MAX_KEYS};
use layers::Layer;
use paceline_core::memory::prefetch_all;
use paceline_core::random::Pcg64;
use paceline_core::ring::StackCopy;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec, Transition, Value,
};
use serde::Deserialize;

use crate::console::Frame;
use crate::pipeline::AtariEnv;
use crate::pipeline::ale_env::{AleEnv, LATEST};
use crate::video::LAYERS;

#[derive(Deserialize)]
pub struct Config {
    base: <AtariEnv as Env>::Config,
    /// Outermost first.
    layers: Vec<Layer>,
    /// The info keys of the statistics.
    keys: Vec<String>,
    #[serde(default)]
    four_values: bool,
}

pub struct ChainEnv {
    base: Box<Base>,
    layers: Vec<Layer>,
    keys: Vec<String>,
    /// The observation of the latest reset, which a frame stack keeps as its padding.
    first_frames: Option<Box<[Option<Frame>; LAYERS]>>,
}

// The info columns. The three counters come first, and each key's `r`, `l` and `t` last.
const SEEDS: usize = 3;
/// Present while the attribute `"finished"` has episodes to give.
const HAS_FINISHED: usize = 4;
const EPISODES: usize = 5;

impl ChainEnv {
    pub fn ale(&mut self) -> &mut AleEnv {
        self.base.ale()
    }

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
        let base = Box::new(Base::new(AtariEnv::new(&config.base)?, config.four_values));
        let (layers, keys) = (config.layers.clone(), config.keys.clone());
        let env = Self { base, layers, keys, first_frames: None };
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
        if self.base.four_values {
            columns.push(Column::scalar("TimeLimit.truncated", Dtype::Bool));
        }
        Spec { infos: Layout::new(columns), ..self.base.env.spec() }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        // A reset that reaches a recorder is undone, so that Python can run it.
        let has_recorder = self.layers.iter().any(|own| matches!(own, Layer::IdleRecorder { .. }));
        let before = has_recorder.then(|| {
            let AleEnv { game, generator, .. } = &*self.base.env.inner;
            (game.clone(), *generator, self.layers.clone(), self.base.finished.len())
        });
        let result = layers::reset(&mut self.layers, &mut self.base, seed);
        if let (Err(_), Some((game, generator, layers, finished))) = (&result, before) {
            self.ale().game.assign(&game);
            (self.ale().generator, self.layers) = (generator, layers);
            self.base.finished.truncate(finished);
        }
        result?;
        self.first_frames = Some(Box::new(self.base.shown().clone()));
        Ok(())
    }

    fn step_while_copying(
        &mut self,
        action: Action<'_>,
        copy: &mut StackCopy<'_>,
    ) -> Result<Transition> {
        self.ale().game.console.prefetch_while_running().copy(copy.memory());
        self.step(action)
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let Action::Discrete(index) = action else {
            return Err(Error::Invalid(format!("{action:?} is not an Atari action")));
        };
        prefetch_all(&self.layers);
        self.ale().prefetch();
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
        if let Some(cut_short) = info.cut_short {
            row.set(EPISODES + 3 * self.keys.len(), cut_short);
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
        self.base.env.load(input, generators)?;
        self.base.info = Info::load(input)?;
        if generators == Generators::Keep {
            self.base.info.seeds = None;
        }
        self.layers.iter_mut().try_for_each(|layer| layer.load(self.base.ale(), input, generators))
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        self.base.env.generator()
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        self.hand_back(name)
    }

    fn check_set(&self, _name: &str, _value: &Value) -> Result<()> {
        Ok(())
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        self.take_over(name, value)
    }
}
