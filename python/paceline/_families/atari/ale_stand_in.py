"""Our `ALEInterface`, made to look like the installed ale-py's and to fall back on it.

Each instance has one of ale-py's own, which takes the settings and so checks them as that release
does. `loadROM` then decides which of the two plays.
"""

import contextlib
import functools
import operator
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from paceline._families.atari import games, other_builds, roms
from paceline._families.atari.ale_interface import ALEInterface, _checked_buffer, _NotLoaded
from paceline._families.atari.ale_settings import SETTERS, Settings
from paceline._families.atari.ale_types import PUBLIC_MODULE, state_bytes

#: The releases that `make sweep-ale-py` has compared with our emulator in every game.
VERIFIED = (
    *("0.7.4", "0.7.5", "0.8.0", "0.8.1", "0.9.0", "0.9.1", "0.10.0", "0.10.1", "0.10.2"),
    *("0.11.0", "0.11.1", "0.11.2", "0.12.0", "0.12.1"),
)
PLAYED = "its game began there, and moves to paceline at a reset"
_MOST_RESETS = 3
#: In ALE's state: the paddles, the frame numbers, the mode and the difficulty; and a generator.
_STATE_HEADER, _GENERATOR = 24, re.compile(rb"(?:\d+ ){600,}\d+")


class _Default(float):
    """A default that can be told from the same number, given."""


_NOT_GIVEN = _Default(1)


def stand_in_class(ale_py: Any) -> "type[StandIn] | None":
    """The class to put in place of `ale_py.ALEInterface`, if that release is verified."""
    return _class_for(ale_py) if getattr(ale_py, "__version__", None) in VERIFIED else None


def new_stand_in() -> ALEInterface:
    """What a pickle calls. It opens beside any ale-py, or none."""
    with contextlib.suppress(ImportError):
        import ale_py

        return (stand_in_class(ale_py) or ALEInterface)()
    return ALEInterface()


new_stand_in.__module__ = PUBLIC_MODULE


class _AcceptsTheOriginal(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, vars(cls).get("_original", ())) or cls in type(instance).__mro__


class StandIn(ALEInterface, metaclass=_AcceptsTheOriginal):
    """The part that is the same for every release of ale-py. `_class_for` adds the rest."""

    _release: ClassVar[tuple[int, ...]]
    #: ale-py's own `ALEInterface` and `ALEState`.
    _original: ClassVar[Any]
    _state_type: ClassVar[Any]
    _numbers_by_id: ClassVar[dict[int, int]]
    #: Told of each game that is loaded, with the reason if ale-py's emulator plays it.
    _report: ClassVar[Callable[[str, str | None], None]] = staticmethod(lambda what, why: None)

    #: Why ale-py's emulator plays the loaded game, if it does.
    _why_not: str | None = None
    #: The frame numbers after a restore, and the RAM to show while they last.
    _stale_ram: tuple[tuple[int, int], Any] | None = None
    #: Whether a game that ale-py plays may move to our emulator at its next reset.
    _can_move = False
    _reported: tuple[str, str | None] | None = None
    #: The settings whose values our emulator does not offer.
    _refused: frozenset[str] = frozenset()

    @property
    def __class__(self) -> type:
        """This makes `isinstance` true for ale-py's own class too."""
        return self._original if "_original" in vars(type(self)) else type(self)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        vars(object)["__class__"].__set__(self, kind)

    @functools.cached_property
    def _real(self) -> Any:
        real = self._original()
        for key, value in self._settings.changed().items():
            getattr(real, SETTERS[type(value)])(key, value)
        return real

    def _set(self, key: str, value: Any, kind: type) -> None:
        getattr(self._real, SETTERS[kind])(key, value)
        # A setting waits for the next `loadROM`, so a move to our emulator must wait too.
        self._can_move = False
        self._copy_setting(os.fsdecode(key), kind)

    def _copy_setting(self, key: str, kind: type) -> None:
        try:
            super()._set(key, getattr(self._real, f"g{SETTERS[kind][1:]}")(key), kind)
            self._refused -= {key}
        except (RuntimeError, ValueError):
            self._refused |= {key}

    def loadROM(self, rom: Any) -> None:
        path = Path(os.fsdecode(rom))
        why_not, self._stale_ram, self._can_move = self._obstacle(path), None, False
        if why_not:
            self._real.loadROM(rom)
            self._leave_to_ale_py(why_not)
        else:
            self._why_not = None
            ALEInterface.loadROM(self, path)
            self._real.setString("rom_file", os.fsdecode(rom))
        outcome = (f"ALEInterface playing {self._name or path.stem}", why_not)
        if outcome != self._reported:
            self._reported = outcome
            type(self)._report(*outcome)

    def _obstacle(self, path: Path) -> str | None:
        if self._refused:
            return f"it has the setting {', '.join(sorted(self._refused))}"
        game = roms.game_in_plain_file(path)
        if game is None or self._original.isSupportedROM(path) != game:
            return "its ROM is not one that both emulators know"
        return other_builds.game_difference(game)

    def _leave_to_ale_py(self, why: str) -> None:
        if self._name is not None:
            self._game.setup()  # This brings back a game that a native env is playing.
        self._game, self._name, self._why_not = _NotLoaded(), None, why  # type: ignore[assignment]

    # Taking over a game that ale-py's own interface has loaded. ALE's state leaves out the screen
    # and the action that sticks, so a game moves only at a reset, and only if both then agree.

    @classmethod
    def _around(cls, real: Any, loaded_with: dict[str, Any]) -> "StandIn":
        """`loaded_with` has the settings in force, as far as they are known."""
        self = cls()
        vars(self)["_real"] = real
        for key, default in Settings(in_env=False).values.items():
            if real.getString(key):  # An older release lacks some settings.
                self._copy_setting(key, type(default))
        self._why_not = self._obstacle(Path(real.getString("rom_file"))) or PLAYED
        expected = Settings(in_env=False)
        with contextlib.suppress(TypeError, ValueError):
            for key, value in loaded_with.items():
                expected.set(key, value, type(expected.values[key]))
        is_as_loaded = expected.for_engine() == self._settings.for_engine()
        self._can_move = self._why_not == PLAYED and is_as_loaded
        if self._can_move:
            # It may have been only loaded and reset, which we can repeat.
            ours, state = self._fresh(), real.cloneState()
            # Some games do not list the difficulty that they are loaded with, which is 0.
            ours._game.set_variant(state.getCurrentMode(), state.getDifficulty() or None)
            for _ in range(_MOST_RESETS):
                if self._move_if_equal(ours):
                    break
                ours.reset_game()
        return self

    def _reset_ale_py(self) -> None:
        state = self._real.cloneSystemState() if self._can_move else None
        self._real.reset_game()
        if state is not None:
            ours = self._fresh()
            ours.restoreState(state)
            ours.reset_game()
            self._move_if_equal(ours)

    def _fresh(self) -> ALEInterface:
        ours = ALEInterface()
        ours._settings.values.update(self._settings.values)
        ours.loadROM(self._real.getString("rom_file"))
        return ours

    def _move_if_equal(self, ours: ALEInterface) -> bool:
        real = self._real
        # Without a seed, any generator of sticky actions is as good as another.
        theirs = state_bytes(real.cloneState(include_rng=real.getInt("random_seed") != -1))
        own = ours._game.clone_ale_py_state(True)
        is_equal = (
            own[:_STATE_HEADER] == theirs[:_STATE_HEADER]
            and all(generator in own for generator in _GENERATOR.findall(theirs))
            and np.array_equal(ours.getRAM(), real.getRAM())
            and np.array_equal(ours.getScreen(), real.getScreen())
        )
        if is_equal:
            self._game, self._name, self._why_not = ours._game, ours._name, None
            vars(self).pop("_real")  # This frees ALE's console.
        return is_equal

    def act(self, action: Any, paddle_strength: Any = _NOT_GIVEN) -> int:
        if self._why_not:
            strength = () if paddle_strength is _NOT_GIVEN else (paddle_strength,)
            return self._real.act(action, *strength)
        number = self._numbers_by_id.get(id(action))
        if number is None:
            number = _action_number(action)
        return self._game.act(number, paddle_strength)

    def _screen(self, kind: str, shape: tuple[int, ...], buffer: Any) -> Any:
        # Before 0.12, ale-py fills a copy of an array that has gaps, and throws the copy away.
        if isinstance(buffer, np.ndarray) and not buffer.flags.c_contiguous:
            buffer = buffer.copy() if self._release < (0, 12) else buffer
        return super()._screen(kind, shape, buffer)

    def getAudio(self, buffer: Any = None) -> Any:
        """Silence: with `sound_obs`, ale-py plays."""
        if buffer is None:
            return np.zeros(self.getAudioSize(), np.uint8)
        np.asarray(buffer).fill(0)
        return None

    def getAudioSize(self) -> int:
        return 512

    def cloneState(self, include_rng: bool = False) -> Any:
        """One of ale-py's own states, which either emulator can restore."""
        return self._state_type(self._game.clone_ale_py_state(bool(include_rng)))

    def restoreState(self, state: Any) -> None:
        shown = self.getRAM()
        super().restoreState(state)
        self._stale_ram = (self._game.frame_numbers(), shown) if self._release < (0, 12) else None

    def reset_game(self) -> None:
        self._stale_ram = None
        self._reset_ale_py() if self._why_not else super().reset_game()

    def getRAM(self, buffer: Any = None) -> Any:
        """Before 0.12, ale-py goes on showing the old RAM after a restore, until the next frame."""
        if self._stale_ram is None or self._stale_ram[0] != self._game.frame_numbers():
            self._stale_ram = None
            return super().getRAM(buffer)
        if buffer is None:
            return self._stale_ram[1].copy()
        _checked_buffer(buffer, (128,))[...] = self._stale_ram[1]
        return None

    def setRAM(self, index: int, value: int) -> None:
        super().setRAM(index, value)
        if self._stale_ram is not None:
            self._stale_ram[1][index] = value

    def _load_from(self, other: ALEInterface, as_start: bool) -> None:
        super()._load_from(other, as_start)
        vars(self).pop("_real", None)  # It is made again, with the new settings.
        self._stale_ram = None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._why_not:
            raise TypeError(f"cannot pickle an ALEInterface of ale-py's: {self._why_not}")
        return new_stand_in, (), self.__getstate__()


def _action_number(action: Any) -> int:
    """ALE plays a number that is none of its actions as NOOP, or ends the process."""
    number = int(action.item()) if hasattr(action, "item") else getattr(action, "value", action)
    if operator.index(number) < 0:
        raise TypeError(f"an action cannot be negative, got {number}")
    return number if number < len(games.ACTION_MEANINGS) else 0


@functools.cache
def _class_for(ale_py: Any) -> type[StandIn]:
    library, release = ale_py._ale_py, ale_py.__version__
    # Under `paceline run`, a placeholder has the name.
    original = getattr(library.ALEInterface, "_original", library.ALEInterface)
    actions = list(library.Action.__members__.values())
    members = {
        "__module__": original.__module__,
        "_original": original,
        "_release": tuple(map(int, release.split("."))),
        "_state_type": library.ALEState,
        "_action_members": actions,
        # An enum's hash and value are slow to get, and small integers are single objects too.
        "_numbers_by_id": {id(x): n for n, action in enumerate(actions) for x in (n, action)},
    }
    for name in (name for name in dir(ALEInterface) if not name.startswith("_")):
        if not hasattr(original, name):
            members[name] = _Absent(name)
        elif name in ("isSupportedROM", "setLoggerMode"):
            members[name] = staticmethod(getattr(original, name))
        elif name not in (*SETTERS.values(), "loadROM", "act", "reset_game"):
            members[name] = _on_either(name)
    if release in ("0.10.0", "0.10.1"):
        members["act"] = _act_as_in_0_10
    return _AcceptsTheOriginal("ALEInterface", (StandIn,), members)  # type: ignore[return-value]


def _on_either(name: str) -> Callable[..., Any]:
    """The method of whichever emulator plays. Settings are always read from ale-py's."""
    ours, reads_setting = getattr(StandIn, name), f"s{name[1:]}" in SETTERS.values()

    @functools.wraps(ours)
    def method(self: StandIn, *args: Any, **kwargs: Any) -> Any:
        if self._why_not or reads_setting:
            return getattr(self._real, name)(*args, **kwargs)
        return ours(self, *args, **kwargs)

    return method


def _act_as_in_0_10(self: StandIn, action: Any, paddle_strength: Any = _NOT_GIVEN) -> int:
    """Here a number turns a paddle fully, and an `Action` by its strength, which defaults to 0."""
    if not isinstance(action, type(self._action_members[0])):
        paddle_strength = 1.0
    elif paddle_strength is _NOT_GIVEN:
        paddle_strength = 0.0
    return StandIn.act(self, action, paddle_strength)


class _Absent:
    """A method that the installed release does not have."""

    def __init__(self, name: str):
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(f"'ALEInterface' object has no attribute {self._name!r}")
