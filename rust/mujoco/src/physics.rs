//! One env's `mjModel` and `mjData`, behind safe methods.
//!
//! An env of `make_vec` starts with data of its own and the model that all envs of its kind share.
//! It copies the model before changing it, and moves into the objects of a gymnasium env once Python
//! code wants to see them. An env that stands in for a Python object only ever has that object's.

use std::ptr::null_mut;
use std::sync::Arc;

use paceline_core::{Error, Result};
use serde::Deserialize;

use crate::library::{Library, Object, Stage};

/// What the envs of one model share. The Python side has measured every number in it, and keeps
/// `original` alive and unchanged until the pool is closed.
#[derive(Deserialize)]
pub struct Blueprint {
    library: Library,
    /// The address of the model as it was compiled, or 0 if envs step only in Python's objects.
    original: usize,
    /// The address space that a model takes, and that its data takes.
    model_bytes: usize,
    data_bytes: usize,
    pub model: Fields,
    pub data: Fields,
    arrays: [Field; Array::COUNT],
}

/// Where the fields of a struct are.
#[derive(Deserialize)]
pub struct Fields {
    /// The offset in the struct of the pointer to its first array.
    anchor: usize,
    pub named: Vec<(String, Field)>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Field {
    /// Whether `offset` counts from the struct itself, and not from its first array.
    inline: bool,
    offset: usize,
    pub bytes: usize,
}

impl Fields {
    pub fn position(&self, name: &[u8]) -> Option<usize> {
        self.named.iter().position(|(known, _)| known.as_bytes() == name)
    }

    /// # Safety
    ///
    /// `object` must be null, or a live struct of the kind that these fields describe.
    unsafe fn locate(&self, object: Object, field: Field) -> *mut [u8] {
        assert!(!object.is_null(), "this env has not been given a model and data");
        // SAFETY: the anchor is a pointer in the struct, and the field lies in one or the other.
        unsafe {
            let base =
                if field.inline { object } else { object.add(self.anchor).cast::<Object>().read() };
            std::ptr::slice_from_raw_parts_mut(base.add(field.offset), field.bytes)
        }
    }
}

/// The `f64` arrays that tasks read, in the order of `TASK_ARRAYS` on the Python side.
#[derive(Clone, Copy)]
pub enum Array {
    Qpos,
    Qvel,
    Ctrl,
    Xpos,
    Xipos,
    SiteXpos,
    Cinert,
    Cvel,
    CfrcExt,
    QfrcActuator,
    QfrcConstraint,
    TenLength,
    TenVelocity,
    // The last two are in the model.
    BodyMass,
    Timestep,
}

impl Array {
    const COUNT: usize = Self::Timestep as usize + 1;

    fn is_in_model(self) -> bool {
        matches!(self, Self::BodyMass | Self::Timestep)
    }
}

/// `model` and `data` are null, or live objects of the blueprint's sizes. While a method runs, no
/// other thread touches the data or changes the model: the Python side sees to that for its objects.
pub struct Physics {
    blueprint: Arc<Blueprint>,
    model: Object,
    data: Object,
    /// Whether both objects are Python's, which then also frees them.
    borrowed: bool,
}

// SAFETY: MuJoCo's objects belong to no thread, and the only shared one is never written.
unsafe impl Send for Physics {}

impl Physics {
    pub fn new(blueprint: Arc<Blueprint>) -> Result<Self> {
        let (library, model, mut data) =
            (&blueprint.library, blueprint.original as Object, null_mut());
        library.clock.install();
        if model.is_null() {
            return Ok(Self { model, data, borrowed: true, blueprint });
        }
        // SAFETY: the original is a live model, and the closure has nothing to drop.
        let outcome = unsafe { library.call(|| data = library.make_data.0(model)) };
        let data = allocated(outcome, data, blueprint.data_bytes)?;
        Ok(Self { model, data, borrowed: false, blueprint })
    }

    pub fn blueprint(&self) -> &Arc<Blueprint> {
        &self.blueprint
    }

    pub fn shares_model(&self) -> bool {
        self.model as usize == self.blueprint.original
    }

    /// Goes on in Python's objects. With `copy` they first take the values of the present ones.
    ///
    /// # Safety
    ///
    /// They must have the blueprint's sizes, serve no other env, and outlive their use here.
    pub unsafe fn move_into(&mut self, model: Object, data: Object, copy: bool) -> Result<()> {
        let mut moved = Self { blueprint: self.blueprint.clone(), model, data, borrowed: true };
        if copy && !self.borrowed {
            let library = &self.blueprint.library;
            // SAFETY: the four objects are live and of equal sizes.
            let copied = unsafe {
                library.call(|| _ = library.copy_model.0(model, self.model))?;
                library.call(|| library.copy_data.0(data, model, self.data))
            };
            // MuJoCo refuses to copy data whose last step it left with an error.
            if copied.is_err() {
                moved.set_data(&self.data_values());
            }
        }
        *self = moved;
        Ok(())
    }

    fn run(&mut self, stages: impl Iterator<Item = Stage> + Clone) -> Result<()> {
        let (model, data) = (self.model, self.data);
        assert!(!data.is_null(), "this env has not been given a model and data");
        // SAFETY: the objects are live, and callers pass iterators that have nothing to drop.
        unsafe {
            self.blueprint.library.call(|| stages.clone().for_each(|stage| stage.0(model, data)))
        }
    }

    pub fn reset_data(&mut self) -> Result<()> {
        self.run(std::iter::once(self.blueprint.library.reset_data))
    }

    pub fn forward(&mut self) -> Result<()> {
        self.run(std::iter::once(self.blueprint.library.forward))
    }

    /// Simulates some frames, and then computes the contact forces, as gymnasium does.
    pub fn step(&mut self, frames: usize) -> Result<()> {
        let Library { step, rne_post_constraint, .. } = self.blueprint.library;
        self.run(std::iter::repeat_n(step, frames).chain(std::iter::once(rne_post_constraint)))
    }

    pub fn len(&self, array: Array) -> usize {
        self.blueprint.arrays[array as usize].bytes / size_of::<f64>()
    }

    pub fn get(&self, array: Array) -> &[f64] {
        let field = self.blueprint.arrays[array as usize];
        numbers(if array.is_in_model() { self.model_field(field) } else { self.data_field(field) })
    }

    /// An array of the data.
    pub fn get_mut(&mut self, array: Array) -> &mut [f64] {
        assert!(!array.is_in_model());
        bytemuck::cast_slice_mut(self.data_field_mut(self.blueprint.arrays[array as usize]))
    }

    pub fn data_field(&self, field: Field) -> &[u8] {
        // SAFETY: the data is live, and is written only through `&mut self`.
        unsafe { &*self.blueprint.data.locate(self.data, field) }
    }

    pub fn data_field_mut(&mut self, field: Field) -> &mut [u8] {
        // SAFETY: the data is live, and is this env's alone.
        unsafe { &mut *self.blueprint.data.locate(self.data, field) }
    }

    pub fn model_field(&self, field: Field) -> &[u8] {
        // SAFETY: the model is live, and is written only through `&mut self`.
        unsafe { &*self.blueprint.model.locate(self.model, field) }
    }

    pub fn original_field(&self, field: Field) -> &[u8] {
        // SAFETY: the original is live, and is never written.
        unsafe { &*self.blueprint.model.locate(self.blueprint.original as Object, field) }
    }

    pub fn set_model_field(&mut self, field: Field, value: &[u8]) -> Result<()> {
        if self.shares_model() {
            let (library, mut own) = (&self.blueprint.library, null_mut());
            // SAFETY: the model is live, and a null destination asks for a new copy.
            let outcome =
                unsafe { library.call(|| own = library.copy_model.0(null_mut(), self.model)) };
            self.model = allocated(outcome, own, self.blueprint.model_bytes)?;
        }
        // SAFETY: the model is live, and is now this env's alone.
        unsafe { &mut *self.blueprint.model.locate(self.model, field) }.copy_from_slice(value);
        Ok(())
    }
}

fn numbers(bytes: &[u8]) -> &[f64] {
    bytemuck::cast_slice(bytes)
}

/// Making an object of a model that has been in use can fail only for lack of memory.
fn allocated(outcome: Result<()>, object: Object, bytes: usize) -> Result<Object> {
    if outcome.is_err() || object.is_null() { Err(Error::OutOfMemory(bytes)) } else { Ok(object) }
}

impl Drop for Physics {
    fn drop(&mut self) {
        if self.borrowed {
            return;
        }
        let (library, owns_model) = (&self.blueprint.library, !self.shares_model());
        // SAFETY: MuJoCo made these objects for this env, and nothing else refers to them.
        // An error here can only leak them.
        let _ = unsafe {
            library.call(|| {
                library.delete_data.0(self.data);
                if owns_model {
                    library.delete_model.0(self.model);
                }
            })
        };
    }
}
