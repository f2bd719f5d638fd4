import contextlib

import pytest
from native.cases import COSTLY_IDS, IDS
from procgen_engine import procgen_engine  # noqa: F401

import paceline


@pytest.fixture(autouse=True)
def _engine(request):
    request.getfixturevalue("procgen_engine")


@pytest.fixture(params=IDS)
def env_id(request):
    return request.param


@pytest.fixture(params=COSTLY_IDS)
def costly_id(request):
    return request.param


@pytest.fixture(params=["NextStep", "SameStep", "Disabled"])
def mode(request):
    return request.param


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
