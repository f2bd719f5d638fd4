"""Wherever a `KeyboardInterrupt` lands, the caller gets it, once, and a reset revives the envs."""

import functools
import itertools
import time
from fractions import Fraction

import numpy as np
import pytest
from interrupts import interrupt_after, interrupt_at
from platform_kit import needs_unix_signals
from python_envs.samples import Counter

from paceline._backends.python.executor import POLL

pytestmark = pytest.mark.parametrize("batch_size", [4, 2])


def play(envs):
    envs.reset()
    envs.step([0] * envs.batch_size)
    envs.get_attr("count")


def assert_revives(envs):
    assert not envs.reset()[0].any()
    assert envs.get_attr("count") == (0,) * 4


@pytest.mark.timeout(method="thread")
@needs_unix_signals
def test_signals_at_random_moments(build, backend, batch_size):
    envs = build(backend, [lambda: Counter(10**6)] * 4, batch_size=batch_size)
    for delay in np.random.default_rng(0).random(200) / 1000:
        interrupt_after(delay + 1e-6, functools.partial(play, envs))
        assert_revives(envs)


def test_an_interrupt_while_the_workers_are_being_watched(build, backend, batch_size):
    def slow():
        return Counter(on_step=lambda env, action: time.sleep(1.2 * POLL * action))

    envs = build(backend, [slow] * 4, batch_size=batch_size)
    assert_revives(envs)
    actions = np.eye(batch_size, dtype=int)[0]

    def step():
        envs.step(actions)
        envs.snapshot([])

    for point in itertools.count():
        if not interrupt_at(point, step):
            break
        assert_revives(envs)
    assert point > 10


def test_a_second_interrupt_while_abandoned_work_is_cleared(build, backend, batch_size):
    def chatty():
        # An info that is no plain number is unpacked by Python code, which can be interrupted.
        return Counter(10**6, on_reset=lambda env: (env.buffer, {"level": Fraction(1, 3)}))

    envs = build(backend, [chatty] * 4, batch_size=batch_size)
    work = functools.partial(play, envs)
    assert_revives(envs)
    points = next(point for point in itertools.count() if not interrupt_at(point, work))
    assert points > 10
    for first, second in np.random.default_rng(0).integers(points, size=(250, 2)):
        interrupt_at(first, work)
        interrupt_at(second, work)
        assert_revives(envs)


def test_the_replies_to_an_interrupted_call_reach_no_later_call(build, backend, batch_size):
    envs = build(backend, [Counter] * 4, batch_size=batch_size)
    assert_revives(envs)
    for point in itertools.count():
        if not interrupt_at(point, lambda: envs.get_attr("count")):
            break
        # This asks one worker, where the interrupted call asked all.
        assert [type(snapshot) for snapshot in envs.snapshot([3])] == [bytes]
    assert point > 10


def test_an_interrupted_recv_loses_nothing(build, backend, batch_size):
    def chatty():
        return Counter(on_step=lambda env, a: (env.buffer, a, False, False, {"x": Fraction(1, 3)}))

    envs = build(backend, [chatty] * 4, batch_size=batch_size)
    envs.async_reset()
    for _ in range(4 // batch_size):
        envs.recv()
    for point in itertools.count():
        envs.send([point] * batch_size, range(batch_size))
        received = []
        interrupted = interrupt_at(point, lambda: received.append(envs.recv()))  # noqa: B023
        result = received[0] if received else envs.recv()
        assert result[1].tolist() == [point] * batch_size
        if not interrupted:
            break
    assert point > 5
