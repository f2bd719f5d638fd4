import numpy as np
import pytest
from native.cases import actions_for, assert_same, play


def starts(envs, resets):
    """The first observation of each env in each of some resets."""
    return [[obs.tobytes() for obs in envs.reset()[0]] for _ in range(resets)]


def test_every_reset_starts_from_the_state_until_it_is_cleared(make, env_id, mode):
    envs = make(env_id, autoreset_mode=mode)
    actions = actions_for(envs, 8)
    start = play(envs, actions[:3])[-1][0][[1, 1, 1]]
    envs.set_reset_states(envs.snapshot([1]))
    assert_same(envs.reset(seed=5)[0], start)
    # The episode has its full seven steps again.
    results = play(envs, actions)
    assert results[6][3].all() and not results[5][3].any()
    assert_same(results[6 if mode == "SameStep" else 7][0], start)
    envs.set_reset_states(None)
    assert_same(envs.reset(seed=5), make(env_id).reset(seed=5))


def test_states_are_drawn_evenly_and_by_each_envs_seed(make, env_id):
    source = make(env_id, max_episode_steps=100)
    states = {}
    for actions in actions_for(source, 60):
        obs = source.step(actions)[0][0]
        states[obs.tobytes()] = source.snapshot([0])[0]
        if len(states) == 3:
            break
    envs, alone = make(env_id), make(env_id, 1, seed=2)
    for pool in (envs, alone):
        pool.set_reset_states(states.values())
    drawn = starts(envs, 60)
    assert [[each[2]] for each in drawn] == starts(alone, 60)
    assert any(len(set(each)) > 1 for each in drawn)
    counts = [sum(each.count(obs) for each in drawn) for obs in states]
    assert sum(counts) == 180 and min(counts) > 35


def test_each_env_keeps_its_own_generator_and_constants(make):
    envs = make("Acrobot-v1")
    envs.set_reset_states(envs.snapshot([0]))
    envs.set_attr("torque_noise_max", 0.5)
    envs.reset()
    assert len(np.unique(envs.step([1, 1, 1])[0], axis=0)) == 3


@pytest.mark.parametrize("env_id", ["CartPole-v1", "maze"])
def test_a_reset_pool_holds_that_many_fresh_starts(make, env_id):
    fresh = {obs.tobytes() for obs in make(env_id, 4).reset(seed=0)[0]}
    assert {obs for each in starts(make(env_id, reset_pool=4), 20) for obs in each} == fresh


def test_unusable_start_states_are_refused(make, env_id):
    envs = make(env_id)
    play(envs, actions_for(envs, 7))
    with pytest.raises(ValueError, match="had ended"):
        envs.set_reset_states(envs.snapshot())
    with pytest.raises(ValueError, match="at least one"):
        envs.set_reset_states([])


def test_reset_options_are_not_silently_overridden(make):
    with pytest.raises(ValueError, match="no effect"):
        make("CartPole-v1", reset_pool=2).reset(options={"low": 0})
