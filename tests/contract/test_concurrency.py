"""Forks, threads and signals."""

import itertools
import os
import pickle
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from comparison import assert_same
from contract.playing import actions_for, play
from contract.subjects import ASYNC, COSTLY, NATIVE, POOLS, PYTHON, RAY, THREADS, WRAPPED, on
from interrupts import ctrl_c_after, interrupt_at, repeat_until
from platform_kit import needs_fork, needs_unix_signals

import paceline

LOCAL = [subject for subject in POOLS if subject is not RAY]


@on(*NATIVE, ASYNC, THREADS)
@pytest.mark.filterwarnings("ignore:.*fork")
@needs_fork
def test_a_forked_child_is_refused_and_the_parent_is_unharmed(make):
    envs, twin = make(), make()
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
            with make() as own:
                play(own, actions)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(play(envs, actions), play(twin, actions))


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@on(*COSTLY, *PYTHON, *WRAPPED)
@pytest.mark.usefixtures("frequent_thread_switches")
def test_a_second_thread_is_refused_and_no_step_is_lost_or_scrambled(make):
    envs, twin = make(4), make(4)
    actions = envs.action_space.sample()
    steps, refusals = [], []

    def hammer(_):
        while len(steps) < 20 or (not refusals and len(steps) < 20_000):
            try:
                steps.append(envs.step(actions)[0].tobytes())
            except RuntimeError as error:
                refusals.append(str(error))
                time.sleep(0.001)

    with ThreadPoolExecutor() as threads:
        list(threads.map(hammer, range(2)))
    assert refusals and all("another thread" in text for text in refusals)
    assert sorted(steps) == sorted(twin.step(actions)[0].tobytes() for _ in steps)


@on(*COSTLY)
def test_an_interrupted_recv_loses_no_batch_and_keeps_the_default_of_send(make):
    envs = make(3, None, batch_size=1)
    actions, received = actions_for(envs, 1)[0][:1], []

    def receive():
        received.extend(envs.recv()[4]["env_id"])

    for point in itertools.count():
        envs.async_reset(seed=0)
        received.clear()
        receive()
        is_interrupted = interrupt_at(point, receive, under=paceline.__path__[0])
        envs.send(actions)
        sent = received[-1]
        while len(received) < 4:
            receive()
        assert sorted(received) == sorted([0, 1, 2, sent])
        if not is_interrupted:
            break
    assert point > 1


@on(*LOCAL)
def test_pools_on_different_threads_do_not_meet(make):
    pools = [make() for _ in range(3)]
    actions = actions_for(pools[0], 20)
    expected = play(pools.pop(), actions)
    with ThreadPoolExecutor() as threads:
        assert_same(list(threads.map(play, pools, [actions] * 2)), [expected] * 2)


@on(*POOLS)
def test_ctrl_c_stops_a_loop_and_a_reset_revives_it(make):
    envs = make()
    actions = actions_for(envs, 10)
    with ctrl_c_after(0.03):
        while True:
            play(envs, actions)
    envs.reset(seed=0)
    assert_same(play(envs, actions), play(make(), actions))


@on(*LOCAL)
@pytest.mark.timeout(method="thread")
@needs_unix_signals
def test_a_checkpoint_from_a_signal_handler_is_whole_or_refused(make):
    envs, twin = make(), make()
    actions, outcomes, steps = envs.action_space.sample(), [], []

    def checkpoint(*_):
        try:
            outcomes.append((len(steps), pickle.dumps(envs)))
        except RuntimeError as error:
            outcomes.append(error)

    def step():
        steps.append(envs.step(actions)[0])

    handler = signal.signal(signal.SIGALRM, checkpoint)
    try:
        for count in range(4):
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            repeat_until(lambda count=count: len(outcomes) > count, step)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    expected = [twin.step(actions)[0] for _ in range(len(steps) + 2)]
    assert_same(steps, expected[: len(steps)])
    for outcome in outcomes:
        if isinstance(outcome, RuntimeError):
            assert "signal handler" in str(outcome)
            continue
        with pickle.loads(outcome[1]) as resumed:  # The step may have been taken already.
            following = [obs.tobytes() for obs in expected[outcome[0] :][:2]]
            assert resumed.step(actions)[0].tobytes() in following
