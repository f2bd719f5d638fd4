"""The timeout of `step_wait`, on envs that take long over a step."""

import contextlib
import multiprocessing

import pytest
from vectorize_kit import make_atari

import paceline


@pytest.mark.parametrize("route", ["make_vec", "vectorize"])
def test_a_step_that_takes_too_long_raises_and_a_reset_mends_it(route):
    def make():
        return make_atari("ALE/Enduro-v5", frameskip=10_000)

    if route == "vectorize":
        envs = paceline.vectorize([make] * 12, num_threads=1)
    else:
        envs = paceline.make_vec(make().spec, 12, preprocessing="none", num_threads=1)
    with contextlib.closing(envs):
        first = envs.reset(seed=0)[0]
        envs.step_async([0] * 12)
        with pytest.raises(multiprocessing.TimeoutError, match="step_wait"):
            envs.step_wait(timeout=0)
        assert (envs.reset(seed=0)[0] == first).all()
        envs.step_async([0] * 12)
        assert envs.step_wait(timeout=60)[0].shape == first.shape
