"""The flags at the head of every snapshot, native or Python.

A shard hands each result over at once, so only the driver knows which results the caller has yet to
receive. The layout is that of `Writer::new` and `Lifecycle::save` in the Rust core.
"""

import struct
import zlib

#: Offsets from the end of the env's kind.
ENDED = 0
GAME_OPEN = 1
UNDELIVERED = 70

_ENVELOPE = struct.Struct("<8sIQ")


def _body(snapshot: bytes) -> int:
    return _ENVELOPE.size + int(_ENVELOPE.unpack_from(snapshot)[2])


def read(snapshot: bytes, flag: int) -> bool:
    return bool(snapshot[_body(snapshot) + flag])


def write(snapshot: bytes, flag: int, value: bool) -> bytes:
    content = bytearray(snapshot[:-4])
    content[_body(snapshot) + flag] = value
    return bytes(content) + struct.pack("<I", zlib.crc32(content))
