//! An env that is a table of transitions: Taxi, FrozenLake and CliffWalking, on any map.

use std::sync::{Arc, OnceLock};

use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader, Writer, damaged};
use paceline_core::{
    Action, ActionSpace, Column, Dtype, Env, Error, InfoRow, Layout, Result, Seed, Spec,
    Transition, Value,
};
use serde::Deserialize;

use crate::{index, load_generator, only_state};

/// A Taxi state is `((row * 5 + column) * 5 + passenger) * 4 + destination`.
const TAXI_STATES: usize = 500;
const DESTINATIONS: u32 = 4;
const STATES_PER_CELL: u32 = 20;
/// The passenger's place while in the taxi.
const ABOARD: u32 = 4;

/// Whether Python has it as an `int` decides the dtype of `info["prob"]`.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Probability {
    Int(i64),
    Float(f64),
}

impl Probability {
    fn value(self) -> f64 {
        match self {
            Self::Int(whole) => whole as f64,
            Self::Float(number) => number,
        }
    }
}

/// An entry of gymnasium's `P`: a probability, the next state, the reward and `terminated`.
#[derive(Clone, Copy, Deserialize)]
struct Outcome(Probability, u32, f64, bool);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    kind: String,
    max_steps: Option<u64>,
    /// The probability of starting in each state.
    starts: Vec<f64>,
    /// The outcomes of each action in each state.
    outcomes: Vec<Vec<Vec<Outcome>>>,
    taxi: Option<Taxi>,
    #[serde(skip)]
    shared: OnceLock<Arc<Table>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Taxi {
    action_masks: Vec<[i8; 6]>,
    /// How likely the passenger is to pick another destination, if fickle at all.
    fickleness: Option<f64>,
}

/// A random choice as gymnasium's `categorical_sample` makes it: the first item whose running sum
/// of probabilities exceeds a uniform draw, or else the first item.
struct Lottery<T> {
    /// The items whose running sum exceeds all before it. No other can be the first above a draw.
    ascending: Box<[(f64, T)]>,
    first: T,
}

impl<T: Copy> Lottery<T> {
    /// There must be an item.
    fn new(items: impl Iterator<Item = (f64, T)>) -> Self {
        let mut items = items.peekable();
        let first = items.peek().expect("the table has been checked").1;
        let (mut ascending, mut sum, mut greatest) = (Vec::new(), 0.0, 0.0);
        for (probability, item) in items {
            sum += probability;
            if sum > greatest {
                ascending.push((sum, item));
                greatest = sum;
            }
        }
        Self { ascending: ascending.into(), first }
    }

    #[inline]
    fn draw(&self, rng: &mut Pcg64) -> T {
        let draw = rng.uniform(0.0, 1.0);
        let place = self.ascending.partition_point(|&(sum, _)| sum <= draw);
        self.ascending.get(place).map_or(self.first, |&(_, item)| item)
    }
}

/// What the envs of one config share.
struct Table {
    kind: String,
    max_steps: Option<u64>,
    states: usize,
    actions: usize,
    starts: Lottery<u32>,
    /// At `state * actions + action`.
    outcomes: Vec<Lottery<Outcome>>,
    taxi: Option<Taxi>,
}

impl Table {
    fn new(config: &Config) -> Result<Self> {
        let Config { starts, outcomes, taxi, .. } = config;
        let (states, actions) = (starts.len(), outcomes.first().map_or(0, Vec::len));
        let leads_to_states = |list: &Vec<Outcome>| {
            !list.is_empty() && list.iter().all(|outcome| (outcome.1 as usize) < states)
        };
        let is_whole = actions > 0
            && outcomes.len() == states
            && outcomes.iter().all(|row| row.len() == actions && row.iter().all(leads_to_states))
            && taxi.iter().all(|taxi| [taxi.action_masks.len(), states] == [TAXI_STATES; 2]);
        if !is_whole {
            return Err(Error::Invalid(format!("the table of {} is incomplete", config.kind)));
        }
        let lottery = |list: &Vec<Outcome>| Lottery::new(list.iter().map(|&o| (o.0.value(), o)));
        Ok(Self {
            kind: config.kind.clone(),
            max_steps: config.max_steps,
            states,
            actions,
            starts: Lottery::new(starts.iter().copied().zip(0..)),
            outcomes: outcomes.iter().flatten().map(lottery).collect(),
            taxi: taxi.clone(),
        })
    }
}

/// `number`, if it is one of `0..count`.
fn one_of(number: f64, count: usize) -> Option<u32> {
    (f64::from(number as u32) == number && (number as usize) < count).then_some(number as u32)
}

#[derive(Clone, Copy, Default)]
struct State {
    position: u32,
    last_action: Option<u32>,
    /// Taxi's passenger will pick another destination on the first move aboard.
    fickle: bool,
    /// From this, Python learns that it has to turn the picture of the taxi back.
    resets: u32,
}

impl State {
    /// An absent action is -1.
    fn numbers(self) -> [f64; 4] {
        let action = self.last_action.map_or(-1.0, f64::from);
        [self.position.into(), action, self.fickle.into(), self.resets.into()]
    }

    fn from_numbers(numbers: &[f64], table: &Table) -> Option<Self> {
        let &[position, action, fickle, resets] = numbers else { return None };
        Some(Self {
            position: one_of(position, table.states)?,
            last_action: one_of(action + 1.0, table.actions + 1)?.checked_sub(1),
            fickle: one_of(fickle, if table.taxi.is_some() { 2 } else { 1 })? == 1,
            resets: resets as u32,
        })
    }
}

pub struct TableEnv {
    table: Arc<Table>,
    state: State,
    /// That of the latest outcome.
    probability: Probability,
    rng: Pcg64,
}

impl TableEnv {
    fn parse(&self, name: &str, value: &Value) -> Result<State> {
        only_state(name)?;
        State::from_numbers(&value.to_floats(), &self.table)
            .ok_or_else(|| Error::Invalid(format!("{value:?} is no state of {}", self.table.kind)))
    }

    /// Where the taxi's move to `next` leaves a fickle passenger.
    fn change_mind(&mut self, next: u32) -> u32 {
        let before = self.state.position;
        let aboard = before % STATES_PER_CELL / DESTINATIONS == ABOARD;
        let enabled = self.table.taxi.as_ref().is_some_and(|taxi| taxi.fickleness.is_some());
        if !(enabled && aboard && before / STATES_PER_CELL != next / STATES_PER_CELL) {
            return next;
        }
        self.state.fickle = false;
        let other = self.rng.integers(0, DESTINATIONS - 1);
        next - next % DESTINATIONS + other + u32::from(other >= before % DESTINATIONS)
    }
}

impl Env for TableEnv {
    type Config = Config;

    fn new(config: &Config) -> Result<Self> {
        let table = match config.shared.get() {
            Some(table) => table.clone(),
            None => {
                let table = Arc::new(Table::new(config)?);
                config.shared.get_or_init(|| table).clone()
            }
        };
        let (state, rng) = Default::default();
        Ok(Self { table, state, probability: Probability::Int(1), rng })
    }

    fn spec(&self) -> Spec {
        let probabilities = [Dtype::I64, Dtype::F64].map(|dtype| Column::scalar("prob", dtype));
        let mask = self.table.taxi.as_ref().map(|_| Column::array("action_mask", Dtype::I8, &[6]));
        Spec {
            kind: self.table.kind.clone(),
            frame_shape: vec![],
            dtype: Dtype::I64,
            stack: None,
            actions: ActionSpace::Discrete(self.table.actions as u32),
            infos: Layout::new(probabilities.into_iter().chain(mask)),
            max_steps: self.table.max_steps,
            step_nanos: 30,
        }
    }

    fn reset(&mut self, seed: Option<&Seed>, _options: &[f64]) -> Result<()> {
        if let Some(seed) = seed {
            self.rng = Pcg64::new(seed);
        }
        let (position, resets) = (self.table.starts.draw(&mut self.rng), self.state.resets);
        self.state = State { position, resets: resets.wrapping_add(1), ..State::default() };
        self.probability = Probability::Int(1);
        if let Some(Taxi { fickleness, .. }) = self.table.taxi {
            self.state.fickle =
                fickleness.is_some_and(|chance| self.rng.uniform(0.0, 1.0) < chance);
            self.probability = Probability::Float(1.0);
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        let action = index(action);
        let entry = self.state.position as usize * self.table.actions + action as usize;
        let Outcome(probability, next, reward, ended) =
            self.table.outcomes[entry].draw(&mut self.rng);
        self.state.position = if self.state.fickle { self.change_mind(next) } else { next };
        (self.state.last_action, self.probability) = (Some(action), probability);
        Ok(Transition::new(reward, ended, false))
    }

    #[inline]
    fn observe(&mut self, frame: &mut [u8]) {
        frame.copy_from_slice(&i64::from(self.state.position).to_ne_bytes());
    }

    #[inline]
    fn info(&self, row: &mut InfoRow<'_>) {
        match self.probability {
            Probability::Int(whole) => row.set(0, whole),
            Probability::Float(number) => row.set(1, number),
        }
        if let Some(taxi) = &self.table.taxi {
            row.set_array(2, &taxi.action_masks[self.state.position as usize]);
        }
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        let is_int = matches!(self.probability, Probability::Int(_));
        out.put(self.state.numbers()).put(self.probability.value()).put(is_int).put(self.rng);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let numbers: [f64; 4] = input.get()?;
        self.state = State::from_numbers(&numbers, &self.table)
            .ok_or_else(|| damaged(format!("its state is {numbers:?}")))?;
        self.probability = match (input.get::<f64>()?, input.get()?) {
            (number, true) => Probability::Int(number as i64),
            (number, false) => Probability::Float(number),
        };
        load_generator(&mut self.rng, input, generators)
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        Some(&mut self.rng)
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        only_state(name).map(|()| Value::Floats(self.state.numbers().into()))
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        self.parse(name, value).map(drop)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        self.state = self.parse(name, value)?;
        Ok(())
    }
}
