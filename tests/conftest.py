import importlib
import importlib.util
import multiprocessing
import os
import random
import runpy
import secrets
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from procgen_engine import procgen_engine  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A run in the background inherits ignored signals, and would pass that on to the processes that
# the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Importing TorchRL would make "spawn" the default for every test. Those that want it say so.
if "fork" in multiprocessing.get_all_start_methods():
    multiprocessing.set_start_method("fork", force=True)

if os.environ.get("CI"):
    # In CI a missing optional package is a failure, not a skip.
    pytest.importorskip = lambda name, *args, **kwargs: importlib.import_module(name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, a file's tests share a process, and so do all that use Ray.

    Those come last: a process can start only one cluster, and should not fork beside it.
    """

    def uses_ray(item):
        return "ray" in item.fixturenames or item.get_closest_marker("ray") is not None

    items.sort(key=uses_ray)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ray" if uses_ray(item) else item.path.stem))


@pytest.fixture(scope="session")
def ray():
    """Ray, connected to two local nodes."""
    if importlib.util.find_spec("ray") is None:
        pytest.importorskip("ray")
    cluster = runpy.run_path(str(Path(__file__).parents[1] / "benches" / "ray_cluster.py"))
    with cluster["two_nodes"](cpus_each=1):
        yield importlib.import_module("ray")


@pytest.fixture
def require(request):
    """A function that readies what a test needs: "procgen", "ray", a package's name, or None."""

    def require(need):
        if need in ("procgen", "ray"):
            request.getfixturevalue("procgen_engine" if need == "procgen" else need)
        elif need is not None:
            pytest.importorskip(need)

    return require


@pytest.fixture(autouse=True)
def repeatable_entropy(request, monkeypatch):
    """Unseeded spaces and generators draw the same numbers in every run of a test.

    A forked child gets real entropy, or all children would draw alike.
    """
    source, process = random.Random(request.node.originalname), os.getpid()

    def randbits(count):
        return source.getrandbits(count) if os.getpid() == process else secrets.randbits(count)

    monkeypatch.setattr(np.random.bit_generator, "randbits", randbits)
    random.seed(0)
    np.random.seed(0)


@pytest.fixture(autouse=True)
def groups_of_any_size(monkeypatch):
    """The few cheap envs of a test would not be worth a native group beside Python ones."""
    monkeypatch.setattr("paceline._backends.mixed.backend._LEAST_GAIN", 0)
