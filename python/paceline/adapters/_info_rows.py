"""A vector env's masked info as a dict for each env."""

import functools

import numpy as np

from paceline import _core
from paceline._vector.arrays import to_numpy

info_rows = functools.partial(
    _core.info_rows, skip=(), as_numpy=(), to_array=lambda column: np.asarray(to_numpy(column))
)
