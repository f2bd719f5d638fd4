"""A pytest plugin for running under qemu and wine."""

import itertools
import multiprocessing
import os
import zlib

import pytest


def pytest_collection_finish():
    """qemu 7.2 aborts the forked child of a process that has had threads, if it starts one."""
    if os.environ.get("UNDER_QEMU"):
        multiprocessing.set_start_method("forkserver", force=True)
        multiprocessing.set_forkserver_preload(["paceline._backends.python.processes", "pytest"])


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Keeps one in `ONE_IN` of each test's cases, since emulation is slow."""
    kept = []
    for (path, name), group in itertools.groupby(items, lambda i: (i.path, i.originalname)):
        cases = list(group)
        step = 1 if path.name == "test_platforms.py" else int(os.environ.get("ONE_IN", 1))
        # Tests start at different cases, so that between them they cover every kind of pool.
        kept += cases[zlib.crc32(name.encode()) % min(step, len(cases)) :: step]
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = kept
