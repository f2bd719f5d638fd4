"""Ids, keywords and limits of `make_vec`."""

import inspect

import gymnasium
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
