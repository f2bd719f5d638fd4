//! The physics in a snapshot. Every array goes by its name in MuJoCo, so the format holds whatever
//! the layout of memory. Of the model, only what differs from the compiled one is stored.

use paceline_core::snapshot::{Reader, Writer, damaged};
use paceline_core::{Error, Result};

use crate::physics::{Fields, Physics};

/// Values for some fields of a struct, each with its position in [`Fields::named`].
pub type Values = Vec<(usize, Vec<u8>)>;

pub fn write_values(values: &Values, fields: &Fields, out: &mut Writer) {
    out.put(values.len() as u32);
    for (position, value) in values {
        out.blob(fields.named[*position].0.as_bytes()).blob(value);
    }
}

/// Reads values for the model.
pub fn read_changes(input: &mut Reader<'_>, fields: &Fields) -> Result<Values> {
    let mut values = Vec::new();
    for _ in 0..input.get::<u32>()? {
        let (name, value) = (input.blob()?, input.blob()?);
        let position = fields.position(name).filter(|&at| fields.named[at].1.bytes == value.len());
        let position = position.ok_or_else(|| {
            Error::Invalid(format!(
                "the snapshot's model differs: it changes {}, which this version of MuJoCo lacks \
                 or gives another size",
                String::from_utf8_lossy(name)
            ))
        })?;
        values.push((position, value.to_vec()));
    }
    Ok(values)
}

/// Reads values for the data. Another version of MuJoCo may have saved arrays that this one lacks.
pub fn read_data(input: &mut Reader<'_>, fields: &Fields) -> Result<Values> {
    let mut values = Vec::new();
    for _ in 0..input.get::<u32>()? {
        let (name, value) = (input.blob()?, input.blob()?);
        let Some(position) = fields.position(name) else { continue };
        let (name, field) = &fields.named[position];
        if field.bytes != value.len() {
            return Err(damaged(format!("{name} has the wrong size for this model")));
        }
        values.push((position, value.to_vec()));
    }
    Ok(values)
}

impl Physics {
    pub fn data_values(&self) -> Values {
        let fields = self.blueprint().data.named.iter();
        fields.map(|&(_, field)| self.data_field(field).to_vec()).enumerate().collect()
    }

    pub fn set_data(&mut self, values: &Values) {
        for (position, value) in values {
            let field = self.blueprint().data.named[*position].1;
            self.data_field_mut(field).copy_from_slice(value);
        }
    }

    /// Replaces the data. This comes after any change to the model.
    pub fn load_data(&mut self, values: &Values) -> Result<()> {
        self.reset_data()?;
        self.set_data(values);
        // This fills in the arrays that are not stored. It also overwrites stored ones, which after
        // a step describe the state before its last frame, and which rewards read as they are.
        self.forward()?;
        self.set_data(values);
        Ok(())
    }

    /// The fields in which the model differs from the compiled one.
    pub fn model_changes(&self) -> Values {
        if self.shares_model() {
            return Vec::new();
        }
        let fields = self.blueprint().model.named.iter().map(|&(_, field)| field).enumerate();
        let changed =
            fields.filter(|&(_, field)| self.model_field(field) != self.original_field(field));
        changed.map(|(position, field)| (position, self.model_field(field).to_vec())).collect()
    }

    /// Sets fields of the model, and returns the values that they had.
    pub fn change_model(&mut self, changes: &Values) -> Result<Values> {
        let mut replaced = Vec::new();
        for (position, value) in changes {
            let field = self.blueprint().model.named[*position].1;
            replaced.push((*position, self.model_field(field).to_vec()));
            self.set_model_field(field, value)?;
        }
        Ok(replaced)
    }

    /// Undoes every change to the model.
    pub fn revert_model(&mut self) -> Result<()> {
        let mut originals = self.model_changes();
        for (position, value) in &mut originals {
            value.copy_from_slice(self.original_field(self.blueprint().model.named[*position].1));
        }
        self.change_model(&originals).map(drop)
    }
}
