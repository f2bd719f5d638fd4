"""A user's factories. The saved samples name these functions, so keep their names and behaviour."""

import gymnasium
import numpy as np
from gymnasium import wrappers


def atari(name, **keywords):
    return gymnasium.make(f"ale_py:{name}", **keywords)


def cleanrl_atari():
    from stable_baselines3.common import atari_wrappers as sb3

    env = wrappers.RecordEpisodeStatistics(atari("BreakoutNoFrameskip-v4"))
    env = sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, noop_max=30), skip=4)
    env = sb3.ClipRewardEnv(sb3.FireResetEnv(sb3.EpisodicLifeEnv(env)))
    env = wrappers.GrayscaleObservation(wrappers.ResizeObservation(env, (84, 84)))
    return wrappers.FrameStackObservation(env, 4)


def sb3_atari():
    from stable_baselines3.common.atari_wrappers import AtariWrapper
    from stable_baselines3.common.monitor import Monitor

    env = Monitor(atari("BreakoutNoFrameskip-v4", max_episode_steps=250))
    return AtariWrapper(env, action_repeat_probability=0.25)


def preprocessed_atari():
    env = wrappers.RecordEpisodeStatistics(atari("ALE/Breakout-v5", frameskip=1))
    env = wrappers.AtariPreprocessing(env, terminal_on_life_loss=True)
    return wrappers.TimeLimit(wrappers.FrameStackObservation(env, 4), 30)


def bare_atari():
    return atari("ALE/Seaquest-v5", frameskip=(2, 5), max_episode_steps=20)


def normalized_atari():
    env = wrappers.RecordEpisodeStatistics(
        atari("ALE/Pong-v5", obs_type="ram", max_episode_steps=9)
    )
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
    return wrappers.FrameStackObservation(env, 2)


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=7)


def counted_cartpole():
    return wrappers.RecordEpisodeStatistics(cartpole())


def monitored_cartpole(filename=None):
    from stable_baselines3.common.monitor import Monitor

    return Monitor(cartpole(), filename)


def stacked_car():
    env = wrappers.RescaleAction(gymnasium.make("MountainCarContinuous-v0", 7), -2.0, 2.0)
    return wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 3))


def clip(value):
    return np.clip(value, -10, 10)


def cleanrl_continuous(name):
    env = wrappers.FlattenObservation(gymnasium.make(name, max_episode_steps=7))
    env = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env))
    env = wrappers.NormalizeObservation(env)
    env = wrappers.TransformObservation(env, clip, env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env, gamma=0.99), clip)


class Unknown(gymnasium.Wrapper):
    """A wrapper of the user's own, which changes nothing."""


def unknown_cartpole():
    return Unknown(counted_cartpole())
