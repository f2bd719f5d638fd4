"""Playing one of our envs beside the old library's own."""

import contextlib
import importlib.util

import pytest
from comparison import assert_same

from paceline._versions import BEFORE_1_0

gymnasium_has_atari = pytest.mark.skipif(
    BEFORE_1_0 and not importlib.util.find_spec("shimmy"), reason="only gym has Atari envs here"
)


def play_both(ours, theirs, steps, seed=3):
    """Compare a reset and `steps` steps, and return how many of them ended an episode."""
    endings = 0
    with contextlib.closing(ours), contextlib.closing(theirs):
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space
        theirs.action_space.seed(seed)
        assert_same(ours.reset(seed=seed), theirs.reset(seed=seed), where="reset")
        for step in range(steps):
            actions = theirs.action_space.sample()
            expected = theirs.step(actions)
            assert_same(ours.step(actions), expected, where=f"step {step}")
            endings += any(expected[2] | expected[3])
    return endings
