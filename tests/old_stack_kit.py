"""Playing one of our envs beside the old library's own."""

import contextlib

from comparison import assert_same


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
