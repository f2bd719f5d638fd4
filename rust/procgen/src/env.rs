//! Procgen in gymnasium's terms, and its snapshots.
//!
//! ```text
//! format 3:  0x80000003: u32 | checksum of the images: u32 | abandon_level: bool
//!            | next_level: i32 | the rest as in format 2
//! format 2:  0x80000002: u32 | ended: bool | its last frame, if ended | compact state: blob
//! format 1:  level's clock: u32 | ended: bool | its last frame, if ended | official state: blob
//!            | XXH3 of that state: u128
//! ```

use paceline_core::snapshot::{Generators, Reader, Writer, damaged};
use paceline_core::{
    Action, ActionSpace, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec,
    Transition, Value,
};
use xxhash_rust::xxh3::xxh3_128;

use crate::config::{ACTIONS, Config};
use crate::draw::{FRAME_BYTES, SIDE, as_frame, plain};
use crate::games::{self, State};
use crate::images::{Images, with_room};
use crate::official::{GeneratedGame, LargePictures, PICTURE_SIDE};
use crate::play::{Ending, Play};
use crate::seeds::EnvSeed;
use crate::state::Form;

const INFOS: [(&str, Dtype); 3] = [
    ("prev_level_seed", Dtype::I32),
    ("prev_level_complete", Dtype::U8),
    ("level_seed", Dtype::I32),
];

/// No clock of format 1 has the top bit.
const FORMAT_2: u32 = 0x8000_0002;
const FORMAT_3: u32 = 0x8000_0003;

/// The value of `next_level` when none has been chosen.
const NO_LEVEL: i32 = -1;

enum Game {
    Own(Box<Play>),
    /// `use_generated_assets`, on the official library.
    Generated(GeneratedGame),
}

pub struct Procgen {
    game: Game,
    /// The episode is over, and the game is at the start of the next.
    ended: bool,
    /// The next step ignores its action and ends the level, as the official action -1 does.
    abandons_level: bool,
    /// The level that the next reset begins, in place of a drawn one.
    next_level: i32,
    /// The present frame, if it was painted ahead, or is an episode's last and came from a
    /// snapshot. Otherwise it is empty, and keeps its memory for the next.
    stored_frame: Vec<u8>,
    config: Box<Config>,
    pictures: LargePictures,
}

impl Procgen {
    fn play(&mut self) -> Result<&mut Play> {
        match &mut self.game {
            Game::Own(play) => Ok(play),
            Game::Generated(_) => Err(no_states()),
        }
    }

    fn read_state(&self, bytes: &[u8], form: Form) -> Result<State> {
        match &self.game {
            Game::Own(play) => play.read_state(bytes, form),
            Game::Generated(_) => Err(no_states()),
        }
    }

    fn enter(&mut self, state: State, last_frame: Option<&[u8]>) -> Result<()> {
        last_frame.unwrap_or_default().clone_into(&mut self.stored_frame);
        self.ended = last_frame.is_some();
        (self.abandons_level, self.next_level) = (false, NO_LEVEL);
        let play = self.play()?;
        play.state = state;
        play.show()
    }

    fn info_values(&self) -> [i32; 3] {
        let (previous, complete, level) = match &self.game {
            Game::Own(play) => {
                let world = &play.state.world;
                (world.prev_level_seed, world.outcome.complete, world.level_seed)
            }
            Game::Generated(game) => game.levels(),
        };
        [previous, complete.into(), if self.ended { previous } else { level }]
    }

    fn observation(&mut self) -> Result<Vec<u8>> {
        let mut frame = with_room(FRAME_BYTES)?;
        frame.resize(FRAME_BYTES, 0);
        self.observe(&mut frame);
        Ok(frame)
    }

    /// With `smoothed`, the official library draws it if it can.
    fn large_picture(&mut self, smoothed: bool) -> Result<Vec<u8>> {
        match &mut self.game {
            _ if self.ended => enlarged(&self.observation()?),
            Game::Generated(game) => game.picture(),
            Game::Own(play) => {
                let official = if smoothed { self.pictures.draw(&self.config, play) } else { None };
                official.map_or_else(|| plain::paint(&play.scene, PICTURE_SIDE), Ok)
            }
        }
    }
}

/// A frame at the size of the large picture, with each pixel repeated.
fn enlarged(frame: &[u8]) -> Result<Vec<u8>> {
    let (side, zoom) = (PICTURE_SIDE, PICTURE_SIDE / SIDE);
    let pixel = |at: usize| &frame[3 * (at / side / zoom * SIDE + at % side / zoom)..][..3];
    let mut picture = with_room(3 * side * side)?;
    picture.extend((0..side * side).flat_map(pixel));
    Ok(picture)
}

fn as_level(value: &Value) -> Result<i32> {
    match value.to_floats()[..] {
        [level] if level >= NO_LEVEL.into() && f64::from(level as i32) == level => Ok(level as i32),
        _ => Err(Error::Invalid("next_level is a level from 0 to 2**31 - 1, or -1 for any".into())),
    }
}

fn no_states() -> Error {
    Error::Invalid("Procgen cannot save or load a game with use_generated_assets=True".into())
}

impl Env for Procgen {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        let options = &config.options;
        options.check()?;
        let settings = (games::find(&options.game)?.settings)(options);
        let game = if options.flags.use_generated_assets {
            Game::Generated(GeneratedGame::new(config, settings.time_limit)?)
        } else {
            let images =
                Images::shared(&config.image_folder(), config.images_checksum, &options.game)?;
            Game::Own(Box::new(Play::new(options, images)?))
        };
        Ok(Self {
            game,
            ended: false,
            abandons_level: false,
            next_level: NO_LEVEL,
            stored_frame: Vec::new(),
            config: Box::new(config.clone()),
            pictures: LargePictures::default(),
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
            step_nanos: match &self.game {
                Game::Own(play) => play.maker.step_nanos,
                Game::Generated(_) => 50_000,
            },
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        let seed = seed.map(|seed| EnvSeed::new(seed, self.config.direct_seeds));
        let was_ended = std::mem::take(&mut self.ended);
        let level = std::mem::replace(&mut self.next_level, NO_LEVEL);
        self.abandons_level = false;
        self.stored_frame.clear();
        match (&mut self.game, seed) {
            (Game::Own(play), seed) => {
                match seed {
                    Some(seed) => play.seed(seed.of_level_picker()),
                    None if was_ended || level != NO_LEVEL => {}
                    None => play.step(None).map(drop)?,
                }
                if level != NO_LEVEL {
                    play.start_level(level);
                }
                play.show()
            }
            (Game::Generated(game), Some(seed)) => game.seed(&self.config, seed.rand_seed()),
            (Game::Generated(_), None) if was_ended => Ok(()),
            (Game::Generated(game), None) => game.step(None).map(drop),
        }
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let Action::Discrete(action) = action else { unreachable!("the pool checks actions") };
        let action = Some(action).filter(|_| !std::mem::take(&mut self.abandons_level));
        let (ending, reward) = match &mut self.game {
            Game::Own(play) => (play.step(action)?, play.state.world.outcome.reward),
            Game::Generated(game) => game.step(action)?,
        };
        self.ended = ending != Ending::GoesOn;
        self.stored_frame.clear();
        Ok(Transition::new(
            reward.into(),
            ending == Ending::Terminated,
            ending == Ending::Truncated,
        ))
    }

    fn observe(&mut self, frame: &mut [u8]) {
        match &mut self.game {
            _ if !self.stored_frame.is_empty() => frame.copy_from_slice(&self.stored_frame),
            Game::Own(play) => play.paint(as_frame(frame)),
            Game::Generated(game) => frame.copy_from_slice(game.frame(self.ended)),
        }
    }

    fn prepare_observation(&mut self) {
        // Without the memory for it, `observe` paints the frame itself.
        if let (Game::Own(play), frame) = (&mut self.game, &mut self.stored_frame)
            && frame.is_empty()
            && frame.try_reserve_exact(FRAME_BYTES).is_ok()
        {
            frame.resize(FRAME_BYTES, 0);
            play.paint(as_frame(frame));
        }
    }

    fn info(&self, row: &mut InfoRow<'_>) {
        (0..).zip(self.info_values()).for_each(|(column, value)| row.set(column, value));
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        let state = self.play()?.write_state(Form::Compact)?;
        out.put(FORMAT_3).put(self.config.images_checksum);
        out.put(self.abandons_level).put(self.next_level).put(self.ended);
        if self.ended {
            out.raw(&self.observation()?);
        }
        out.blob(&state);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let mut requests = (false, NO_LEVEL);
        let form = match input.get::<u32>()? {
            FORMAT_3 if input.get::<u32>()? != self.config.images_checksum => {
                return Err(Error::Invalid(format!(
                    "the snapshot is of a game with other images than those in {}",
                    self.config.image_folder().display()
                )));
            }
            FORMAT_3 => {
                requests = (input.get()?, input.within("next_level", NO_LEVEL..)?);
                Form::Compact
            }
            FORMAT_2 => Form::Compact,
            ..0x8000_0000 => Form::Official,
            other => return Err(damaged(format!("its Procgen format is {other:#x}, or is newer"))),
        };
        let last_frame = if input.get()? { Some(input.raw(FRAME_BYTES)?) } else { None };
        let bytes = input.blob()?;
        if form == Form::Official && input.get::<u128>()? != xxh3_128(bytes) {
            return Err(damaged("the engine's state is not as the engine wrote it"));
        }
        let mut state = self.read_state(bytes, form)?;
        // The generator inside a level is seeded by the level's number, so it belongs to the level.
        if generators == Generators::Keep {
            state.world.level_picker = self.play()?.state.world.level_picker.clone();
            requests = (false, NO_LEVEL);
        }
        self.enter(state, last_frame)?;
        (self.abandons_level, self.next_level) = requests;
        Ok(())
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        if let Some(field) = INFOS.iter().position(|field| field.0 == name) {
            return Ok(Value::Int(self.info_values()[field].into()));
        }
        let picture = |side, data| Value::Bytes { shape: vec![side, side, 3], data };
        Ok(match name {
            "frame" | "smoothed_frame" if self.config.large_picture => {
                picture(PICTURE_SIDE, self.large_picture(name != "frame")?)
            }
            "frame" | "observation" => picture(SIDE, self.observation()?),
            "abandon_level" => Value::Int(self.abandons_level.into()),
            "next_level" => Value::Int(self.next_level.into()),
            "last_reward" => Value::Float(self.play()?.state.world.outcome.reward.into()),
            "first" => Value::Int(self.play()?.state.world.outcome.done.into()),
            "state" => self.play()?.write_state(Form::Official)?.into(),
            _ => {
                return Err(Error::NoAttribute(format!("a Procgen env has no attribute {name:?}")));
            }
        })
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        match name {
            "abandon_level" if matches!(value.to_floats()[..], [0.0 | 1.0]) => Ok(()),
            "abandon_level" => Err(Error::Invalid("abandon_level is True or False".into())),
            "next_level" if matches!(self.game, Game::Generated(_)) => Err(Error::Invalid(
                "Procgen cannot choose a level with use_generated_assets=True".into(),
            )),
            "next_level" => as_level(value).map(drop),
            "state" => self.read_state(value.bytes()?, Form::Official).map(drop),
            _ => Err(Error::NoAttribute(format!("a Procgen env has no attribute {name:?} to set"))),
        }
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match name {
            "abandon_level" => self.abandons_level = value.to_floats() == [1.0],
            "next_level" => self.next_level = as_level(value)?,
            _ => self.enter(self.read_state(value.bytes()?, Form::Official)?, None)?,
        }
        Ok(())
    }
}
