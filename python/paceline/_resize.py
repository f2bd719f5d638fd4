"""A faster `cv2.resize`, for just the cases in which it is shown to give the same bytes.

OpenCV's rounding depends on how it was built: its ARM wheels fuse multiplications and additions.
So each pair of shapes is first tried against the installed OpenCV, on noise.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline import _core

Image = NDArray[np.uint8]

#: OpenCV's numbers for the interpolations.
INTER_LINEAR, INTER_AREA = 1, 3
_KERNELS = {INTER_LINEAR: _core.resize_linear, INTER_AREA: _core.resize_area}
#: Larger images are left to OpenCV, which has threads for them.
_MAX_SIDE = 256
#: Another rounding shows at ties, and about one in 200 pixels of noise is a tie.
_TRIAL_PIXELS = 50_000
_MAX_TRIALS = 64
_UINT8 = np.dtype(np.uint8)


def resize_area(image: Any, size: Any) -> Image | None:
    """`cv2.resize(image, size, interpolation=cv2.INTER_AREA)`, or `None` if OpenCV must do it."""
    return resize(image, size, INTER_AREA)


def resize(image: Any, size: Any, interpolation: int) -> Image | None:
    """The same for any interpolation. `size` is OpenCV's: the width, and then the height."""
    if type(image) is not np.ndarray or image.dtype != _UINT8 or type(size) not in (tuple, list):
        return None
    if len(size) != 2 or type(size[0]) is not int or type(size[1]) is not int:
        return None
    width, height = size
    kernel = _equal_kernel(image.shape, height, width, interpolation)
    return kernel(np.ascontiguousarray(image), height, width) if kernel else None


@functools.lru_cache(maxsize=256)
def _equal_kernel(
    shape: tuple[int, ...], height: int, width: int, interpolation: int
) -> Callable[[Image, int, int], Image] | None:
    kernel = _KERNELS.get(interpolation)
    if kernel is None or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        return None
    if not all(0 < side <= _MAX_SIDE for side in (*shape, height, width)):
        return None
    import cv2

    reference = inspect.unwrap(cv2.resize)
    random = np.random.default_rng(0)
    for _ in range(min(_TRIAL_PIXELS // (height * width) + 1, _MAX_TRIALS)):
        noise = random.integers(0, 256, shape, np.uint8)
        expected = reference(noise, (width, height), interpolation=interpolation)
        if not np.array_equal(kernel(noise, height, width), expected):
            return None
    return kernel
