"""Counting envs, whose every transition can be checked from its numbers alone."""

import sys

import gymnasium
import numpy as np
from wrapper_kit import Counter

import paceline

#: Each env's length and time limit: it terminates, it is truncated, and it does both at once.
KINDS = [(3, 9), (9, 4), (2, 2)]


class Tunable(Counter):
    def lengthen(self, by):
        self.length += by
        return self.length

    def has_loaded(self, module):
        return module in sys.modules


def counting(mode, kinds=KINDS, wrap=lambda env: env):
    def factory(length, limit):
        return lambda: wrap(gymnasium.wrappers.TimeLimit(Counter(length), limit))

    return paceline.SyncVectorEnv([factory(*kind) for kind in kinds], autoreset_mode=mode)


def assert_counted(observations, next_observations, terminated, timed_out, kinds=KINDS):
    """The arrays have an axis of time and then one of envs. A trainer may not keep `timed_out`."""
    steps = len(observations)
    lengths, limits = np.array(kinds).T
    assert steps > 2 * np.minimum(lengths, limits).max()
    counts = np.arange(steps)[:, None] % np.minimum(lengths, limits)
    expected = (
        counts,
        counts + 1,
        counts + 1 == lengths,
        (counts + 1 == limits) & (limits < lengths),
    )
    for found, wanted in zip(
        (observations, next_observations, terminated, timed_out), expected, strict=True
    ):
        if found is not None:
            np.testing.assert_array_equal(np.asarray(found).reshape(steps, len(kinds)), wanted)
