"""Turning actions, however people pass them, into the arrays that native envs take."""

import numbers
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline._vector.interface import host_array


def to_array(
    actions: Any, spaces: Sequence[gymnasium.Space[Any]], env_ids: Sequence[int]
) -> NDArray[Any]:
    """A contiguous int64, float32 or float64 array with one action for each of `env_ids`.

    No value changes on the way. The Rust side checks the range of discrete actions.
    """
    try:
        array = host_array(actions)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the actions are not an array: {error}. No env was stepped.") from None
    discrete = isinstance(spaces[0], gymnasium.spaces.Discrete)
    expected = (len(env_ids), *(spaces[0].shape or ()))
    if array.shape != expected:
        raise ValueError(
            f"expected actions of shape {expected}, one for each env, got {array.shape}. "
            "No env was stepped."
        )
    if array.dtype == object and all(isinstance(x, numbers.Real) for x in array.flat):
        numeric = np.clip(array, -1e300, 1e300).astype(np.float64)
    elif array.dtype.kind in "biuf":
        numeric = array
    else:
        raise TypeError(f"actions must be numbers, got dtype {array.dtype}. No env was stepped.")

    if discrete:
        dtype: type = np.int64
        wide = numeric.astype(np.float64)
        good = (np.abs(wide) < 2**53) & (wide == np.floor(wide))
    else:
        dtype = np.float32 if numeric.dtype.kind == "f" and numeric.itemsize <= 4 else np.float64
        good = np.isfinite(numeric).all(axis=1)
    if not good.all():
        row = int(np.argmin(good))
        raise ValueError(
            f"env {env_ids[row]}: action {array[row]} is outside {spaces[env_ids[row]]}. "
            "No env was stepped."
        )
    return np.require(numeric, dtype, ["C_CONTIGUOUS", "ALIGNED"])
