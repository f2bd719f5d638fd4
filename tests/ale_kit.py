"""An `ALEInterface` of ours beside that of the installed ale-py, whichever release it is."""

import os
import zlib
from pathlib import Path

import numpy as np
import pytest

from paceline._families.atari import games

ale_py = pytest.importorskip("ale_py")
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)

RELEASE = tuple(map(int, ale_py.__version__.split(".")))  # noqa: RUF048
PAL = {game for game, cartridge in games.cartridges().items() if cartridge["pal"]}
QUERIES = ["lives", "game_over", "game_truncated", "getFrameNumber", "getEpisodeFrameNumber"]
QUERIES = [name for name in QUERIES if hasattr(ale_py.ALEInterface, name)]
SCREENS = ["getScreen", "getScreenGrayscale", "getScreenRGB"]
LISTS = ["getLegalActionSet", "getMinimalActionSet", "getAvailableModes"]
LISTS += ["getAvailableDifficulties", "getScreenDims", "getRAMSize"]
SUMMARY = ["getCurrentMode", "getDifficulty", "getFrameNumber", "getEpisodeFrameNumber"]


def rom(game):
    return Path(
        os.environ.get("ALE_ROMS_DIR") or Path(ale_py.__file__).parent / "roms", f"{game}.bin"
    )


class Both:
    """Makes each call on both interfaces, and checks that they answer alike."""

    def __init__(self, kind):
        self.ours, self.theirs = kind(), ale_py.ALEInterface()
        self.calls = []

    def __call__(self, name, *args):
        self.calls.append((name, *args))
        ours, theirs = getattr(self.ours, name)(*args), getattr(self.theirs, name)(*args)
        assert type(ours) is type(theirs), name
        equal = np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs
        if not equal:
            moves = [call for call in self.calls if not call[0].startswith(("g", "lives"))]
            pytest.fail(f"{name} differs after {moves[-12:]}")
        return ours

    def into_buffers(self, name):
        buffers = [np.full_like(getattr(self.theirs, name)(), 7) for _ in range(2)]
        assert getattr(self.ours, name)(buffers[0]) is getattr(self.theirs, name)(buffers[1])
        assert np.array_equal(*buffers), name

    def clone(self, include_rng):
        states = [ale.cloneState(include_rng=include_rng) for ale in (self.ours, self.theirs)]
        assert [getattr(states[0], n)() for n in SUMMARY] == [
            getattr(states[1], n)() for n in SUMMARY
        ]
        return states

    def restore(self, states):
        self.calls.append(("restoreState",))
        self.ours.restoreState(states[0])
        self.theirs.restoreState(states[1])


def load_with_random_settings(both, game, rng):
    both("setInt", "random_seed", int(rng.integers(-(2**31), 2**31)))
    both("setFloat", "repeat_action_probability", float(rng.choice([0, 0.25, rng.random()])))
    both("setInt", "frame_skip", int(rng.choice([0, 1, 1, 3])))
    both("setInt", "max_num_frames_per_episode", int(rng.choice([0, 0, 0, 400])))
    if RELEASE >= (0, 8):
        both("setInt", "reward_max", int(rng.choice([2**31 - 1, 5])))
        both("setBool", "truncate_on_loss_of_life", bool(rng.random() < 0.2))
    # ALE blends PAL's odd pixel values through memory that it never wrote.
    both("setBool", "color_averaging", bool(rng.random() < 0.2) and game not in PAL)
    both("loadROM", rom(game))
    for name in LISTS:
        both(name)


def random_calls(both, game, seed, count):
    rng = np.random.default_rng([seed, zlib.crc32(game.encode())])
    load_with_random_settings(both, game, rng)
    states = [both.clone(True)]
    for _ in range(count):
        roll = rng.random()
        if roll < 0.55:
            action, strength = int(rng.integers(18)), float(rng.choice([1, 1, 0.4]))
            for _ in range(rng.integers(1, 12)):
                both("act", action, *([strength] if RELEASE >= (0, 10) else []))
        elif roll < 0.75:
            both(rng.choice(SCREENS))
        elif roll < 0.82:
            both.into_buffers(rng.choice([*SCREENS, "getRAM"]))
        elif roll < 0.88:
            states.append(both.clone(bool(rng.integers(2))))
        elif roll < 0.93:
            both.restore(states[rng.integers(len(states))])
        elif roll < 0.95:
            # Other values can crash a game, and ALE then never returns from a reset.
            index = int(rng.integers(128))
            both("setRAM", index, int(both("getRAM")[index]))
        elif roll < 0.965:
            both("setMode", int(rng.choice(both("getAvailableModes")[:4])))
        elif roll < 0.98:
            both("setDifficulty", int(rng.choice(both("getAvailableDifficulties"))))
        elif roll < 0.997:
            both("reset_game")
        else:
            load_with_random_settings(both, game, rng)
        for name in [*QUERIES, "getRAM"]:
            both(name)
        if both("game_over") and rng.random() < 0.3:
            both("reset_game")
