import contextlib

import pytest
from contract.subjects import MODES


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def make(subject, require):
    """Makes the subject with episodes of seven steps, resets it, and closes it after the test."""
    require(subject.needs)
    with contextlib.ExitStack() as stack:

        def make(num_envs=3, seed=0, **options):
            envs = subject.build(num_envs, **{"max_episode_steps": 7, **options})
            stack.callback(envs.close)
            if seed is not None:
                envs.reset(seed=seed)
            return envs

        yield make
