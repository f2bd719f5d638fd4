"""How long workers live, and the memory and CPU that they use."""

import gc
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from platform_kit import START_METHODS, UNDER_WINE, needs_fork
from python_envs.processes import is_gone, run_script, within
from python_envs.samples import (
    Counter,
)

import paceline

psutil = pytest.importorskip("psutil")


@pytest.mark.parametrize("context", START_METHODS)
def test_a_killed_parent_leaves_no_worker_even_if_an_env_holds_the_gil(context):
    shared_before = set(Path("/dev/shm").glob("*"))
    script = run_script(f"""
def hog(env, action):
    if action:
        print(*action, flush=True)
        sum(range(10**15))
envs = build("processes", [lambda: Counter(on_step=hog)] * 2, context={context!r})
envs.reset()
envs.step([None, {{process.pid for process in envs.processes}}])
""")
    with script:
        pids = [int(pid) for pid in script.stdout.readline().split()]
        script.kill()
        assert len(pids) == 2 and within(3, lambda: all(map(is_gone, pids)))
    assert set(Path("/dev/shm").glob("*")) <= shared_before


def test_a_script_that_never_closes_its_env_exits():
    script = run_script("""
class Closing(Counter):
    def close(self):
        print("closed", flush=True)
class Owner:
    def __del__(self):
        self.envs.close()
owner = Owner()
owner.envs = paceline.AsyncVectorEnv([Closing], daemon=False)
owner.envs.reset()
""")
    assert script.communicate(timeout=60)[0].split() == ["closed"] and script.returncode == 0


def test_a_script_exits_quietly_while_daemon_threads_step():
    code = """
def act(envs):
    envs.reset()
    while True:
        envs.step([0] * 4)
factories = [lambda: Counter(on_step=lambda env, action: time.sleep(1e-4))] * 4
for envs in [build(backend, factories) for backend in BACKENDS[::-1]]:
    threading.Thread(target=act, args=(envs,), daemon=True).start()
time.sleep(0.3)
"""
    script = run_script(code, stderr=subprocess.STDOUT)
    assert (script.communicate(timeout=60)[0], script.returncode) == ("", 0)


@needs_fork
def test_a_forked_child_that_exits_leaves_the_workers_alone():
    code = """
envs = build("processes", [Counter] * 2)
envs.reset()
if (child := os.fork()) == 0:
    raise SystemExit
os.waitpid(child, 0)
print(envs.step([0, 0])[1])
"""
    script = run_script(
        "import warnings; warnings.simplefilter('ignore')" + code, stderr=subprocess.STDOUT
    )
    assert script.communicate(timeout=60)[0] == "[1. 1.]\n"


def test_a_dropped_env_ends_its_workers():
    envs = paceline.AsyncVectorEnv([Counter] * 2)
    pids = envs.call("pid")
    del envs
    gc.collect()
    assert all(map(is_gone, pids))


def test_workers_outlive_the_thread_that_started_them(build):
    made = []
    thread = threading.Thread(target=lambda: made.append(build("processes", [Counter] * 2)))
    thread.start()
    thread.join()
    time.sleep(0.1)
    assert made[0].reset()[0].shape == (2, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_observations_are_lent_from_shared_memory_outside_dev_shm(build, monkeypatch):
    # Some builds of Python, such as conda-forge's, lack this function.
    monkeypatch.delattr(os, "memfd_create", raising=False)

    def mapping(array):
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if start <= array.ctypes.data < end:
                return line

    factories = [lambda: Counter(shape=(999, 999))] * 2
    assert "memfd:paceline" in mapping(build("processes", factories).reset()[0])
    assert "memfd" not in mapping(build("processes", factories, shared_memory=False).reset()[0])


@pytest.mark.parametrize("workers", [2, 12])
@pytest.mark.skipif(UNDER_WINE, reason="wine gives the caller's CPU time for any process")
def test_an_idle_pool_uses_no_cpu(build, workers):
    envs = build("processes", [Counter] * 12, num_workers=workers)
    envs.reset()
    envs.step([0] * 12)
    time.sleep(0.3)
    processes = [psutil.Process(process.pid) for process in envs.processes]
    before = [(p.cpu_times(), p.num_ctx_switches()) for p in processes]
    time.sleep(0.3)
    assert [(p.cpu_times(), p.num_ctx_switches()) for p in processes] == before


@pytest.mark.parametrize("context", [method for method in START_METHODS if method != "forkserver"])
def test_a_workers_matrix_products_stay_on_one_thread(build, context):
    class Multiplier(Counter):
        def others_share(self):
            matrix = np.ones((700, 700))
            time.sleep(0.3)
            whole, own = time.process_time(), time.thread_time()
            for _ in range(5):
                matrix @ matrix
            return 1 - (time.thread_time() - own) / (time.process_time() - whole)

    assert build("processes", [Multiplier], context=context).call("others_share")[0] < 0.1
