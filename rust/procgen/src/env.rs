//! Episodes in gymnasium's terms, from an engine that starts the next level within the step that
//! ends one, and does not say why it ended.

use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, ActionSpace, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec,
    Transition, Value,
};

use crate::config::{ACTIONS, Config};
use crate::libenv::{FRAME_BYTES, Handle, Library, PICTURE_SIDE, SIDE};
use crate::state::State;

const INFOS: [(&str, Dtype); 3] = [
    ("prev_level_seed", Dtype::I32),
    ("prev_level_complete", Dtype::U8),
    ("level_seed", Dtype::I32),
];

pub struct Procgen {
    config: Box<Config>,
    library: &'static Library,
    /// The engine cannot be reseeded, so each seed makes a new handle.
    handle: Option<Handle>,
    /// The steps taken in this level.
    clock: u32,
    /// The episode is over, and the engine is at the start of the next.
    ended: bool,
    /// The observation while `ended`.
    last_frame: Box<[u8; FRAME_BYTES]>,
}

impl Procgen {
    fn handle(&mut self) -> &mut Handle {
        self.handle.get_or_insert_with(|| Handle::new(self.library, &self.config, 0))
    }

    fn require_states(&self) -> Result<()> {
        let text = "the Procgen engine cannot save or load a game with use_generated_assets=True";
        if self.config.has_states() { Ok(()) } else { Err(Error::Invalid(text.into())) }
    }

    /// Tries the step that reaches the time limit with the limit lifted, and then undoes it. If
    /// the episode would have gone on, this keeps the frame and returns `true`.
    fn outlives_limit(&mut self, action: u32) -> Result<bool> {
        let handle = self.handle.as_mut().expect("the env has been reset");
        let state = handle.state()?;
        handle.set_state(&state.without_time_limit());
        handle.act(Some(action));
        let alive = handle.outputs().first == 0;
        if alive {
            *self.last_frame = handle.outputs().frame;
        }
        handle.set_state(&state);
        Ok(alive)
    }

    fn info_values(&self) -> [i32; 3] {
        let Some(out) = self.handle.as_ref().map(Handle::outputs) else { return [0; 3] };
        let level = if self.ended { out.prev_level_seed } else { out.level_seed };
        [out.prev_level_seed, out.prev_level_complete.into(), level]
    }

    fn picture(&mut self) -> Value {
        let side = if self.config.large_picture { PICTURE_SIDE } else { SIDE };
        let shape = vec![side, side, 3];
        if self.config.large_picture && !self.ended {
            return Value::Bytes { shape, data: self.handle().picture().to_vec() };
        }
        // The engine has left the level that ended, so its last frame is enlarged instead.
        let mut frame = [0; FRAME_BYTES];
        self.observe(&mut frame);
        let zoom = side / SIDE;
        let pixel = |at: usize| &frame[3 * (at / side / zoom * SIDE + at % side / zoom)..][..3];
        Value::Bytes { shape, data: (0..side * side).flat_map(pixel).copied().collect() }
    }
}

impl Env for Procgen {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        config.check()?;
        Ok(Self {
            config: Box::new(config.clone()),
            library: Library::load(config)?,
            handle: None,
            clock: 0,
            ended: false,
            last_frame: Box::new([0; FRAME_BYTES]),
        })
    }

    fn spec(&self) -> Spec {
        Spec {
            kind: self.config.kind.clone(),
            frame_shape: vec![SIDE, SIDE, 3],
            dtype: Dtype::U8,
            stack: None,
            actions: ActionSpace::Discrete(ACTIONS),
            infos: Layout::new(INFOS.map(|(name, dtype)| Column::scalar(name, dtype))),
            max_steps: self.config.max_steps,
            step_nanos: 50_000,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        if let Some(seed) = seed {
            let small = seed.small().and_then(|seed| i32::try_from(seed).ok());
            let seed = small.unwrap_or_else(|| (seed.expand::<1>()[0] >> 1) as i32);
            self.handle = Some(Handle::new(self.library, &self.config, seed));
        } else if !self.ended {
            self.handle().act(None);
        }
        (self.clock, self.ended) = (0, false);
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let Action::Discrete(action) = action else { unreachable!("the batch checks actions") };
        // The engine never draws the frame of a death, so the one before stands for it.
        let handle = self.handle.as_ref().expect("the env has been reset");
        *self.last_frame = handle.outputs().frame;
        self.clock += 1;
        let late = self.clock >= self.config.time_limit;
        let timed_out = late && (!self.config.has_states() || self.outlives_limit(action)?);
        let handle = self.handle();
        handle.act(Some(action));
        let outputs = handle.outputs();
        let (reward, complete) = (outputs.reward.into(), outputs.prev_level_complete != 0);
        self.ended = outputs.first != 0;
        // With sequential levels, a completed one restarts the clock but not the episode.
        if self.ended || complete {
            self.clock = 0;
        }
        let truncated = self.ended && timed_out && !complete;
        Ok(Transition::new(reward, self.ended && !truncated, truncated))
    }

    fn observe(&mut self, frame: &mut [u8]) {
        match &self.handle {
            Some(handle) if !self.ended => frame.copy_from_slice(&handle.outputs().frame),
            _ => frame.copy_from_slice(&*self.last_frame),
        }
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        (0..).zip(self.info_values()).for_each(|(column, value)| row.set(column, value));
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        self.require_states()?;
        out.put(self.clock).put(self.ended);
        if self.ended {
            out.raw(&*self.last_frame);
        }
        self.handle().state()?.save(out);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        self.require_states()?;
        let clock = input.within("the level's clock", ..self.config.time_limit)?;
        let ended = input.get()?;
        if ended {
            input.fill(&mut *self.last_frame)?;
        }
        let mut state = State::load(input, &self.config.game)?;
        // The generator inside a level is seeded by the level's number, so it belongs to the level.
        if generators == Generators::Keep {
            state = state.with_levels_of(&self.handle().state()?)?;
        }
        self.handle().set_state(&state);
        (self.clock, self.ended) = (clock, ended);
        Ok(())
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        match INFOS.iter().position(|field| field.0 == name) {
            Some(field) => Ok(Value::Int(self.info_values()[field].into())),
            None if name == "frame" => Ok(self.picture()),
            None => Err(Error::NoAttribute(format!("a Procgen env has no attribute {name:?}"))),
        }
    }
}
