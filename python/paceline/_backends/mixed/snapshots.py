"""The snapshot of an env with Python layers: the native env's own, and the layers' state.

The format is `MAGIC`, a version byte, a CRC-32 of the rest, and a pickle of the three fields.
"""

import pickle
import zlib
from typing import NamedTuple

from paceline import _core
from paceline._vector.pickling import check_version

MAGIC = b"paceline layers\0"
VERSION = 1


class Layered(NamedTuple):
    #: The snapshot of the env under the layers.
    inner: bytes
    #: What the layers add to that snapshot's kind. It is empty if there are none.
    suffix: str = ""
    #: A pickle.
    state: bytes = b""

    @classmethod
    def open(cls, snapshot: bytes) -> "Layered":
        if not snapshot.startswith(MAGIC):
            return cls(snapshot)
        header, body = snapshot[len(MAGIC) :][:5], snapshot[len(MAGIC) + 5 :]
        if header[1:] != zlib.crc32(body).to_bytes(4, "little") or not body:
            raise ValueError("the snapshot is damaged: its checksum is wrong")
        check_version("snapshot", header[0], VERSION)
        return cls(*pickle.loads(body))

    def close(self) -> bytes:
        if not self.suffix:
            return self.inner
        body = pickle.dumps(tuple(self), 4)
        return b"".join([MAGIC, bytes([VERSION]), zlib.crc32(body).to_bytes(4, "little"), body])


def kind(snapshot: bytes) -> str:
    opened = Layered.open(snapshot)
    return _core.snapshot_kind(opened.inner) + opened.suffix


def flags(snapshot: bytes) -> tuple[bool, bool]:
    """Whether the env's episode has ended, and whether its result awaits a `recv`."""
    ended, _, undelivered = _core.snapshot_flags(Layered.open(snapshot).inner)
    return ended, undelivered


def as_undelivered(snapshot: bytes) -> bytes:
    opened = Layered.open(snapshot)
    inner = _core.with_snapshot_flags(opened.inner, undelivered=True)
    return opened._replace(inner=inner).close()
