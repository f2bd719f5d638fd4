//! The encoding of ale-py's `ALEState`: 32-bit words, and texts that begin with their length.
//!
//! One function describes each part of a state for both directions. It passes every field through
//! a [`Transcript`], and keeps what comes back: the same value when writing, and the stored one
//! when reading. The layout was found by comparing ale-py's states with this emulator's.

use paceline_core::{Error, Result};

use crate::mt19937::Mt19937;

pub const TRUE: u32 = 0xfab1_fab2;
pub const FALSE: u32 = 0xbad1_bad2;

pub enum Transcript<'a> {
    Writing(Vec<u8>),
    /// The bytes that are left.
    Reading(&'a [u8]),
}

pub fn unreadable() -> Error {
    Error::Invalid("the ALEState is damaged, or is of another game".into())
}

impl<'a> Transcript<'a> {
    pub fn word(&mut self, value: u32) -> Result<u32> {
        match self {
            Self::Writing(bytes) => {
                bytes.extend(value.to_le_bytes());
                Ok(value)
            }
            Self::Reading(rest) => {
                rest.split_off(..4).map(bytemuck::pod_read_unaligned).ok_or_else(unreadable)
            }
        }
    }

    pub fn signed(&mut self, value: i32) -> Result<i32> {
        Ok(self.word(value as u32)? as i32)
    }

    pub fn byte(&mut self, value: &mut u8) -> Result<()> {
        *value = self.word((*value).into())? as u8;
        Ok(())
    }

    /// The bytes, after their count.
    pub fn bytes(&mut self, values: &mut [u8]) -> Result<()> {
        self.word(values.len() as u32)?;
        values.iter_mut().try_for_each(|value| self.byte(value))
    }

    pub fn flag(&mut self, value: bool) -> Result<bool> {
        match self.word(if value { TRUE } else { FALSE })? {
            word @ (TRUE | FALSE) => Ok(word == TRUE),
            _ => Err(unreadable()),
        }
    }

    /// A register of which only the one bit in `mask` matters.
    pub fn bit(&mut self, register: &mut u8, mask: u8) -> Result<()> {
        *register = mask * u8::from(self.flag(*register & mask != 0)?);
        Ok(())
    }

    pub fn text<'b>(&mut self, value: &'b [u8]) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        let length = self.word(value.len() as u32)? as usize;
        match self {
            Self::Writing(bytes) => {
                bytes.extend(value);
                Ok(value)
            }
            Self::Reading(rest) => rest.split_off(..length).ok_or_else(unreadable),
        }
    }

    /// A text that must be the same when it is read.
    pub fn name(&mut self, name: &str) -> Result<()> {
        (self.text(name.as_bytes())? == name.as_bytes()).then_some(()).ok_or_else(unreadable)
    }

    pub fn generator(&mut self, generator: &mut Mt19937) -> Result<()> {
        if let Self::Writing(_) = self {
            return self.name(&generator.to_text());
        }
        let text = str::from_utf8(self.text(&[])?).ok();
        *generator = text.and_then(Mt19937::from_text).ok_or_else(unreadable)?;
        Ok(())
    }

    /// What was written, or what is still to be read.
    pub fn contents(&self) -> &[u8] {
        match self {
            Self::Writing(bytes) => bytes,
            Self::Reading(rest) => rest,
        }
    }
}
