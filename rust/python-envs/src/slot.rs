//! One Python env under the core's lifecycle.

use paceline_core::lifecycle::{Driver, Lifecycle, Phase, Start};
use paceline_core::random::Pcg64;
use paceline_core::snapshot::{Reader, Writer};
use paceline_core::{Autoreset, Error, Seed, Transition};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyList, PyTuple};

use super::helper;
use super::messages::{Order, Outcome, Standing};
use super::numbers::Kind;
use super::sheets::Sheets;
use super::values::{Parcel, as_i64};
use paceline_python::errors::to_python;

/// An observation and its info.
type View = (Py<PyAny>, Py<PyDict>);

pub struct Slot {
    lifecycle: Lifecycle,
    body: Body,
}

struct Body {
    /// The kind of env, which a snapshot must match.
    kind: String,
    /// What the env returned last. `None` until it has been reset or restored.
    present: Option<View>,
    /// A copy of what the latest same-step autoreset replaced.
    ending: Option<View>,
    /// The payloads that resets start from.
    starts: Option<Py<PyList>>,
    draws: Pcg64,
    /// The env replaces one that died with its worker, and the caller has not been told.
    replaced: bool,
}

/// Where an env lives, and where its observation goes.
#[derive(Clone, Copy)]
pub struct Place<'a, 'py> {
    /// The worker's envs. Users may replace one, so it is looked up on each use.
    pub envs: &'a Bound<'py, PyList>,
    pub local: usize,
    pub env: usize,
    pub sheets: &'a Sheets,
    pub sheet: usize,
}

impl Slot {
    pub fn new(kind: String, mode: Autoreset, statistics: bool, replaced: bool) -> PyResult<Self> {
        let draws = Pcg64::beside(&Seed::from_entropy().map_err(to_python)?);
        let body = Body { kind, present: None, ending: None, starts: None, draws, replaced };
        // Time limits are the business of the env's own wrapper.
        Ok(Self { lifecycle: Lifecycle::new(mode, None, statistics), body })
    }

    pub fn set_starts(&mut self, starts: Option<Py<PyList>>) {
        self.body.starts = starts;
    }

    pub fn invalidate(&mut self) {
        self.lifecycle.invalidate();
    }

    /// Carries out an order, writes the observation's row, and adds the record to `out`.
    pub fn obey<'py>(
        &mut self,
        place: Place<'_, 'py>,
        order: Order,
        argument: &Bound<'py, PyAny>,
        out: &mut Parcel,
    ) -> PyResult<()> {
        let (mut undelivered, replaced) = (false, self.body.replaced);
        let mut call = Call { body: &mut self.body, place, action: argument, start: None };
        if matches!(order, Order::Step | Order::Show) && replaced && call.body.present.is_none() {
            self.lifecycle.reset(&mut call)?;
        }
        match order {
            Order::Step => self.lifecycle.step(&mut call)?,
            Order::Reset => {
                call.start = Some(argument.extract()?);
                self.lifecycle.reset(&mut call)?;
            }
            Order::Restore => undelivered = self.restore(place, argument.cast()?)?,
            Order::Show => {}
        }
        self.body.replaced &= order == Order::Show;
        let report = self.lifecycle.report();
        Outcome {
            standing: Standing::of(self.lifecycle.check_step(place.env)),
            reward: report.reward,
            terminated: report.terminated,
            truncated: report.truncated,
            undelivered,
        }
        .write(out);
        self.write_views(place, order != Order::Show, replaced && order != Order::Restore, out)
    }

    fn write_views(
        &self,
        place: Place<'_, '_>,
        with_info: bool,
        replaced: bool,
        out: &mut Parcel,
    ) -> PyResult<()> {
        let py = place.envs.py();
        let (observation, info) = self.body.present(place.env)?;
        out.section(|out| place.write(observation.bind(py), out))?;
        let has_final = with_info && self.lifecycle.report().has_final;
        out.section(|out| {
            let Some((observation, info)) = self.body.ending.as_ref().filter(|_| has_final) else {
                return Ok(());
            };
            out.text("final_obs").value(observation.bind(py))?;
            out.text("final_info").dict(|out| out.entries(info.bind(py), 1))
        })?;
        out.section(|out| {
            if with_info {
                out.entries(info.bind(py), 0)?;
                if replaced {
                    out.text("restarted").builtin(Kind::BOOL, &[1]);
                }
            }
            Ok(())
        })?;
        // The totals of an episode that a worker's death cut short died with the worker.
        let game = self.lifecycle.last_game().filter(|_| with_info && !replaced);
        out.section(|out| {
            let Some(game) = game else { return Ok(()) };
            out.text("episode").dict(|out| {
                out.text("r").builtin(Kind::F64, &game.score.to_ne_bytes());
                out.text("l").builtin(Kind::I64, &game.length.to_ne_bytes());
                let seconds = (game.seconds * 1e6).round() / 1e6;
                out.text("t").builtin(Kind::F64, &seconds.to_ne_bytes());
                Ok(())
            })
        })
    }

    /// `undelivered` says that the latest outcome still awaits a `recv`.
    pub fn snapshot(
        &self,
        env: &Bound<'_, PyAny>,
        index: usize,
        undelivered: bool,
    ) -> PyResult<Vec<u8>> {
        let py = env.py();
        let bound = |(observation, info): &View| (observation.clone_ref(py), info.clone_ref(py));
        let ending = self.body.ending.as_ref().filter(|_| self.lifecycle.report().has_final);
        let views = (bound(self.body.present(index)?), ending.map(bound));
        let payload = helper!(py, "state", "save").call1((env, views))?;
        let payload = payload.cast::<PyBytes>()?.as_bytes();
        let mut out = Writer::new(&self.body.kind, payload.len() + 512);
        self.lifecycle.save(&mut out);
        out.put(undelivered).put(self.body.draws).blob(payload);
        Ok(out.finish())
    }

    fn restore(&mut self, place: Place<'_, '_>, snapshot: &Bound<'_, PyBytes>) -> PyResult<bool> {
        let mut lifecycle = self.lifecycle.clone();
        // The parent has checked the checksum and the kind.
        let input = Reader::reopen(snapshot.as_bytes()).map_err(to_python)?;
        let (undelivered, draws, payload) = read_body(input, &mut lifecycle).map_err(to_python)?;
        self.body.load(place, &PyBytes::new(snapshot.py(), payload), false)?;
        (self.lifecycle, self.body.draws) = (lifecycle, draws);
        Ok(undelivered)
    }
}

fn read_body<'a>(
    mut input: Reader<'a>,
    lifecycle: &mut Lifecycle,
) -> paceline_core::Result<(bool, Pcg64, &'a [u8])> {
    lifecycle.load(&mut input)?;
    let body = (input.get()?, input.get()?, input.blob()?);
    input.finish().map(|()| body)
}

/// Checks a snapshot without unpickling it. Returns which of `kinds` it is, and its payload.
#[pyfunction]
pub fn open_snapshot<'py>(
    py: Python<'py>,
    snapshot: &[u8],
    kinds: Vec<String>,
    as_start: bool,
) -> PyResult<(String, Bound<'py, PyBytes>)> {
    let open = || {
        let input = Reader::open(snapshot)?;
        let kind = kinds.iter().find(|kind| input.expect_kind(kind).is_ok()).unwrap_or(&kinds[0]);
        input.expect_kind(kind)?;
        let mut lifecycle = Lifecycle::new(Autoreset::Disabled, None, false);
        let (.., payload) = read_body(input, &mut lifecycle)?;
        if as_start && lifecycle.phase() == Phase::Ended {
            let text = "its episode had ended, so nothing can start from it";
            return Err(Error::Invalid(text.into()));
        }
        Ok((kind.clone(), PyBytes::new(py, payload)))
    };
    open().map_err(to_python)
}

impl<'py> Place<'_, 'py> {
    fn env(self) -> PyResult<Bound<'py, PyAny>> {
        self.envs.get_item(self.local)
    }

    fn write(self, observation: &Bound<'_, PyAny>, opaque: &mut Parcel) -> PyResult<()> {
        // SAFETY: only an env's own shard writes its rows. The parent names a sheet in a job only
        // while it has not lent that sheet out, and reads a row only after its record has come.
        unsafe { self.sheets.write((self.sheet, self.env), observation, opaque) }
    }
}

impl Body {
    fn present(&self, env: usize) -> PyResult<&View> {
        self.present.as_ref().ok_or_else(|| to_python(Error::ResetNeeded(env)))
    }

    fn see(&mut self, observation: Bound<'_, PyAny>, info: Bound<'_, PyAny>) -> PyResult<()> {
        let info = match info.cast_into::<PyDict>() {
            Ok(dict) => dict,
            Err(other) => {
                let other = other.into_inner();
                helper!(other.py(), "values", "info_dict").call1((other,))?.cast_into()?
            }
        };
        self.present = Some((observation.unbind(), info.unbind()));
        Ok(())
    }

    fn load(
        &mut self,
        place: Place<'_, '_>,
        payload: &Bound<'_, PyAny>,
        as_start: bool,
    ) -> PyResult<()> {
        let arguments = (place.envs, place.local, payload, as_start, self.present.is_none());
        let views = helper!(payload.py(), "state", "load").call1(arguments)?;
        (self.present, self.ending) = views.extract()?;
        Ok(())
    }
}

/// The arguments of one step or reset, with the env that they are for.
struct Call<'a, 'py> {
    body: &'a mut Body,
    place: Place<'a, 'py>,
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

fn reward(value: &Bound<'_, PyAny>) -> PyResult<f64> {
    if let Ok(number) = value.cast::<PyFloat>() {
        return Ok(number.value());
    }
    match (as_i64(value), Kind::of_scalar(value)) {
        (Some(number), _) => Ok(number as f64),
        (_, Some(Kind::F32 | Kind::I64)) => value.extract(),
        _ => helper!(value.py(), "values", "reward").call1((value,))?.extract(),
    }
}

impl Driver for Call<'_, '_> {
    type Error = PyErr;

    fn step(&mut self) -> PyResult<Transition> {
        if self.body.replaced {
            return Ok(Transition::new(0.0, false, true));
        }
        let py = self.action.py();
        let returned = self.place.env()?.call_method1(intern!(py, "step"), (self.action,))?;
        let [observation, earned, terminated, truncated, info] =
            unpack(returned, "step", "observation, reward, terminated, truncated, info")?;
        self.body.see(observation, info)?;
        Ok(Transition::new(reward(&earned)?, terminated.is_truthy()?, truncated.is_truthy()?))
    }

    fn keep_final(&mut self) -> PyResult<()> {
        let py = self.action.py();
        let (observation, info) = self.body.present(self.place.env)?;
        // This holds a final observation to its space like any other.
        self.place.write(observation.bind(py), &mut Parcel::default())?;
        let copies = helper!(py, "values", "detached_view").call1((observation, info))?;
        self.body.ending = Some(copies.extract()?);
        Ok(())
    }

    fn reset(&mut self, _game_open: bool) -> PyResult<Start> {
        let py = self.action.py();
        let seed = self.start.as_ref().map(|(seed, _)| seed).filter(|seed| !seed.is_none());
        if let Some(seed) = seed {
            let length = seed.call_method0("bit_length")?.extract::<usize>()? / 8 + 1;
            let bytes = seed.call_method1("to_bytes", (length, "little"))?;
            self.body.draws = Pcg64::beside(&Seed::from_le_bytes(bytes.extract()?));
        }
        // With start states, the env's own reset is needed only to seed its generators.
        if seed.is_some() || self.body.starts.is_none() || self.body.present.is_none() {
            let keywords = PyDict::new(py);
            if let Some((seed, options)) = &self.start {
                keywords.set_item(intern!(py, "seed"), seed)?;
                keywords.set_item(intern!(py, "options"), options)?;
            }
            let env = self.place.env()?;
            let returned = env.call_method(intern!(py, "reset"), (), Some(&keywords))?;
            let [observation, info] = unpack(returned, "reset", "observation, info")?;
            self.body.see(observation, info)?;
        }
        if let Some(starts) = self.body.starts.as_ref().map(|starts| starts.bind(py).clone()) {
            let choice = self.body.draws.integers(0, starts.len() as u32);
            self.body.load(self.place, &starts.get_item(choice as usize)?, true)?;
        }
        Ok(Start::NewGame)
    }
}
