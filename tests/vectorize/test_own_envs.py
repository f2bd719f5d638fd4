"""The envs of `paceline.make` in `vectorize` and `accelerate`, beside the same envs left alone."""

import copy
import functools
from unittest import mock

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from vectorize_kit import make_atari, pair, play_alike

import paceline
from paceline._versions import AutoresetMode
from paceline.envs import NativeEnv


def own_atari(sb3, **kwargs):
    pytest.importorskip("cv2")
    env = paceline.make("ALE/Breakout-v5", frameskip=1, **kwargs)
    env = sb3.AtariWrapper(wrappers.RecordEpisodeStatistics(env))
    return wrappers.FrameStackObservation(env, 2)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("env_id", paceline.list_envs("classic_control"))
def test_classic_control_joins_a_native_pool(env_id, mode):
    ours, theirs = pair([lambda: paceline.make(env_id, max_episode_steps=17)] * 3, mode)
    assert play_alike(ours, theirs, 60)
    assert ours.backend == "native", ours.explain()
    for name in ("state", "_elapsed_steps"):
        assert_same(ours.get_attr(name), theirs.get_attr(name))


@pytest.mark.parametrize("limit", [None, 150])
def test_atari_joins_a_native_pool_and_its_snapshots_stay_true(sb3, limit):
    ours, theirs = pair([functools.partial(own_atari, sb3, max_episode_steps=limit)] * 2)
    assert play_alike(ours, theirs, 70)
    assert ours.backend == "native", ours.explain()
    ends = []
    for env in (ours.envs[0], theirs.envs[0]):
        other = paceline.make("ALE/Breakout-v5", frameskip=1, max_episode_steps=limit)
        ends.append([other.restore(env.unwrapped.snapshot()), *map(other.step, [1] * 150)])
    assert_same(*ends)


def test_a_write_a_copy_and_a_restore_reach_an_accelerated_env():
    results = []
    for speed_up in (paceline.accelerate, lambda env: env):
        env = speed_up(paceline.make("Pendulum-v1", max_episode_steps=700))
        seen = [env.reset(seed=0)]
        for step in range(900):
            if step == 200:
                env.state[1] += 1
                saved = env.snapshot()
            elif step == 350:
                env.g = 3.0
            elif step == 500:
                seen.append(copy.deepcopy(env).step(np.ones(1, np.float32)))
            elif step == 650:
                seen.append(env.restore(saved))
            seen.append(env.step(np.full(1, step % 3 - 1, np.float32)))
        results.append([*seen, env._elapsed_steps, env.reset()])
    assert_same(*results)


def test_a_patched_or_self_contained_env_stays_out_of_the_pool():
    def shaped(self, action, step=NativeEnv.step):
        observation, reward, *rest = step(self, action)
        return observation, reward + 5, *rest

    ours, theirs = pair([lambda: paceline.make("CartPole-v1")] * 2)
    play_alike(ours, theirs, 10)
    with mock.patch.object(NativeEnv, "step", shaped):
        play_alike(ours, theirs, 10, reset=False)
    ours, theirs = pair([lambda: paceline.make("CartPole-v1", reset_pool=2)] * 2)
    assert play_alike(ours, theirs, 60) and "native by itself" in ours.explain()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "ALE/Breakout-v5"])
@pytest.mark.parametrize("keywords", [{}, {"disable_env_checker": True, "max_episode_steps": 5}])
def test_make_gives_as_many_layers_as_gymnasium(env_id, keywords):
    def depth(env):
        return 1 + depth(env.env) if isinstance(env, gymnasium.Wrapper) else 0

    assert depth(paceline.make(env_id, **keywords)) == depth(make_atari(env_id, **keywords))
