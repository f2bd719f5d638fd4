//! One Python env under the core's lifecycle.

use paceline_core::lifecycle::{Driver, Lifecycle, Start, Statistics};
use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Header, Reader, Writer};
use paceline_core::{Autoreset, Error, Seed, Transition};
use paceline_python::errors::to_python;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyList, PyTuple};

use crate::Helpers;
use crate::message::{Message, as_i64};
use crate::numbers::Kind;
use crate::outputs::OutputPool;
use crate::protocol::{Command, Outcome};
use crate::writes::Writes;

/// An observation and its info.
type View = (Py<PyAny>, Py<PyDict>);

pub struct Slot {
    lifecycle: Lifecycle,
    state: EnvState,
}

/// What is kept about an env besides its lifecycle.
struct EnvState {
    /// The kind of env, which a snapshot must match.
    kind: String,
    /// What the env returned last. `None` until it has been reset or restored.
    present: Option<View>,
    /// A copy of what the latest same-step autoreset replaced.
    ending: Option<View>,
    /// The payloads that resets start from.
    start_states: Option<Py<PyList>>,
    /// The generator that picks start states.
    draws: Pcg64,
    /// The env replaces one that died with its worker, and the caller has not been told.
    restarted: bool,
    /// The address of the env that ran last, and what notes the writes to its fields.
    writes: (usize, Option<Py<Writes>>),
}

/// Where an env lives, and where its observation goes.
#[derive(Clone, Copy)]
pub struct EnvContext<'a, 'py> {
    /// The worker's envs. Users may replace one, so it is looked up on each use.
    pub envs: &'a Bound<'py, PyList>,
    /// The env's index in `envs`, and in the whole pool.
    pub local: usize,
    pub env: usize,
    pub outputs: &'a OutputPool,
    pub batch: usize,
    pub helpers: &'a Helpers,
}

impl Slot {
    pub fn new(kind: String, mode: Autoreset, statistics: bool, restarted: bool) -> PyResult<Self> {
        let draws = Pcg64::beside(&Seed::from_entropy().map_err(to_python)?);
        let state = EnvState {
            kind,
            present: None,
            ending: None,
            start_states: None,
            draws,
            restarted,
            writes: (0, None),
        };
        // Time limits are the business of the env's own wrapper.
        Ok(Self { lifecycle: Lifecycle::new(mode, None, statistics), state })
    }

    pub fn set_start_states(&mut self, payloads: Option<Py<PyList>>) {
        self.state.start_states = payloads;
    }

    pub fn invalidate(&mut self) {
        self.lifecycle.invalidate();
    }

    /// Carries out a command, writes the observation's row, and adds an `EnvResult` to `out`.
    pub fn execute<'py>(
        &mut self,
        context: EnvContext<'_, 'py>,
        mut command: Command,
        argument: &Bound<'py, PyAny>,
        out: &mut Message,
    ) -> PyResult<()> {
        let undelivered = command == Command::Restore && self.restore(context, argument)?;
        if undelivered && self.state.restarted {
            // The result that the snapshot owes died with a worker, so the restart takes its place.
            command = Command::Step;
        }
        if matches!(command, Command::Step | Command::Observe) {
            self.reset_if_restarted(context)?;
        }
        let mut call = Call { state: &mut self.state, context, action: argument, start: None };
        match command {
            Command::Step => self.lifecycle.step(&mut call)?,
            Command::Reset => {
                call.start = Some(argument.extract()?);
                self.lifecycle.reset(&mut call)?;
            }
            Command::Restore => self.lifecycle.finish_restore(&mut call)?,
            Command::Observe => {}
        }
        let moved = matches!(command, Command::Step | Command::Reset);
        let restarted = moved && std::mem::take(&mut self.state.restarted);
        let report = self.lifecycle.report();
        Outcome {
            status: self.lifecycle.status(),
            reward: report.reward,
            terminated: report.terminated,
            truncated: report.truncated,
            undelivered,
        }
        .write(out);
        self.write_views(context, command != Command::Observe, restarted, out)
    }

    /// To the caller, a replacement env is in the middle of an episode, so it needs an observation.
    fn reset_if_restarted(&mut self, context: EnvContext<'_, '_>) -> PyResult<()> {
        if !self.state.restarted || self.state.present.is_some() {
            return Ok(());
        }
        let action = &context.envs.py().None().into_bound(context.envs.py());
        self.lifecycle.reset(&mut Call { state: &mut self.state, context, action, start: None })
    }

    /// Gives a replacement env the last observation of the episode that it will report truncated.
    pub fn inherit(&mut self, context: EnvContext<'_, '_>, observation: Py<PyAny>) -> PyResult<()> {
        if self.state.restarted {
            self.reset_if_restarted(context)?;
            self.state.present = Some((observation, PyDict::new(context.envs.py()).unbind()));
        }
        Ok(())
    }

    fn write_views(
        &self,
        context: EnvContext<'_, '_>,
        with_info: bool,
        restarted: bool,
        out: &mut Message,
    ) -> PyResult<()> {
        let py = context.envs.py();
        let (observation, info) = self.state.present(context.env)?;
        out.section(|out| context.write(observation.bind(py), out))?;
        // The totals of an episode that a worker's death cut short died with the worker.
        let game = self.lifecycle.last_game().filter(|_| with_info && !restarted);
        let ending = self.ending().filter(|_| with_info);
        out.section(|out| {
            let Some((observation, info)) = ending else { return Ok(()) };
            out.text("final_obs").value(observation.bind(py))?;
            out.text("final_info").dict(|out| {
                out.entries(info.bind(py), 1)?;
                write_statistics(game, out)
            })
        })?;
        out.section(|out| {
            if with_info {
                out.entries(info.bind(py), 0)?;
            }
            if restarted {
                out.text("restarted").builtin(Kind::BOOL, &[1]);
            }
            Ok(())
        })?;
        out.section(|out| write_statistics(game, out))
    }

    /// The final observation and info, if the latest step ended in a same-step autoreset.
    fn ending(&self) -> Option<&View> {
        self.state.ending.as_ref().filter(|_| self.lifecycle.report().has_final)
    }

    /// `undelivered` says that the latest result still awaits a `recv`.
    pub fn snapshot(
        &mut self,
        context: EnvContext<'_, '_>,
        undelivered: bool,
    ) -> PyResult<Vec<u8>> {
        self.reset_if_restarted(context)?;
        let (py, state) = (context.envs.py(), &self.state);
        let copy = |(observation, info): &View| (observation.clone_ref(py), info.clone_ref(py));
        let views = (copy(state.present(context.env)?), self.ending().map(copy));
        let save = context.helpers.save_state.bind(py);
        let payload = save.call1((context.env()?, views, state.restarted))?;
        let payload = payload.cast::<PyBytes>()?.as_bytes();
        let mut out = Writer::new(&state.kind, payload.len() + 512);
        Header::write(&mut out, &self.lifecycle, undelivered, state.draws);
        out.blob(payload);
        Ok(out.finish())
    }

    /// A snapshot's header alone, for a pool that is to go on stepping the env.
    pub fn header(&self, undelivered: bool) -> Vec<u8> {
        let mut out = Writer::new("lifecycle", 128);
        Header::write(&mut out, &self.lifecycle, undelivered, self.state.draws);
        out.finish()
    }

    /// `saved` is a snapshot, or else a header and the views of an env that is in that state
    /// already. Returns whether the latest result still awaits a `recv`.
    fn restore(&mut self, context: EnvContext<'_, '_>, saved: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (bytes, views): (Bound<'_, PyBytes>, Option<(View, Option<View>)>) = match saved.cast()
        {
            Ok(snapshot) => (snapshot.clone(), None),
            Err(_) => saved.extract()?,
        };
        // The parent has checked a snapshot's checksum and kind.
        let mut input = Reader::reopen(bytes.as_bytes()).map_err(to_python)?;
        let header = Header::read(&mut input, &self.lifecycle).map_err(to_python)?;
        (self.state.ending, self.state.restarted) = if let Some((present, ending)) = views {
            self.state.present = Some(present);
            (ending, false)
        } else {
            let payload = PyBytes::new(saved.py(), input.blob().map_err(to_python)?);
            self.state.load(context, &payload, false)?
        };
        (self.lifecycle, self.state.draws) = (header.lifecycle, header.draws);
        Ok(header.undelivered)
    }
}

/// Adds the info entry `episode`, if a game has ended.
fn write_statistics(game: Option<Statistics>, out: &mut Message) -> PyResult<()> {
    let Some(game) = game else { return Ok(()) };
    out.text("episode").dict(|out| {
        out.text("r").builtin(Kind::F64, &game.score.to_ne_bytes());
        out.text("l").builtin(Kind::I64, &game.length.to_ne_bytes());
        out.text("t").builtin(Kind::F64, &game.rounded_seconds().to_ne_bytes());
        Ok(())
    })
}

/// Checks a snapshot without unpickling it, and returns its payload. `autoreset` is the mode of the
/// pool that is to restore it, or `None` for a start state.
#[pyfunction]
pub fn open_snapshot<'py>(
    py: Python<'py>,
    snapshot: &[u8],
    kind: &str,
    autoreset: Option<&str>,
) -> PyResult<Bound<'py, PyBytes>> {
    let open = || {
        let mut input = Reader::open(snapshot)?;
        input.expect_kind(kind)?;
        match autoreset {
            Some(mode) => {
                _ = Header::read(&mut input, &Lifecycle::new(mode.parse()?, None, false))?
            }
            None => Header::read_start(&mut input)?,
        }
        let payload = input.blob()?;
        input.finish().map(|()| PyBytes::new(py, payload))
    };
    open().map_err(to_python)
}

impl<'py> EnvContext<'_, 'py> {
    fn env(self) -> PyResult<Bound<'py, PyAny>> {
        self.envs.get_item(self.local)
    }

    fn write(self, observation: &Bound<'_, PyAny>, opaque: &mut Message) -> PyResult<()> {
        // SAFETY: only an env's own shard writes its rows. The parent names a batch in a job only
        // while it has not lent that batch out, and reads a row only after the env's reply.
        unsafe { self.outputs.write((self.batch, self.env), observation, opaque, self.helpers) }
    }
}

impl EnvState {
    fn present(&self, env: usize) -> PyResult<&View> {
        self.present.as_ref().ok_or_else(|| to_python(Error::ResetNeeded(env)))
    }

    /// Runs the env's `step` or `reset`, and notes what that writes and what was written before.
    fn as_episode<'py>(
        &mut self,
        context: EnvContext<'_, 'py>,
        call: impl FnOnce(Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, env) = (context.envs.py(), context.env()?);
        if self.writes.0 != env.as_ptr().addr() {
            let writes = context.helpers.writes_of.bind(py).call1((&env,))?.extract()?;
            self.writes = (env.as_ptr().addr(), writes);
        }
        let Some(writes) = &self.writes.1 else { return call(env) };
        writes.get().look(py, true)?;
        let returned = call(env);
        writes.get().look(py, false)?;
        returned
    }

    fn set_present(
        &mut self,
        observation: Bound<'_, PyAny>,
        info: Bound<'_, PyAny>,
        helpers: &Helpers,
    ) -> PyResult<()> {
        let info = match info.cast_into::<PyDict>() {
            Ok(dict) => dict,
            Err(other) => {
                let other = other.into_inner();
                helpers.info_dict.bind(other.py()).call1((other,))?.cast_into()?
            }
        };
        self.present = Some((observation.unbind(), info.unbind()));
        Ok(())
    }

    /// Puts the env into a saved state. Returns the saved `ending` and `restarted`, which a start
    /// state must not take over: they belong to the episode before it.
    fn load(
        &mut self,
        context: EnvContext<'_, '_>,
        payload: &Bound<'_, PyAny>,
        as_start: bool,
    ) -> PyResult<(Option<View>, bool)> {
        let arguments = (context.envs, context.local, payload, as_start, self.present.is_none());
        let loaded = context.helpers.load_state.bind(payload.py()).call1(arguments)?;
        let ((present, ending), restarted) = loaded.extract()?;
        self.present = present;
        Ok((ending, restarted))
    }
}

/// The arguments of one step or reset, with the env that they are for.
struct Call<'a, 'py> {
    state: &'a mut EnvState,
    context: EnvContext<'a, 'py>,
    action: &'a Bound<'py, PyAny>,
    /// The seed and options of a reset that the caller asked for.
    start: Option<(Bound<'py, PyAny>, Bound<'py, PyAny>)>,
}

/// The items that `method` returned, which `form` names.
fn unpack<'py, const N: usize>(
    returned: Bound<'py, PyAny>,
    method: &str,
    form: &str,
) -> PyResult<[Bound<'py, PyAny>; N]> {
    let tuple = match returned.cast::<PyList>() {
        Ok(list) => Some(list.to_tuple()),
        Err(_) => returned.cast::<PyTuple>().ok().cloned(),
    };
    let got = match tuple {
        Some(tuple) if tuple.len() == N => {
            let mut items = tuple.iter();
            return Ok(std::array::from_fn(|_| items.next().expect("the tuple has N items")));
        }
        Some(tuple) => {
            let text = format!("{method}() must return ({form}), got {} values", tuple.len());
            return Err(to_python(Error::Invalid(text)));
        }
        None => returned.get_type().name()?,
    };
    Err(PyTypeError::new_err(format!("{method}() must return ({form}), got a {got}")))
}

fn reward(value: &Bound<'_, PyAny>, helpers: &Helpers) -> PyResult<f64> {
    if let Ok(number) = value.cast::<PyFloat>() {
        return Ok(number.value());
    }
    match (as_i64(value), Kind::of_scalar(value)) {
        (Some(number), _) => Ok(number as f64),
        (_, Some(Kind::F32 | Kind::I64)) => value.extract(),
        _ => helpers.reward.bind(value.py()).call1((value,))?.extract(),
    }
}

impl<'py> Driver for Call<'_, 'py> {
    type Error = PyErr;

    fn step(&mut self) -> PyResult<Transition> {
        if self.state.restarted {
            return Ok(Transition::new(0.0, false, true));
        }
        let py = self.action.py();
        let step = |env: Bound<'py, PyAny>| env.call_method1(intern!(py, "step"), (self.action,));
        let returned = self.state.as_episode(self.context, step)?;
        let [observation, earned, terminated, truncated, info] =
            unpack(returned, "step", "observation, reward, terminated, truncated, info")?;
        self.state.set_present(observation, info, self.context.helpers)?;
        let earned = reward(&earned, self.context.helpers)?;
        Ok(Transition::new(earned, terminated.is_truthy()?, truncated.is_truthy()?))
    }

    fn keep_final(&mut self) -> PyResult<()> {
        let py = self.action.py();
        let (observation, info) = self.state.present(self.context.env)?;
        // Writing it checks a final observation against its space, like any other.
        self.context.write(observation.bind(py), &mut Message::default())?;
        let copies = self.context.helpers.detached_view.bind(py).call1((observation, info))?;
        self.state.ending = Some(copies.extract()?);
        Ok(())
    }

    fn reset(&mut self, _game_open: bool) -> PyResult<Start> {
        let py = self.action.py();
        let seed = self.start.as_ref().map(|(seed, _)| seed).filter(|seed| !seed.is_none());
        if let Some(seed) = seed {
            let length = seed.call_method0("bit_length")?.extract::<usize>()? / 8 + 1;
            let bytes = seed.call_method1("to_bytes", (length, "little"))?;
            self.state.draws = Pcg64::beside(&Seed::from_le_bytes(bytes.extract()?));
        }
        // With start states, the env's own reset is needed only to seed its generators.
        if seed.is_some() || self.state.start_states.is_none() || self.state.present.is_none() {
            let keywords = PyDict::new(py);
            if let Some((seed, options)) = &self.start {
                for (name, value) in [("seed", seed), ("options", options)] {
                    if !(self.context.helpers.omits_none && value.is_none()) {
                        keywords.set_item(name, value)?;
                    }
                }
            }
            let (context, only_seeds) = (self.context, self.state.start_states.is_some());
            let returned = self.state.as_episode(context, |env| match only_seeds {
                true => context.helpers.seed_env.bind(py).call((env,), Some(&keywords)),
                false => env.call_method(intern!(py, "reset"), (), Some(&keywords)),
            })?;
            let [observation, info] = unpack(returned, "reset", "observation, info")?;
            self.state.set_present(observation, info, self.context.helpers)?;
        }
        if let Some(starts) = self.state.start_states.as_ref().map(|starts| starts.bind(py).clone())
        {
            let choice = self.state.draws.integers(0, starts.len() as u32);
            self.state.load(self.context, &starts.get_item(choice as usize)?, true)?;
        }
        Ok(Start::NewGame)
    }
}
