"""Observations on the wire. Of a stack that moved on by one frame, only the new frame travels.

The sender compares each observation with the one before, so this is exact for any data, and needs
to know nothing of resets, padding or the wrappers that did the stacking.
"""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline import _core
from paceline._vector.infos import Ids
from paceline._vector.outputs import Outputs
from paceline._vector.results import ArrayRows, ObjectRows, rows_for
from paceline._vector.spaces import array_shape

#: Below this many bytes in an observation, comparing costs more than it saves.
MIN_STACK_BYTES = 256


class Stacks:
    """Either end of the wire for a space of arrays whose first axis may count frames."""

    def __init__(self, space: gymnasium.Space[Any], count: int):
        assert space.shape
        self._wire = _core.StackWire(count, space.shape[0], _size(space) // space.shape[0])
        self._outputs = Outputs(count, space.shape, np.dtype(space.dtype))

    def encode(self, ids: Ids, batch: Any, known: NDArray[np.bool_]) -> bytes:
        """`known` marks the rows whose previous observation the receiver is sure to have."""
        return self._wire.encode(ids, known, _bytes(np.ascontiguousarray(batch)))

    def decode(self, ids: Ids, packet: bytes) -> None:
        self._wire.decode(ids, packet)

    def gather(self, ids: Ids) -> NDArray[Any]:
        """The observations that were decoded last, in an array that is the caller's."""
        batch = self._outputs.empty(len(ids))
        self._wire.gather(ids, _bytes(batch))
        return batch


def wire_for(space: gymnasium.Space[Any], count: int) -> Stacks | ArrayRows | ObjectRows:
    shape = array_shape(space) or ()
    stacked = len(shape) > 1 and shape[0] > 1 and _size(space) >= MIN_STACK_BYTES
    return (Stacks if stacked else rows_for)(space, count)


def _size(space: gymnasium.Space[Any]) -> int:
    return math.prod(space.shape or ()) * np.dtype(space.dtype).itemsize


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
