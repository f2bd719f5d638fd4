//! Taking a batch of actions from numpy or from XLA.

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use paceline_core::{ActionSpace, Actions, Dtype};
use pyo3::prelude::*;

/// Actions are copied, because the caller's array could change once the GIL is released.
#[derive(Default)]
pub struct ActionBuffer {
    discrete: Vec<i64>,
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl ActionBuffer {
    /// `None` unless `actions` is a plain array of the right shape and a usual dtype. The Python
    /// side converts or refuses anything else.
    pub fn take(
        &mut self,
        actions: &Bound<'_, PyAny>,
        space: ActionSpace,
        rows: usize,
    ) -> Option<Actions<'_>> {
        match space {
            ActionSpace::Discrete(_) => (copy::<i64, _>(actions, &[rows], &mut self.discrete)
                || copy::<i32, _>(actions, &[rows], &mut self.discrete))
            .then_some(Actions::Discrete(&self.discrete)),
            ActionSpace::Continuous(width) => {
                if copy::<f32, _>(actions, &[rows, width], &mut self.singles) {
                    return Some(Actions::F32(&self.singles));
                }
                copy::<f64, _>(actions, &[rows, width], &mut self.doubles)
                    .then_some(Actions::F64(&self.doubles))
            }
        }
    }

    /// Takes the elements of an array. The pool checks their number and their type.
    pub fn take_bytes(&mut self, dtype: Dtype, bytes: &[u8]) -> Actions<'_> {
        fn fill<'a, T: bytemuck::Pod>(
            out: &'a mut Vec<T>,
            to: Dtype,
            from: Dtype,
            bytes: &[u8],
        ) -> &'a [T] {
            out.resize(bytes.len() / from.size(), T::zeroed());
            from.convert(bytes, to, bytemuck::cast_slice_mut(out));
            out
        }
        match dtype {
            Dtype::F32 => Actions::F32(fill(&mut self.singles, dtype, dtype, bytes)),
            Dtype::F64 => Actions::F64(fill(&mut self.doubles, dtype, dtype, bytes)),
            _ => Actions::Discrete(fill(&mut self.discrete, Dtype::I64, dtype, bytes)),
        }
    }
}

/// The ids in a list, or in an array like those that `recv` returns, unless one is negative.
pub fn env_ids(ids: &Bound<'_, PyAny>) -> Option<Vec<usize>> {
    let Ok(array) = ids.cast::<PyUntypedArray>() else { return ids.extract().ok() };
    let mut numbers: Vec<i64> = Vec::new();
    let is_usual = copy::<i32, _>(ids, &[array.len()], &mut numbers)
        && numbers.iter().fold(true, |is_good, &id| is_good & (id >= 0));
    is_usual.then(|| numbers.into_iter().map(|id| id as usize).collect())
}

fn copy<T: Element + Copy, U: From<T>>(
    actions: &Bound<'_, PyAny>,
    shape: &[usize],
    out: &mut Vec<U>,
) -> bool {
    let Ok(array) = actions.cast::<PyArrayDyn<T>>() else { return false };
    if array.shape() != shape || !array.is_c_contiguous() || !array.is_aligned() {
        return false;
    }
    // SAFETY: the slice is only read, right here, while no Python code runs on this thread.
    let Ok(values) = (unsafe { array.as_slice() }) else { return false };
    out.clear();
    out.extend(values.iter().map(|&value| U::from(value)));
    true
}
