//! The stored form of an env's state. Fields are written one by one, so the format does not
//! depend on how they lie in memory.
//!
//! ```text
//! "PACELINE" | version: u32 | kind: blob | Header | the env's own fields | CRC-32 of all before: u32
//! ```
//!
//! Numbers are little-endian, a bool is one byte, and a blob is a `u64` length and its bytes.

mod header;

use std::fmt::Display;
use std::ops::RangeBounds;

pub use header::{Flags, Header};

use crate::{Error, Result};

const MAGIC: &[u8] = b"PACELINE";
const CHECKSUM_BYTES: usize = 4;

/// Raised whenever any body changes. Readers branch on [`Reader::version`] to open older ones.
pub const VERSION: u32 = 1;

/// Whose random generators an env has after a load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generators {
    /// The snapshot's: an exact continuation.
    Restore,
    /// Its own: the snapshot is a start state.
    Keep,
}

/// A value with a fixed stored form.
pub trait Field: Sized {
    fn write(self, out: &mut Writer);
    fn read(input: &mut Reader<'_>) -> Result<Self>;
}

macro_rules! number_fields {
    ($($number:ty),*) => {$(
        impl Field for $number {
            #[inline]
            fn write(self, out: &mut Writer) {
                out.raw(&self.to_le_bytes());
            }

            #[inline]
            fn read(input: &mut Reader<'_>) -> Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                input.fill(&mut bytes)?;
                Ok(Self::from_le_bytes(bytes))
            }
        }
    )*};
}
number_fields!(u8, u16, u32, u64, u128, i32, i64, f32, f64);

impl Field for bool {
    fn write(self, out: &mut Writer) {
        out.put(u8::from(self));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        Ok(input.within("flag", 0..=1u8)? == 1)
    }
}

impl<T: Field + Copy + Default, const N: usize> Field for [T; N] {
    fn write(self, out: &mut Writer) {
        self.into_iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = input.get()?;
        }
        Ok(items)
    }
}

pub struct Writer(Vec<u8>);

impl Writer {
    /// Begins a snapshot, with room for about `capacity` bytes.
    pub fn new(kind: &str, capacity: usize) -> Self {
        let mut out = Self(Vec::with_capacity(capacity));
        out.raw(MAGIC).put(VERSION).blob(kind.as_bytes());
        out
    }

    #[inline]
    pub fn put(&mut self, value: impl Field) -> &mut Self {
        value.write(self);
        self
    }

    /// Bytes whose count the reader knows.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn blob(&mut self, bytes: &[u8]) -> &mut Self {
        self.put(bytes.len() as u64).raw(bytes)
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.put(crc32fast::hash(&self.0));
        self.0
    }
}

#[derive(Clone)]
pub struct Reader<'a> {
    rest: &'a [u8],
    version: u32,
    kind: &'a [u8],
}

/// The error for a snapshot whose contents make no sense.
#[cold]
pub fn damaged(what: impl Display) -> Error {
    Error::Invalid(format!("the snapshot is damaged: {what}"))
}

impl<'a> Reader<'a> {
    /// Checks a snapshot's envelope and checksum, and returns a reader of its body.
    pub fn open(snapshot: &'a [u8]) -> Result<Self> {
        let reader = Self::reopen(snapshot)?;
        let (content, checksum) = snapshot.split_at(snapshot.len() - CHECKSUM_BYTES);
        if crc32fast::hash(content).to_le_bytes() != checksum {
            return Err(damaged("its checksum is wrong, so it was cut short or altered"));
        }
        Ok(reader)
    }

    /// As [`Self::open`], for bytes whose checksum has already been verified.
    pub fn reopen(snapshot: &'a [u8]) -> Result<Self> {
        let Some(rest) = snapshot.strip_prefix(MAGIC) else {
            return Err(Error::Invalid("these bytes are not a paceline snapshot".into()));
        };
        let rest = &rest[..rest.len().saturating_sub(CHECKSUM_BYTES)];
        let mut input = Self { rest, version: 0, kind: &[] };
        input.version = input.get()?;
        if !(1..=VERSION).contains(&input.version) {
            return Err(Error::Invalid(format!(
                "the snapshot has format version {}, and this paceline reads up to {VERSION}; \
                 it is damaged or needs a newer paceline",
                input.version
            )));
        }
        input.kind = input.blob()?;
        Ok(input)
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    /// The kind of env that the snapshot is of.
    pub fn kind(&self) -> &'a [u8] {
        self.kind
    }

    /// Refuses a snapshot of any other kind of env.
    pub fn expect_kind(&self, kind: &str) -> Result<()> {
        if self.kind == kind.as_bytes() {
            return Ok(());
        }
        let theirs = String::from_utf8_lossy(self.kind);
        Err(Error::Invalid(format!("the snapshot is of \"{theirs}\", but this env is \"{kind}\"")))
    }

    #[inline]
    pub fn get<T: Field>(&mut self) -> Result<T> {
        T::read(self)
    }

    /// Reads a number that must lie in `range`.
    pub fn within<T>(&mut self, name: &str, range: impl RangeBounds<T>) -> Result<T>
    where
        T: Field + PartialOrd + Display,
    {
        let value = self.get()?;
        if range.contains(&value) { Ok(value) } else { Err(damaged(format!("{name} is {value}"))) }
    }

    #[inline]
    pub fn raw(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| damaged("it is cut short"))
    }

    #[inline]
    pub fn fill(&mut self, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(self.raw(out.len())?);
        Ok(())
    }

    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let count: u64 = self.get()?;
        self.raw(usize::try_from(count).unwrap_or(usize::MAX))
    }

    /// Checks that the whole body was read.
    pub fn finish(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(damaged("it has bytes left over")) }
    }
}
