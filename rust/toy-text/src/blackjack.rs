//! Blackjack, with an endless deck.

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader, Writer, damaged};
use paceline_core::{
    Action, ActionSpace, Dtype, Env, Error, Layout, Result, Seed, Spec, Transition, Value,
};
use serde::Deserialize;

use crate::{index, load_generator, only_state};

const ACE: u8 = 1;
const TEN: u8 = 10;
const BEST: u32 = 21;
const DEALER_STICKS_AT: u32 = 17;
const SUITS: u32 = 4;
/// Jack, queen and king.
const FACES: u32 = 3;

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    max_steps: Option<u64>,
    /// A win with a natural pays 1.5.
    natural: bool,
    /// Sutton and Barto's rule, which overrides that: a natural beats any other hand.
    sab: bool,
}

#[derive(Default)]
struct Hand(Vec<u8>);

impl Hand {
    fn draw(&mut self, rng: &mut Pcg64) {
        self.0.push(TEN.min(rng.integers(1, 14) as u8));
    }

    /// The hand's value, and whether an ace counts as 11 in it.
    fn value(&self) -> (u32, bool) {
        let sum: u32 = self.0.iter().map(|&card| u32::from(card)).sum();
        let usable_ace = self.0.contains(&ACE) && sum + 10 <= BEST;
        (if usable_ace { sum + 10 } else { sum }, usable_ace)
    }

    /// `None` if the hand is bust.
    fn score(&self) -> Option<u32> {
        Some(self.value().0).filter(|&value| value <= BEST)
    }

    fn is_natural(&self) -> bool {
        matches!(self.0[..], [ACE, TEN] | [TEN, ACE])
    }
}

#[derive(Default)]
struct State {
    dealer: Hand,
    player: Hand,
    /// How gymnasium draws the dealer's first card. The face matters only for a ten.
    suit: u8,
    face: u8,
}

impl State {
    /// The suit, the face, the dealer's cards, a zero and the player's cards.
    fn bytes(&self) -> Vec<u8> {
        [&[self.suit, self.face], &self.dealer.0[..], &[0], &self.player.0].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let [suit, face, ref cards @ ..] = *bytes else { return None };
        let [dealer, player] = cards.split(|&card| card == 0).collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_valid = u32::from(suit) < SUITS
            && u32::from(face) < FACES
            && !dealer.is_empty()
            && cards.iter().all(|&card| card <= TEN);
        is_valid.then(|| Self {
            dealer: Hand(dealer.into()),
            player: Hand(player.into()),
            suit,
            face,
        })
    }

    fn parse(name: &str, value: &Value) -> Result<Self> {
        only_state(name)?;
        Self::from_bytes(value.bytes()?)
            .ok_or_else(|| Error::Invalid(format!("{value:?} is no state of Blackjack")))
    }
}

pub struct Blackjack {
    config: Config,
    state: State,
    rng: Pcg64,
}

impl Blackjack {
    /// Plays the dealer's hand, and returns the reward.
    fn stick(&mut self) -> f64 {
        let State { dealer, player, .. } = &mut self.state;
        while dealer.value().0 < DEALER_STICKS_AT {
            dealer.draw(&mut self.rng);
        }
        let result = player.score().unwrap_or(0).cmp(&dealer.score().unwrap_or(0));
        match self.config {
            Config { sab: true, .. } if player.is_natural() && !dealer.is_natural() => 1.0,
            Config { sab: false, natural: true, .. } if player.is_natural() && result.is_gt() => {
                1.5
            }
            _ => (result as i8).into(),
        }
    }
}

impl Env for Blackjack {
    type Config = Config;

    const OBSERVES_TUPLE: bool = true;

    fn new(config: &Config) -> Result<Self> {
        Ok(Self { config: *config, state: State::default(), rng: Pcg64::default() })
    }

    fn spec(&self) -> Spec {
        let Config { max_steps, natural, sab } = self.config;
        Spec {
            kind: format!("Blackjack natural={natural} sab={sab}"),
            frame_shape: vec![3],
            dtype: Dtype::I64,
            stack: None,
            actions: ActionSpace::Discrete(2),
            infos: Layout::default(),
            max_steps,
            step_nanos: 50,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        if let Some(seed) = seed {
            self.rng = Pcg64::new(seed);
        }
        let Self { state, rng, .. } = self;
        for hand in [&mut state.dealer, &mut state.player] {
            hand.0.clear();
            hand.draw(rng);
            hand.draw(rng);
        }
        state.suit = rng.integers(0, SUITS) as u8;
        state.face = if state.dealer.0[0] == TEN { rng.integers(0, FACES) as u8 } else { 0 };
        Ok(())
    }

    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        if index(action) == 0 {
            return Ok(Transition::new(self.stick(), true, false));
        }
        self.state.player.draw(&mut self.rng);
        let bust = self.state.player.score().is_none();
        Ok(Transition::new(if bust { -1.0 } else { 0.0 }, bust, false))
    }

    fn observe(&mut self, frame: &mut [u8]) {
        let (value, usable_ace) = self.state.player.value();
        let parts: [i64; 3] = [value.into(), self.state.dealer.0[0].into(), usable_ace.into()];
        frame.copy_from_slice(bytemuck::bytes_of(&parts));
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        out.blob(&self.state.bytes()).put(self.rng);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        self.state = State::from_bytes(input.blob()?).ok_or_else(|| damaged("it has bad cards"))?;
        load_generator(&mut self.rng, input, generators)
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        Some(&mut self.rng)
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        only_state(name)?;
        Ok(self.state.bytes().into())
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        State::parse(name, value).map(drop)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        self.state = State::parse(name, value)?;
        Ok(())
    }
}
