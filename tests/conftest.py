import importlib
import multiprocessing
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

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
