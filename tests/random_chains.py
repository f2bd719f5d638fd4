"""Chains of known wrappers, drawn at random."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box
from vectorize_kit import make_atari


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


def classic_chain(rng, sb3):
    """A function that makes the base env, and wrappers for it."""
    env_id = rng.choice(
        ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"]
    )
    choices = outer_wrappers(rng, sb3)
    if env_id in ("Pendulum-v1", "MountainCarContinuous-v0"):
        rescales = rng.random() < 0.5
        rescale = functools.partial(wrappers.RescaleAction, min_action=0.0, max_action=3.0)
        choices.append(lambda env: wrappers.ClipAction(rescale(env) if rescales else env))
    if env_id == "MountainCarContinuous-v0":
        choices.remove(reversed_in_float32)
    chain = rng.sample(choices, rng.randint(0, 7))
    make = functools.partial(gymnasium.make, env_id, max_episode_steps=rng.randint(5, 50))
    return make, chain


def mujoco_chain(rng, sb3):
    """Tasks whose rewards need no `np.linalg.norm`, which rounds as the machine's BLAS does."""
    pytest.importorskip("mujoco")
    env_id = rng.choice(["HalfCheetah-v5", "Hopper-v5", "InvertedPendulum-v5", "Walker2d-v4"])
    chain = rng.sample([*outer_wrappers(rng, sb3), wrappers.ClipAction], rng.randint(0, 5))
    return functools.partial(gymnasium.make, env_id, max_episode_steps=rng.randint(5, 50)), chain


def toy_text_chain(rng, sb3):
    env_id, keywords = rng.choice(
        [
            ("Taxi-v4", {"is_rainy": True, "fickle_passenger": True}),
            ("FrozenLake-v1", {}),
            ("FrozenLake-v1", {"reward_schedule": (5, -1, -0.1)}),
            ("CliffWalkingSlippery-v1", {}),
            ("Blackjack-v1", {"sab": False, "natural": True}),
        ]
    )
    make = functools.partial(gymnasium.make, env_id, rng.randint(5, 50), **keywords)
    return make, rng.sample(outer_wrappers(rng, sb3)[:9], rng.randint(0, 4))


def box2d_chain(rng, sb3):
    env_id, keywords = rng.choice(
        [
            ("LunarLander-v3", {"enable_wind": True}),
            ("LunarLanderContinuous-v3", {}),
            ("BipedalWalker-v3", {"hardcore": rng.random() < 0.5}),
        ]
    )
    choices = outer_wrappers(rng, sb3) + [wrappers.ClipAction] * (env_id != "LunarLander-v3")
    make = functools.partial(gymnasium.make, env_id, rng.randint(5, 50), **keywords)
    return make, rng.sample(choices, rng.randint(0, 5))


GAMES = ["Breakout", "Pong", "SpaceInvaders", "Qbert", "Seaquest", "Freeway", "Berzerk", "AirRaid"]


def atari_chain(rng, sb3):
    """A function that makes the base env, and wrappers in any order that the emulator takes."""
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
    make = partial(make_atari, f"ALE/{rng.choice(GAMES)}-v5", **keywords)
    return make, chain + rng.sample(outer, rng.randint(0, 2)) + outer[-1:] * rng.randint(0, 1)


#: For each family, a function of a `random.Random` and of SB3's wrappers.
FAMILIES = {
    "atari": atari_chain,
    "box2d": box2d_chain,
    "classic": classic_chain,
    "mujoco": mujoco_chain,
    "toy_text": toy_text_chain,
}
