"""Options that are each fine alone, and that together could give wrong data without a sign."""

import gymnasium
import numpy as np
import pytest

import paceline
from paceline import wrappers
from paceline.scenarios import atari_scenario, gym_scenario


@pytest.mark.parametrize("use", [wrappers.RecordEpisodeStatistics, paceline.adapters.to_sb3])
def test_a_life_loss_signal_needs_same_step_autoreset(use, require):
    require("stable_baselines3" if use is paceline.adapters.to_sb3 else None)
    with pytest.raises(ValueError, match="SameStep"):
        use(paceline.make_vec("ALE/Breakout-v5", life_loss_info=True))
    use(paceline.make_vec("ALE/Breakout-v5", life_loss_info=True, autoreset_mode="SameStep"))


def test_thresholds_cannot_differ_within_a_pool():
    keywords = [{"continuous_action_threshold": value} for value in (0.1, 0.9)]
    with pytest.raises(ValueError, match="differ in continuous_action_threshold"):
        paceline.make_vec("ALE/Pong-v5", continuous=True, env_kwargs=keywords)


@pytest.mark.parametrize("env_id", ["PongNoFrameskip-v4", "Pong-v4", "ALE/Pong-v5"])
def test_ales_pipeline_skips_four_frames_under_every_id(env_id):
    with paceline.make_vec(env_id, preprocessing="ale") as envs:
        before = envs.reset(seed=0)[1]["episode_frame_number"]
        assert envs.step([0])[4]["episode_frame_number"] - before == 4


@pytest.mark.usefixtures("procgen_engine")
def test_one_first_seed_for_all_python_envs_is_refused():
    with pytest.raises(ValueError, match="rand_seed"):
        paceline.make_vec("coinrun", 2, "sync", rand_seed=3)


def test_mixed_discrete_observations_declare_the_widest_space():
    with paceline.make_vec(["FrozenLake-v1", "FrozenLake8x8-v1"], 2, "sync") as envs:
        assert envs.single_observation_space == gymnasium.spaces.Discrete(64)


def test_an_attribute_assigned_to_a_single_env_reaches_its_physics():
    results = []
    for env in (paceline.make("CartPole-v1"), gymnasium.make("CartPole-v1")):
        env.unwrapped.length = 5.0
        env.reset(seed=0)
        results.append(env.step(1)[0])
    np.testing.assert_array_equal(*results)


def test_specs_describe_the_envs_to_gymnasium():
    with paceline.make_vec("Pendulum-v1", 2, max_episode_steps=5, g=3.0) as envs:
        spec = envs.get_attr("spec")[0]
        assert (spec.max_episode_steps, spec.kwargs) == (5, {"g": 3.0})
        assert gymnasium.make_vec(envs.spec).get_attr("g") == (3.0, 3.0)


def test_copies_of_a_native_env_play_different_episodes():
    env = paceline.make("CartPole-v1")
    env.reset(seed=0)
    with gym_scenario([env], num_envs=3, vectorization_mode="sync").train[0].make_vec() as envs:
        assert len(np.unique(envs.reset()[0], axis=0)) == 3


def test_a_scenarios_pool_options_serve_python_tasks_too():
    scenario = gym_scenario(["CartPole-v1", "FrozenLake-v1"], autoreset_mode="SameStep")
    for experience in scenario.train:
        with experience.make_vec() as envs:
            assert envs.metadata["autoreset_mode"].value == "SameStep"
    with pytest.raises(ValueError, match="batch_size"):
        gym_scenario(["FrozenLake-v1"], batch_size=99)


def test_an_atari_scenario_takes_extra_wrappers():
    with atari_scenario(["ALE/Pong-v5"], wrappers=[wrappers.DiscountInfo]).train[0].make_vec() as e:
        e.reset(seed=0)
        assert e.step([0])[4]["discount"] == 1
