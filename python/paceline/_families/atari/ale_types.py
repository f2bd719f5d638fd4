"""The small types of ale-py's interface."""

import enum
from typing import Any

from paceline import _core
from paceline._families.atari.games import ACTION_MEANINGS

PUBLIC_MODULE = "paceline.compat.ale"


class _EqualToAlePy(enum.IntEnum):
    def __eq__(self, other: object) -> bool:
        # Otherwise `ale_py.Action.FIRE in ale.getMinimalActionSet()` would silently be false.
        if isinstance(other, enum.Enum) and type(other).__name__ == type(self).__name__:
            other = other.value
        return int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


#: ALE's 18 actions.
Action: Any = _EqualToAlePy("Action", ACTION_MEANINGS, start=0, module=PUBLIC_MODULE)  # type: ignore
#: Accepted by `setLoggerMode`. The emulator logs nothing.
LoggerMode: Any = _EqualToAlePy("LoggerMode", "Info Warning Error", start=0, module=PUBLIC_MODULE)  # type: ignore


class ALEState:
    """What `ALEInterface.cloneState` returns. It can be compared, pickled and serialized.

    Args:
        serialized: The result of `serialize`.
    """

    __module__ = PUBLIC_MODULE

    def __init__(self, serialized: bytes):
        self._bytes = bytes(serialized)
        self._summary = _core.AleGame.describe_state(self._bytes)

    def serialize(self) -> bytes:
        return self._bytes

    def getCurrentMode(self) -> int:
        return self._summary[0]

    def getDifficulty(self) -> int:
        return self._summary[1]

    def getFrameNumber(self) -> int:
        return self._summary[2]

    def getEpisodeFrameNumber(self) -> int:
        return self._summary[3]

    def equals(self, other: object) -> bool:
        return isinstance(other, ALEState) and self._bytes == other._bytes

    __eq__ = equals

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return ALEState, (self._bytes,)


def state_bytes(state: Any) -> bytes:
    """One of ale-py's states. Before 0.12 its `serialize` fails, and it pickles as a tuple."""
    saved = state.__getstate__()
    return saved if isinstance(saved, bytes) else saved[0]
