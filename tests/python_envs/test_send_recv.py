import collections
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded
from python_envs.samples import Counter, sleep_on_three

CARTPOLES = [lambda: gymnasium.make("CartPole-v1", max_episode_steps=9)] * 6


def policy(observations):
    return (observations[:, 3] * 1000).astype(int) % 2


def rows(result):
    observations, rewards, terminated, truncated, info = result
    finals = info.get("final_obs", [None] * len(rewards))
    finals = [None if final is None else final.tolist() for final in finals]
    return list(zip(observations.tolist(), rewards, terminated, truncated, finals, strict=True))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("batch_size", [1, 4, 6])
def test_each_env_has_the_trajectory_that_it_has_in_lockstep(build, backend, mode, batch_size):
    envs = build(backend, CARTPOLES, batch_size=batch_size, autoreset_mode=mode)
    assert envs.observation_space.shape == (batch_size, 4)
    seen = collections.defaultdict(list)
    envs.async_reset(seed=2)
    while len(seen) < 6 or min(map(len, seen.values())) < 31:
        result = envs.recv()
        assert result[4]["env_id"].dtype == np.int32
        for env, row in zip(result[4]["env_id"], rows(result), strict=True):
            seen[env].append(row)
        envs.send(policy(result[0]))
    reference = gymnasium.vector.SyncVectorEnv(CARTPOLES, autoreset_mode=mode)
    result = reference.reset(seed=2)
    for step in range(1, 31):
        result = reference.step(policy(result[0]))
        assert [seen[env][step] for env in range(6)] == rows(result)


def test_envs_that_are_ready_take_turns(build, backend):
    envs = build(backend, [Counter] * 6, batch_size=2)
    visits = collections.Counter(envs.reset()[1]["env_id"].tolist())
    for _ in range(29):
        envs.get_attr("count")  # It waits for the envs that were sent.
        visits.update(envs.step([0, 0])[4]["env_id"].tolist())
    assert visits == dict.fromkeys(range(6), 10)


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


def test_a_lockstep_pool_steps_any_subset(build, backend):
    envs = build(backend, [Counter] * 4)
    envs.reset()
    observations, *_, info = envs.step([0, 0], env_ids=[3, 1])
    assert info["env_id"].tolist() == [1, 3] and observations.shape == (2, 2)
    assert envs.step([0] * 4)[0][:, 0].tolist() == [1, 2, 1, 2]


def test_misuse_is_refused_and_loses_nothing(build, backend):
    envs = build(backend, [Counter] * 4, batch_size=2)
    with pytest.raises(NoAsyncCallError):
        envs.recv()
    with pytest.raises(NoAsyncCallError):
        envs.send([0, 0])
    with pytest.raises(ResetNeeded):
        envs.send([0], [0])
    envs.async_reset()
    envs.recv(), envs.recv()
    for ids in ([1, 1], [0, 4], [-1, 0], [0]):
        with pytest.raises(ValueError):
            envs.send([0, 0], ids)
    envs.send([0], [1])
    with pytest.raises(AlreadyPendingCallError, match="env 1"):
        envs.send([0, 0], [0, 1])
    with pytest.raises(AlreadyPendingCallError, match="env 1"):
        envs.async_reset(options={"reset_mask": np.ones(4, bool)})
    with pytest.raises(NoAsyncCallError, match="1 have been sent"):
        envs.recv()
    envs.send([0], [0])
    assert envs.recv()[0][:, 0].tolist() == [1, 1]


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


def test_a_full_reset_drops_results_that_are_on_their_way(build, backend):
    envs = build(backend, [Counter] * 4, batch_size=2)
    envs.reset()
    envs.send([0, 0])
    envs.async_reset()
    assert not envs.recv()[0].any() and not envs.recv()[0].any()
    with pytest.raises(NoAsyncCallError):
        envs.recv()
