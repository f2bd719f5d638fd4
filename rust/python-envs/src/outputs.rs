//! Where observations are written: batches that have, for each array of the space, a row per env.
//!
//! Rows are copied out of the scratch batch. The other batches are lent to the caller whole.

use numpy::{PyArrayDescr, PyArrayDescrMethods};
use paceline_python::arrays::Memory;
use paceline_workers::{PAGE_ALIGNMENT, Region};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::message::{Cursor, Message, as_i64};
use crate::numbers::{Kind, with_bytes};
use crate::{Helpers, duplicate};

pub const SCRATCH: usize = 0;

/// Arrays start on a cache line, as JAX needs in order to share them.
const ALIGNMENT: usize = 64;

/// Batches to lend may take this much memory, if the caller keeps that many.
const BUDGET: usize = 128 << 20;

/// One array of the observation space.
struct Leaf {
    descr: Py<PyArrayDescr>,
    kind: Option<Kind>,
    shape: Vec<usize>,
    row_bytes: usize,
    /// The bytes of the earlier leaves in a whole batch.
    offset: usize,
    /// Its place in the observation, for error messages.
    name: Py<PyAny>,
}

enum Node {
    Leaf(usize),
    Dict(Vec<(Py<PyAny>, Node)>),
    Tuple(Vec<Node>),
    /// A space without a fixed size, and the function that batches its values.
    Opaque(Py<PyAny>),
}

#[pyclass(frozen, module = "paceline._core")]
pub struct OutputPool {
    root: Node,
    leaves: Vec<Leaf>,
    rows: usize,
    batch_bytes: usize,
    /// The distance between batches. Each has pages of its own, so that it can be made private.
    stride: usize,
    pub count: usize,
    /// Whether other processes see the memory.
    pub is_shared: bool,
    region: Region,
}

/// The bytes that a leaf takes in a batch of `rows` rows.
fn span(leaf: &Leaf, rows: usize) -> usize {
    (leaf.row_bytes * rows).next_multiple_of(ALIGNMENT)
}

fn parse(layout: &Bound<'_, PyAny>, rows: usize, leaves: &mut Vec<Leaf>) -> PyResult<Node> {
    let (tag, content): (String, Bound<'_, PyAny>) = layout.extract()?;
    Ok(match tag.as_str() {
        "array" => {
            let (descr, shape, name): (Bound<'_, PyArrayDescr>, Vec<usize>, _) =
                content.extract()?;
            let row_bytes = shape.iter().product::<usize>() * descr.itemsize();
            let offset = leaves.last().map_or(0, |last| last.offset + span(last, rows));
            let (kind, descr) = (Kind::of(&descr), descr.unbind());
            leaves.push(Leaf { descr, kind, shape, row_bytes, offset, name });
            Node::Leaf(leaves.len() - 1)
        }
        "dict" => {
            let entries: Vec<(Py<PyAny>, Bound<'_, PyAny>)> = content.extract()?;
            let nodes =
                entries.into_iter().map(|(key, part)| Ok((key, parse(&part, rows, leaves)?)));
            Node::Dict(nodes.collect::<PyResult<_>>()?)
        }
        "tuple" => {
            let nodes = content.try_iter()?.map(|part| parse(&part?, rows, leaves));
            Node::Tuple(nodes.collect::<PyResult<_>>()?)
        }
        _ => Node::Opaque(content.unbind()),
    })
}

#[pymethods]
impl OutputPool {
    /// `layout` comes from `paceline._backends.python.spaces.layout`.
    #[new]
    fn new(layout: &Bound<'_, PyAny>, rows: usize, fd: Option<i32>) -> PyResult<Self> {
        let mut leaves = Vec::new();
        let root = parse(layout, rows, &mut leaves)?;
        let batch_bytes: usize = leaves.iter().map(|leaf| span(leaf, rows)).sum();
        let count = 1 + (BUDGET / batch_bytes.max(1)).clamp(3, 32);
        let stride = batch_bytes.max(1).next_multiple_of(PAGE_ALIGNMENT);
        let region = Region::new(count * stride, fd.map(duplicate).transpose()?)?;
        Ok(Self { root, leaves, rows, batch_bytes, stride, count, is_shared: fd.is_some(), region })
    }
}

impl OutputPool {
    /// The address and size of a whole batch.
    pub fn batch(&self, batch: usize) -> (*mut u8, usize) {
        (self.region.at(batch * self.stride, self.batch_bytes), self.batch_bytes)
    }

    /// # Safety
    /// No worker may be writing the batch.
    pub unsafe fn make_private(&self, batch: usize) -> std::io::Result<()> {
        // SAFETY: the caller's promise, and batches start on a page.
        unsafe { self.region.make_private(batch * self.stride, self.batch_bytes) }
    }

    /// # Safety
    /// Nothing in this process may be using the batch.
    pub unsafe fn make_shared(&self, batch: usize) -> std::io::Result<()> {
        // SAFETY: the caller's promise, and no other batch has any of its pages.
        unsafe { self.region.make_shared(batch * self.stride, self.batch_bytes) }
    }

    fn row(&self, batch: usize, leaf: &Leaf, env: usize) -> *mut [u8] {
        assert!(env < self.rows, "there is no such env");
        let offset = batch * self.stride + leaf.offset + env * leaf.row_bytes;
        std::ptr::slice_from_raw_parts_mut(self.region.at(offset, leaf.row_bytes), leaf.row_bytes)
    }

    /// Writes an observation's arrays into an env's row, and its other parts into `opaque`.
    ///
    /// # Safety
    /// Nobody else may be using that row.
    pub unsafe fn write(
        &self,
        (batch, env): (usize, usize),
        observation: &Bound<'_, PyAny>,
        opaque: &mut Message,
        helpers: &Helpers,
    ) -> PyResult<()> {
        let py = observation.py();
        visit(&self.root, observation, &mut |node, value| match node {
            Node::Leaf(index) => {
                let leaf = &self.leaves[*index];
                // SAFETY: the row lies in the region, and the caller has sole use of it.
                leaf.write(value, unsafe { &mut *self.row(batch, leaf, env) }, helpers)
            }
            _ => opaque.value(&helpers.detached.bind(py).call1((value,))?),
        })
    }

    pub fn bytes_for(&self, rows: usize) -> usize {
        self.leaves.iter().map(|leaf| span(leaf, rows)).sum()
    }

    /// Copies the scratch rows of `envs` into `out`, as a batch of that many rows.
    ///
    /// # Safety
    /// Nobody may be writing those rows.
    pub unsafe fn gather(&self, envs: &[usize], mut out: &mut [u8]) {
        for leaf in &self.leaves {
            for (row, &env) in envs.iter().enumerate() {
                // SAFETY: the row lies in the region, and nobody is writing it.
                let from = unsafe { &*self.row(SCRATCH, leaf, env) };
                out[row * from.len()..][..from.len()].copy_from_slice(from);
            }
            out = &mut out[span(leaf, envs.len())..];
        }
    }

    /// The observations in a batch that has a row for each of `opaque`.
    pub fn observations<'py>(
        &self,
        py: Python<'py>,
        memory: &Memory<'py>,
        opaque: &mut [Cursor<'_>],
    ) -> PyResult<Bound<'py, PyAny>> {
        self.assemble(py, &self.root, memory, &mut 0, opaque)
    }

    fn assemble<'py>(
        &self,
        py: Python<'py>,
        node: &Node,
        memory: &Memory<'py>,
        offset: &mut usize,
        opaque: &mut [Cursor<'_>],
    ) -> PyResult<Bound<'py, PyAny>> {
        match node {
            Node::Leaf(index) => {
                let (leaf, rows, start) = (&self.leaves[*index], opaque.len(), *offset);
                *offset += span(leaf, rows);
                memory.view(
                    start,
                    leaf.descr.bind(py).clone(),
                    &[&[rows], &leaf.shape[..]].concat(),
                )
            }
            Node::Dict(entries) => {
                let dict = PyDict::new(py);
                for (key, node) in entries {
                    dict.set_item(key, self.assemble(py, node, memory, offset, opaque)?)?;
                }
                Ok(dict.into_any())
            }
            Node::Tuple(nodes) => {
                let parts =
                    nodes.iter().map(|node| self.assemble(py, node, memory, offset, opaque));
                Ok(PyTuple::new(py, parts.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Node::Opaque(batch) => {
                let values = opaque.iter_mut().map(|cursor| cursor.value().to_python(py));
                batch.bind(py).call1((values.collect::<PyResult<Vec<_>>>()?,))
            }
        }
    }
}

/// Calls `each` on the parts of `value` that are not dicts or tuples of the space.
fn visit(
    node: &Node,
    value: &Bound<'_, PyAny>,
    each: &mut impl FnMut(&Node, &Bound<'_, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    let part = |found: PyResult<_>, key: &dyn std::fmt::Debug| {
        found.map_err(|cause| {
            let text = format!("the observation has no part {key:?}, which its space has");
            let error = PyValueError::new_err(text);
            error.set_cause(value.py(), Some(cause));
            error
        })
    };
    match node {
        Node::Dict(entries) => entries.iter().try_for_each(|(key, node)| {
            visit(node, &part(value.get_item(key), key.bind(value.py()))?, each)
        }),
        Node::Tuple(nodes) if value.len().is_ok_and(|parts| parts > nodes.len()) => {
            let text =
                format!("the observation has more than the {} parts of its space", nodes.len());
            Err(PyValueError::new_err(text))
        }
        Node::Tuple(nodes) => nodes
            .iter()
            .enumerate()
            .try_for_each(|(index, node)| visit(node, &part(value.get_item(index), &index)?, each)),
        _ => each(node, value),
    }
}

impl Leaf {
    fn write(&self, value: &Bound<'_, PyAny>, row: &mut [u8], helpers: &Helpers) -> PyResult<()> {
        if self.write_plain(value, row)? {
            return Ok(());
        }
        let py = value.py();
        let arguments = (value, PyTuple::new(py, &self.shape)?, &self.descr, &self.name);
        let bytes = helpers.observation_bytes.bind(py).call1(arguments)?;
        with_bytes(&bytes, |_, _, bytes| row.copy_from_slice(bytes)).map(drop)
    }

    /// The usual cases, which need no Python. Returns `false` for any other.
    fn write_plain(&self, value: &Bound<'_, PyAny>, row: &mut [u8]) -> PyResult<bool> {
        if self.shape.is_empty()
            && self.kind == Some(Kind::I64)
            && let Some(number) = as_i64(value)
        {
            row.copy_from_slice(&number.to_ne_bytes());
            return Ok(true);
        }
        let written = with_bytes(value, |kind, shape, bytes| {
            if shape.unwrap_or_default() != self.shape {
                return false;
            }
            if Some(kind) == self.kind {
                row.copy_from_slice(bytes);
                return true;
            }
            (kind, self.kind) == (Kind::F64, Some(Kind::F32)) && narrow(bytes, row)
        });
        Ok(written? == Some(true))
    }
}

/// Rounds float64 to float32, and says whether every number was in range.
fn narrow(doubles: &[u8], singles: &mut [u8]) -> bool {
    let pairs = doubles.as_chunks().0.iter().zip(singles.as_chunks_mut().0);
    pairs.fold(true, |fits, (&double, single)| {
        let number = f64::from_ne_bytes(double);
        *single = (number as f32).to_ne_bytes();
        fits & (number.is_finite() == (number as f32).is_finite())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(numbers: &[f64]) -> Option<Vec<f32>> {
        let mut singles = vec![0.0; numbers.len()];
        narrow(bytemuck::cast_slice(numbers), bytemuck::cast_slice_mut(&mut singles))
            .then_some(singles)
    }

    #[test]
    fn narrowing_rounds_and_keeps_infinities_but_refuses_an_overflow() {
        let numbers = [0.1, -1e-60, f64::NEG_INFINITY];
        assert_eq!(narrowed(&numbers), Some(vec![0.1, -0.0, f32::NEG_INFINITY]));
        assert_eq!(narrowed(&[1e39, 0.0]), None);
    }
}
