import copy
import time

import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from native.cases import actions_for, assert_same, play, row


def lockstep_rows(envs, actions):
    """Each env's rows from a reset with seed 0 on."""
    count = envs.num_envs
    first = (envs.reset(seed=0)[0], np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
    results = [first, *play(envs, actions)]
    return [[row(result, env) for result in results] for env in range(count)]


def exchange(envs, actions, rows, rounds):
    """Receive and send. Each env takes its own next action, and its rows are added to `rows`."""
    for _ in range(rounds):
        result = envs.recv()
        env_ids = result[4]["env_id"]
        assert len(env_ids) == envs.batch_size
        for index, env in enumerate(env_ids):
            rows[env].append(row(result, index))
        envs.send(np.array([actions[len(rows[env]) - 1][env] for env in env_ids]))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(("batch_size", "threads"), [(1, 1), (2, 4), (5, 2)])
def test_each_env_has_its_lockstep_trajectory(make, env_id, mode, batch_size, threads):
    lockstep = make(env_id, 5, autoreset_mode=mode)
    actions = actions_for(lockstep, 40)
    envs = make(env_id, 5, None, autoreset_mode=mode, batch_size=batch_size, num_threads=threads)
    envs.async_reset(seed=0)
    rows = [[] for _ in range(5)]
    exchange(envs, actions, rows, 40)
    for ours, theirs in zip(rows, lockstep_rows(lockstep, actions), strict=True):
        assert_same(ours, theirs[: len(ours)])


def test_no_env_starves_when_results_pile_up(make, env_id):
    envs = make(env_id, 7, None, batch_size=2, num_threads=1)
    envs.async_reset(seed=0)
    counts = np.zeros(7, int)
    for _ in range(70):
        time.sleep(0.001)
        counts[envs.recv()[4]["env_id"]] += 1
        envs.send(envs.action_space.sample())
    assert counts.tolist() == [20] * 7


def test_finals_and_statistics_follow_their_rows(make, env_id):
    keywords = {"autoreset_mode": "SameStep", "record_episode_statistics": True}
    lockstep, envs = make(env_id, **keywords), make(env_id, **keywords)
    actions = actions_for(lockstep, 7)
    expected = play(lockstep, actions)[-1][4]
    play(envs, actions[:6])
    info = envs.step(actions[6][[2, 0]], env_ids=[2, 0])[4]
    assert info["env_id"].tolist() == [0, 2]
    assert_same(info["final_obs"], expected["final_obs"][[0, 2]])
    assert_same(info["episode"]["r"], expected["episode"]["r"][[0, 2]])


def test_code_in_envpools_style_runs(make, env_id):
    envs = make(env_id, 4, None, batch_size=2)
    obs, info = envs.reset(seed=0)
    for _ in range(10):
        obs, *_, info = envs.step(envs.action_space.sample(), info["env_id"])
    assert obs.shape == envs.observation_space.shape == (2, *envs.single_observation_space.shape)


def test_misuse_is_refused_and_loses_nothing(make, env_id):
    envs, twin = make(env_id), make(env_id)
    actions = envs.action_space.sample()
    with pytest.raises(NoAsyncCallError):
        envs.recv()
    for env_ids in ([0, 0], [0, 3], [-1, 0], [0.0, 1.0], [0], [[0, 1]]):
        with pytest.raises((TypeError, ValueError)):
            envs.send(actions[:2], env_ids)
    envs.send(actions[:1], [0])
    for call in (lambda: envs.send(actions[1::-1], [1, 0]), lambda: envs.step(actions)):
        with pytest.raises(AlreadyPendingCallError, match="env 0"):
            call()
    envs.send(actions[1:], [1, 2])
    assert_same(envs.recv()[:4], twin.step(actions)[:4])


def test_recv_does_not_wait_for_envs_that_were_never_sent(make, env_id):
    envs = make(env_id, 4, None, batch_size=2)
    with pytest.raises(NoAsyncCallError):
        envs.send(envs.action_space.sample())
    envs.async_reset()
    envs.recv()
    envs.recv()
    envs.send(envs.action_space.sample()[:1], [3])
    with pytest.raises(NoAsyncCallError, match="2 envs, but 1"):
        envs.recv()


def test_a_reset_discards_what_was_on_its_way(make, env_id):
    envs, twin = make(env_id), make(env_id, seed=4)
    actions = actions_for(envs, 3)
    envs.send(actions[0])
    envs.reset(seed=4)
    assert_same(play(envs, actions), play(twin, actions))


def test_a_copy_carries_on_with_envs_on_their_way(make, env_id):
    lockstep = make(env_id, 5)
    actions = actions_for(lockstep, 30)
    envs = make(env_id, 5, None, batch_size=2)
    envs.async_reset(seed=0)
    rows = [[] for _ in range(5)]
    exchange(envs, actions, rows, 13)
    with copy.deepcopy(envs) as twin:
        exchange(twin, actions, rows, 17)
    for ours, theirs in zip(rows, lockstep_rows(lockstep, actions), strict=True):
        assert_same(ours, theirs[: len(ours)])
