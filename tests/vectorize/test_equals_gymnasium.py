"""Chains of known wrappers, drawn at random, run natively with the data of gymnasium's."""

import contextlib
import functools
import random

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from vectorize_kit import (
    cleanrl_atari,
    cleanrl_continuous,
    copy_of_sb3,
    make_atari,
    pair,
    play_alike,
)

import paceline
from paceline._tools.verify import verify

pytestmark = pytest.mark.filterwarnings("ignore:.*(out of date|precision lowered)")


@pytest.fixture(scope="module")
def sb3():
    copy = copy_of_sb3()
    copy.Monitor = copy_of_sb3("monitor.py").Monitor
    return copy


def seeds(quick, long):
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.sweep) for s in range(quick, long))]


def like(env, dtype):
    return Box(-np.inf, np.inf, env.observation_space.shape, dtype)


def halved(env):
    return wrappers.TransformObservation(env, lambda o: o / 2 - 1, like(env, np.float64))


def reversed_in_float32(env):
    return wrappers.TransformObservation(env, lambda o: o[::-1] * 0.1, like(env, np.float32))


def outer_wrappers(rng, sb3):
    """Those that suit any env, with random arguments."""
    partial = functools.partial
    return [
        partial(wrappers.TimeLimit, max_episode_steps=rng.randint(3, 40)),
        partial(wrappers.RecordEpisodeStatistics, stats_key="outer", buffer_length=3),
        sb3.Monitor,
        sb3.ClipRewardEnv,
        partial(wrappers.NormalizeReward, gamma=rng.choice([0.99, 0.5, 1]), epsilon=1e-6),
        partial(wrappers.ClipReward, min_reward=rng.choice([None, -1.5]), max_reward=0.5),
        partial(wrappers.TransformReward, func=lambda reward: 0.1 * reward),
        partial(wrappers.TransformReward, func=lambda reward: reward * np.float32(0.3)),
        partial(wrappers.TransformReward, func=np.sign),
        wrappers.NormalizeObservation,
        wrappers.FlattenObservation,
        halved,
        reversed_in_float32,
        partial(
            wrappers.FrameStackObservation,
            stack_size=rng.randint(1, 3),
            padding_type=rng.choice(["reset", "zero"]),
        ),
    ]


def wrapped(make, chain):
    return functools.reduce(lambda env, wrapper: wrapper(env), chain, make())


def check_statistics(ours, theirs):
    for name in ("return_queue", "length_queue", "episode_count", "get_episode_rewards"):
        if theirs.envs[0].has_wrapper_attr(name):
            assert ours.get_attr(name) == theirs.get_attr(name)
    for name in ("get_episode_lengths", "get_total_steps", "episode_lengths"):
        if theirs.envs[0].has_wrapper_attr(name):
            assert ours.get_attr(name) == theirs.get_attr(name)


@pytest.mark.parametrize("seed", seeds(30, 1500))
def test_random_chains_on_classic_control(seed, sb3):
    rng = random.Random(seed)
    env_id = rng.choice(
        ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
    )
    choices = outer_wrappers(rng, sb3)
    if env_id in ("Pendulum-v1", "MountainCarContinuous-v0"):
        rescale = functools.partial(wrappers.RescaleAction, min_action=0.0, max_action=3.0)
        choices.append(lambda env: wrappers.ClipAction(rescale(env) if seed % 2 else env))
    if env_id == "MountainCarContinuous-v0":
        choices.remove(reversed_in_float32)
    chain = rng.sample(choices, rng.randint(0, 7))
    make = functools.partial(gymnasium.make, env_id, max_episode_steps=rng.randint(5, 50))
    factories = [functools.partial(wrapped, make, chain)] * rng.randint(1, 4)
    ours, theirs = pair(factories, rng.choice(list(AutoresetMode)), require_native=True)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert play_alike(ours, theirs, 100, seed) > 0
    check_statistics(ours, theirs)


GAMES = ["Breakout", "Pong", "SpaceInvaders", "Qbert", "Seaquest", "Freeway", "Berzerk", "AirRaid"]


def atari_chain(rng, sb3):
    """The base env's keywords, and wrappers in any order that the emulator takes."""
    partial, size = functools.partial, rng.choice([(84, 84), (42, 64), (105, 80)])
    keywords = {
        "frameskip": rng.choice([1, 1, 2, (2, 5)]),
        "repeat_action_probability": rng.choice([0.0, 0.25]),
        "full_action_space": rng.random() < 0.3,
        "max_num_frames_per_episode": rng.choice([108_000, rng.randint(20, 400)]),
    }
    control = [
        partial(wrappers.TimeLimit, max_episode_steps=rng.randint(5, 150)),
        wrappers.RecordEpisodeStatistics,
        partial(sb3.StickyActionEnv, action_repeat_probability=0.3),
        partial(sb3.NoopResetEnv, noop_max=rng.randint(1, 12)),
        sb3.EpisodicLifeEnv,
        lambda env: (
            sb3.FireResetEnv(env) if env.unwrapped.get_action_meanings()[1] == "FIRE" else env
        ),
        sb3.ClipRewardEnv,
    ]
    chain = rng.sample(control, rng.randint(0, len(control)))
    resize, gray = partial(wrappers.ResizeObservation, shape=size), wrappers.GrayscaleObservation
    if rng.random() < 0.35:
        keywords["frameskip"] = 1
        flags = ("terminal_on_life_loss", "grayscale_obs", "grayscale_newaxis", "scale_obs")
        pool = partial(
            wrappers.AtariPreprocessing,
            noop_max=rng.choice([0, 9]),
            frame_skip=rng.randint(1, 4),
            screen_size=size,
            **{flag: rng.random() < 0.5 for flag in flags},
        )
        images = []
    else:
        pool = partial(sb3.MaxAndSkipEnv, skip=rng.randint(1, 5))
        warp = partial(sb3.WarpFrame, width=size[0], height=size[1])
        images = rng.choice([[warp], [resize, gray], [gray, resize], [resize], [gray]])
        if rng.random() < 0.15:
            keywords["obs_type"], images = "grayscale", [resize]
    at = rng.randint(0, len(chain))
    chain[at:at] = [pool]
    at = rng.randint(at + 1, len(chain))
    chain[at:at] = images
    outer = outer_wrappers(rng, sb3)[1:]
    return keywords, chain + rng.sample(outer, rng.randint(0, 2)) + outer[-1:] * rng.randint(0, 1)


@pytest.mark.parametrize("seed", seeds(5, 400))
def test_random_chains_on_atari(seed, sb3):
    rng = random.Random(seed)
    keywords, chain = atari_chain(rng, sb3)
    make = functools.partial(make_atari, f"ALE/{rng.choice(GAMES)}-v5", **keywords)
    factories = [functools.partial(wrapped, make, chain)]
    ours, theirs = pair(factories, rng.choice(list(AutoresetMode)), require_native=True)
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

    ours = paceline.vectorize(factories(), autoreset_mode=mode, require_native=True)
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
