//! The array kernels. Each fills arrays that its caller provides, without the GIL.

mod rewards;
mod running;

use numpy::{
    Element, PyArrayDescr, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn,
    PyReadwriteArrayDyn,
};
use paceline_core::lease::{Buffer, BufferPool};
use paceline_kernels::{Fill, ImageLayout, Move, Resizer, Stacks, Wire};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use paceline_python::arrays::Memory;
use paceline_python::errors::{detached, to_python};

type In<'py, T> = PyReadonlyArrayDyn<'py, T>;
type Out<'py, T> = PyReadwriteArrayDyn<'py, T>;

/// Evaluates `$body` with `$slice` as the numbers in `$array`, whichever of the types they have.
macro_rules! with_numbers {
    ($array:expr, [$($number:ty),*], |$slice:ident| $body:expr) => {
        $(if let Some(array) = read::<$number>($array)? {
            let $slice = array.as_slice()?;
            $body
        } else)* {
            Err(PyValueError::new_err(concat!("expected an array of", $(" ", stringify!($number)),*)))
        }
    };
}

fn read<'py, T: Element>(array: &Bound<'py, PyAny>) -> PyResult<Option<In<'py, T>>> {
    Ok(array.cast::<PyArrayDyn<T>>().ok().map(|array| array.try_readonly()).transpose()?)
}

fn indices(env_ids: &In<'_, i64>) -> PyResult<Vec<usize>> {
    Ok(env_ids.as_slice()?.iter().map(|&env| env as usize).collect())
}

/// A source of output arrays whose memory is used again once their last view has died.
#[pyclass(frozen, module = "paceline._core")]
struct Recycler {
    buffers: BufferPool<Buffer>,
    bytes: usize,
}

#[pymethods]
impl Recycler {
    #[new]
    fn new(bytes: usize) -> Self {
        Self { buffers: BufferPool::new(4), bytes }
    }

    fn empty<'py>(
        &self,
        shape: Vec<usize>,
        dtype: Bound<'py, PyArrayDescr>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let bytes = shape.iter().try_fold(dtype.itemsize(), |bytes, &n| bytes.checked_mul(n));
        if bytes != Some(self.bytes) || dtype.has_object() {
            return Err(PyValueError::new_err(format!("expected {} bytes of numbers", self.bytes)));
        }
        let lease = self.buffers.lend(|| Buffer::zeroed(self.bytes)).map_err(to_python)?;
        Memory::leased(dtype.py(), lease)?.view(0, dtype, &shape)
    }

    fn __getnewargs__(&self) -> (usize,) {
        (self.bytes,)
    }
}

/// A frame ring for each env.
#[pyclass(module = "paceline._core")]
struct FrameRings(Stacks);

#[pymethods]
impl FrameRings {
    #[new]
    fn new(
        envs: usize,
        depth: usize,
        frame_bytes: usize,
        padding: Option<&[u8]>,
    ) -> PyResult<Self> {
        let fill = padding.map_or(Fill::First, |frame| Fill::Frame(frame.into()));
        Stacks::new(envs, depth, frame_bytes, fill).map(Self).map_err(to_python)
    }

    /// Rows in `restart` begin a stack, and the other rows in `push` add to theirs.
    fn advance(
        &mut self,
        env_ids: In<'_, i64>,
        push: In<'_, bool>,
        restart: In<'_, bool>,
        frames: In<'_, u8>,
        mut out: Out<'_, u8>,
    ) -> PyResult<()> {
        let (py, env_ids) = (frames.py(), indices(&env_ids)?);
        let choose = |flags| match flags {
            (_, &true) => Move::Restart,
            (&true, _) => Move::Push,
            _ => Move::Keep,
        };
        let moves: Vec<_> = push.as_slice()?.iter().zip(restart.as_slice()?).map(choose).collect();
        let (frames, out) = (frames.as_slice()?, out.as_slice_mut()?);
        detached(py, |_| self.0.advance(&env_ids, &moves, frames, out))
    }
}

/// Either end of a stream of frame stacks.
#[pyclass(module = "paceline._core")]
struct StackWire(Wire);

#[pymethods]
impl StackWire {
    #[new]
    fn new(envs: usize, depth: usize, frame_bytes: usize) -> PyResult<Self> {
        Wire::new(envs, depth, frame_bytes).map(Self).map_err(to_python)
    }

    fn encode<'py>(
        &mut self,
        env_ids: In<'py, i64>,
        known: In<'py, bool>,
        stacks: In<'py, u8>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, env_ids) = (stacks.py(), indices(&env_ids)?);
        let (known, stacks) = (known.as_slice()?, stacks.as_slice()?);
        Ok(PyBytes::new(py, &detached(py, |_| self.0.encode(&env_ids, known, stacks))?))
    }

    fn decode(&mut self, env_ids: In<'_, i64>, packet: &[u8]) -> PyResult<()> {
        let (py, env_ids) = (env_ids.py(), indices(&env_ids)?);
        detached(py, |_| self.0.decode(&env_ids, packet))
    }

    fn gather(&mut self, env_ids: In<'_, i64>, mut out: Out<'_, u8>) -> PyResult<()> {
        let (py, env_ids, out) = (env_ids.py(), indices(&env_ids)?, out.as_slice_mut()?);
        detached(py, |_| self.0.gather(&env_ids, out))
    }
}

/// The host's copy of the frames that a device has.
#[pyclass(module = "paceline._core")]
struct FrameCache(paceline_kernels::FrameCache);

#[pymethods]
impl FrameCache {
    #[new]
    fn new(envs: usize, depth: usize, frame_bytes: usize) -> PyResult<Self> {
        paceline_kernels::FrameCache::new(envs, depth, frame_bytes).map(Self).map_err(to_python)
    }

    fn place(
        &mut self,
        env_ids: In<'_, i64>,
        stacks: In<'_, u8>,
        mut places: Out<'_, i64>,
        mut new: Out<'_, bool>,
    ) -> PyResult<()> {
        let (py, env_ids, stacks) = (env_ids.py(), indices(&env_ids)?, stacks.as_slice()?);
        let (places, new) = (places.as_slice_mut()?, new.as_slice_mut()?);
        detached(py, |_| self.0.place(&env_ids, stacks, places, new))
    }
}

/// `sizes` are the bytes of an env's stack and of a frame's pixel, and the number of frames.
#[pyfunction]
fn shift_channels(
    sizes: (usize, usize, usize),
    old: In<'_, u8>,
    frames: In<'_, u8>,
    mut out: Out<'_, u8>,
) -> PyResult<()> {
    let (stack, pixel, depth) = sizes;
    let (py, layout) = (old.py(), paceline_kernels::ChannelLayout { stack, pixel, depth });
    let (old, frames, out) = (old.as_slice()?, frames.as_slice()?, out.as_slice_mut()?);
    detached(py, |_| paceline_kernels::shift_channels(layout, old, frames, out))
}

#[pyfunction]
fn moments(
    batch: &Bound<'_, PyAny>,
    mut mean: Out<'_, f64>,
    mut variance: Out<'_, f64>,
) -> PyResult<()> {
    let (mean, variance) = (mean.as_slice_mut()?, variance.as_slice_mut()?);
    with_numbers!(batch, [f32, f64, u8], |numbers| {
        detached(batch.py(), |_| paceline_kernels::moments(numbers, mean, variance))
    })
}

#[pyfunction]
fn normalize(
    batch: &Bound<'_, PyAny>,
    mean: In<'_, f64>,
    scale: In<'_, f64>,
    mut out: Out<'_, f32>,
) -> PyResult<()> {
    let (mean, scale, out) = (mean.as_slice()?, scale.as_slice()?, out.as_slice_mut()?);
    with_numbers!(batch, [f32, f64, u8], |numbers| {
        detached(batch.py(), |_| paceline_kernels::normalize(numbers, mean, scale, out))
    })
}

/// `source` is an image's height, width and channels, and `size` the height and width wanted.
#[pyfunction]
fn resize_images(
    images: &Bound<'_, PyAny>,
    source: (usize, usize, usize),
    channels_first: bool,
    range: (f32, f32),
    size: (usize, usize),
    mut out: Out<'_, u8>,
) -> PyResult<()> {
    let (height, width, channels) = source;
    let layout = ImageLayout { height, width, channels, channels_first, range };
    let resizer = Resizer::new(layout, size.0, size.1).map_err(to_python)?;
    let out = out.as_slice_mut()?;
    with_numbers!(images, [u8, f32], |pixels| detached(images.py(), |_| resizer.run(pixels, out)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<FrameCache>()?;
    module.add_function(wrap_pyfunction!(shift_channels, module)?)?;
    module.add_class::<Recycler>()?;
    module.add_class::<FrameRings>()?;
    module.add_class::<StackWire>()?;
    module.add_class::<rewards::RewardLog>()?;
    module.add_class::<running::Normalizers>()?;
    module.add_function(wrap_pyfunction!(moments, module)?)?;
    module.add_function(wrap_pyfunction!(normalize, module)?)?;
    module.add_function(wrap_pyfunction!(resize_images, module)?)
}
