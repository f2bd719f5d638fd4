//! The 16 games.

mod bigfish;
mod bossfight;
mod caveflyer;
mod chaser;
mod climber;
mod coinrun;
mod dodgeball;
mod fruitbot;
mod heist;
mod introsort;
mod jumper;
mod leaper;
mod maze;
mod miner;
mod ninja;
mod platform;
mod plunder;
mod starpilot;

use std::sync::Arc;

use paceline_core::{Error, Result};

use crate::config::Options;
use crate::game::{Game, Rules};
use crate::images::Images;
use crate::world::random::Random;
use crate::world::{Settings, World};

/// A game's whole state.
pub struct State {
    pub rules: Box<dyn Rules>,
    pub world: World,
}

/// How a game of one type is made.
#[derive(Clone, Copy)]
pub struct Maker {
    /// A rough cost of a step with its frame, by which a pool splits its work.
    pub step_nanos: u64,
    pub settings: fn(&Options) -> Settings,
    /// Takes the level picker, and gives a game that still needs its first level.
    pub make: fn(&Options, Arc<Images>, Random) -> State,
}

const fn maker<G: Game>(step_nanos: u64) -> Maker {
    Maker {
        step_nanos,
        settings: G::settings,
        make: |options, images, picker| {
            let world = World::new(options.clone(), G::settings(options), G::CELLS, images, picker);
            State { rules: Box::<G>::default(), world }
        },
    }
}

pub const GAMES: [(&str, Maker); 16] = [
    ("bigfish", maker::<bigfish::Bigfish>(1_000)),
    ("bossfight", maker::<bossfight::Bossfight>(6_000)),
    ("caveflyer", maker::<caveflyer::Caveflyer>(4_000)),
    ("chaser", maker::<chaser::Chaser>(2_000)),
    ("climber", maker::<climber::Climber>(3_000)),
    ("coinrun", maker::<coinrun::Coinrun>(5_000)),
    ("dodgeball", maker::<dodgeball::Dodgeball>(2_000)),
    ("fruitbot", maker::<fruitbot::Fruitbot>(5_000)),
    ("heist", maker::<heist::Heist>(1_000)),
    ("jumper", maker::<jumper::Jumper>(6_000)),
    ("leaper", maker::<leaper::Leaper>(3_000)),
    ("maze", maker::<maze::MazeGame>(1_000)),
    ("miner", maker::<miner::Miner>(1_000)),
    ("ninja", maker::<ninja::Ninja>(4_000)),
    ("plunder", maker::<plunder::Plunder>(2_000)),
    ("starpilot", maker::<starpilot::Starpilot>(2_000)),
];

pub fn find(name: &str) -> Result<Maker> {
    let game = GAMES.iter().find(|game| game.0 == name);
    game.map(|game| game.1).ok_or_else(|| Error::Invalid(format!("Procgen has no game {name:?}")))
}
