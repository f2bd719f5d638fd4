"""What the model leaves open about `send` and `recv`: defaults, fairness and misuse."""

import numpy as np
import pytest
from comparison import assert_same
from contract.playing import actions_for, only, play, row
from contract.subjects import POOLS, on
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded

from paceline.wrappers import Wrapper

pytestmark = on(*POOLS)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_send_defaults_to_the_envs_last_received(make, batch_size):
    lockstep, envs = make(5, None), make(5, None, batch_size=batch_size)
    actions = actions_for(lockstep, 25)
    expected = [lockstep.reset(seed=0)[0], *(result[0] for result in play(lockstep, actions))]
    assert envs.observation_space.shape[0] == envs.action_space.shape[0] == batch_size
    turns = np.zeros(5, int)
    obs, info = envs.reset(seed=0)
    for _ in range(24):
        env_ids = info["env_id"]
        assert env_ids.dtype == np.int32
        assert_same(obs, np.array([expected[turns[env]][env] for env in env_ids]))
        obs, *_, info = envs.step(np.array([actions[turns[env]][env] for env in env_ids]))
        turns[env_ids] += 1


def test_no_env_starves_when_results_pile_up(make):
    envs = make(6, None, batch_size=2)
    envs.async_reset(seed=0)
    counts = np.zeros(6, int)
    for _ in range(30):
        envs.snapshot([0])  # It waits for the envs that were sent.
        counts[envs.recv()[4]["env_id"]] += 1
        envs.send(envs.action_space.sample())
    assert counts.tolist() == [10] * 6


def test_a_lockstep_pool_steps_any_subset(make):
    envs, twin = make(), make()
    actions = envs.action_space.sample()
    result = envs.step(actions[[2, 0]], env_ids=[2, 0])
    assert result[4]["env_id"].tolist() == [0, 2]
    assert_same(list(result[:4]), row(twin.step(actions), [0, 2]))


def test_misuse_is_refused_and_loses_nothing(make):
    envs, twin = make(), make()
    actions = envs.action_space.sample()
    for env_ids in ([0, 0], [0, 3], [-1, 0], [0.0, 1.0], [0], [[0, 1]]):
        with pytest.raises((TypeError, ValueError)):
            envs.send(actions[:2], env_ids)
    envs.send(actions[1:2], [1])
    for call in (
        lambda: envs.send(actions[:2], [0, 1]),
        lambda: envs.step(actions),
        lambda: envs.async_reset(options=only(3, 0, 1)),
    ):
        with pytest.raises(AlreadyPendingCallError, match="env 1"):
            call()
    envs.send(actions[[0, 2]], [0, 2])
    assert_same(envs.recv()[:4], twin.step(actions)[:4])


def test_recv_does_not_wait_for_envs_that_were_never_sent(make):
    envs = make(4, None, batch_size=2)
    with pytest.raises((NoAsyncCallError, ResetNeeded)):
        envs.send(envs.action_space.sample())
    envs.async_reset()
    envs.recv()
    envs.recv()
    envs.send(envs.action_space.sample()[:1], [3])
    with pytest.raises(NoAsyncCallError, match="2 envs, but 1"):
        envs.recv()


@pytest.mark.parametrize("method", ["reset", "reset_async"])
def test_a_masked_reset_cannot_swallow_the_steps_of_other_envs(make, method):
    envs = make(4, None, batch_size=2)
    if isinstance(envs, Wrapper) and method == "reset_async":
        pytest.skip("wrappers have no reset_async")
    envs.async_reset(seed=0)
    options = only(4, *envs.recv()[4]["env_id"])
    with pytest.raises(ValueError, match="async_reset"):
        getattr(envs, method)(options=options)
    envs.async_reset(options=options)
    assert sorted(env for _ in range(2) for env in envs.recv()[4]["env_id"]) == [0, 1, 2, 3]
