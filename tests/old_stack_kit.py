"""Playing one of our envs beside the old library's own."""

import collections
import contextlib
import importlib.util

import pytest
from comparison import assert_same

from paceline._versions import BEFORE_1_0

gymnasium_has_atari = pytest.mark.skipif(
    BEFORE_1_0 and not importlib.util.find_spec("shimmy"), reason="only gym has Atari envs here"
)


def play_both(ours, theirs, steps, seed=3, close=True):
    """Compare a reset and `steps` steps, and return how many of them ended an episode."""
    endings = 0
    with contextlib.ExitStack() as stack:
        for envs in (ours, theirs) if close else ():
            stack.callback(envs.close)
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space
        theirs.action_space.seed(seed or 0)
        assert_same(ours.reset(seed=seed), theirs.reset(seed=seed), where="reset")
        for step in range(steps):
            actions = theirs.action_space.sample()
            expected = theirs.step(actions)
            assert_same(ours.step(actions), expected, where=f"step {step}")
            endings += any(expected[2] | expected[3])
    return endings


def layers(env):
    return [env] if env is env.unwrapped else [env, *layers(env.env)]


def is_native(layer):
    """While native code has a layer's state, a subclass traps the access to it."""
    return "__setattr__" in vars(type(layer))


#: The attributes in which the old wrappers keep their state, clocks aside.
STATE = """_elapsed_steps _obs_buffer episode_count episode_id episode_lengths episode_returns
frames game_over length_queue lives obs_buffer obs_rms return_queue return_rms returns state step_id
terminated truncated was_real_done""".split()  # noqa: SIM905


def state_of(env):
    def plain(value):
        if isinstance(value, (collections.deque, tuple)):
            return list(value)
        return vars(value) if type(value).__name__ == "RunningMeanStd" else value

    return [{n: plain(v) for n, v in vars(layer).items() if n in STATE} for layer in layers(env)]
