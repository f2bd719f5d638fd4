"""The last few values of one array space, for each env."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline import _core
from paceline._vector.outputs import Outputs
from paceline.wrappers._batch import Ids, Index, Mask


class Ring:
    """Gathers each stack into an array that the caller owns.

    An episode starts with copies of `blank` if `padded`, and otherwise of its first frame.
    """

    def __init__(self, envs: int, rows: int, depth: int, blank: NDArray[Any], padded: bool):
        self._ids = np.arange(envs, dtype=np.int64)
        self._blank, self._depth = blank, depth
        self._rings = _core.FrameRings(
            envs, depth, blank.nbytes, blank.tobytes() if padded else None
        )
        self._outputs = Outputs(rows, (depth, *blank.shape), blank.dtype)

    def advance(self, envs: Index, push: Mask, restart: Mask, frames: Any) -> NDArray[Any]:
        """Begin the stacks in `restart`, add to the others in `push`, and return them all."""
        out = self._outputs.empty(len(push))
        frames = np.ascontiguousarray(frames).reshape(-1).view(np.uint8)
        self._rings.advance(self._ids[envs], push, restart, frames, out.reshape(-1).view(np.uint8))
        return out

    def save(self, ids: Ids) -> NDArray[Any]:
        none = np.zeros(len(ids), bool)
        unread = np.empty((len(ids), *self._blank.shape), self._blank.dtype)
        return self.advance(ids, none, none, unread)

    def load(self, ids: Ids, stacks: NDArray[Any]) -> None:
        every = np.ones(len(ids), bool)
        for age in range(self._depth):
            self.advance(ids, every, ~every, stacks[:, age])

    def blank(self) -> NDArray[Any]:
        return self._blank

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Version 1 of a wrapper's pickle holds rings."""
        Ring.__init__(self, *state[0])
        self.load(self._ids, state[1])


class Window:
    """A `Ring` whose stacks are a view that slides along a strip of frames."""

    #: The strip's length in stacks. Each time its end is reached, one stack moves to its start.
    LENGTH = 4

    def __init__(self, envs: int, depth: int, blank: NDArray[Any], padded: bool):
        self._strip = np.zeros((envs, self.LENGTH * depth, *blank.shape), blank.dtype)
        self._ids = np.arange(envs)
        self._padding = blank if padded else None
        self._depth, self._start = depth, 0

    def blank(self) -> NDArray[Any]:
        return np.zeros_like(self._strip[0, 0, ...]) if self._padding is None else self._padding

    @property
    def _stacks(self) -> NDArray[Any]:
        return self._strip[:, self._start : self._start + self._depth]

    def advance(self, envs: Index, push: Mask, restart: Mask, frames: Any) -> NDArray[Any]:
        ids = self._ids[envs]
        if np.array_equal(ids, self._ids) and (push | restart).all():
            envs = slice(None)
            if self._start + self._depth == self._strip.shape[1]:
                self._strip[:, : self._depth] = self._stacks
                self._start = 0
            self._start += 1
            self._stacks[:, -1] = frames
        else:
            # The window is common to all envs, so the frames of a few have to move instead.
            moved = push | restart
            self._stacks[ids[moved], :-1] = self._stacks[ids[moved], 1:]
            self._stacks[ids[moved], -1] = frames[moved]
        if restart.any():
            padding = frames[restart, None] if self._padding is None else self._padding
            self._stacks[ids[restart], :-1] = padding
        stacks = self._stacks[envs]
        if isinstance(envs, slice):
            stacks.flags.writeable = False  # A write would turn up in the next stacks.
        return stacks

    def save(self, ids: Ids) -> NDArray[Any]:
        return self._stacks[ids]

    def load(self, ids: Ids, stacks: NDArray[Any]) -> None:
        self._stacks[ids] = stacks
