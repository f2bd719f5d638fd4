"""The class that takes the place of atari_py's `ALEInterface`, beside the real one."""

import importlib.util
import zlib

import numpy as np
import pytest
from launch_kit import same_output

from paceline._families.atari.ale_atari_py import GAMES, served_class

if importlib.util.find_spec("atari_py") is None:
    pytest.skip("only CleanRL's stack has atari_py", allow_module_level=True)
import atari_py
from ale_kit import rom
from atari_injections import injections

Served = served_class(atari_py.ALEInterface, lambda what, why: None)
QUERIES = ["game_over", "lives", "getFrameNumber", "getEpisodeFrameNumber", "getRAM"]
SCREENS = ["getScreen", "getScreenGrayscale", "getScreenRGB", "getScreenRGB2"]


class Both:
    def __init__(self, game, sticky=0.0, **settings):
        self.ours, self.theirs = Served(), atari_py.ALEInterface()
        self.rng = np.random.default_rng(zlib.crc32(game.encode()))
        self("setFloat", "repeat_action_probability", sticky)
        for key, value in {"random_seed": self.rng.integers(2**31), **settings}.items():
            self("setInt", key, value)
        self("loadROM", str(rom(game)))

    def __call__(self, name, *args):
        ours, theirs = (getattr(ale, name)(*args) for ale in (self.ours, self.theirs))
        assert type(ours) is type(theirs) and np.array_equal(ours, theirs), name
        return ours

    def play(self, frames):
        actions = self("getLegalActionSet" if self.rng.random() < 0.2 else "getMinimalActionSet")
        for frame, action in enumerate(self.rng.choice(actions, frames).repeat(4)[:frames]):
            for name in [*QUERIES, *(SCREENS if frame % 25 == 0 else [])]:
                self(name)
            self("act", action)


def test_episodes_limits_and_buffers():
    both = Both("breakout", max_num_frames_per_episode=90, frame_skip=0)
    for _ in range(2):
        both.play(100)
        both("reset_game")
    for name in [*SCREENS, "getRAM"]:
        buffer = np.zeros_like(both(name))
        assert getattr(both.ours, name)(buffer) is buffer and np.array_equal(buffer, both(name))
    assert both.ours._ours is not None


@pytest.mark.parametrize("resets", [0, 2])
def test_atari_py_takes_a_game_over_to_save_it(resets):
    both = Both("pong")
    for _ in range(resets):
        both.play(30)
        both("reset_game")
    both.play(80)
    states = [(ale, ale.cloneState()) for ale in (both.ours, both.theirs)]
    both.play(20)
    for ale, state in states:
        ale.restoreState(state)
    both.play(20)


@pytest.mark.parametrize(
    ("game", "settings"),
    [("seaquest", {}), ("pong", {"sticky": 0.25}), ("pong", {"frame_skip": 2})],
)
def test_what_would_differ_is_left_to_it(game, settings):
    both = Both(game, **settings)
    both.play(30)
    assert both.ours._ours is None


def test_a_program_is_served():
    assert same_output("atari_py") == ["atari_py playing breakout: native"]


@pytest.mark.sweep
@pytest.mark.parametrize("game", sorted(GAMES))
def test_every_game_that_is_served(game):
    both = Both(game)
    # Each reset draws the console's timer anew.
    for frames in [1500, *[8] * 60]:
        both.play(frames)
        both("reset_game")
    both.play(100)
    assert both.ours._ours is not None
    both.ours._catch_up()
    both.play(30)

    # Scores and ends that random play does not reach. atari_py's RAM is set through a state.
    both("loadROM", str(rom(game)))
    ours, theirs = both.ours._ours, both.theirs
    both.play(60)
    start = ours.cloneState(), theirs.encodeState(theirs.cloneState())
    place = start[1].tobytes().index(theirs.getRAM().astype("<i4").tobytes())
    for _, changes in zip(range(300), injections(game, both.rng), strict=False):
        own, state = ours.cloneState(), theirs.encodeState(saved := theirs.cloneState())
        theirs.deleteState(saved)
        own, state = (start[0], start[1].copy()) if both("game_over") else (own, state)
        ours.restoreState(own)
        for index, value in changes.items():
            ours.setRAM(int(index), int(value))
            state[place + 4 * index] = value
        theirs.restoreState(theirs.decodeState(state))
        for action in both.rng.integers(9, size=2):
            both("act", action), both("lives"), both("game_over")
