"""The factories of real training scripts: `vectorize` and `SB3VecEnv` beside what they replace."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

import paceline
from benches.part import Part, markdown, rates, ratio
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender, Factory, python_contenders
from paceline._tools.bench.contest import Field, Report, Settings

GAME = "BreakoutNoFrameskip-v4"


class Unknown(gymnasium.RewardWrapper[Any, Any]):
    def reward(self, reward: Any) -> Any:
        return 2 * reward


def cleanrl_atari(innermost: Callable[[Any], Any] = lambda env: env, **keywords: Any) -> Any:
    from stable_baselines3.common import atari_wrappers as sb3

    env = wrappers.RecordEpisodeStatistics(innermost(gymnasium.make(f"ale_py:{GAME}", **keywords)))
    env = sb3.EpisodicLifeEnv(sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, noop_max=30), skip=4))
    env = wrappers.ResizeObservation(sb3.ClipRewardEnv(sb3.FireResetEnv(env)), (84, 84))
    return wrappers.FrameStackObservation(wrappers.GrayscaleObservation(env), 4)


def cleanrl_continuous(env_id: str) -> gymnasium.Env[Any, Any]:
    env = wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(gymnasium.make(env_id)))
    env = wrappers.NormalizeObservation(wrappers.ClipAction(env))
    env = wrappers.TransformObservation(env, lambda o: np.clip(o, -10, 10), env.observation_space)
    env = wrappers.NormalizeReward(env, gamma=0.99)
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


def cleanrl_cartpole() -> gymnasium.Env[Any, Any]:
    return wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))


FACTORIES: dict[str, Factory] = {
    "CleanRL Atari": cleanrl_atari,
    "CleanRL HalfCheetah": functools.partial(cleanrl_continuous, "HalfCheetah-v5"),
    "CleanRL CartPole": cleanrl_cartpole,
    "unknown on Atari": lambda: Unknown(cleanrl_atari()),
    "unknown on CartPole": lambda: Unknown(cleanrl_cartpole()),
}


def race_factory(name: str, settings: Settings) -> Report:
    factory = FACTORIES[name]

    def vectorize(count: int, cores: int) -> Any:
        return paceline.vectorize([factory] * count, num_threads=cores)

    def pipeline(count: int, cores: int) -> Any:
        options = {"preprocessing": "cleanrl", "record_episode_statistics": True}
        return paceline.make_vec(GAME, count, num_threads=cores, **options)

    ours = [Contender("paceline", vectorize, lingers=0.01)]
    ours += [Contender("make_vec", pipeline)] if name == "CleanRL Atari" else []
    peers = [peer for peer in python_contenders(factory) if peer.name.startswith("gymnasium")]
    return contest.run(Field(name, factory().action_space, ours, peers), settings)


def race_sb3(settings: Settings) -> Report:
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    def dummy(count: int, cores: int) -> Any:
        return VecFrameStack(make_atari_env(f"ale_py:{GAME}", count), 4)

    def drop_in(count: int, cores: int) -> Any:
        kind, options = paceline.adapters.SB3VecEnv, {"num_threads": cores}
        envs = make_atari_env(f"ale_py:{GAME}", count, vec_env_cls=kind, vec_env_kwargs=options)
        return paceline.adapters.VecFrameStack(envs, 4)

    contenders = [Contender("paceline", drop_in)], [Contender("DummyVecEnv", dummy)]
    return contest.run(Field("SB3 Atari", gymnasium.spaces.Discrete(4), *contenders), settings)


def measure(settings: Settings) -> dict[str, Report]:
    reports = {name: race_factory(name, settings) for name in FACTORIES}
    return {**reports, "SB3 Atari": race_sb3(settings)}


def table(reports: dict[str, Report]) -> str:
    rows = []
    for name, report in reports.items():
        speeds, results = rates(report), report["results"]
        serial = "DummyVecEnv" if "DummyVecEnv" in speeds else "gymnasium sync"
        rows.append(
            [
                name,
                *(speeds.get(key) for key in ("paceline", serial, "gymnasium async")),
                report["ratio_to_fastest_peer"],
                ratio(report, "paceline", ["make_vec"]),
                *(results[key]["startup_seconds"] for key in ("paceline", serial)),
            ]
        )
    header = ["Steps/s", "paceline", "Serial peer", "gymnasium async", "Ratio", "To make_vec"]
    return markdown([*header, "Start, s", "Serial peer's start, s"], rows)


PARTS = {"programs": Part(measure, table, num_envs=8, rounds=7, seconds=0.25)}
