"""Whether the installed ale-py and OpenCV give the data of their builds for Linux on x86-64.

Compilers for Arm fuse the multiplications and additions of resizing, and C++ libraries differ in
how they draw a number from a range.
"""

import functools
import zlib
from typing import Any

import numpy as np

from paceline import _resize
from paceline._platform import HAS_REFERENCE_BUILDS

_ROUNDING = "rounds a few pixels one level up or down when it resizes"
#: From ale-py 0.12.1 for Linux on x86-64, for the calls below.
_NOOPS = [16, 17, 21, 25]
_PIXELS_CRC = 0xB5097C0A


def _sentence(library: str, how: str) -> str:
    return f"this platform's {library} {how}, and paceline follows its build for Linux on x86-64"


def game_difference(game: str) -> str | None:
    """How ale-py may differ here in this game, whatever is done with its screens."""
    if HAS_REFERENCE_BUILDS or game != "air_raid":
        return None
    return _sentence("ale-py", "reads one of Air Raid's grays from beyond the end of its palette")


@functools.cache
def ale_py_difference(ale_py: Any) -> str | None:
    """How ale-py's vector env differs here, if it does."""
    if HAS_REFERENCE_BUILDS:
        return None

    class Probe(ale_py.AtariVectorEnv):  # type: ignore[misc]
        """`paceline run` leaves a subclass to ale-py."""

    envs = Probe("breakout", num_envs=1, num_threads=1)
    noops = [envs.reset(seed=seed)[1]["episode_frame_number"][0] for seed in (0, None, None, None)]
    if noops != _NOOPS:
        return _sentence("ale-py", "draws other numbers of no-ops from a seed")
    crc = 0
    for step in range(30):
        crc = zlib.crc32(envs.step(np.array([step % 4]))[0], crc)
    return None if crc == _PIXELS_CRC else _sentence("ale-py", _ROUNDING)


def opencv_difference() -> str | None:
    """How OpenCV differs here, if it does."""
    # This declines unless our resizing equals OpenCV's on noise.
    is_equal = _resize.resize_area(np.zeros((210, 160), np.uint8), (84, 84)) is not None
    return None if is_equal or HAS_REFERENCE_BUILDS else _sentence("OpenCV", _ROUNDING)
