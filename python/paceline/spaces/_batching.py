"""Between one env's space or values and a batch of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from paceline._versions import start_of
from paceline.spaces._tree import ARRAY_SPACES, map_leaves, map_space


def batch(space: Space[Any], values: Iterable[Any]) -> Any:
    """Stack values of `space` into a batch, as a vector env does.

    Args:
        space: The space of one env.
        values: One value for each row.

    Returns:
        Arrays with a leading batch axis, nested as `space` is.

    Example:
        >>> paceline.spaces.batch(gymnasium.spaces.Discrete(3), [2, 0])
        array([2, 0])
    """

    def stack(leaf: Any, *parts: Any) -> Any:
        if not isinstance(leaf, ARRAY_SPACES):
            return parts
        if not parts:
            return np.empty((0, *leaf.shape), leaf.dtype)  # type: ignore[misc]
        return as_rows(leaf, np.asarray(parts))

    return map_leaves(stack, space, *values)


def unbatch(space: Space[Any], values: Any) -> list[Any]:
    """Split a batch into values of `space`.

    Args:
        space: The space of one env.
        values: The batch.

    Returns:
        The value of each row. Arrays among them are views of the batch.
    """
    if isinstance(space, Dict):
        columns = [unbatch(sub, values[key]) for key, sub in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, Tuple):
        columns = [unbatch(*pair) for pair in zip(space.spaces, values, strict=True)]
        return list(zip(*columns, strict=True))
    if isinstance(space, Box) and space.shape == ():
        # Iterating would give scalars, which a Box does not contain.
        return [values[row, ...] for row in range(len(values))]
    return list(values)


def as_rows(leaf: Any, values: Any) -> Any:
    """A batch of an array space as an array of its dtype. Only floats may be rounded."""
    array = np.asarray(values)
    if array.ndim == 0 or array.shape[1:] != leaf.shape:
        raise ValueError(f"expected a batch of {leaf}, got an array of shape {array.shape}")
    if array.dtype == leaf.dtype:
        return array
    with np.errstate(invalid="ignore"):
        cast = array.astype(leaf.dtype)
    if cast.dtype.kind != "f" and not np.array_equal(cast, array):
        raise ValueError(f"{leaf} cannot hold the value {array[cast != array][0]}")
    return cast


def unbatch_space(space: Space[Any], like: Space[Any] | None = None) -> Space[Any]:
    """The space of one row of a batched space. If rows differ, the smallest that holds them all.

    Args:
        space: The batched space.
        like: Any one env's space. Batching turns MultiDiscrete and MultiBinary into Box, and Text,
            Graph, Sequence and OneOf into Tuple, and only with this are they turned back.

    Returns:
        The space of one env.
    """
    if like is None:
        return map_space(lambda leaf: _unbatch_leaf(None, leaf), space)
    return map_space(_unbatch_leaf, like, space)


def _unbatch_leaf(like: Space[Any] | None, space: Space[Any]) -> Space[Any]:
    if like is not None and not isinstance(like, (Box, Discrete, MultiDiscrete)):
        return like
    if isinstance(space, MultiBinary) and len(space.shape) > 1:
        return MultiBinary(space.shape[1:] if len(space.shape) > 2 else space.shape[1])
    if not isinstance(space, (Box, MultiDiscrete)) or not space.shape:
        raise ValueError(f"{space} has no batch axis; if it is part of a batch, pass `like`")
    dtype: Any = space.dtype
    if isinstance(space, MultiDiscrete):
        low, high = start_of(space).min(axis=0), (start_of(space) + (space.nvec - 1)).max(axis=0)
    else:
        low, high = space.low.min(axis=0), space.high.max(axis=0)
        if not isinstance(like, MultiDiscrete):
            return Box(np.asarray(low), np.asarray(high), dtype=dtype)
    if low.ndim:
        return MultiDiscrete(high - low + 1, dtype=dtype, **({"start": low} if low.any() else {}))
    # Older versions of gymnasium have only int64 Discrete spaces, and no such keyword.
    keywords = {} if dtype == np.int64 else {"dtype": dtype}
    return Discrete(int(high) - int(low) + 1, start=int(low), **keywords)
