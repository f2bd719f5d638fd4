"""A native pool under a limit on memory, on a pinned thread, and in a signal handler."""

import ctypes.util
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


def run(code, **variables):
    command, environment = [sys.executable, "-c", code], {**os.environ, **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_running_out_of_address_space_is_a_memory_error():
    code = """
import resource, paceline
from paceline._backends.native import envs as estimates

estimates.check_fits = lambda *_, **__: None  # The estimate may be too low.
envs = paceline.make_vec("ALE/Pong-v5", 16)
envs.reset()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (60 << 20),) * 2)
for work in (
    lambda: paceline.make_vec("CartPole-v1", 500_000).reset(),
    lambda: paceline.make_vec("ALE/Pong-v5", 5_000).reset(),
    lambda: [envs.snapshot() for _ in range(10**4)],
):
    try:
        work()
    except MemoryError:
        print("refused")
print(len(envs.snapshot()))
"""
    assert run(code) == ["refused"] * 3 + ["16"]


def test_the_address_space_that_mujoco_reserves_is_counted(require):
    require("mujoco")
    code = """
import re, resource, paceline
from paceline._backends.native import envs as estimates

paceline.make_vec("Ant-v5", 1).reset()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (500 << 20),) * 2)
try:
    paceline.make_vec("Ant-v5", 100)
except ValueError as error:
    most = int(re.search(r"at most (\\d+)", str(error))[1])
envs = paceline.make_vec("Ant-v5", most * 3 // 4, num_threads=1)
envs.reset()
estimates.check_fits = lambda *_, **__: None
for work in (lambda: paceline.make_vec("Ant-v5", most), lambda: envs.get_attr("model")):
    try:
        work()
    except MemoryError:
        print("refused")
print(envs.step(envs.action_space.sample())[0].ndim)
"""
    assert run(code) == ["refused", "refused", "2"]


def test_the_first_call_runs_no_code_of_numpys_in_which_a_signal_would_panic():
    code = """
import numpy.lib, paceline._core

def interrupted(*arguments):
    raise KeyboardInterrupt

numpy.lib.NumpyVersion = interrupted
envs = paceline.make_vec("CartPole-v1", 2)
envs.reset()
print(envs.step([0, 1])[1].sum())
"""
    assert run(code) == ["2.0"]


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="it needs an OpenMP runtime")
def test_workers_use_every_core_after_openmp_has_pinned_the_main_thread():
    code = """
import ctypes, glob, os, paceline._core

cores, count = os.sched_getaffinity(0), paceline._core.available_cores()
ctypes.CDLL("libgomp.so.1")
print(len(os.sched_getaffinity(0)), paceline._core.available_cores() == count)
envs = paceline.make_vec("CartPole-v1", 4, num_threads=1)
envs.async_reset()
envs.recv()
for name in glob.glob("/proc/self/task/*/comm"):
    if open(name).read().startswith("paceline"):
        print(os.sched_getaffinity(int(name.split("/")[-2])) == cores)
os.sched_setaffinity(0, {max(cores)})  # The user's own choice stands.
print(paceline._core.available_cores())
"""
    assert run(code, OMP_PROC_BIND="true", OMP_PLACES="threads") == ["1", "True", "True", "1"]


def test_a_signal_handler_is_told_why_it_cannot_use_the_pool(make):
    envs, refusals = make("ALE/Pong-v5", 32, frameskip=1000, num_threads=1), []

    def handler(*_):
        try:
            envs.snapshot([0])
        except RuntimeError as error:
            refusals.append(str(error))

    before = signal.signal(signal.SIGALRM, handler)
    try:
        for _ in range(20):
            signal.setitimer(signal.ITIMER_REAL, 0.005)
            assert len(envs.step(np.zeros(32, int))[1]) == 32
            if refusals:
                break
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert refusals and "signal handler" in refusals[0]


def test_a_program_ends_cleanly_while_daemon_threads_step():
    code = """
import threading, time, numpy, paceline

def act(envs, play):
    envs.reset(seed=0)
    while True:
        play(envs, numpy.zeros(4, int))

for env_id in ("CartPole-v1", "ALE/Pong-v5"):
    for play in (lambda e, a: e.step(a), lambda e, a: e.step(a, [0, 1, 2, 3])):
        threading.Thread(target=act, args=(paceline.make_vec(env_id, 4), play), daemon=True).start()
time.sleep(0.3)
print("ended")
"""
    assert run(code) == ["ended"]


@pytest.mark.parametrize(
    ("env_id", "slow"), [("ALE/Pong-v5", {"frameskip": 1000}), ("Ant-v5", {"frame_skip": 100})]
)
def test_a_close_that_is_refused_in_a_signal_handler_leaves_the_pool_open(make, env_id, slow):
    envs, refusals = make(env_id, 32, num_threads=1, **slow), []

    def handler(*_):
        with pytest.raises(RuntimeError, match="signal handler") as refusal:
            envs.close()
        refusals.append(refusal)

    actions, before = envs.action_space.sample(), signal.signal(signal.SIGPROF, handler)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.01)
        envs.step(actions)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert refusals and not envs.closed and len(envs.snapshot()) == 32
