"""The stored form of a wrapper's state.

    "PACEWRAP" | version: u32 | kind length: u32 | kind | arrays | inner snapshot | CRC-32: u32

Everything is little-endian. The kind names the wrapper and each array's dtype and shape, so the
arrays need no header of their own.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION = 1
_MAGIC = b"PACEWRAP"
_HEADER = struct.Struct("<8sII")


def check_version(what: str, version: int) -> None:
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"the {what} has format version {version}, and this paceline reads up to {VERSION}; "
            "it is damaged or needs a newer paceline"
        )


def _kind(name: str, arrays: Sequence[NDArray[Any]]) -> bytes:
    return f"{name}({', '.join(f'{a.dtype}{list(a.shape[1:])}' for a in arrays)})".encode()


def pack(name: str, arrays: Sequence[NDArray[Any]], inner: Sequence[bytes]) -> list[bytes]:
    """A snapshot for each of `inner`, with its row of each of `arrays`."""
    kind = _kind(name, arrays)
    header = _HEADER.pack(_MAGIC, VERSION, len(kind)) + kind
    little = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
    bodies = (
        b"".join([header, *(array[row, ...].tobytes() for array in little), snapshot])
        for row, snapshot in enumerate(inner)
    )
    return [body + struct.pack("<I", zlib.crc32(body)) for body in bodies]


def unpack(
    name: str, like: Sequence[NDArray[Any]], snapshots: Sequence[bytes]
) -> tuple[list[NDArray[Any]], list[bytes]]:
    """Undo `pack`, for arrays with the dtypes and row shapes of `like`."""
    kind = _kind(name, like)
    arrays = [np.empty((len(snapshots), *array.shape[1:]), array.dtype) for array in like]
    inner = []
    for row, snapshot in enumerate(snapshots):
        if len(snapshot) < _HEADER.size + 4 or not snapshot.startswith(_MAGIC):
            raise ValueError(f"snapshot {row} was not taken through a {name} wrapper")
        _, version, length = _HEADER.unpack_from(snapshot)
        check_version("snapshot", version)
        if struct.pack("<I", zlib.crc32(memoryview(snapshot)[:-4])) != snapshot[-4:]:
            raise ValueError(f"snapshot {row} is damaged: it was cut short or altered")
        offset = _HEADER.size + length
        if (theirs := snapshot[_HEADER.size : offset]) != kind:
            raise ValueError(
                f"snapshot {row} is of {theirs.decode(errors='replace')}, "
                f"but this wrapper is {kind.decode()}"
            )
        for array in arrays:
            out = array[row, ...]
            stored = np.frombuffer(snapshot, out.dtype.newbyteorder("<"), out.size, offset)
            out[...] = stored.reshape(out.shape)
            offset += out.nbytes
        inner.append(snapshot[offset:-4])
    return arrays, inner
