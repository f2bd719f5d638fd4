"""`atari_py.ALEInterface`, with our emulator playing wherever the two are equal.

That package is an older ALE. It draws sticky actions from another generator, and starts the
console's timer at a random value, which many games take for their own seed. So it keeps those
games, and any that has sticky actions.
"""

import functools
import importlib.metadata
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from paceline._families.atari import games, roms
from paceline._families.atari.ale_interface import ALEInterface
from paceline._platform import HAS_REFERENCE_BUILDS

VERSION = "0.2.9"
#: The games in which the sweep of tests/old_stack/test_atari_py.py finds no difference.
GAMES = frozenset(
    """alien amidar asterix asteroids atlantis bank_heist battle_zone bowling breakout carnival
    centipede crazy_climber defender donkey_kong double_dunk enduro galaxian gopher gravitar
    jamesbond journey_escape kangaroo koolaid montezuma_revenge ms_pacman name_this_game phoenix
    pitfall pong qbert riverraid road_runner robotank skiing space_invaders star_gunner tetris
    time_pilot trondead tutankham up_n_down video_pinball wizard_of_wor zaxxon""".split()  # noqa: SIM905
)

_SETTINGS = {"random_seed", "max_num_frames_per_episode", "repeat_action_probability", "frame_skip"}
#: atari_py's getters of arrays: our method, and the last axes of a screen if it is not flat.
_ARRAYS = {
    "getRAM": ("getRAM", None),
    "getScreen": ("getScreen", None),
    "getScreenGrayscale": ("getScreenGrayscale", (games.WIDTH, 1)),
    "getScreenRGB": ("getScreenRGB", (games.WIDTH, 3)),
    "getScreenRGB2": ("getScreenRGB", (games.WIDTH, 3)),
}
_QUERIES = ("game_over", "lives", "getEpisodeFrameNumber")
#: For these, atari_py has to catch up with the game, and then goes on playing it.
_LEFT = """cloneState cloneSystemState restoreState restoreSystemState saveState loadState setMode
setDifficulty saveScreenPNG""".split()  # noqa: SIM905


def served_class(original: Any, tell: Callable[[str, str | None], None]) -> Any:
    """A subclass of `ALEInterface`. `tell` hears of each game, and why if it is not ours."""

    class Served(original):
        #: The game, while our emulator plays it.
        _ours: ALEInterface | None = None
        #: The actions since the last reset, and whether there has been one since the load.
        _actions, _was_reset = bytearray(), False
        #: The frames that atari_py has not played.
        _skipped = 0
        _unusual: frozenset[str] = frozenset()

        def loadROM(self, rom_file: Any) -> None:
            super().loadROM(rom_file)
            path = Path(os.fsdecode(rom_file))
            game, self._ours, self._skipped = roms.game_in_plain_file(path), None, 0
            why_not = self._obstacle(game)
            tell(f"atari_py playing {game or path.stem}", why_not)
            if why_not is None:
                ours, limit = ALEInterface(), "max_num_frames_per_episode"
                ours.setFloat("repeat_action_probability", 0)
                ours.setInt(limit, self.getInt(limit))
                ours.loadROM(path)
                self._ours, self._actions, self._was_reset = ours, bytearray(), False

        def _obstacle(self, game: str | None) -> str | None:
            if not (HAS_REFERENCE_BUILDS and _is_compared()):
                return f"paceline has been compared only with atari_py {VERSION} on x86-64 Linux"
            if game not in GAMES:
                return "it plays this game otherwise than ale-py does"
            if self.getFloat("repeat_action_probability") or self.getInt("frame_skip") > 1:
                return "it has sticky actions or skips frames"
            return f"it has the setting {min(self._unusual)}" if self._unusual else None

        def _catch_up(self) -> None:
            """An episode of these games does not depend on those before it."""
            ours, self._ours = self._ours, None
            if ours is not None:
                if self._was_reset:
                    super().reset_game()
                for action in self._actions:
                    super().act(action)
                self._skipped = ours.getFrameNumber() - super().getFrameNumber()

        def act(self, action: Any) -> Any:
            if self._ours is not None and 0 <= (number := int(action)) < 18:
                self._actions.append(number)
                return self._ours.act(number)
            self._catch_up()
            return super().act(action)

        def reset_game(self) -> None:
            self._actions, self._was_reset = bytearray(), True
            self._ours.reset_game() if self._ours else super().reset_game()

        def getFrameNumber(self) -> int:
            if self._ours is not None:
                return self._ours.getFrameNumber()
            return super().getFrameNumber() + self._skipped

    def setter(name: str) -> Callable[..., None]:
        def method(self: Any, key: Any, value: Any) -> None:
            text = os.fsdecode(key)
            if text not in _SETTINGS and (value or text != "color_averaging"):
                self._unusual |= {text}
            getattr(original, name)(self, key, value)

        return method

    def query(name: str) -> Callable[..., Any]:
        ours, theirs = getattr(ALEInterface, name), getattr(original, name)
        return lambda self: theirs(self) if self._ours is None else ours(self._ours)

    def left(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            self._catch_up()
            return getattr(original, name)(self, *args, **kwargs)

        return method

    def getter(name: str) -> Callable[..., Any]:
        (own, axes), otherwise = _ARRAYS[name], left(name)

        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            if self._ours is not None:
                array, given = getattr(self._ours, own)(), [*args, *kwargs.values(), None][0]
                if given is None:
                    return array.reshape(-1, *axes or ())
                if _takes(given, array):
                    given.reshape(-1)[:] = array.reshape(-1)
                    return given
            return otherwise(self, *args, **kwargs)

        return method

    setters = ("setInt", "setFloat", "setBool", "setString")
    for make, names in ((setter, setters), (query, _QUERIES), (left, _LEFT), (getter, _ARRAYS)):
        for name in names:
            setattr(Served, name, functools.wraps(getattr(original, name))(make(name)))
    Served.__name__ = Served.__qualname__ = original.__name__
    return Served


def _takes(buffer: Any, array: Any) -> bool:
    is_bytes = isinstance(buffer, np.ndarray) and buffer.dtype == np.uint8
    return is_bytes and buffer.size == array.size and buffer.flags.c_contiguous


@functools.cache
def _is_compared() -> bool:
    return any(own.version == VERSION for own in importlib.metadata.distributions(name="atari-py"))
