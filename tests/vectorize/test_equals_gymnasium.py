"""Chains of known wrappers, drawn at random, run natively with the data of gymnasium's."""

import contextlib
import functools
import random

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode
from platform_kit import IS_ARM
from random_chains import atari_chain, classic_chain, like, wrapped
from sweeps import seeds
from vectorize_kit import (
    cleanrl_atari,
    cleanrl_continuous,
    make_atari,
    pair,
    play_alike,
)

import paceline
from paceline._tools.verify import verify

pytestmark = pytest.mark.filterwarnings("ignore:.*(out of date|precision lowered)")


def check_statistics(ours, theirs):
    for name in ("return_queue", "length_queue", "episode_count", "get_episode_rewards"):
        if theirs.envs[0].has_wrapper_attr(name):
            assert ours.get_attr(name) == theirs.get_attr(name)
    for name in ("get_episode_lengths", "get_total_steps", "episode_lengths"):
        if theirs.envs[0].has_wrapper_attr(name):
            assert ours.get_attr(name) == theirs.get_attr(name)


@pytest.mark.parametrize("seed", seeds(30, 150))
def test_random_chains_on_classic_control(seed, sb3):
    rng = random.Random(seed)
    make, chain = classic_chain(rng, sb3)
    factories = [functools.partial(wrapped, make, chain)] * rng.randint(1, 4)
    ours, theirs = pair(factories, rng.choice(list(AutoresetMode)))
    # Of these chains, only a normaliser around a function that is not elementwise stays in Python.
    assert ours.backend == "native" or "a func that decides its precision" in ours.explain()
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    # The resets in mid-game may leave no episode of a short run to end by itself.
    assert play_alike(ours, theirs, 100, seed) or play_alike(ours, theirs, 500, seed)
    check_statistics(ours, theirs)


@pytest.mark.parametrize("seed", seeds(5, 40))
def test_random_chains_on_atari(seed, sb3):
    rng = random.Random(seed)
    make, chain = atari_chain(rng, sb3)
    factories = [functools.partial(wrapped, make, chain)]
    # On Arm, OpenCV keeps the resizing.
    ours, theirs = pair(factories, rng.choice(list(AutoresetMode)), require_native=not IS_ARM)
    assert ours.observation_space == theirs.observation_space
    play_alike(ours, theirs, 150, seed)
    check_statistics(ours, theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_cleanrls_atari_factory(mode, sb3):
    factory = functools.partial(cleanrl_atari, sb3, max_num_frames_per_episode=160)
    ours, theirs = pair([factory] * 2, mode, require_native=True)
    assert play_alike(ours, theirs, 60) > 2
    assert all(ours.get_attr("episode_count"))
    check_statistics(ours, theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_cleanrls_continuous_factory(mode):
    ours, theirs = pair([cleanrl_continuous] * 3, mode, require_native=True)
    play_alike(ours, theirs, 230)
    for name in ("obs_rms", "return_rms"):
        assert_same(*([vars(rms) for rms in envs.get_attr(name)] for envs in (ours, theirs)))
    for envs in (ours, theirs):
        envs.set_attr("update_running_mean", [False, True, False])
    play_alike(ours, theirs, 20, reset=False)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_env_keeps_its_own_padding_and_frozen_moments(mode):
    def make(index):
        env = wrappers.NormalizeObservation(gymnasium.make("CartPole-v1", max_episode_steps=6))
        env.update_running_mean = index != 1
        padding = np.full(4, index // 2, np.float32)
        return wrappers.FrameStackObservation(env, 3, padding_type=padding)

    factories = [functools.partial(make, index) for index in range(4)]
    assert play_alike(*pair(factories, mode, require_native=True), 30) > 0


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_a_stack_keeps_frames_that_are_more_precise_than_their_space(mode, padding):
    def make():
        env = gymnasium.make("CartPole-v1", max_episode_steps=7)
        env = wrappers.TransformObservation(env, lambda o: o / np.float64(3), env.observation_space)
        return wrappers.FrameStackObservation(env, 3, padding_type=padding)

    ours, theirs = pair([make] * 2, mode, require_native=True)
    for steps in (1, 8, 40):
        play_alike(ours, theirs, steps)
        for name in ("obs_queue", "padding_value", "stacked_obs"):
            assert_same(*([list(own) for own in envs.get_attr(name)] for envs in (ours, theirs)))


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "MountainCarContinuous-v0"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rewards_agree_to_the_last_bit(env_id, dtype):
    ours, theirs = pair([lambda: gymnasium.make(env_id)] * 8, require_native=True)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for actions in np.random.default_rng(0).normal(size=(300, 8, 1)).astype(dtype):
        assert_same(ours.step(actions), theirs.step(actions))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_functions_with_side_effects_are_called_in_gymnasiums_order(mode):
    def factories():
        rng = np.random.default_rng(0)

        def make():
            env = gymnasium.make("CartPole-v1")
            env = wrappers.TransformObservation(env, lambda o: o + rng.normal(), like(env, float))
            return wrappers.TransformReward(env, lambda reward: reward * rng.random())

        return [make] * 3

    ours = paceline.vectorize(factories(), autoreset_mode=mode)
    assert play_alike(ours, gymnasium.vector.SyncVectorEnv(factories(), autoreset_mode=mode), 80)


def test_an_unseeded_reset_goes_on_from_the_seeds_that_the_factory_chose(sb3):
    def make():
        env = cleanrl_atari(sb3, repeat_action_probability=0.5)
        env.unwrapped.seed_game(7)
        env.unwrapped.load_game()
        return env

    ours, theirs = pair([make], require_native=True)
    assert_same(ours.reset(), theirs.reset())
    play_alike(ours, theirs, 40, reset=False)


def test_changed_attributes_and_reset_options_are_carried_over():
    def make(length):
        env = gymnasium.make("CartPole-v1")
        env.unwrapped.length, env.unwrapped.kinematics_integrator = length, "semi-implicit euler"
        return env

    ours, theirs = pair([lambda: make(0.2), lambda: make(3)], require_native=True)
    resets = [envs.reset(seed=0, options={"low": 0.01, "other": 1}) for envs in (ours, theirs)]
    assert_same(*resets)
    for envs in (ours, theirs):
        envs.set_attr("gravity", [1.0, 20.0])
    assert play_alike(ours, theirs, 60, reset=False)


def test_the_action_space_is_the_one_that_the_factory_seeded():
    def make():
        env = gymnasium.make("Pendulum-v1")
        env.action_space.seed(3)
        return env

    ours, theirs = pair([make] * 2)
    for name in ("single_action_space", "action_space"):
        assert_same(getattr(ours, name).sample(), getattr(theirs, name).sample())


def test_monitor_files_have_the_games_that_end_inside_a_reset(sb3, tmp_path):
    def make(name):
        env = make_atari("BreakoutNoFrameskip-v4", max_num_frames_per_episode=24)
        return sb3.AtariWrapper(sb3.Monitor(env, str(tmp_path / name)))

    ours = paceline.vectorize([lambda: make("ours")], require_native=True)
    theirs = gymnasium.vector.SyncVectorEnv([lambda: make("theirs")])
    with ours, contextlib.closing(theirs):
        reported = play_alike(ours, theirs, 30)
    rows = [
        [line.rpartition(",")[0] for line in path.read_text().splitlines()[1:]]
        for path in sorted(tmp_path.iterdir())
    ]
    assert rows[0] == rows[1]
    assert len(rows[0]) > reported + 1


def test_the_cleanrl_pipeline_can_take_the_gray_of_gymnasium_0_29():
    pytest.importorskip("stable_baselines3")
    options = {"preprocessing": "cleanrl", "gray_formula": "opencv"}
    assert verify("QbertNoFrameskip-v4", num_envs=1, steps=20, **options) is None
