"""Observations on the wire. Of a stack that moved on by one frame, only the new frame travels.

The sender compares each observation with the one before, so this is exact for any data, and needs
to know nothing of resets, padding or the wrappers that did the stacking.
"""

import math
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import utils
from numpy.typing import NDArray

from paceline._python_envs import spaces, values

Ids = NDArray[np.intp]

#: Below this many bytes in an observation, comparing costs more than it saves.
MIN_STACK_BYTES = 256


class Packet(NamedTuple):
    #: Which rows moved on by one frame.
    shifted: NDArray[np.bool_]
    #: For each word of their new frames, a bit that says if it differs from the frame before.
    changed: NDArray[np.uint8]
    words: NDArray[Any]
    #: The other rows, in full.
    whole: NDArray[Any]


class Stacks:
    """Either end of the wire for a space of arrays, whose first axis may count frames."""

    def __init__(self, space: gymnasium.Space[Any], count: int):
        assert space.shape is not None
        self._shape, self._dtype = space.shape, np.dtype(space.dtype)
        size = math.prod(self._shape) * self._dtype.itemsize
        self._depth = self._shape[0] if len(self._shape) > 1 and size >= MIN_STACK_BYTES else 1
        self._word = np.dtype(f"u{math.gcd(size // self._depth, 8)}")
        self._width = size // self._depth // self._word.itemsize
        #: At the sender, the latest observations. At the receiver, a ring of each env's frames.
        self._frames = np.zeros((count, self._depth, self._width), self._word)
        self._oldest = np.zeros(count, np.intp)

    def encode(self, ids: Ids, batch: Any, known: NDArray[np.bool_]) -> Packet:
        """`known` marks the rows whose previous observation the receiver is sure to have."""
        words = np.ascontiguousarray(batch).reshape(-1).view(self._word)
        new = words.reshape(len(ids), self._depth, self._width)
        if self._depth == 1:
            return Packet(np.zeros(len(ids), bool), np.empty(0, np.uint8), new[:0], new)
        if np.array_equal(ids, np.arange(len(self._frames))):
            old, self._frames = self._frames, new
        else:
            old = self._frames[ids]
            self._frames[ids] = new
        shifted = known & (old[:, 1:] == new[:, :-1]).all(axis=(1, 2))
        rows = slice(None) if shifted.all() else shifted
        newest = new[rows, -1]
        changed = newest != old[rows, -1]
        return Packet(shifted, np.packbits(changed), newest[changed], new[~shifted])

    def decode(self, ids: Ids, packet: Packet) -> None:
        whole, moved = ids[~packet.shifted], ids[packet.shifted]
        self._frames[whole], self._oldest[whole] = packet.whole, 0
        if len(moved):
            oldest = self._oldest[moved]
            newest = self._frames[moved, oldest - 1]
            changed = np.unpackbits(packet.changed, count=newest.size).view(bool)
            newest.reshape(-1)[np.flatnonzero(changed)] = packet.words
            self._frames[moved, oldest] = newest
            self._oldest[moved] = (oldest + 1) % self._depth

    def gather(self, ids: Ids) -> NDArray[Any]:
        """The observations that were decoded last, as a new array."""
        order = (self._oldest[ids, None] + np.arange(self._depth)) % self._depth
        frames = self._frames.reshape(len(self._oldest) * self._depth, self._width)
        rows = frames.take(ids[:, None] * self._depth + order, axis=0)
        return rows.reshape(-1).view(self._dtype).reshape(len(ids), *self._shape)


class Objects:
    """The same for a space of other values, such as text or graphs."""

    def __init__(self, space: gymnasium.Space[Any], count: int):
        self._space = space
        self._values: list[Any] = [None] * count

    def encode(self, ids: Ids, batch: Any, known: NDArray[np.bool_]) -> list[Any]:
        if isinstance(batch, tuple):
            return list(batch)
        return list(utils.iterate(utils.batch_space(self._space, len(ids)), batch))

    def decode(self, ids: Ids, packet: list[Any]) -> None:
        for env, value in zip(ids, packet, strict=True):
            self._values[env] = value

    def gather(self, ids: Ids) -> Any:
        return spaces._batch(self._space, [values.detached(self._values[env]) for env in ids])


def wire_for(space: gymnasium.Space[Any], count: int) -> Stacks | Objects:
    return (Objects if spaces.array_shape(space) is None else Stacks)(space, count)
