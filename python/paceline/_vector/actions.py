"""Turning actions, however people pass them, into what envs take."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import utils
from numpy.typing import NDArray

from paceline._vector.arrays import host_array
from paceline._vector.errors import action_outside, wrong_actions
from paceline._vector.spaces import array_shape, batches_like
from paceline.spaces._tree import map_leaves


def check_shape(shape: Any, expected: tuple[int, ...], name: str = "actions") -> None:
    if shape != expected:
        raise wrong_actions(f"{name} of shape {expected}, one for each env, got {shape}")


def check_rows(space: gymnasium.Space[Any], actions: Any, count: int) -> None:
    """Check no more than that each part of `actions` has `count` rows."""

    def check(_: gymnasium.Space[Any], part: Any) -> None:
        if (given := _length(part)) != count:
            got = "a scalar" if given is None else given
            raise wrong_actions(f"{count} actions, one for each env, got {got}")

    map_leaves(check, space, actions)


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
    check_shape(array.shape, expected)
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
        raise action_outside(env_ids[row], array[row], spaces[env_ids[row]])
    return np.require(numeric, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def split_actions(
    space: gymnasium.Space[Any], actions: Any, count: int, name: str = "actions"
) -> list[Any]:
    """One action for each of `count` envs, each of the type and dtype that the caller gave."""
    shape = array_shape(space)
    if shape is not None:
        return _split_array(actions, (count, *shape), name)
    if isinstance(space, Dict):
        if not isinstance(actions, Mapping) or not space.keys() <= actions.keys():
            raise wrong_actions(
                f"{name} to be a dict of batches, with the keys {list(space.keys())}"
            )
        parts = {k: split_actions(s, actions[k], count, f"{name}[{k!r}]") for k, s in space.items()}
        return [{key: part[row] for key, part in parts.items()} for row in range(count)]
    if isinstance(space, Tuple):
        if isinstance(actions, Mapping) or _length(actions) != len(space):
            raise wrong_actions(f"{name} to be a tuple of {len(space)} batches")
        each = [split_actions(s, actions[i], count, f"{name}[{i}]") for i, s in enumerate(space)]
        return [tuple(part[row] for part in each) for row in range(count)]
    if not batches_like(space, gymnasium.Space):
        actions = list(utils.iterate(utils.batch_space(space, count), actions))
    if isinstance(actions, str) or _length(actions) != count:
        raise wrong_actions(f"{count} {name}, one for each env, got {actions!r:.200}")
    return list(actions)


def _split_array(actions: Any, expected: tuple[int, ...], name: str) -> list[Any]:
    if hasattr(actions, "__next__"):
        actions = list(actions)
    if isinstance(actions, (list, tuple)):
        actions = [_as_numpy(action) for action in actions]
    else:
        actions = _as_numpy(actions)
    try:
        shape: Any = np.shape(actions)
    except ValueError:
        shape = "rows of different shapes"
    check_shape(shape, expected, name)
    return list(actions)


def _as_numpy(value: Any) -> Any:
    """Tensors of other libraries become arrays."""
    if isinstance(value, (np.ndarray, np.generic)) or not hasattr(value, "__array__"):
        return value
    return host_array(value)[()]


def _length(value: Any) -> int | None:
    try:
        return len(value)
    except TypeError:
        return None
