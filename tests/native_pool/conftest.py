import contextlib

import pytest

import paceline


@pytest.fixture
def make():
    """`make_vec` with episodes of seven steps, a seeded reset, and closing after the test."""
    with contextlib.ExitStack() as stack:

        def make(env_id, num_envs=3, seed=0, **kwargs):
            envs = paceline.make_vec(env_id, num_envs, **{"max_episode_steps": 7, **kwargs})
            stack.enter_context(envs)
            if seed is not None:
                envs.reset(seed=seed)
            return envs

        yield make
