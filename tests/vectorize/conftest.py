import pytest
from vectorize_kit import copy_of_sb3


@pytest.fixture(scope="session")
def sb3():
    copy = copy_of_sb3()
    copy.Monitor = copy_of_sb3("monitor.py").Monitor
    return copy
