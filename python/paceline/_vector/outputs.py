"""Arrays for kernels to read and to fill."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from paceline import _core


class Outputs:
    """Hands out arrays that belong to the caller, reusing the memory of those that have died."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: DTypeLike):
        self._shape, self._dtype = (rows, *shape), np.dtype(dtype)
        self._recycler = _core.Recycler(math.prod(self._shape) * self._dtype.itemsize)

    def empty(self, rows: int) -> NDArray[Any]:
        if rows == self._shape[0]:
            return self._recycler.empty(self._shape, self._dtype)
        return np.empty((rows, *self._shape[1:]), self._dtype)


def kernel_input(values: Any, dtypes: tuple[type, ...]) -> NDArray[Any]:
    """`values` as a contiguous array of one of `dtypes`, the last unless it has another."""
    array = np.asarray(values)
    array = np.ascontiguousarray(array, None if array.dtype in dtypes else dtypes[-1])
    return array if array.flags.aligned else array.copy()
