"""A faster `cv2.resize`, for just the cases in which it is shown to give the same bytes.

OpenCV's rounding depends on how it was built: its ARM wheels fuse multiplications and additions.
So each pair of shapes is first tried against the installed OpenCV, on noise.
"""

import functools
import inspect
from types import BuiltinFunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline import _core

Image = NDArray[np.uint8]

#: Larger images are left to OpenCV, which has threads for them.
_MAX_SIDE = 256
#: Another rounding shows at ties, and about one in 200 pixels of noise is a tie.
_TRIAL_PIXELS = 50_000
_MAX_TRIALS = 64
_UINT8 = np.dtype(np.uint8)


def is_opencvs(function: Any) -> bool:
    """Whether `cv2.resize` is OpenCV's own, or ours in front of it, and not a program's patch."""
    is_ours = getattr(function, "__globals__", {}).get("__name__", "").startswith("paceline.")
    return isinstance(function.__wrapped__ if is_ours else function, BuiltinFunctionType)


def resize_area(image: Any, size: Any) -> Image | None:
    """`cv2.resize(image, size, interpolation=cv2.INTER_AREA)`, or `None` if OpenCV must do it."""
    if type(image) is not np.ndarray or image.dtype != _UINT8 or type(size) not in (tuple, list):
        return None
    if len(size) != 2 or type(size[0]) is not int or type(size[1]) is not int:
        return None
    width, height = size
    if not _is_equal_and_faster(image.shape, height, width):
        return None
    return _core.resize_area(np.ascontiguousarray(image), height, width)


@functools.lru_cache(maxsize=256)
def _is_equal_and_faster(shape: tuple[int, ...], height: int, width: int) -> bool:
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        return False
    rows, columns = shape[:2]
    # OpenCV is as fast as we are at enlarging, and at halving.
    shrinks = 0 < height <= rows <= _MAX_SIDE and 0 < width <= columns <= _MAX_SIDE
    if not shrinks or (rows, columns) in ((height, width), (2 * height, 2 * width)):
        return False
    import cv2

    random = np.random.default_rng(0)
    for _ in range(min(_TRIAL_PIXELS // (height * width) + 1, _MAX_TRIALS)):
        noise = random.integers(0, 256, shape, np.uint8)
        expected = inspect.unwrap(cv2.resize)(noise, (width, height), interpolation=cv2.INTER_AREA)
        if not np.array_equal(_core.resize_area(noise, height, width), expected):
            return False
    return True


def rgb_to_gray(image: Any) -> Image | None:
    """`cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)`, or `None` if OpenCV must do it."""
    if type(image) is not np.ndarray or image.dtype != _UINT8 or image.shape[2:] != (3,):
        return None
    is_served = 0 < len(image) <= _MAX_SIDE and image.flags.c_contiguous and _gray_is_equal()
    return _core.opencv_gray(image) if is_served and image.size else None


@functools.cache
def _gray_is_equal() -> bool:
    import cv2

    noise = np.random.default_rng(0).integers(0, 256, (2000, 160, 3), np.uint8)
    expected = inspect.unwrap(cv2.cvtColor)(noise, cv2.COLOR_RGB2GRAY)
    return np.array_equal(_core.opencv_gray(noise), expected)
