"""Forks, threads, Ctrl-C and idleness."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from interrupts import collector_off
from native.cases import actions_for, assert_same, play


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_and_the_parent_is_unharmed(make, env_id):
    envs, twin = make(env_id, num_threads=2), make(env_id)
    actions = actions_for(envs, 10)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            with pytest.raises(RuntimeError, match="forked"):
                envs.step(actions[0])
            envs.close()
            play(make(env_id, num_threads=2), actions)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(play(envs, actions), play(twin, actions))


def test_a_second_thread_is_refused_and_no_step_is_lost(make, costly_id):
    envs, twin = make(costly_id, 8), make(costly_id, 8)
    actions = envs.action_space.sample()
    steps, refusals = [], []

    def hammer(_):
        while len(steps) < 20 or not refusals:
            try:
                envs.step(actions)
                steps.append(1)
            except RuntimeError as error:
                refusals.append(str(error))
                time.sleep(0.001)

    with ThreadPoolExecutor() as threads:
        list(threads.map(hammer, range(2)))
    assert all("another thread" in text for text in refusals)
    assert_same(envs.step(actions), play(twin, [actions] * (len(steps) + 1))[-1])


def test_vector_envs_on_different_threads_do_not_meet(make, env_id):
    pools = [make(env_id, num_threads=2) for _ in range(4)]
    actions = actions_for(pools[0], 30)
    expected = play(pools.pop(), actions)
    with ThreadPoolExecutor() as threads:
        assert_same(list(threads.map(play, pools, [actions] * 3)), [expected] * 3)


@contextlib.contextmanager
def ctrl_c_after(seconds):
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with collector_off(), pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)


def test_ctrl_c_stops_a_loop_and_a_reset_revives_it(make, env_id):
    envs = make(env_id)
    actions = actions_for(envs, 10)
    with ctrl_c_after(0.05):
        while True:
            play(envs, actions)
    envs.reset(seed=0)
    assert_same(play(envs, actions), play(make(env_id), actions))


def slow_to_reset(make):
    return make("caveflyer", 48, seed=None, num_threads=1, use_generated_assets=True)


def test_ctrl_c_abandons_a_long_call(make):
    envs = slow_to_reset(make)
    with ctrl_c_after(0.02):
        envs.reset(seed=0)
    with pytest.raises(Exception, match="needs reset"):
        envs.step(envs.action_space.sample())


def test_ctrl_c_in_recv_loses_nothing(make):
    envs = slow_to_reset(make)
    envs.async_reset(seed=0)
    with ctrl_c_after(0.02):
        envs.recv()
    assert envs.recv()[4]["env_id"].tolist() == list(range(48))


def workers():
    """The CPU seconds of each of this process's native threads."""
    threads = psutil.Process().threads()
    named = [t for t in threads if psutil.Process(t.id).name().startswith("paceline-")]
    return {thread.id: thread.user_time + thread.system_time for thread in named}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the names of threads")
def test_an_idle_pool_sleeps_and_a_closed_one_has_no_threads(make, costly_id):
    gc.collect()
    others = workers().keys()
    envs = make(costly_id, 16, num_threads=16)
    envs.send(envs.action_space.sample())
    envs.recv()
    time.sleep(0.2)
    before = workers()
    time.sleep(0.3)
    assert workers() == before and len(before.keys() - others) == 16
    envs.close()
    time.sleep(0.05)
    assert workers().keys() <= others


def test_a_process_exits_cleanly_with_envs_on_their_way(costly_id):
    code = f"import paceline; envs = paceline.make_vec({costly_id!r}, 32); envs.async_reset()"
    assert subprocess.run([sys.executable, "-c", code], timeout=120, check=False).returncode == 0
