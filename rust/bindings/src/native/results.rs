//! A filled sheet as the arrays and the info dict that gymnasium's interface returns.

use numpy::PyArray1;
use paceline_core::lifecycle::Statistics;
use paceline_core::{Dtype, Ending, InfoField, Output, Sheet, Spec};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use paceline_python::arrays::{Memory, descr, filled};

type Array<'py> = Bound<'py, PyAny>;
pub type Step<'py> = (Array<'py>, Array<'py>, Array<'py>, Array<'py>, Bound<'py, PyDict>);

/// An info key, with the key of its mask.
struct Key {
    name: Py<PyString>,
    mask: Py<PyString>,
}

impl Key {
    fn new(py: Python<'_>, name: &str) -> Self {
        let mask = PyString::intern(py, &format!("_{name}")).unbind();
        Self { name: PyString::intern(py, name).unbind(), mask }
    }

    fn set(&self, info: &Bound<'_, PyDict>, value: Array<'_>, mask: Array<'_>) -> PyResult<()> {
        info.set_item(&self.name, value)?;
        info.set_item(&self.mask, mask)
    }
}

pub struct Packer {
    /// The shape of a batch. Its first entry is set on each use.
    shape: Vec<usize>,
    dtype: Dtype,
    obs_bytes: usize,
    fields: Vec<(Key, Dtype)>,
    /// Follow `AtariVectorEnv`: always `env_id`, infos from envs that a masked reset left alone,
    /// and `final_obs` as one array rather than an array of arrays.
    dense: bool,
    env_id: Key,
    final_obs: Key,
    final_info: Key,
    episode: [Key; 4],
}

impl Packer {
    pub fn new(py: Python<'_>, spec: &Spec, dense: bool) -> Self {
        let mut shape = vec![0];
        shape.extend(spec.stack.map(|stack| stack.depth));
        shape.extend(&spec.frame_shape);
        let field = |&InfoField { name, dtype }| (Key::new(py, name), dtype);
        Self {
            shape,
            dtype: spec.dtype,
            obs_bytes: spec.obs_bytes(),
            fields: spec.infos.iter().map(field).collect(),
            dense,
            env_id: Key::new(py, "env_id"),
            final_obs: Key::new(py, "final_obs"),
            final_info: Key::new(py, "final_info"),
            episode: ["episode", "r", "l", "t"].map(|name| Key::new(py, name)),
        }
    }

    /// `reported` is the mask of a masked reset.
    pub fn pack<'py>(
        &mut self,
        py: Python<'py>,
        output: Output,
        reported: Option<&[bool]>,
    ) -> PyResult<Step<'py>> {
        let Output { sheet, env_ids, endings, final_obs } = output;
        let Sheet { rows, observations, mut scalars, columns } = sheet;
        self.shape[0] = rows;
        let ids = (self.dense || env_ids.is_some()).then_some((&self.env_id, Dtype::I32));
        let fields = || self.fields.iter().map(|(key, dtype)| (key, *dtype)).chain(ids).enumerate();

        let bytes = scalars.bytes_mut();
        for (field, (_, dtype)) in fields() {
            bytes[columns.mask(field)..][..rows].fill(1);
            let reported = reported.filter(|_| !self.dense).unwrap_or_default();
            for row in (0..reported.len()).filter(|&row| !reported[row]) {
                bytes[columns.mask(field) + row] = 0;
                bytes[columns.info(field) + row * dtype.size()..][..dtype.size()].fill(0);
            }
        }
        if ids.is_some() {
            let column = &mut bytes[columns.info(self.fields.len())..];
            let env = |row: usize| env_ids.as_ref().map_or(row, |ids| ids[row]);
            (0..rows).for_each(|row| Dtype::I32.store(column, row, env(row) as i64));
        }

        let scalars = Memory::leased(py, scalars)?;
        let column = |offset, dtype| scalars.view(offset, descr(py, dtype), &[rows]);
        let info = PyDict::new(py);
        for (field, (key, dtype)) in fields() {
            let mask = column(columns.mask(field), Dtype::Bool)?;
            key.set(&info, column(columns.info(field), dtype)?, mask)?;
        }
        if !endings.is_empty() {
            self.add_finals(&info, &endings, &final_obs)?;
            self.add_statistics(&info, &endings)?;
        }
        Ok((
            Memory::leased(py, observations)?.view(0, descr(py, self.dtype), &self.shape)?,
            column(0, Dtype::F64)?,
            column(columns.terminated(), Dtype::Bool)?,
            column(columns.truncated(), Dtype::Bool)?,
            info,
        ))
    }

    /// A column that is zero except in the rows of `entries`.
    fn sparse<'py, T>(
        &self,
        py: Python<'py>,
        dtype: Dtype,
        entries: &[(usize, T)],
        store: impl Fn(&mut [u8], usize, &T),
    ) -> PyResult<Array<'py>> {
        filled(py, dtype, &self.shape[..1], |column| {
            entries.iter().for_each(|(row, entry)| store(column, *row, entry));
        })
    }

    fn mask<'py, T>(&self, py: Python<'py>, entries: &[(usize, T)]) -> PyResult<Array<'py>> {
        self.sparse(py, Dtype::Bool, entries, |column, row, _| column[row] = 1)
    }

    fn add_finals(&self, info: &Bound<'_, PyDict>, ends: &[Ending], obs: &[u8]) -> PyResult<()> {
        let py = info.py();
        let finals: Vec<_> = ends.iter().filter_map(|e| Some((e.row, e.final_info?))).collect();
        if finals.is_empty() {
            return Ok(());
        }
        let each = finals.iter().map(|&(row, _)| row).zip(obs.chunks_exact(self.obs_bytes));
        let final_obs = if self.dense {
            filled(py, self.dtype, &self.shape, |all| {
                each.for_each(|(row, o)| all[row * o.len()..][..o.len()].copy_from_slice(o));
            })?
        } else {
            let mut objects: Vec<_> = (0..self.shape[0]).map(|_| py.None()).collect();
            for (row, obs) in each {
                let array = filled(py, self.dtype, &self.shape[1..], |o| o.copy_from_slice(obs));
                objects[row] = array?.unbind();
            }
            PyArray1::from_vec(py, objects).into_any()
        };
        self.final_obs.set(info, final_obs, self.mask(py, &finals)?)?;
        let final_info = PyDict::new(py);
        for (field, (key, dtype)) in self.fields.iter().enumerate() {
            let values =
                self.sparse(py, *dtype, &finals, |c, row, v| dtype.store(c, row, v[field]));
            key.set(&final_info, values?, self.mask(py, &finals)?)?;
        }
        self.final_info.set(info, final_info.into_any(), self.mask(py, &finals)?)
    }

    fn add_statistics(&self, info: &Bound<'_, PyDict>, ends: &[Ending]) -> PyResult<()> {
        let py = info.py();
        let games: Vec<_> = ends.iter().filter_map(|e| Some((e.row, e.statistics?))).collect();
        if games.is_empty() {
            return Ok(());
        }
        let [episode_key, score, length, seconds] = &self.episode;
        let episode = PyDict::new(py);
        let add = |key: &Key, dtype, value: fn(&Statistics) -> [u8; 8]| {
            let values = self.sparse(py, dtype, &games, |column, row, game| {
                column[8 * row..][..8].copy_from_slice(&value(game));
            });
            key.set(&episode, values?, self.mask(py, &games)?)
        };
        add(score, Dtype::F64, |game| game.score.to_ne_bytes())?;
        add(length, Dtype::I64, |game| game.length.to_ne_bytes())?;
        add(seconds, Dtype::F64, |game| ((game.seconds * 1e6).round() / 1e6).to_ne_bytes())?;
        episode_key.set(info, episode.into_any(), self.mask(py, &games)?)
    }
}
