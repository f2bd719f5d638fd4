import importlib
import os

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

if os.environ.get("CI"):
    # In CI a missing optional package is a failure, not a skip.
    pytest.importorskip = lambda name, *args, **kwargs: importlib.import_module(name)
