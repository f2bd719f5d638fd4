"""The stored form of a wrapper's state, in a snapshot.

    "PACEWRAP" | version: u32 | kind length: u32 | kind | arrays | inner snapshot | CRC-32: u32

Everything is little-endian. The kind names the wrapper and each array's dtype and shape, so the
arrays need no header of their own. In version 1 they are in the wrapper's own order. Version 2 is
for nested spaces, which are equal whatever the order of their keys: the kind also has each array's
place in the space, and they are sorted by that.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline._stored import versions

_MAGIC = b"PACEWRAP"
_HEADER = struct.Struct("<8sII")


class State(NamedTuple):
    """A wrapper's arrays, with a row for each of some envs."""

    wrapper: str
    arrays: Sequence[NDArray[Any]]
    #: Each array's place in a nested space. They are all empty for a plain space.
    labels: Sequence[str]

    def pack(self, inner: Sequence[bytes]) -> list[bytes]:
        """A snapshot for each of `inner`, with its row of each array."""
        version = 2 if any(self.labels) else 1
        kind, order = self._layout(version)
        header = _HEADER.pack(_MAGIC, version, len(kind)) + kind
        arrays = (self.arrays[index] for index in order)
        little = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
        bodies = (
            b"".join([header, *(array[row, ...].tobytes() for array in little), snapshot])
            for row, snapshot in enumerate(inner)
        )
        return [body + struct.pack("<I", zlib.crc32(body)) for body in bodies]

    def unpack(self, snapshots: Sequence[bytes]) -> tuple[list[NDArray[Any]], list[bytes]]:
        """Undo `pack`, for arrays with the dtypes and row shapes of these."""
        layouts = {1: self._layout(1), 2: self._layout(2 if any(self.labels) else 1)}
        arrays = [np.empty((len(snapshots), *a.shape[1:]), a.dtype) for a in self.arrays]
        inner = []
        for row, snapshot in enumerate(snapshots):
            if len(snapshot) < _HEADER.size + 4 or not snapshot.startswith(_MAGIC):
                raise ValueError(f"snapshot {row} was not taken through a {self.wrapper} wrapper")
            _, version, length = _HEADER.unpack_from(snapshot)
            versions.WRAPPER_SNAPSHOT.check(version)
            if struct.pack("<I", zlib.crc32(memoryview(snapshot)[:-4])) != snapshot[-4:]:
                raise ValueError(f"snapshot {row} is damaged: it was cut short or altered")
            (kind, order), offset = layouts[version], _HEADER.size + length
            if (theirs := snapshot[_HEADER.size : offset]) != kind:
                raise ValueError(
                    f"snapshot {row} is of {theirs.decode(errors='replace')}, "
                    f"but this wrapper is {kind.decode()}"
                )
            for index in order:
                out = arrays[index][row, ...]
                stored = np.frombuffer(snapshot, out.dtype.newbyteorder("<"), out.size, offset)
                out[...] = stored.reshape(out.shape)
                offset += out.nbytes
            inner.append(snapshot[offset:-4])
        return arrays, inner

    def _layout(self, version: int) -> tuple[bytes, list[int]]:
        """The kind, and the order in which the arrays are stored."""
        labels = self.labels if version > 1 else [""] * len(self.arrays)
        order = sorted(range(len(self.arrays)), key=labels.__getitem__)
        parts = (
            f"{labels[i]}{self.arrays[i].dtype}{list(self.arrays[i].shape[1:])}" for i in order
        )
        return f"{self.wrapper}({', '.join(parts)})".encode(), order
