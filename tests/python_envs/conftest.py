import multiprocessing
import os

import pytest
from platform_kit import IS_WINDOWS
from python_envs import samples


@pytest.fixture(autouse=True)
def start_method():
    """`START_METHOD=forkserver pytest tests/python_envs` starts the workers that way."""
    usual = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(os.environ.get("START_METHOD", usual), force=True)
    if not IS_WINDOWS:
        # Each worker would otherwise spend a second on these imports.
        multiprocessing.set_forkserver_preload(["hypothesis", "paceline", "pytest"])
    yield
    multiprocessing.set_start_method(usual, force=True)


@pytest.fixture(params=samples.BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def build():
    """`samples.build`, for envs that are closed after the test."""
    made = []

    def build(*args, **kwargs):
        made.append(samples.build(*args, **kwargs))
        return made[-1]

    yield build
    for envs in made:
        envs.close(terminate=True)
