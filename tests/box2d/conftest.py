import pytest


@pytest.fixture(autouse=True)
def _box2d():
    pytest.importorskip("Box2D")
