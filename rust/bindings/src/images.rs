//! Resizing and gray for single images, equal to OpenCV's and gymnasium's. A call takes
//! microseconds, so it keeps the GIL.

use std::cell::RefCell;

use numpy::{PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use paceline_atari::image::{self, Resizer, Shape};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Image<'py> = PyReadonlyArrayDyn<'py, u8>;
type NewImage<'py> = PyResult<Bound<'py, PyArrayDyn<u8>>>;

/// The longest side of an image.
const MAX_SIDE: usize = 1 << 14;
/// Planning a resize takes longer than running it, so this many plans are kept.
const KEPT_PLANS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
struct Request {
    source: Shape,
    height: usize,
    width: usize,
}

thread_local! {
    static PLANS: RefCell<Vec<(Request, Resizer)>> = const { RefCell::new(Vec::new()) };
}

fn checked(height: usize, width: usize, channels: usize) -> PyResult<Shape> {
    if [height, width].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
        return Ok(Shape { height, width, channels });
    }
    Err(PyValueError::new_err(format!("sides must be 1 to {MAX_SIDE}, got {height} x {width}")))
}

fn shape_of(image: &Image<'_>) -> PyResult<Shape> {
    match (image.shape(), image.is_c_contiguous()) {
        (&[height, width], true) => checked(height, width, 1),
        (&[height, width, channels @ (1 | 3)], true) => checked(height, width, channels),
        _ => Err(PyValueError::new_err("expected a C-contiguous image of 1 or 3 channels")),
    }
}

/// As in OpenCV, an image of one channel has no axis for it.
fn filled<'py>(py: Python<'py>, shape: Shape, fill: impl FnOnce(&mut [u8])) -> NewImage<'py> {
    let axes = [shape.height, shape.width, shape.channels];
    let array = PyArrayDyn::zeros(py, &axes[..if shape.channels == 1 { 2 } else { 3 }], false);
    // SAFETY: the array is new, so nothing else refers to its memory.
    fill(unsafe { array.as_slice_mut() }?);
    Ok(array)
}

/// `cv2.resize` with `INTER_AREA`, as OpenCV's x86-64 wheels compute it.
#[pyfunction]
fn resize_area(image: Image<'_>, height: usize, width: usize) -> NewImage<'_> {
    let (source, pixels) = (shape_of(&image)?, image.as_slice()?);
    let request = Request { source, height, width };
    filled(image.py(), checked(height, width, source.channels)?, |out| {
        PLANS.with_borrow_mut(|plans| {
            let index = plans.iter().position(|(planned, _)| *planned == request);
            if index.is_none() {
                plans.truncate(KEPT_PLANS - 1);
                plans.insert(0, (request, Resizer::new(source, height, width)));
            }
            out.copy_from_slice(plans[index.unwrap_or(0)].1.run(pixels));
        });
    })
}

/// What gymnasium's `GrayscaleObservation` makes of an RGB image.
#[pyfunction]
fn gymnasium_gray(image: Image<'_>) -> NewImage<'_> {
    grayed(image, image::gymnasium_gray)
}

/// `cv2.cvtColor` with `COLOR_RGB2GRAY`.
#[pyfunction]
fn opencv_gray(image: Image<'_>) -> NewImage<'_> {
    grayed(image, image::opencv_gray)
}

fn grayed(image: Image<'_>, kernel: fn(&[u8], usize, &mut [u8])) -> NewImage<'_> {
    let (shape, pixels) = (shape_of(&image)?, image.as_slice()?);
    if shape.channels != 3 {
        return Err(PyValueError::new_err("expected an image of 3 channels"));
    }
    let gray = Shape { channels: 1, ..shape };
    filled(image.py(), gray, |out| kernel(pixels, shape.width, out))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(gymnasium_gray, module)?)?;
    module.add_function(wrap_pyfunction!(opencv_gray, module)?)?;
    module.add_function(wrap_pyfunction!(resize_area, module)?)
}
