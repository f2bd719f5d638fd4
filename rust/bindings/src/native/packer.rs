//! A filled batch as the arrays and the info dict that gymnasium's interface returns.

use numpy::PyArray1;
use paceline_core::lease::{Buffer, Lease};
use paceline_core::output::{FINAL_INFO, Offsets, OutputBatch, OutputLayout};
use paceline_core::{Column, Dtype, DynPool};
use paceline_python::arrays::{Memory, descr, filled};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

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

/// One key of an info dict: an array if it has columns, and otherwise a dict of its children.
struct Node {
    name: String,
    key: Key,
    /// Several if its dtype varies.
    columns: Vec<Column>,
    /// The column that holds this batch's values, unless no row has any.
    present: Option<usize>,
    children: Vec<Node>,
}

fn insert(py: Python<'_>, nodes: &mut Vec<Node>, path: &str, column: &Column) {
    let (name, rest) = path.split_once('/').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let index = nodes.iter().position(|node| node.name == name).unwrap_or_else(|| {
        let (key, columns, children) = (Key::new(py, name), Vec::new(), Vec::new());
        nodes.push(Node { name: name.into(), key, columns, present: None, children });
        nodes.len() - 1
    });
    match rest {
        Some(rest) => insert(py, &mut nodes[index].children, rest, column),
        None => nodes[index].columns.push(column.clone()),
    }
}

impl Node {
    /// Sets `present`. If rows differ in dtype, the first one's wins, as in gymnasium, unless it is
    /// an integer and would cut off another's fraction.
    fn survey(&mut self, bytes: &mut [u8], rows: usize) {
        self.children.iter_mut().for_each(|child| child.survey(bytes, rows));
        let offsets = Offsets::new(rows);
        let first_row = |(index, column)| {
            let mask = &bytes[offsets.mask(column)..][..rows];
            // Most columns are in all rows or in none, and `contains` is the fast way to scan.
            mask.contains(&1).then(|| (mask.iter().position(|&flag| flag == 1), index))
        };
        self.present = self.columns.iter().enumerate().filter_map(first_row).min().map(|(_, i)| i);
        if self.present.is_some_and(|index| self.columns[index].dtype() == Dtype::I64) {
            let has_fraction = |column: &Column| {
                let values = &bytes[offsets.values(column)..][..rows * column.bytes()];
                let mut doubles = values.chunks_exact(8).map(bytemuck::pod_read_unaligned::<f64>);
                column.dtype() == Dtype::F64 && doubles.any(|x| x != x as i64 as f64)
            };
            self.present = self.columns.iter().position(has_fraction).or(self.present);
        }
        let Some(target) = self.present.map(|index| &self.columns[index]) else { return };
        for other in self.columns.iter().filter(|&other| other != target) {
            for row in 0..rows {
                if bytes[offsets.mask(other) + row] > bytes[offsets.mask(target) + row] {
                    let cell = |c: &Column| offsets.values(c) + row * c.bytes();
                    let value = bytes[cell(other)..][..other.bytes()].to_vec();
                    let out = &mut bytes[cell(target)..][..target.bytes()];
                    other.dtype().convert(&value, target.dtype(), out);
                    bytes[offsets.mask(target) + row] = 1;
                }
            }
        }
    }

    fn is_present(&self) -> bool {
        self.present.is_some() || self.children.iter().any(Self::is_present)
    }

    /// Adds this key to `info`, if any row has it, and marks those rows in `parent_mask`.
    fn add_to(
        &self,
        info: &Bound<'_, PyDict>,
        memory: &Memory<'_>,
        rows: usize,
        parent_mask: &mut [u8],
    ) -> PyResult<()> {
        let (py, offsets) = (info.py(), Offsets::new(rows));
        let mut mark = |mask: &[u8]| parent_mask.iter_mut().zip(mask).for_each(|(a, b)| *a |= b);
        if let Some(column) = self.present.map(|index| &self.columns[index]) {
            // SAFETY: no Python code has seen this batch yet, so nothing writes to it.
            mark(&unsafe { memory.bytes() }[offsets.mask(column)..][..rows]);
            let (start, dtype) = (offsets.values(column), descr(py, column.dtype()));
            let values = match column.shape() {
                [] => memory.view(start, dtype, &[rows])?,
                shape => memory.view(start, dtype, &[&[rows], shape].concat())?,
            };
            let mask = memory.view(offsets.mask(column), descr(py, Dtype::Bool), &[rows])?;
            self.key.set(info, values, mask)?;
        } else if self.is_present() {
            let (dict, mut mask) = (PyDict::new(py), vec![0; rows]);
            self.children
                .iter()
                .try_for_each(|node| node.add_to(&dict, memory, rows, &mut mask))?;
            mark(&mask);
            self.key.set(info, dict.into_any(), mask_array(py, &mask)?)?;
        }
        Ok(())
    }
}

fn mask_array<'py>(py: Python<'py>, mask: &[u8]) -> PyResult<Array<'py>> {
    filled(py, Dtype::Bool, &[mask.len()], |out| out.copy_from_slice(mask))
}

/// A batch of tuples, as a tuple with an array for each part.
fn parts<'py>(
    py: Python<'py>,
    layout: &OutputLayout,
    batch: &[u8],
    rows: usize,
) -> PyResult<Array<'py>> {
    let size = layout.obs_dtype.size();
    let part = |start: usize| {
        filled(py, layout.obs_dtype, &[rows], |out| {
            let pairs = out.chunks_exact_mut(size).zip(batch.chunks_exact(layout.obs_bytes));
            pairs.for_each(|(out, row)| out.copy_from_slice(&row[start..][..size]));
        })
    };
    let arrays: PyResult<Vec<_>> = (0..layout.obs_bytes).step_by(size).map(part).collect();
    Ok(PyTuple::new(py, arrays?)?.into_any())
}

pub fn observations_of<'py>(
    py: Python<'py>,
    layout: &OutputLayout,
    batch: Lease<Buffer>,
    rows: usize,
) -> PyResult<Array<'py>> {
    if layout.obs_is_tuple {
        return parts(py, layout, batch.bytes(), rows);
    }
    let shape = [&[rows], &layout.obs_shape[..]].concat();
    Memory::leased(py, batch)?.view(0, descr(py, layout.obs_dtype), &shape)
}

pub struct Packer {
    /// The shape of a batch of observations. Its first entry is set on each use.
    shape: Vec<usize>,
    infos: Vec<Node>,
    final_infos: Vec<Node>,
    /// Follow `AtariVectorEnv`: always `env_id`, and `final_obs` as one array rather than an array
    /// of arrays.
    dense: bool,
    env_id: Key,
    final_obs: Key,
    final_info: Key,
}

impl Packer {
    pub fn new(py: Python<'_>, layout: &OutputLayout, dense: bool) -> Self {
        let (mut infos, mut final_infos) = (Vec::new(), Vec::new());
        for column in layout.infos.columns() {
            match column.name().split_once('/') {
                Some((FINAL_INFO, path)) => insert(py, &mut final_infos, path, column),
                _ => insert(py, &mut infos, column.name(), column),
            }
        }
        Self {
            shape: [&[0], &layout.obs_shape[..]].concat(),
            infos,
            final_infos,
            dense,
            env_id: Key::new(py, "env_id"),
            final_obs: Key::new(py, "final_obs"),
            final_info: Key::new(py, FINAL_INFO),
        }
    }

    /// `env_ids` has the env of each row, unless row `i` is env `i`.
    pub fn pack<'py>(
        &mut self,
        py: Python<'py>,
        pool: &dyn DynPool,
        batch: OutputBatch,
        env_ids: Option<&[usize]>,
    ) -> PyResult<Step<'py>> {
        let OutputBatch { rows, observations, mut columns } = batch;
        let (layout, offsets, bytes) = (pool.outputs(), Offsets::new(rows), columns.bytes_mut());
        let env = |row: usize| env_ids.map_or(row, |ids| ids[row]);
        self.shape[0] = rows;
        let with_ids = self.dense || env_ids.is_some();
        if with_ids {
            let ids = bytes[offsets.env_ids()..].as_chunks_mut().0.iter_mut();
            (0..rows).zip(ids).for_each(|(row, id)| *id = (env(row) as i32).to_ne_bytes());
            bytes[offsets.env_id_mask()..][..rows].fill(1);
        }
        self.infos.iter_mut().for_each(|node| node.survey(bytes, rows));
        let has_final = &bytes[offsets.has_final()..][..rows];
        let has_final = (layout.same_step && has_final.contains(&1)).then(|| has_final.to_vec());
        if has_final.is_some() {
            self.final_infos.iter_mut().for_each(|node| node.survey(bytes, rows));
        }

        let memory = Memory::leased(py, columns)?;
        let column = |offset, dtype| memory.view(offset, descr(py, dtype), &[rows]);
        let dict_of = |nodes: &[Node]| {
            let dict = PyDict::new(py);
            nodes
                .iter()
                .try_for_each(|node| node.add_to(&dict, &memory, rows, &mut []))
                .map(|()| dict)
        };
        let info = dict_of(&self.infos)?;
        if with_ids {
            let mask = column(offsets.env_id_mask(), Dtype::Bool)?;
            self.env_id.set(&info, column(offsets.env_ids(), Dtype::I32)?, mask)?;
        }
        if let Some(mask) = has_final {
            let ended = (0..rows).filter(|&row| mask[row] == 1);
            let finals = ended.map(|row| (row, pool.final_observation(env(row))));
            let final_obs = self.final_observations(py, layout, finals)?;
            self.final_obs.set(&info, final_obs, mask_array(py, &mask)?)?;
            let final_info = dict_of(&self.final_infos)?.into_any();
            self.final_info.set(&info, final_info, column(offsets.has_final(), Dtype::Bool)?)?;
        }
        Ok((
            observations_of(py, layout, observations, rows)?,
            column(offsets.rewards(), Dtype::F64)?,
            column(offsets.terminated(), Dtype::Bool)?,
            column(offsets.truncated(), Dtype::Bool)?,
            info,
        ))
    }

    fn final_observations<'a, 'py>(
        &self,
        py: Python<'py>,
        layout: &OutputLayout,
        finals: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> PyResult<Array<'py>> {
        let dtype = layout.obs_dtype;
        if self.dense {
            return filled(py, dtype, &self.shape, |all| {
                finals.for_each(|(row, o)| all[row * o.len()..][..o.len()].copy_from_slice(o));
            });
        }
        let mut objects: Vec<_> = (0..self.shape[0]).map(|_| py.None()).collect();
        for (row, obs) in finals {
            // The values of `Discrete` spaces are Python's own integers.
            let mut integers = obs.chunks_exact(8).map(bytemuck::pod_read_unaligned::<i64>);
            objects[row] = match (dtype, &self.shape[1..]) {
                (Dtype::I64, []) => integers.next().into_py_any(py)?,
                (Dtype::I64, _) if layout.obs_is_tuple => PyTuple::new(py, integers)?.into(),
                (_, shape) => filled(py, dtype, shape, |o| o.copy_from_slice(obs))?.unbind(),
            };
        }
        Ok(PyArray1::from_vec(py, objects).into_any())
    }
}
