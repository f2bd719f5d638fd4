"""CleanRL's env code under its own pins: `vectorize` beside gymnasium 0.29's vector envs.

The races run in the environment that `make old-stack` builds.
"""

import dataclasses
import functools
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import gymnasium
import numpy as np

import paceline
from benches.part import Part, speed_table
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender, python_contenders
from paceline._tools.bench.contest import Field, Report, Settings

PYTHON = Path(__file__).parents[1] / "target/old/with-cleanrl/bin/python"
wrappers: Any = gymnasium.wrappers


@functools.cache
def sb3_module(name: str) -> ModuleType:
    """One file of `stable_baselines3.common`, without the torch and pandas that SB3 imports."""
    package = importlib.util.find_spec("stable_baselines3")
    full_name = f"stable_baselines3.common.{name}"
    path = Path(package.origin).parent / "common" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(full_name, path)
    module = sys.modules[full_name] = importlib.util.module_from_spec(spec)
    absent = {"pandas", "stable_baselines3.common.type_aliases"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(absent, mock.Mock()))
    spec.loader.exec_module(module)
    for stand_in in absent:
        del sys.modules[stand_in]
    return module


def atari(env_id: str = "BreakoutNoFrameskip-v4", **keywords: Any) -> Any:
    sb3 = sb3_module("atari_wrappers")
    env = wrappers.RecordEpisodeStatistics(gymnasium.make(env_id, **keywords))
    env = sb3.EpisodicLifeEnv(sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, noop_max=30), skip=4))
    env = wrappers.ResizeObservation(sb3.ClipRewardEnv(sb3.FireResetEnv(env)), (84, 84))
    return wrappers.FrameStack(wrappers.GrayScaleObservation(env), 4)


def cartpole() -> Any:
    return wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))


def continuous(env_id: str = "HalfCheetah-v4") -> Any:
    env = wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(gymnasium.make(env_id)))
    env = wrappers.NormalizeObservation(wrappers.ClipAction(env))
    env = wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10))
    env = wrappers.NormalizeReward(env, gamma=0.99)
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


#: Each script's factory, and its own number of envs.
SCRIPTS = {
    "ppo_atari.py": (atari, 8),
    "dqn_atari.py": (atari, 1),
    "ppo.py": (cartpole, 4),
    "ppo_continuous_action.py": (continuous, 1),
}


def race(name: str, settings: Settings) -> Report:
    factory, num_envs = SCRIPTS[name]

    def vectorize(count: int, cores: int) -> Any:
        return paceline.vectorize([factory] * count, num_threads=cores)

    ours = [Contender("paceline", vectorize, lingers=0.01)]
    peers = [peer for peer in python_contenders(factory) if peer.name.startswith("gymnasium")]
    field = Field(name, factory().action_space, ours, peers)
    return contest.run(field, dataclasses.replace(settings, num_envs=num_envs))


def measure(settings: Settings) -> dict[str, Report]:
    command = [PYTHON, "-m", __name__, json.dumps(dataclasses.astuple(settings))]
    variables = {**os.environ, "PYTHONPATH": str(Path(paceline.__file__).parents[1])}
    return json.loads(subprocess.check_output(command, env=variables))


PARTS = {"old-stack": Part(measure, functools.partial(speed_table, "Steps/s"), rounds=7)}

if __name__ == "__main__":
    given = Settings(*json.loads(sys.argv[1]))
    print(json.dumps({name: race(name, given) for name in SCRIPTS}))
