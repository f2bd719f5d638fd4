"""Samples of format 1 that were saved before the first release."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from comparison import assert_same
from python_envs.samples import Counter
from released.cases import play

import paceline

EARLIER = Path(__file__).with_name("earlier")
CLASSIC = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]
NEEDS = {"procgen-bigfish-v0": "procgen", "ALE/Breakout-v5": "ale_py"}


@pytest.mark.parametrize("env_id", [*CLASSIC, *NEEDS])
def test_a_native_env_resumes_the_run_that_it_was_saved_from(env_id, require):
    require(NEEDS.get(env_id))
    snapshot, pickled = (
        gzip.decompress((EARLIER / f"{env_id.replace('/', '-')}.v1.{form}.gz").read_bytes())
        for form in ("snapshot", "pickle")
    )
    envs = paceline.make_vec(env_id, max_episode_steps=7, record_episode_statistics=True)
    envs.reset(seed=3)
    space = envs.action_space
    actions = [np.full(space.shape, step % 2, space.dtype) for step in range(24)]
    play(envs, actions[:4])
    expected = play(envs, actions[4:])
    envs.restore(snapshot)
    for resumed in (envs, pickle.loads(pickled)):
        assert_same(play(resumed, actions[4:]), expected)


def test_a_python_env_resumes_with_its_statistics():
    envs = paceline.SyncVectorEnv([Counter], record_episode_statistics=True)
    assert envs.restore((EARLIER / "counter-v1.snapshot").read_bytes())[0].tolist() == [[2, 2]]
    for resumed in (envs, pickle.loads((EARLIER / "counter-v1.pickle").read_bytes())):
        assert resumed.step([0])[4]["episode"]["r"].tolist() == [3]


def test_a_ray_pool_resumes_with_its_results_waiting(ray):
    """The sample is six envs in batches of 2, pickled after `async_reset(seed=0)`."""
    with paceline.make_vec("CartPole-v1", 6) as local:
        expected = [local.reset(seed=0)[0]] + [local.step([0] * 6)[0] for _ in range(20)]
    with pickle.loads((EARLIER / "ray-v1.pickle").read_bytes()) as envs:
        turns = np.zeros(6, int)
        for _ in range(20):
            obs, *_, info = envs.recv()
            assert_same(obs, np.stack([expected[turns[env]][env] for env in info["env_id"]]))
            turns[info["env_id"]] += 1
            envs.send([0, 0])
