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
    pub settings: fn(&Options) -> Settings,
    /// Takes the level picker, and gives a game that still needs its first level.
    pub make: fn(&Options, Arc<Images>, Random) -> State,
}

const fn maker<G: Game>() -> Maker {
    Maker {
        settings: G::settings,
        make: |options, images, picker| {
            let world = World::new(options.clone(), G::settings(options), G::CELLS, images, picker);
            State { rules: Box::<G>::default(), world }
        },
    }
}

pub const GAMES: [(&str, Maker); 16] = [
    ("bigfish", maker::<bigfish::Bigfish>()),
    ("bossfight", maker::<bossfight::Bossfight>()),
    ("caveflyer", maker::<caveflyer::Caveflyer>()),
    ("chaser", maker::<chaser::Chaser>()),
    ("climber", maker::<climber::Climber>()),
    ("coinrun", maker::<coinrun::Coinrun>()),
    ("dodgeball", maker::<dodgeball::Dodgeball>()),
    ("fruitbot", maker::<fruitbot::Fruitbot>()),
    ("heist", maker::<heist::Heist>()),
    ("jumper", maker::<jumper::Jumper>()),
    ("leaper", maker::<leaper::Leaper>()),
    ("maze", maker::<maze::MazeGame>()),
    ("miner", maker::<miner::Miner>()),
    ("ninja", maker::<ninja::Ninja>()),
    ("plunder", maker::<plunder::Plunder>()),
    ("starpilot", maker::<starpilot::Starpilot>()),
];

pub fn find(name: &str) -> Result<Maker> {
    let game = GAMES.iter().find(|game| game.0 == name);
    game.map(|game| game.1).ok_or_else(|| Error::Invalid(format!("Procgen has no game {name:?}")))
}
