//! What the envs of one request are to do: a copy of the caller's actions, or of its seeds.

use std::ops::Range;

use super::Actions;
use crate::slot::Slot;
use crate::{Env, Result, Seed};

#[derive(Clone, Copy, Default)]
enum Operation {
    #[default]
    Reset,
    StepDiscrete,
    StepF32,
    StepF64,
}

/// The lists keep their memory from one use to the next.
#[derive(Default)]
pub(super) struct Orders {
    operation: Operation,
    /// The numbers in a continuous action.
    width: usize,
    integers: Vec<i64>,
    singles: Vec<f32>,
    /// Actions, or the options of a reset.
    doubles: Vec<f64>,
    seeds: Vec<Option<Seed>>,
}

impl Orders {
    /// A step with each of these `rows` of `actions`.
    pub fn step(&mut self, actions: Actions<'_>, rows: Range<usize>, width: usize) {
        let numbers = rows.start * width..rows.end * width;
        (self.operation, ()) = match actions {
            Actions::Discrete(all) => {
                (Operation::StepDiscrete, all[rows].clone_into(&mut self.integers))
            }
            Actions::F32(all) => (Operation::StepF32, all[numbers].clone_into(&mut self.singles)),
            Actions::F64(all) => (Operation::StepF64, all[numbers].clone_into(&mut self.doubles)),
        };
        self.width = width;
    }

    /// A reset with each of `seeds`.
    pub fn reset(&mut self, seeds: impl Iterator<Item = Option<Seed>>, options: &[f64]) {
        (self.operation, self.seeds) = (Operation::Reset, seeds.collect());
        options.clone_into(&mut self.doubles);
    }

    /// Does what the request's env at `index` is to do.
    pub fn carry_out<E: Env>(&self, index: usize, slot: &mut Slot<E>) -> Result<()> {
        let actions = match self.operation {
            Operation::Reset => return slot.reset(self.seeds[index].as_ref(), &self.doubles),
            Operation::StepDiscrete => Actions::Discrete(&self.integers),
            Operation::StepF32 => Actions::F32(&self.singles),
            Operation::StepF64 => Actions::F64(&self.doubles),
        };
        slot.step(actions.get(index, self.width))
    }
}
