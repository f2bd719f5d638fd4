//! The part of XLA's C interface for custom calls (`xla/ffi/api/c_api.h`) that a handler needs.
//! Structs end at the last field used here. Enums are C ints.

use std::ffi::{CString, c_char, c_int, c_void};
use std::{ptr, slice};

use paceline_core::{Dtype, Error, Result};

/// The oldest version that jaxlib accepts. The call frame has not changed since.
const API_VERSION: (c_int, c_int) = (0, 1);
const METADATA_EXTENSION: c_int = 1;
const EXECUTE_STAGE: c_int = 3;
const INVALID_ARGUMENT: c_int = 3;
const FAILED_PRECONDITION: c_int = 9;

#[repr(C)]
struct Head {
    struct_size: usize,
    extension: *mut Extension,
}

#[repr(C)]
struct Extension {
    struct_size: usize,
    kind: c_int,
    next: *mut Extension,
}

#[repr(C)]
struct MetadataExtension {
    base: Extension,
    metadata: *mut Metadata,
}

#[repr(C)]
struct Metadata {
    struct_size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct Version {
    head: Head,
    major: c_int,
    minor: c_int,
}

#[repr(C)]
struct Api {
    head: Head,
    version: Version,
    internal: *const c_void,
    create_error: unsafe extern "C" fn(*mut ErrorArguments) -> *mut c_void,
}

#[repr(C)]
struct ErrorArguments {
    head: Head,
    message: *const c_char,
    code: c_int,
}

#[repr(C)]
pub struct CallFrame {
    head: Head,
    api: *const Api,
    context: *mut c_void,
    stage: c_int,
    arguments: Buffers,
    results: Buffers,
}

#[repr(C)]
struct Buffers {
    head: Head,
    len: i64,
    kinds: *const c_int,
    items: *const *const Buffer,
}

#[repr(C)]
struct Buffer {
    head: Head,
    dtype: c_int,
    data: *mut u8,
    rank: i64,
    dims: *const i64,
}

/// An array that XLA has passed in.
pub struct Argument<'a> {
    pub dtype: Dtype,
    pub bytes: &'a [u8],
}

/// An array that XLA wants filled.
pub struct Target<'a> {
    pub dtype: Dtype,
    pub bytes: &'a mut [u8],
}

impl Buffers {
    /// Each buffer's dtype and memory.
    ///
    /// # Safety
    /// `self` must be part of a call frame that XLA is executing.
    unsafe fn each(&self) -> impl Iterator<Item = Result<(Dtype, *mut [u8])>> {
        (0..self.len as usize).map(|index| {
            // SAFETY: XLA passes `len` buffers, each with `rank` dimensions.
            let (buffer, count) = unsafe {
                let buffer = &**self.items.add(index);
                let dims = (0..buffer.rank as usize).map(|axis| *buffer.dims.add(axis) as usize);
                (buffer, dims.product::<usize>())
            };
            let dtype = match buffer.dtype {
                1 => Dtype::Bool,
                2 => Dtype::I8,
                4 => Dtype::I32,
                5 => Dtype::I64,
                6 => Dtype::U8,
                8 => Dtype::U32,
                9 => Dtype::U64,
                11 => Dtype::F32,
                12 => Dtype::F64,
                code => return Err(Error::Invalid(format!("XLA's dtype {code} is not supported"))),
            };
            // An empty buffer may have no address.
            let data = if count == 0 { ptr::dangling_mut::<u64>().cast() } else { buffer.data };
            Ok((dtype, ptr::slice_from_raw_parts_mut(data, count * dtype.size())))
        })
    }
}

/// Answers one call from XLA. It returns null, or an error that Python sees as `JaxRuntimeError`.
///
/// # Safety
/// `frame` must be what XLA passed to a handler, for a call with no result aliased to an argument.
pub unsafe fn answer(
    frame: *mut CallFrame,
    execute: impl FnOnce(&[Argument<'_>], &mut [Target<'_>]) -> Result<()>,
) -> *mut c_void {
    // SAFETY: the frame and all that it points to are valid until the handler returns. Arguments
    // are only read, and each result has memory of its own.
    unsafe {
        // When a handler is registered, XLA calls it once to ask for its version.
        let extension = (*frame).head.extension;
        if !extension.is_null() && (*extension).kind == METADATA_EXTENSION {
            let metadata = (*extension.cast::<MetadataExtension>()).metadata;
            let head = Head { struct_size: size_of::<Version>(), extension: ptr::null_mut() };
            (*metadata).version = Version { head, major: API_VERSION.0, minor: API_VERSION.1 };
            (*metadata).traits = 0;
            return ptr::null_mut();
        }
        let frame = &*frame;
        if frame.stage != EXECUTE_STAGE {
            return ptr::null_mut();
        }
        let outcome = Error::catching(|| {
            let argument = |(dtype, memory): (_, *mut [u8])| Argument { dtype, bytes: &*memory };
            let target = |(dtype, memory): (_, *mut [u8])| Target {
                dtype,
                bytes: slice::from_raw_parts_mut(memory.cast(), memory.len()),
            };
            let arguments: Result<Vec<_>> =
                frame.arguments.each().map(|b| b.map(argument)).collect();
            let targets: Result<Vec<_>> = frame.results.each().map(|b| b.map(target)).collect();
            execute(&arguments?, &mut targets?)
        });
        let Err(error) = outcome else { return ptr::null_mut() };
        let message = CString::new(error.to_string().replace('\0', " ")).unwrap_or_default();
        ((*frame.api).create_error)(&mut ErrorArguments {
            head: Head { struct_size: size_of::<ErrorArguments>(), extension: ptr::null_mut() },
            message: message.as_ptr(),
            code: if is_invalid(&error) { INVALID_ARGUMENT } else { FAILED_PRECONDITION },
        })
    }
}

fn is_invalid(error: &Error) -> bool {
    match error {
        Error::InEnv(_, cause) => is_invalid(cause),
        _ => matches!(error, Error::Invalid(_)),
    }
}
