import gc
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from python_envs.samples import BACKENDS, Counter, build

psutil = pytest.importorskip("psutil")
pytestmark = [
    pytest.mark.soak,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
]

#: What the allocator may keep. A leak of one small object an episode is ten times as much.
SLACK = 4 << 20


def footprint():
    """Counts that must not change, and the memory of this process and its workers."""
    gc.collect()
    me = psutil.Process()
    family = [me, *me.children()]
    counts = {
        "processes": len(family),
        "files": [process.num_fds() for process in family],
        "threads": threading.active_count(),
        "system threads": me.num_threads(),
        "shared mappings": Path("/proc/self/maps").read_text().count("memfd:paceline"),
    }
    return counts, sum(process.memory_info().rss for process in family)


def assert_no_growth(work, warm_up, rounds):
    for index in range(warm_up):
        work(index)
    counts, memory = footprint()
    for index in range(rounds):
        work(index)
    counts_after, memory_after = footprint()
    print(f"memory grew by {memory_after - memory:,} bytes; {counts_after}")
    assert counts_after == counts
    assert memory_after - memory < SLACK


def test_a_thousand_pools_leave_nothing_behind():
    def cycle(_):
        for backend in BACKENDS:
            with build(backend, [lambda: Counter(shape=(64, 64))] * 4) as envs:
                envs.reset()
                envs.step([0] * 4)

    assert_no_growth(cycle, 30, 1000)


@pytest.mark.parametrize("backend", BACKENDS)
def test_ten_million_steps_leave_nothing_behind(backend):
    def on_step(env, action):
        info = {"count": env.count, "copy": env.buffer} if env.count % 9 else {"odd": {env.count}}
        return env.buffer, 1.0, env.count == 50, False, info

    options = {"autoreset_mode": "SameStep", "record_episode_statistics": True}
    with build(backend, [lambda: Counter(on_step=on_step)] * 100, **options) as envs:
        envs.reset()
        actions, ids = np.zeros(100, int), np.arange(100)
        assert_no_growth(lambda i: envs.step(actions, None if i % 8 else ids), 10_000, 100_000)
