"""Laying the observations of a space out in shared memory."""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import utils

from paceline._vector.spaces import Space, array_shape, batch_values, batches_like
from paceline.spaces._tree import leaves


def layout(space: Space, name: str = "the observation") -> tuple[str, Any]:
    """Describes a space to `_core.OutputPool`."""
    if array_shape(space) is not None:
        return "array", (np.dtype(space.dtype), space.shape, name)
    if isinstance(space, Dict) and batches_like(space, Dict):
        return "dict", [(key, layout(part, f"{name}[{key!r}]")) for key, part in space.items()]
    if isinstance(space, Tuple) and batches_like(space, Tuple):
        return "tuple", [layout(part, f"{name}[{index}]") for index, part in enumerate(space)]
    return "opaque", functools.partial(batch_values, space)


def row_bytes(space: Space) -> int:
    """The size of the arrays in one observation."""
    arrays = [(leaf.dtype, array_shape(leaf)) for leaf in leaves(space, space)]
    return sum(np.dtype(d).itemsize * int(np.prod(s)) for d, s in arrays if s is not None)


def check_shareable(space: Space) -> None:
    """Refuses a space that gymnasium knows no shared memory for."""
    dispatch = utils.create_shared_memory.dispatch
    for leaf in leaves(space, space):
        if dispatch(type(leaf)) is dispatch(gymnasium.Space):
            raise ValueError(
                f"shared_memory=True cannot hold the custom space {leaf}. Leave shared_memory "
                "out, and its values are sent as messages."
            )
