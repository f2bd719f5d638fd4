"""Slow and failing Python envs under `send` and `recv`. The rest is in tests/contract."""

import time

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from python_envs.samples import Counter, sleep_on_three


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_a_hanging_env_does_not_hold_up_other_workers_or_results_before_it(build, backend):
    envs = build(backend, [lambda: Counter(on_step=sleep_on_three)] * 4, batch_size=1)
    envs.async_reset()
    assert sorted(envs.recv()[4]["env_id"][0] for _ in range(4)) == [0, 1, 2, 3]
    assert envs.step([0, 3], [0, 1])[4]["env_id"].tolist() == [0]
    for env in (2, 3, 2):
        assert envs.step([0], [env])[4]["env_id"].tolist() == [env]


def test_send_returns_before_the_envs_have_stepped(build):
    envs = build("processes", [lambda: Counter(on_step=lambda *_: time.sleep(0.5))] * 2)
    envs.reset()
    start = time.monotonic()
    envs.send([0, 0])
    assert time.monotonic() - start < 0.4
    assert envs.recv()[0].all()


def test_a_failure_is_reported_once_and_spoils_only_its_env(build, backend):
    envs = build(
        backend, [lambda: Counter(on_step=lambda env, action: None if 1 / action else 0)] * 3
    )
    envs.reset()
    envs.send([1, 0, 1])
    with pytest.raises(ZeroDivisionError, match="env 1"):
        envs.recv()
    assert envs.recv()[4]["env_id"].tolist() == [0, 2]
    with pytest.raises(ResetNeeded, match="env 1"):
        envs.step([1, 1, 1])
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert envs.step([1, 1, 1])[0][:, 0].tolist() == [2, 1, 2]
