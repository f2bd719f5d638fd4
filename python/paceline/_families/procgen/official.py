"""The official engine, driven plainly through ctypes."""

import ctypes
import functools
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._families.procgen import files
from paceline._families.procgen.options import MODE_NUMBERS, Options

_Pointer = ctypes.c_void_p


class _Option(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 128),
        ("dtype", ctypes.c_int),
        ("count", ctypes.c_int),
        ("data", ctypes.c_char_p),
    )


class _Options(ctypes.Structure):
    _fields_ = (("items", ctypes.POINTER(_Option)), ("count", ctypes.c_int))


@functools.cache
def _load(images: Path) -> tuple[ctypes.CDLL, files.Library]:
    files.check_library(images)
    official = files.locate_library(images)
    library = ctypes.CDLL(official.library)
    library.libenv_make.restype = _Pointer
    return library, official


def _option(name: str, value: str | bool | int) -> _Option:
    if isinstance(value, (str, bool)):
        data = value.encode() if isinstance(value, str) else bytes([value])
        return _Option(name.encode(), 1, len(data), data)
    return _Option(name.encode(), 2, 1, struct.pack("I", value % 2**32))


def _addresses(*arrays: NDArray[Any]) -> NDArray[np.uintp]:
    return np.array([array.ctypes.data for array in arrays], np.uintp)


class Game:
    """One handle of the engine with `count` games, and the arrays that it writes."""

    def __init__(self, options: Options, seed: int, count: int = 1):
        self._library, official = _load(options.images.folder)
        settings: dict[str, Any] = {
            "env_name": options.game,
            "resource_root": official.images,
            "distribution_mode": MODE_NUMBERS[options.mode],
            "render_human": options.render_mode is not None,
            "num_actions": 15,
            "num_threads": 0,
            "rand_seed": seed,
            **options.numbers,
            **options.flags,
        }
        items = (_Option * len(settings))(*map(_option, settings, settings.values()))
        self._handle = _Pointer(self._library.libenv_make(count, _Options(items, len(items))))
        self.frames = np.zeros((count, 64, 64, 3), np.uint8)
        self.rewards, self.firsts = np.zeros(count, np.float32), np.zeros(count, np.uint8)
        self.infos: dict[str, NDArray[Any]] = {
            "prev_level_seed": np.zeros(count, np.int32),
            "prev_level_complete": np.zeros(count, np.uint8),
            "level_seed": np.zeros(count, np.int32),
        }
        self._pictures = np.zeros((count if options.render_mode else 0, 512, 512, 3), np.uint8)
        self._actions = np.zeros(count, np.int32)

        def rows(*arrays: NDArray[Any]) -> NDArray[np.uintp]:
            return _addresses(*(array[row:] for array in arrays for row in range(len(array))))

        frames, actions = rows(self.frames), rows(self._actions)
        infos = rows(*self.infos.values(), self._pictures)
        buffers = _addresses(frames, self.rewards, self.firsts, infos, actions)
        self._library.libenv_set_buffers(self._handle, _Pointer(buffers.ctypes.data))

    def act(self, actions: Any) -> None:
        self._actions[:] = actions
        self._library.libenv_act(self._handle)

    def pictures(self) -> NDArray[np.uint8]:
        self._library.libenv_observe(self._handle)
        return self._pictures.copy()

    def get_state(self, index: int = 0) -> bytes:
        room = np.empty(1 << 20, np.uint8)
        length = self._library.get_state(self._handle, index, _Pointer(room.ctypes.data), len(room))
        return room[:length].tobytes()

    def set_state(self, state: bytes) -> None:
        self._library.set_state(self._handle, 0, state, len(state))

    def __del__(self) -> None:
        if hasattr(self, "_handle"):
            self._library.libenv_close(self._handle)


def limit_offset(state: bytes) -> int:
    """Where a state has its time limit."""
    at = 0
    for fields_before_string in (1, 18, 1):
        at += 4 * fields_before_string
        at += 4 + struct.unpack_from("<i", state, at)[0]
    return at + 16
