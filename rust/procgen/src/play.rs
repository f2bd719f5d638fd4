//! One game on our engine. Like the official one, it starts the next level within the step that
//! ends one. Its picture moves on only when asked to, which keeps the last frame of an episode.

use std::sync::Arc;

use paceline_core::Result;

use crate::config::Options;
use crate::draw::{Frame, Painter, Scene};
use crate::games::{self, Maker, State};
use crate::images::Images;
use crate::state::{Codec, Form};
use crate::world::random::Random;
use crate::world::{Outcome, STAND_STILL, World};

/// How a step left the episode.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    GoesOn,
    /// A death, or a completed level.
    Terminated,
    Truncated,
}

pub struct Play {
    pub state: State,
    pub scene: Scene,
    painter: Painter,
    pub maker: Maker,
}

impl Play {
    /// A game that has no level until it is seeded or loaded.
    pub fn new(options: &Options, images: Arc<Images>) -> Result<Self> {
        let maker = games::find(&options.game)?;
        let state = (maker.make)(options, images.clone(), Random::new(0));
        let (scene, painter) = (Scene::new(images), Painter::default());
        Ok(Self { state, scene, painter, maker })
    }

    fn blank_state(&self, level_picker: Random) -> State {
        let World { options, images, .. } = &self.state.world;
        (self.maker.make)(options, images.clone(), level_picker)
    }

    /// Starts afresh, with this seed for the choice of levels.
    pub fn seed(&mut self, seed: u32) {
        self.state = self.blank_state(Random::new(seed));
        self.state.rules.next_level(&mut self.state.world);
    }

    /// Replaces the present level with this one, as a new game would build it. What the latest
    /// step reported stays, and so does the choice of later levels.
    pub fn start_level(&mut self, level: i32) {
        let old = &self.state.world;
        let mut state = self.blank_state(old.level_picker.clone());
        let State { rules, world } = &mut state;
        rules.start_level(world, level);
        world.outcome = Outcome { done: true, ..old.outcome };
        (world.prev_level_seed, world.last_reward) = (old.prev_level_seed, old.last_reward);
        world.has_stepped = old.has_stepped;
        self.state = state;
    }

    /// Plays an action. `None` stands still and then abandons the level.
    ///
    /// After an ending the scene is the episode's last: for a termination the frame before,
    /// because the official engine never draws the frame of a death.
    pub fn step(&mut self, action: Option<u32>) -> Result<Ending> {
        let State { rules, world } = &mut self.state;
        rules.play(world, action.map_or(STAND_STILL, |action| action as i32));
        (world.has_stepped, world.prev_level_seed) = (true, world.level_seed);
        if world.outcome.reward != 0.0 {
            world.last_reward = Some(world.outcome.reward);
        }
        let mut ending = Ending::Terminated;
        if !world.outcome.done {
            rules.compose(world, &mut self.scene)?;
            if action.is_some() && world.time < world.settings.time_limit {
                return Ok(Ending::GoesOn);
            }
            (world.outcome.done, ending) = (true, Ending::Truncated);
        }
        rules.next_level(world);
        if world.options.flags.use_sequential_levels && world.outcome.complete {
            world.outcome.done = false;
            return self.show().map(|()| Ending::GoesOn);
        }
        Ok(ending)
    }

    /// Brings the scene up to date with the world.
    pub fn show(&mut self) -> Result<()> {
        self.state.rules.compose(&mut self.state.world, &mut self.scene)
    }

    pub fn paint(&mut self, frame: &mut Frame) {
        self.painter.paint(&mut self.scene, frame);
    }

    pub fn write_state(&mut self, form: Form) -> Result<Vec<u8>> {
        let (State { rules, world }, mut bytes) = (&mut self.state, Vec::with_capacity(16 << 10));
        rules.transfer_state(world, &mut Codec::writer(&mut bytes, form))?;
        Ok(bytes)
    }

    /// Checks and reads a state of this game with these options.
    pub fn read_state(&self, bytes: &[u8], form: Form) -> Result<State> {
        let mut state = self.blank_state(self.state.world.level_picker.clone());
        state.rules.transfer_state(&mut state.world, &mut Codec::reader(bytes, form))?;
        Ok(state)
    }
}
