"""Ids, ROMs, seeds, and the refusal of options that make no sense."""

import dataclasses
import time

import gymnasium
import numpy as np
import pytest

import paceline
from paceline._families.atari import games

gymnasium.register_envs(pytest.importorskip("ale_py"))


def test_the_ids_and_their_keywords_are_those_that_ale_py_registers():
    def fields(spec):
        return spec.kwargs, spec.vector_entry_point, spec.max_episode_steps

    registered = gymnasium.registry.items()
    theirs = {i: fields(s) for i, s in registered if s.entry_point == "ale_py.env:AtariEnv"}
    assert {i: fields(spec) for i, spec in games.specs().items()} == theirs
    assert set(paceline.list_envs("atari")) == set(theirs)


def test_every_keyword_of_ales_vector_env_is_taken():
    import inspect

    from ale_py.vector_env import AtariVectorEnv

    parameters = inspect.signature(AtariVectorEnv).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    envs = paceline.make_vec("ale_py:ALE/Pong-v5", 2, **defaults)
    assert envs.reset(seed=0)[0].shape == (2, 4, 84, 84)


@pytest.mark.parametrize(
    ("short", "full"), [("ALE/Pong", "ALE/Pong-v5"), ("ale_py:Pong", "Pong-v4")]
)
def test_an_id_without_a_version_is_the_latest_and_is_native(short, full):
    assert repr(paceline.make_vec(short)) == repr(paceline.make_vec(full))


@pytest.mark.parametrize("near_miss", ["pong", "ALE/pong-v5", "ALE/Pong-v4", "ALE/Pnog-v5"])
def test_a_near_miss_names_the_id_meant(near_miss):
    with pytest.raises(gymnasium.error.Error, match="ALE/Pong-v5"):
        paceline.make_vec(near_miss)


@pytest.mark.parametrize(
    ("kwargs", "error", "message"),
    [
        ({"stak_num": 2}, TypeError, "stack_num"),
        ({"frame_skip": 2}, TypeError, 'preprocessing="gymnasium"'),
        ({"preprocessing": "dqn"}, ValueError, "cleanrl"),
        ({"game": "pnog"}, ValueError, "'pong'"),
        ({"mode": 7}, ValueError, r"mode must be one of \[0, 1\]"),
        ({"difficulty": 9}, ValueError, r"\[0, 1, 2, 3\]"),
        ({"sound_obs": True}, ValueError, "sound_obs"),
        ({"render_mode": "human"}, ValueError, "HumanRendering"),
        ({"stack_num": 10**9}, ValueError, "from 1 to 1024"),
        ({"img_height": 0}, ValueError, "from 1 to 2048"),
        ({"img_width": 84.5}, TypeError, "img_width"),
        ({"stack_num": 1024, "img_height": 2048, "img_width": 2048}, ValueError, "at most"),
        ({"num_envs": 10**9}, ValueError, "at most"),
        ({"frameskip": 0}, ValueError, "frameskip"),
        ({"frameskip": (2, 5)}, TypeError, "frameskip"),
        ({"repeat_action_probability": 1.5}, ValueError, "from 0 to 1"),
        ({"repeat_action_probability": float("nan")}, ValueError, "finite"),
        ({"grayscale": "no"}, TypeError, "True or False"),
        ({"preprocessing": "gymnasium", "frameskip": 4}, ValueError, "skip twice"),
        ({"preprocessing": "none", "frameskip": (3, 3)}, ValueError, "upper bound"),
        ({"preprocessing": "sb3", "continuous": True}, ValueError, "continuous"),
    ],
    ids=str,
)
def test_bad_options_are_refused_by_name_before_memory_is_taken(kwargs, error, message):
    start = time.process_time()
    with pytest.raises(error, match=message):
        paceline.make_vec("ALE/Pong-v5", **kwargs)
    assert time.process_time() - start < 1


def test_skipping_frames_twice_is_warned_of():
    with pytest.warns(UserWarning, match="frameskip=1"):
        paceline.make_vec("ALE/Pong-v5", preprocessing="sb3")


def episode(envs, seed):
    observations = [envs.reset(seed=seed)[0]]
    return np.stack(observations + [envs.step([t % 6] * envs.num_envs)[0] for t in range(200)])


@pytest.mark.parametrize("preprocessing", ["ale", "none", "gymnasium", "sb3", "cleanrl"])
@pytest.mark.parametrize("seed", [5, 2**63])
def test_a_seed_gives_the_same_episode_whatever_came_before(preprocessing, seed):
    envs = paceline.make_vec("SpaceInvadersNoFrameskip-v0", 2, preprocessing=preprocessing)
    first = episode(envs, seed)
    np.testing.assert_array_equal(episode(envs, seed), first)
    assert not np.array_equal(first[:, 0], first[:, 1])


def test_an_env_costs_under_300_kb_beyond_its_outputs():
    import subprocess
    import sys

    code = """
import sys, paceline, psutil
def grow(count):
    before = psutil.Process().memory_info().rss
    envs = paceline.make_vec(sys.argv[1], count, num_threads=1)
    envs.reset(seed=0)
    for _ in range(30):
        envs.step(envs.action_space.sample())
    return envs, (psutil.Process().memory_info().rss - before) / count - 4 * 84 * 84
warm = grow(1)
print(grow(100)[1])
"""
    for game in ("Robotank", "JourneyEscape", "Klax"):
        output = subprocess.check_output([sys.executable, "-c", code, f"ALE/{game}-v5"])
        assert 20_000 < float(output) < 300_000, game


def test_the_default_pipeline_does_not_depend_on_the_ale_py_that_registered_the_id(monkeypatch):
    spec = gymnasium.registry["ALE/Pong-v5"]
    as_in_0_10 = dataclasses.replace(
        spec, vector_entry_point=None, kwargs={**spec.kwargs, "obs_type": "rgb"}
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, as_in_0_10)
    assert paceline.make_vec(spec.id).single_observation_space.shape == (4, 84, 84)


def test_mixed_games_render_frames_of_one_size():
    ids = ["ALE/Pong-v5", "ALE/AirRaid-v5"]
    mixed, alone = (paceline.make_vec(each, render_mode="rgb_array") for each in (ids, ids[0]))
    mixed.reset(seed=0)
    alone.reset(seed=0)
    frames = np.stack(mixed.render())
    assert frames.shape == (2, 250, 160, 3) and not frames[0, 210:].any()
    assert np.array_equal(frames[0, :210], alone.render()[0])
