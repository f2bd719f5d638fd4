"""Ids, keywords and limits of `make_vec`."""

import copy
import inspect

import gymnasium
import numpy as np
import pytest

import paceline
from paceline._vector import memory


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("halfcheetah", "'HalfCheetah-v5'"),
        ("Hoper-v4", "'Hopper-v4'"),
        ("Hoper-v2", "'Hopper-v5'"),
        ("cartpole", "'CartPole-v1'"),
        ("CartPole_v0", "'CartPole-v0'"),
        ("Pong-v5", "'ALE/Pong-v5'"),
        ("Breakout-ramNoFrameskip-v4", "'BreakoutNoFrameskip-v4' with obs_type"),
        ("ALE/Pong-ram-v5", "'ALE/Pong-v5' with obs_type"),
        ("SpaceInvadersDeterministic-v4", "'SpaceInvaders-v4' with frameskip=3"),
        ("BigfishHard-v0", 'distribution_mode="hard"'),
    ],
)
def test_a_near_miss_names_what_was_meant(typed, hint):
    with pytest.raises(gymnasium.error.Error, match=hint):
        paceline.make_vec(typed)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1"])
def test_every_id_takes_the_same_pool_keywords(env_id):
    given = {"batch_size": 1, "record_episode_statistics": True, "copy": False}
    with paceline.make_vec(env_id, 2, autoreset_mode="SameStep", num_threads=1, **given) as envs:
        assert {name: getattr(envs, name) for name in given} == given
        with paceline.make_vec(envs.spec) as again:
            assert (again.batch_size, again.autoreset_mode.value) == (1, "SameStep")
    paceline.make_vec(env_id, 2, num_workers=1).close()
    with pytest.raises(TypeError, match=r"reset\(seed="):
        paceline.make_vec(env_id, seed=0)


class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, batch_size=1, **others):
        self.batch_size, self.others = batch_size, others


def test_an_env_keeps_the_keywords_that_may_be_its_own():
    spec = gymnasium.envs.registration.EnvSpec("Shop-v0", Shop)
    envs = paceline.make_vec(spec, 2, "sync", batch_size=7, copy=3, autoreset_mode="SameStep")
    assert envs.get_attr("batch_size") == (7, 7) and envs.get_attr("others")[0] == {"copy": 3}
    assert (envs.batch_size, envs.autoreset_mode.value) == (2, "SameStep")


def test_signatures_and_reprs_show_what_there_is():
    assert {"preprocessing", "batch_size"} <= set(inspect.signature(paceline.make_vec).parameters)
    assert "num_workers" in inspect.signature(paceline.AsyncVectorEnv).parameters
    pytest.importorskip("ale_py")
    assert repr(paceline.make_vec("ALE/Pong-v5")).endswith("backend='native', preprocessing='ale')")


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:cpu,memory:/slurm/job", "memory/slurm/memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_of_any_enclosing_cgroup_holds(line, file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{2**26}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    with pytest.raises(ValueError, match=r"allows 0\.06 GiB"):
        paceline.make_vec("CartPole-v1", 1_000_000)


@pytest.mark.parametrize(
    "env_id", ["MountainCar-v0", "Acrobot-v1", "ale_py:BreakoutNoFrameskip-v4"]
)
def test_a_patched_class_is_followed(env_id, monkeypatch):
    pytest.importorskip("ale_py")
    kind = type(gymnasium.make(env_id).unwrapped)

    def shaped(self, action, step=kind.step):
        observation, reward, *rest = step(self, action)
        return observation, reward + 5, *rest

    monkeypatch.setattr(kind, "step", shaped)
    envs, env = paceline.make_vec(env_id, 2), paceline.make(env_id)
    envs.reset(seed=0)
    env.reset(seed=0)
    assert min(*envs.step([0, 1])[1], env.step(0)[1]) >= 4
    with pytest.raises(ValueError, match=f"{kind.__name__} is edited, patched"):
        paceline.make_vec(env_id, 2, "native")


@pytest.mark.parametrize("then", ["step", "step_async", "copy"])
def test_a_write_into_a_state_reaches_its_env(then):
    results = []
    for envs in (paceline.make_vec("Pendulum-v1", 2), paceline.make_vec("Pendulum-v1", 2, "sync")):
        envs.reset(seed=0)
        envs.step(actions := np.ones((2, 1), np.float32))
        states = envs.get_attr("state")
        states[1][1] += 1
        envs = copy.deepcopy(envs) if then == "copy" else envs
        if then == "step_async":
            envs.step_async(actions)
        results.append([(envs.step_wait() if then == "step_async" else envs.step(actions))[0]])
        states[1][1] += 1  # A step has made a new state.
        results[-1].append(envs.step(actions)[0])
    np.testing.assert_allclose(*results, atol=1e-6)
