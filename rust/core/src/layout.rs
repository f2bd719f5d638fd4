//! The named, typed and shaped columns in which an env reports its infos.

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dtype {
    Bool,
    I8,
    U8,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

/// A value that can be stored as any [`Dtype`], by the rules of `as`.
pub trait Number: Copy {
    fn to_i64(self) -> i64;
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            #[inline]
            fn to_i64(self) -> i64 {
                self as i64
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
numbers!(i8, u8, u16, i32, u32, i64, u64, usize, f32, f64);

impl Number for bool {
    fn to_i64(self) -> i64 {
        self.into()
    }

    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Dtype {
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// numpy's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "int8",
            Self::U8 => "uint8",
            Self::I32 => "int32",
            Self::U32 => "uint32",
            Self::I64 => "int64",
            Self::U64 => "uint64",
            Self::F32 => "float32",
            Self::F64 => "float64",
        }
    }

    /// Writes `value` as element `index` of an array of this dtype.
    #[inline]
    pub fn store(self, array: &mut [u8], index: usize, value: impl Number) {
        let out = &mut array[index * self.size()..][..self.size()];
        match self {
            Self::Bool => out[0] = u8::from(value.to_f64() != 0.0),
            Self::I8 | Self::U8 => out[0] = value.to_i64() as u8,
            Self::I32 | Self::U32 => out.copy_from_slice(&(value.to_i64() as i32).to_ne_bytes()),
            Self::I64 | Self::U64 => out.copy_from_slice(&value.to_i64().to_ne_bytes()),
            Self::F32 => out.copy_from_slice(&(value.to_f64() as f32).to_ne_bytes()),
            Self::F64 => out.copy_from_slice(&value.to_f64().to_ne_bytes()),
        }
    }

    /// Copies an array of this dtype into `out`, an array of as many elements of dtype `to`.
    pub fn convert(self, array: &[u8], to: Dtype, out: &mut [u8]) {
        fn each<T: Number + bytemuck::Pod>(array: &[u8], to: Dtype, out: &mut [u8]) {
            for (index, bytes) in array.chunks_exact(size_of::<T>()).enumerate() {
                to.store(out, index, bytemuck::pod_read_unaligned::<T>(bytes));
            }
        }
        match self {
            _ if self == to => out.copy_from_slice(array),
            Self::Bool | Self::U8 => each::<u8>(array, to, out),
            Self::I8 => each::<i8>(array, to, out),
            Self::I32 => each::<i32>(array, to, out),
            Self::U32 => each::<u32>(array, to, out),
            Self::I64 => each::<i64>(array, to, out),
            Self::U64 => each::<u64>(array, to, out),
            Self::F32 => each::<f32>(array, to, out),
            Self::F64 => each::<f64>(array, to, out),
        }
    }
}

/// One key of the info dict. It may be absent on any step.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: usize,
    /// The bytes that one env has in the columns before this one, masks included.
    pub(crate) start: usize,
}

impl Column {
    /// One number for each env. A name such as `"episode/r"` is a path through nested dicts.
    pub fn scalar(name: impl Into<String>, dtype: Dtype) -> Self {
        Self::array(name, dtype, &[])
    }

    /// An array of this shape for each env.
    pub fn array(name: impl Into<String>, dtype: Dtype, shape: &[usize]) -> Self {
        let bytes = shape.iter().product::<usize>() * dtype.size();
        Self { name: name.into(), dtype, shape: shape.into(), bytes, start: 0 }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The size of one env's value.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The same column, inside the dict `parent`.
    pub(crate) fn nested_in(&self, parent: &str) -> Self {
        Self { name: format!("{parent}/{}", self.name), ..self.clone() }
    }
}

/// The columns that an env can report. Buffers, info dicts, their masks, `final_info` and XLA's
/// result shapes all follow from this list.
///
/// A key whose dtype varies from step to step is several columns with one name and shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    columns: Vec<Column>,
    row_bytes: usize,
}

impl Layout {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let mut layout = Self::default();
        for column in columns {
            let mut namesakes = layout.columns.iter().filter(|other| other.name == column.name);
            assert!(namesakes.all(|other| other.shape == column.shape), "one key has one shape");
            let start = layout.row_bytes;
            layout.row_bytes += column.bytes + 1;
            layout.columns.push(Column { start, ..column });
        }
        layout
    }

    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The bytes that one env has in all columns. Each value is followed by one byte of mask.
    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }
}
