import importlib.util
import runpy
from pathlib import Path

import pytest
from procgen_engine import procgen_engine  # noqa: F401

BENCHES = Path(__file__).parents[2] / "benches"


@pytest.fixture(scope="module")
def ray():
    """Ray, connected to two local nodes."""
    if importlib.util.find_spec("ray") is None:
        pytest.importorskip("ray")
    with runpy.run_path(str(BENCHES / "ray_cluster.py"))["two_nodes"](cpus_each=1):
        yield importlib.import_module("ray")
