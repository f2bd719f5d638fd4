"""Flattening every row of a batch at once."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from numpy.typing import NDArray

from paceline._versions import start_of
from paceline.spaces._batching import as_rows
from paceline.spaces._tree import leaves, map_leaves


def flatten_batch(space: Space[Any], batch: Any) -> NDArray[Any]:
    """Flatten every row of a batch, as `gymnasium.spaces.flatten` does one value.

    Args:
        space: The space of one env.
        batch: The batch.

    Returns:
        A 2-D array. For a Box, it is a view of `batch` where numpy allows one.
    """
    if isinstance(space, Box):
        return _flatten_leaf(space, batch)
    require_flat(space)
    return np.concatenate(leaves(space, map_leaves(_flatten_leaf, space, batch)), axis=1)


def unflatten_batch(space: Space[Any], flat: Any) -> Any:
    """The inverse of `flatten_batch`.

    So that a network's output can be decoded, a one-hot part stands for its largest entry, and
    the other integer parts are rounded.

    Args:
        space: The space of one env.
        flat: A 2-D array.

    Returns:
        The batch.
    """
    require_flat(space)
    flat, width = np.asarray(flat), gymnasium.spaces.flatdim(space)
    if flat.ndim != 2 or flat.shape[1] != width:
        raise ValueError(f"expected an array of shape (n, {width}) for {space}, got {flat.shape}")
    end = 0

    def take(leaf: Space[Any]) -> Any:
        nonlocal end
        start, end = end, end + gymnasium.spaces.flatdim(leaf)
        return _unflatten_leaf(leaf, flat[:, start:end])

    return map_leaves(take, space)


def require_flat(space: Space[Any]) -> None:
    if not space.is_np_flattenable:
        raise ValueError(f"{space} has values of varying size, so it does not flatten to an array")


def _choices(leaf: Discrete | MultiDiscrete) -> NDArray[np.int64]:
    return np.ravel(leaf.n if isinstance(leaf, Discrete) else leaf.nvec).astype(np.int64)


def _flatten_leaf(leaf: Space[Any], values: Any) -> NDArray[Any]:
    if isinstance(leaf, (Box, MultiBinary)):
        return as_rows(leaf, values).reshape(len(values), math.prod(leaf.shape))
    if not isinstance(leaf, (Discrete, MultiDiscrete)):
        flat_space: Any = gymnasium.spaces.flatten_space(leaf)
        rows = np.array([gymnasium.spaces.flatten(leaf, v) for v in values], flat_space.dtype)
        return rows.reshape(len(values), *flat_space.shape)
    sizes = _choices(leaf)
    values = as_rows(leaf, values)
    indices = (values.astype(np.int64) - start_of(leaf)).reshape(len(values), len(sizes))
    outside = (indices < 0) | (indices >= sizes)
    if outside.any():
        row = outside.any(axis=1).argmax()
        raise ValueError(f"row {row}: {values[row]} is outside {leaf}")
    flat = np.zeros((len(values), sizes.sum()), leaf.dtype)
    flat[np.arange(len(values))[:, None], indices + (sizes.cumsum() - sizes)] = 1
    return flat


def _unflatten_leaf(leaf: Any, flat: NDArray[Any]) -> Any:
    if isinstance(leaf, (Box, MultiBinary)):
        dtype: Any = leaf.dtype
        rounded = np.rint(flat) if flat.dtype.kind == "f" and dtype.kind != "f" else flat
        return as_rows(leaf, rounded.reshape(len(flat), *leaf.shape))
    if not isinstance(leaf, (Discrete, MultiDiscrete)):
        dtype = gymnasium.spaces.flatten_space(leaf).dtype
        return tuple(gymnasium.spaces.unflatten(leaf, row) for row in flat.astype(dtype))
    if np.isnan(flat).any():
        raise ValueError(f"row {np.isnan(flat).any(axis=1).argmax()}: NaN is no value of {leaf}")
    parts = np.split(flat, _choices(leaf).cumsum()[:-1], axis=1)
    indices = np.stack([part.argmax(axis=1) for part in parts], axis=1)
    shape: Any = leaf.shape
    return (indices.reshape(len(flat), *shape) + start_of(leaf)).astype(leaf.dtype)
