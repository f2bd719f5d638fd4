"""What an episode that begins from a start state must not take over from it."""

import enum

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import paceline
from paceline._backends.python.kinds import _text


class Weather(enum.Enum):
    CALM, WINDY = range(2)


def test_a_state_does_not_reach_envs_with_other_keywords():
    keywords = [{"g": g} for g in np.array([2.0, 9.0])]
    with paceline.make_vec("Pendulum-v1", vectorization_mode="sync", env_kwargs=keywords) as envs:
        envs.reset(seed=0)
        envs.set_reset_states(envs.snapshot([0]))
        envs.reset()
        assert envs.get_attr("g") == (2.0, 9.0)


def test_keywords_that_are_data_have_distinct_texts():
    values = [*Weather, np.int8(1), np.zeros(3), np.ones(3), {"a": 1}, {"a": 2}, [1.5], (1.5,)]
    assert len({_text(value) for value in values} - {None}) == len(values)
    assert _text([1, ("a",), None]) == repr([1, ("a",), None]) and _text([print]) is None


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [("ALE/Breakout-v5", {"preprocessing": "none"}), ("CartPole-v1", {}), ("coinrun", {})],
)
def test_a_native_env_starts_alike_in_a_python_pool(env_id, kwargs, require):
    require("procgen" if env_id == "coinrun" else None)
    kwargs = {**kwargs, "max_episode_steps": 25}
    native = paceline.make_vec(env_id, 3, **kwargs)
    python = paceline.SyncVectorEnv([lambda: paceline.make(env_id, **kwargs)] * 3)
    native.action_space.seed(0)
    for envs in (native, python):
        envs.reset(seed=[0, 1, 2])
        for _ in range(3):
            envs.step([1, 0, 1])
        envs.set_reset_states(envs.snapshot([0]))
        envs.reset(seed=[7, 8, 9])
    for step in range(90):
        if step == 40:
            native.set_reset_states(None)
            python.set_reset_states(None)
        actions = native.action_space.sample()
        for ours, theirs in zip(python.step(actions)[:4], native.step(actions)[:4], strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_wrappers_keep_what_they_gather_over_episodes():
    scale = {"by": 1.0}

    def make():
        env = wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1", max_episode_steps=3))
        return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda _: scale["by"])

    with paceline.SyncVectorEnv([make], reset_pool=2, autoreset_mode="SameStep") as envs:
        envs.reset(seed=0)
        scale["by"] = 2.0
        assert {envs.step([0])[1].item() for _ in range(30)} == {2.0}
        assert envs.get_attr("episode_count") == (10,)
        assert envs.get_attr("return_rms")[0].count == pytest.approx(30, abs=0.01)


def test_an_observation_normalised_inside_the_env_keeps_its_statistics():
    def make():
        return wrappers.NormalizeObservation(gymnasium.make("CartPole-v1", max_episode_steps=3))

    envs = paceline.SyncVectorEnv([make], reset_pool=2, autoreset_mode="SameStep")
    envs.reset(seed=0)
    for _ in range(30):
        envs.step([0])
    assert envs.get_attr("obs_rms")[0].count > 30


@pytest.mark.parametrize("preprocessing", ["ale", "gymnasium", "sb3", "cleanrl"])
def test_a_reset_in_the_middle_of_a_game_goes_to_the_start_state(preprocessing):
    with paceline.make_vec("BreakoutNoFrameskip-v4", 1, preprocessing=preprocessing) as envs:
        first, _ = envs.reset(seed=0)
        envs.set_reset_states(envs.snapshot())
        for _ in range(5):
            envs.step([2])
        np.testing.assert_array_equal(envs.reset()[0], first)
