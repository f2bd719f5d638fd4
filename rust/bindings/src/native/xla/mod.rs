//! A native pool's `step`, `send` and `recv` as custom calls in a compiled JAX program.
//!
//! XLA runs a handler on any thread, without the GIL. Every call takes the caller's handle, the
//! id of the pool that it was traced for and its route, and returns the handle first. `step` and
//! `recv` then return the arrays that [`fields`] lists, each in whatever dtype the program asks for.

mod ffi;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use paceline_core::output::{Destination, Offsets, OutputLayout};
use paceline_core::{Dtype, Error, Result};
use paceline_python::errors::{CLOSED, to_python};
use paceline_python::fork::ForkGuard;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use self::ffi::{Argument, CallFrame, Target};
use super::{Shared, State};

/// A compiled program can outlive its pool, so it holds an id and not an address.
static POOLS: Mutex<Registry> = Mutex::new(Registry { last_id: 0, pools: BTreeMap::new() });

struct Registry {
    last_id: u64,
    pools: BTreeMap<u64, Entry>,
}

struct Entry {
    pool: Weak<Shared>,
    fork_guard: ForkGuard,
    in_python: Arc<Py<PyAny>>,
}

/// Returns the id by which compiled programs reach this pool.
pub fn add_pool(pool: &Arc<Shared>, in_python: Py<PyAny>) -> u64 {
    let mut registry = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    registry.pools.retain(|_, entry| entry.pool.strong_count() > 0);
    registry.last_id += 1;
    let id = registry.last_id;
    let (pool, fork_guard) = (Arc::downgrade(pool), ForkGuard::here());
    registry.pools.insert(id, Entry { pool, fork_guard, in_python: Arc::new(in_python) });
    id
}

fn find_pool(id: &[u8]) -> Option<(Arc<Shared>, Arc<Py<PyAny>>)> {
    let registry = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = registry.pools.get(&u64::from_le_bytes(id.try_into().ok()?))?;
    let pool = entry.pool.upgrade().filter(|_| entry.fork_guard.is_here())?;
    Some((pool, entry.in_python.clone()))
}

/// The address of each handler, by the name of its call.
#[pyfunction]
pub fn xla_handlers() -> BTreeMap<&'static str, usize> {
    type Handler = unsafe extern "C" fn(*mut CallFrame) -> *mut c_void;
    let handlers: [Handler; 3] = [handler::<STEP>, handler::<SEND>, handler::<RECV>];
    NAMES.into_iter().zip(handlers.map(|handler| handler as usize)).collect()
}

const NAMES: [&str; 3] = ["step", "send", "recv"];
const STEP: usize = 0;
const SEND: usize = 1;
const RECV: usize = 2;
/// The route of a call that never needs Python. What the others mean is Python's business.
const RUST_ALONE: u8 = 0;

unsafe extern "C" fn handler<const CALL: usize>(frame: *mut CallFrame) -> *mut c_void {
    // SAFETY: only XLA calls this, and the Python side aliases no buffers.
    unsafe { ffi::answer(frame, |arguments, targets| execute(CALL, arguments, targets)) }
}

fn mismatch() -> Error {
    Error::Invalid("the arrays of this call do not fit its vector env".into())
}

fn execute(call: usize, arguments: &[Argument<'_>], targets: &mut [Target<'_>]) -> Result<()> {
    let ([handle, id, route, arguments @ ..], [next_handle, targets @ ..]) = (arguments, targets)
    else {
        return Err(mismatch());
    };
    if handle.bytes != id.bytes {
        return Err(Error::Invalid(
            "the handle is not the one from this vector env's xla()".into(),
        ));
    }
    next_handle.bytes.copy_from_slice(handle.bytes);
    let closed = || Error::Failed(CLOSED.into());
    let (pool, in_python) = find_pool(id.bytes).ok_or_else(closed)?;
    let &[route] = route.bytes else { return Err(mismatch()) };
    if route != RUST_ALONE {
        let ask = |py: Python<'_>| {
            ask_python(in_python.bind(py), NAMES[call], route, arguments, targets)
                .map_err(|error| Error::Failed(error.to_string()))
        };
        if Python::try_attach(ask).ok_or_else(closed)?? {
            return Ok(());
        }
    }
    let mut state = pool.lock().unwrap_or_else(PoisonError::into_inner);
    let state = state.as_mut().ok_or_else(closed)?;
    match (call, arguments) {
        (STEP, [actions]) => receive(state, Some(actions), targets),
        (RECV, []) => receive(state, None, targets),
        (SEND, [actions, env_ids]) => send(state, actions, env_ids),
        _ => Err(mismatch()),
    }
}

/// Lets Python make the call, and says whether it did. It declines by returning `None`.
fn ask_python(
    in_python: &Bound<'_, PyAny>,
    name: &str,
    route: u8,
    arguments: &[Argument<'_>],
    targets: &mut [Target<'_>],
) -> PyResult<bool> {
    let arguments: Vec<_> = arguments.iter().map(|a| (a.bytes, a.dtype.name())).collect();
    let dtypes: Vec<_> = targets.iter().map(|target| target.dtype.name()).collect();
    let answer = in_python.call1((name, route, arguments, dtypes))?;
    let Some(arrays) = answer.extract::<Option<Vec<Bound<'_, PyBytes>>>>()? else {
        return Ok(false);
    };
    if !arrays.iter().map(|array| array.as_bytes().len()).eq(targets.iter().map(|t| t.bytes.len()))
    {
        return Err(to_python(mismatch()));
    }
    targets.iter_mut().zip(arrays).for_each(|(t, array)| t.bytes.copy_from_slice(array.as_bytes()));
    Ok(true)
}

fn send(state: &mut State, actions: &Argument<'_>, env_ids: &Argument<'_>) -> Result<()> {
    let mut ids = vec![0i64; env_ids.bytes.len() / env_ids.dtype.size()];
    env_ids.dtype.convert(env_ids.bytes, Dtype::I64, bytemuck::cast_slice_mut(&mut ids));
    let index =
        |id| usize::try_from(id).map_err(|_| Error::Invalid(format!("env id {id} is negative")));
    let ids: Vec<_> = ids.into_iter().map(index).collect::<Result<_>>()?;
    state.envs.send(state.actions.take_bytes(actions.dtype, actions.bytes), &ids)
}

/// Fills `targets` from a `recv`, or, given actions, from what Python's `step` does.
fn receive(
    state: &mut State,
    actions: Option<&Argument<'_>>,
    targets: &mut [Target<'_>],
) -> Result<()> {
    let State { envs, actions: buffer, outputs, xla_fields: fields, .. } = state;
    let rows = envs.tracker().batch_size();
    let fits = |(field, target): (&Field, &Target<'_>)| {
        target.bytes.len() == rows * field.shape.iter().product::<usize>() * target.dtype.size()
    };
    if fields.len() != targets.len() || !fields.iter().zip(&*targets).all(fits) {
        return Err(mismatch());
    }
    // Observations go straight into XLA's buffer, unless 32-bit JAX needs them narrowed.
    let mut batch = outputs.lend(envs.outputs(), rows)?;
    let narrowed = targets[0].dtype != envs.outputs().obs_dtype;
    let observations =
        if narrowed { batch.observations.bytes_mut() } else { &mut *targets[0].bytes };
    let out = Destination { observations, columns: batch.columns.bytes_mut() };
    let env_ids = match actions.map(|actions| buffer.take_bytes(actions.dtype, actions.bytes)) {
        Some(actions) if rows == envs.tracker().num_envs() => {
            envs.step(actions, out, &mut || false).map(|()| None)?
        }
        actions => {
            if let Some(actions) = actions {
                let received = envs.tracker().last_delivery().to_vec();
                if received.is_empty() {
                    return Err(Error::ResetNeeded(0));
                }
                envs.send(actions, &received)?;
            }
            let sent = envs.wait(&mut || false)?;
            if sent != rows {
                return Err(Error::NothingSent { wanted: rows, sent });
            }
            Some(envs.recv(out)?)
        }
    };

    let env = |row: usize| env_ids.as_ref().map_or(row, |ids| ids[row]);
    let columns = batch.columns.bytes();
    for (Field { dtype, source, .. }, target) in fields.iter().zip(targets) {
        let bytes = target.bytes.len() / target.dtype.size() * dtype.size();
        match *source {
            Source::Observations if !narrowed => {}
            Source::Observations => {
                dtype.convert(&batch.observations.bytes()[..bytes], target.dtype, target.bytes);
            }
            Source::Column(at) => {
                dtype.convert(&columns[at..][..bytes], target.dtype, target.bytes)
            }
            Source::EnvIds => {
                (0..rows).for_each(|row| target.dtype.store(target.bytes, row, env(row)))
            }
            Source::FinalObservations => {
                let has_final = &columns[Offsets::new(rows).has_final()..];
                let row_bytes = target.bytes.len() / rows;
                for (row, out) in target.bytes.chunks_exact_mut(row_bytes).enumerate() {
                    match has_final[row] {
                        0 => out.fill(0),
                        _ => dtype.convert(envs.final_observation(env(row)), target.dtype, out),
                    }
                }
            }
        }
    }
    Ok(())
}

/// One array that `step` and `recv` return.
pub struct Field {
    pub name: String,
    pub dtype: Dtype,
    /// The shape of one row.
    pub shape: Vec<usize>,
    source: Source,
}

enum Source {
    Observations,
    FinalObservations,
    EnvIds,
    /// The array at this offset of [`Destination::columns`].
    Column(usize),
}

/// The observations, rewards, terminations, truncations and env ids; and then, for each key of the
/// info, its values under its path and its mask under the same name.
pub fn fields(layout: &OutputLayout, rows: usize) -> Vec<Field> {
    let offsets = Offsets::new(rows);
    let field = |name: &str, dtype, shape: &[usize], source| Field {
        name: name.into(),
        dtype,
        shape: shape.into(),
        source,
    };
    let flags = |name: &str, at| field(name, Dtype::Bool, &[], Source::Column(at));
    let mut fields = vec![
        field("obs", layout.obs_dtype, &layout.obs_shape, Source::Observations),
        field("reward", Dtype::F64, &[], Source::Column(offsets.rewards())),
        flags("terminated", offsets.terminated()),
        flags("truncated", offsets.truncated()),
        field("env_id", Dtype::I32, &[], Source::EnvIds),
    ];
    for column in layout.infos.columns() {
        let values = Source::Column(offsets.values(column));
        fields.push(field(column.name(), column.dtype(), column.shape(), values));
        fields.push(flags(column.name(), offsets.mask(column)));
    }
    if layout.same_step {
        let source = Source::FinalObservations;
        fields.push(field("final_obs", layout.obs_dtype, &layout.obs_shape, source));
        fields.push(flags("final_obs", offsets.has_final()));
    }
    fields
}
