"""Stepping a native pool of `make_vec` beside gymnasium's `SyncVectorEnv`."""

import collections
import contextlib

import gymnasium
from comparison import assert_same
from gymnasium.vector import AutoresetMode

import paceline
from paceline._families.tools import TOOLS

MODES = list(AutoresetMode)


@contextlib.contextmanager
def pair(env_id, count, mode=AutoresetMode.NEXT_STEP, seed=0, **keywords):
    """Our pool and the reference, both reset."""
    with paceline.make_vec(env_id, count, "native", autoreset_mode=mode, **keywords) as ours:
        tools = TOOLS[ours.capabilities.family]
        theirs = tools.reference(gymnasium.spec(env_id), count, mode, keywords)
        theirs.action_space.seed(seed)
        assert_same(ours.reset(seed=seed), theirs.reset(seed=seed), where="reset")
        yield ours, theirs


def play(ours, theirs, steps, policy=None):
    """Compare every result. Returns how often each reward ended an episode."""
    endings, observations = collections.Counter(), None
    for step in range(steps):
        is_random = policy is None or observations is None
        actions = theirs.action_space.sample() if is_random else policy(observations)
        observations, rewards, terminated, truncated, _ = expected = theirs.step(actions)
        assert_same(ours.step(actions), expected, where=f"step {step}")
        endings.update(rewards[terminated].tolist())
        ended = terminated | truncated
        if theirs.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            observations, _ = expected = theirs.reset(options={"reset_mask": ended})
            assert_same(ours.reset(options={"reset_mask": ended}), expected, where="reset")
    return endings
