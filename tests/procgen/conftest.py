import pytest
from procgen_engine import procgen_engine  # noqa: F401


@pytest.fixture(autouse=True)
def _engine(request):
    request.getfixturevalue("procgen_engine")
