//! `AleGame`: one Atari game, for `paceline.compat.ale.ALEInterface` to drive.

use std::any::Any;
use std::sync::{Mutex, PoisonError};

use numpy::{PyArray1, PyReadwriteArrayDyn};
use paceline_atari::{Ale, ScreenKind, StateSummary};
use paceline_core::{Error, Result};
use paceline_python::errors::to_python;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::native::NativeSlot;

#[pyclass(frozen, module = "paceline._core")]
pub struct AleGame(Owner);

enum Owner {
    Itself(Mutex<Box<dyn Any + Send>>),
    Slot(Py<NativeSlot>),
}

impl AleGame {
    /// Calls take microseconds, so they keep the GIL.
    fn with<T>(&self, work: impl FnOnce(Ale<'_>) -> Result<T>) -> PyResult<T> {
        let run = |env: &mut dyn Any| Error::catching(|| work(Ale::of(env)?)).map_err(to_python);
        match &self.0 {
            Owner::Itself(env) => run(&mut **env.lock().unwrap_or_else(PoisonError::into_inner)),
            Owner::Slot(slot) => slot.get().with(|slot| run(slot.env())),
        }
    }
}

#[pymethods]
impl AleGame {
    #[new]
    fn new(config: &str) -> PyResult<Self> {
        let env = Error::catching(|| Ale::new_env(config)).map_err(to_python)?;
        Ok(Self(Owner::Itself(Mutex::new(env))))
    }

    #[staticmethod]
    fn in_slot(slot: Py<NativeSlot>) -> Self {
        Self(Owner::Slot(slot))
    }

    /// Makes this game a copy of another of the same cartridge.
    fn assign(&self, other: &Self) -> PyResult<()> {
        let game = other.with(|ale| Ok(ale.game()))?;
        self.with(|mut ale| ale.assign(&game))
    }

    /// Everything that decides the game's future, besides `setup`.
    fn save<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.with(|ale| Ok(ale.save()))?))
    }

    fn load(&self, saved: &[u8], as_start: bool) -> PyResult<()> {
        self.with(|mut ale| ale.load(saved, as_start))
    }

    /// Whether `act` plays one frame and leaves its reward and its screen as they are.
    fn is_plain(&self) -> PyResult<bool> {
        self.with(|ale| Ok(ale.is_plain()))
    }

    /// A state's mode, difficulty, frame number and episode frame number.
    #[staticmethod]
    fn describe_state(state: &[u8]) -> PyResult<(u32, u8, u64, u64)> {
        let state = StateSummary::of(state).map_err(to_python)?;
        Ok((state.mode, state.difficulty, state.frame_number, state.episode_frame_number))
    }

    fn configure(&self, settings: &str) -> PyResult<()> {
        self.with(|mut ale| ale.configure(settings))
    }

    fn load_rom(&self, seed: u32) -> PyResult<()> {
        self.with(|mut ale| ale.load_rom(seed))
    }

    fn reset_game(&self) -> PyResult<()> {
        self.with(|mut ale| ale.reset_game())
    }

    fn set_variant(&self, mode: Option<u32>, difficulty: Option<u8>) -> PyResult<()> {
        self.with(|mut ale| ale.set_variant(mode, difficulty))
    }

    fn setup(&self) -> PyResult<String> {
        self.with(|ale| Ok(ale.setup()))
    }

    fn set_up(&self, setup: &str) -> PyResult<()> {
        self.with(|mut ale| ale.set_up(setup))
    }

    fn act(&self, action: u8, strength: f32) -> PyResult<i32> {
        self.with(|mut ale| ale.act(action, strength))
    }

    fn lives(&self) -> PyResult<i32> {
        self.with(|ale| Ok(ale.lives()))
    }

    fn ending(&self) -> PyResult<(bool, bool)> {
        self.with(|ale| Ok(ale.ending()))
    }

    fn frame_numbers(&self) -> PyResult<(u64, u64)> {
        self.with(|ale| Ok(ale.frame_numbers()))
    }

    fn ram<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u8>>> {
        Ok(PyArray1::from_slice(py, &self.with(|ale| Ok(*ale.ram()))?))
    }

    fn set_ram(&self, index: usize, value: u8) -> PyResult<()> {
        self.with(|mut ale| ale.set_ram(index, value))
    }

    /// `out` is in C order.
    fn write_screen(&self, kind: &str, mut out: PyReadwriteArrayDyn<'_, u8>) -> PyResult<()> {
        let kind = match kind {
            "index" => ScreenKind::Index,
            "gray" => ScreenKind::Gray,
            "rgb" => ScreenKind::Rgb,
            _ => return Err(PyValueError::new_err(format!("unknown kind of screen {kind:?}"))),
        };
        let out = out.as_slice_mut()?;
        self.with(|mut ale| ale.write_screen(kind, out))
    }

    fn clone_state<'py>(
        &self,
        py: Python<'py>,
        include_rng: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.with(|ale| Ok(ale.clone_state(include_rng)))?))
    }

    fn clone_ale_py_state(&self, include_rng: bool) -> PyResult<Vec<u8>> {
        self.with(|ale| ale.clone_ale_py_state(include_rng))
    }

    fn restore_ale_py_state(&self, state: &[u8]) -> PyResult<()> {
        self.with(|mut ale| ale.restore_ale_py_state(state))
    }

    fn restore_state(&self, state: &[u8]) -> PyResult<()> {
        self.with(|mut ale| ale.restore_state(state))
    }
}
