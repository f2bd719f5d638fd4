"""A fixture for any test folder: `from procgen_engine import procgen_engine` in its conftest."""

import pytest
from gymnasium.error import DependencyNotInstalled

from paceline._families.procgen import files, install


@pytest.fixture(scope="session")
def procgen_engine():
    """The folder of Procgen's images, installed as a user would install them if missing."""
    try:
        return files.installed()
    except DependencyNotInstalled:
        install.install()
        return files.installed()
