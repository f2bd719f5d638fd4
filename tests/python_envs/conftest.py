import pytest
from python_envs import samples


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
