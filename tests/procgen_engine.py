"""A fixture for any test folder: `from procgen_engine import procgen_engine` in its conftest."""

import pytest
from gymnasium.error import DependencyNotInstalled

from paceline._backends.native.families.procgen import engine, install


@pytest.fixture(scope="session")
def procgen_engine():
    """The Procgen engine, installed as a user would install it if it is missing."""
    try:
        return engine.find()
    except DependencyNotInstalled:
        install.install()
        return engine.find()
