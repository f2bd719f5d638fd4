//! What the five envs share: seeding, attributes and snapshots around a dynamical [`System`].

use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Generators, Reader, Writer};
use paceline_core::{
    Action, ActionSpace, Dtype, Env, Error, Layout, MAX_TOGETHER, Result, Seed, Spec, Transition,
    Value,
};
use serde::Deserialize;

/// Declares a system's constants under the names that gymnasium gives its attributes. Their
/// order is part of the snapshot format.
macro_rules! parameters {
    ($name:ident { $($field:ident),* $(,)? }) => {
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[repr(C)]
        #[allow(non_snake_case, reason = "some of gymnasium's attributes are in capitals")]
        pub struct $name {
            $($field: f64),*
        }

        impl $crate::control::Parameters for $name {
            const NAMES: &[&str] = &[$(stringify!($field)),*];
        }
    };
}
pub(crate) use parameters;

/// The attribute that holds gymnasium's `state`, and then the extras.
const WHOLE_STATE: &str = "_whole_state";

/// A struct of `f64`s.
pub trait Parameters: Pod + Send + Sync + serde::de::DeserializeOwned {
    const NAMES: &[&str];
}

/// The equations of an env, as methods of its constants.
pub trait System: Parameters {
    /// An array of `f64`s: gymnasium's `state`, and then one number for each of `EXTRAS`.
    type State: Pod + Send;
    /// An array of `f32`s.
    type Observation: Pod;
    type Prepared: Copy + Default;

    const EXTRAS: &[&str] = &[];
    const ACTIONS: ActionSpace;
    /// The two reset options that apply when the caller gives none.
    const BOUNDS: [f64; 2];
    const STEP_NANOS: u64;

    fn start(bounds: [f64; 2], rng: &mut Pcg64) -> Self::State;

    /// The sines and cosines that `advance` starts from. With these calls out of its way, the
    /// processor runs `advance` for several envs at once.
    fn prepare(state: &Self::State) -> Self::Prepared;

    /// Returns the reward, and whether the episode has terminated.
    fn advance(
        &self,
        state: &mut Self::State,
        prepared: Self::Prepared,
        action: Action<'_>,
        rng: &mut Pcg64,
    ) -> (f64, bool);

    /// `advance`, for a reference that rounds differently under older libraries.
    #[inline(always)]
    fn advance_older(
        &self,
        state: &mut Self::State,
        prepared: Self::Prepared,
        action: Action<'_>,
        rng: &mut Pcg64,
    ) -> (f64, bool) {
        self.advance(state, prepared, action, rng)
    }

    /// Steps envs that all have these constants, as `advance` would.
    #[inline(always)]
    fn advance_together(&self, envs: &mut Group<'_, '_, Self>, results: &mut [Transition]) {
        advance_each(envs, results);
    }

    fn observe(state: &Self::State) -> Self::Observation;
}

/// Some envs, each with its action.
pub type Group<'a, 'b, S> = [(&'a mut Control<S>, Action<'b>)];

pub fn advance_each<S: System>(envs: &mut Group<'_, '_, S>, results: &mut [Transition]) {
    let mut prepared = [S::Prepared::default(); MAX_TOGETHER];
    for ((env, _), prepared) in envs.iter().zip(&mut prepared) {
        *prepared = S::prepare(&env.state);
    }
    for (((env, action), &prepared), result) in envs.iter_mut().zip(&prepared).zip(results) {
        *result = env.advance(prepared, *action);
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config<S> {
    kind: String,
    max_steps: Option<u64>,
    parameters: S,
    /// Step with [`System::advance_older`].
    #[serde(default)]
    older: bool,
    #[serde(skip, default = "OnceLock::new")]
    shared: OnceLock<Arc<Constants<S>>>,
}

/// Envs share this until one has an attribute set, so a step touches little memory.
#[derive(Clone)]
struct Constants<S> {
    system: S,
    kind: String,
    max_steps: Option<u64>,
    older: bool,
}

pub struct Control<S: System> {
    pub state: S::State,
    constants: Arc<Constants<S>>,
    rng: Box<Pcg64>,
    /// Whether the latest action was of `f64`s. It is no part of the state.
    had_doubles: bool,
}

fn numbers<T: Pod>(value: &T) -> &[f64] {
    bytemuck::cast_slice(std::slice::from_ref(value))
}

fn numbers_mut<T: Pod>(value: &mut T) -> &mut [f64] {
    bytemuck::cast_slice_mut(std::slice::from_mut(value))
}

fn position(names: &[&str], name: &str) -> Option<usize> {
    names.iter().position(|&known| known == name)
}

impl<S: System> Control<S> {
    const STATE_LEN: usize = size_of::<S::State>() / size_of::<f64>() - S::EXTRAS.len();

    #[inline(always)]
    fn advance(&mut self, prepared: S::Prepared, action: Action<'_>) -> Transition {
        let Self { state, constants, rng, had_doubles } = self;
        *had_doubles = matches!(action, Action::F64(_));
        let (reward, ended) = if constants.older {
            constants.system.advance_older(state, prepared, action, rng)
        } else {
            constants.system.advance(state, prepared, action, rng)
        };
        Transition::new(reward, ended, false)
    }

    fn no_attribute(&self, name: &str) -> Error {
        let (kind, names) = (&self.constants.kind, S::NAMES.join(", "));
        Error::NoAttribute(format!("{kind} has no attribute {name:?}; it has state, {names}"))
    }
}

impl<S: System> Env for Control<S> {
    type Config = Config<S>;

    const STEPS_TOGETHER: bool = true;

    fn new(config: &Config<S>) -> Result<Self> {
        let constants = config.shared.get_or_init(|| {
            let (system, kind) = (config.parameters, config.kind.clone());
            Arc::new(Constants { system, kind, max_steps: config.max_steps, older: config.older })
        });
        let (state, constants) = (Zeroable::zeroed(), constants.clone());
        Ok(Self { state, constants, rng: Box::default(), had_doubles: false })
    }

    fn spec(&self) -> Spec {
        Spec {
            kind: self.constants.kind.clone(),
            frame_shape: vec![size_of::<S::Observation>() / size_of::<f32>()],
            dtype: Dtype::F32,
            stack: None,
            actions: S::ACTIONS,
            infos: Layout::default(),
            max_steps: self.constants.max_steps,
            step_nanos: S::STEP_NANOS,
        }
    }

    #[inline]
    fn reset(&mut self, seed: Option<&Seed>, options: &[f64]) -> Result<()> {
        if let Some(seed) = seed {
            *self.rng = Pcg64::new(seed);
        }
        self.state = S::start(options.try_into().unwrap_or(S::BOUNDS), &mut self.rng);
        Ok(())
    }

    #[inline]
    fn step(&mut self, action: Action<'_>) -> Result<Transition> {
        Ok(self.advance(S::prepare(&self.state), action))
    }

    #[inline]
    fn step_together(envs: &mut Group<'_, '_, S>, results: &mut [Transition]) -> Result<()> {
        let Some(((first, _), rest)) = envs.split_first() else { return Ok(()) };
        let alike = rest.iter().all(|(env, _)| Arc::ptr_eq(&env.constants, &first.constants));
        if alike && !first.constants.older {
            let system = first.constants.system;
            system.advance_together(envs, results);
        } else {
            advance_each(envs, results);
        }
        Ok(())
    }

    #[inline]
    fn observe(&mut self, frame: &mut [u8]) {
        frame.copy_from_slice(bytemuck::bytes_of(&S::observe(&self.state)));
    }

    fn save(&mut self, out: &mut Writer) -> Result<()> {
        for &number in numbers(&self.state).iter().chain(numbers(&self.constants.system)) {
            out.put(number);
        }
        out.put(*self.rng);
        Ok(())
    }

    fn load(&mut self, input: &mut Reader<'_>, generators: Generators) -> Result<()> {
        let (mut state, mut system) = (S::State::zeroed(), S::zeroed());
        for number in numbers_mut(&mut state) {
            *number = input.get()?;
        }
        for (number, name) in numbers_mut(&mut system).iter_mut().zip(S::NAMES) {
            *number = input.within(name, f64::MIN..=f64::MAX)?;
        }
        let rng = input.get()?;
        self.state = state;
        // A start state leaves the constants alone too: they may have been set env by env.
        if generators == Generators::Restore {
            *self.rng = rng;
            if numbers(&system) != numbers(&self.constants.system) {
                Arc::make_mut(&mut self.constants).system = system;
            }
        }
        Ok(())
    }

    fn generator(&mut self) -> Option<&mut Pcg64> {
        Some(&mut self.rng)
    }

    fn get(&mut self, name: &str) -> Result<Value> {
        let (state, extras) = numbers(&self.state).split_at(Self::STATE_LEN);
        if name == WHOLE_STATE {
            return Ok(Value::Floats(numbers(&self.state).to_vec()));
        }
        if name == "_had_doubles" {
            return Ok(Value::Float(f64::from(self.had_doubles)));
        }
        if name == "state" {
            return Ok(Value::Floats(state.to_vec()));
        }
        let parameter = position(S::NAMES, name).map(|at| numbers(&self.constants.system)[at]);
        let value = parameter.or_else(|| position(S::EXTRAS, name).map(|at| extras[at]));
        value.map(Value::Float).ok_or_else(|| self.no_attribute(name))
    }

    fn check_set(&self, name: &str, value: &Value) -> Result<()> {
        let value = &value.to_floats()[..];
        if name == WHOLE_STATE && value.len() == numbers(&self.state).len() {
            return Ok(());
        }
        let count = match position(S::NAMES, name) {
            Some(_) => 1,
            None if name == "state" => Self::STATE_LEN,
            None => return Err(self.no_attribute(name)),
        };
        if value.len() != count || !value.iter().all(|number| number.is_finite()) {
            return Err(Error::Invalid(format!("{name} is {count} finite numbers, got {value:?}")));
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let value = &value.to_floats()[..];
        match position(S::NAMES, name) {
            Some(at) => numbers_mut(&mut Arc::make_mut(&mut self.constants).system)[at] = value[0],
            None => numbers_mut(&mut self.state)[..value.len()].copy_from_slice(value),
        }
        Ok(())
    }
}
