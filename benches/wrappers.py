"""Each wrapper against gymnasium's, on envs that cost almost nothing themselves."""

import functools
import itertools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from benches.part import Part, markdown
from paceline import wrappers
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import race, random_play

SPACES = {
    "vector": Box(-1, 1, (17,)),
    "dict": Dict(position=Box(-1, 1, (3, 2)), mode=Discrete(5)),
    "frame": Box(0, 255, (84, 84), np.uint8),
}
#: The wrapper's name, its arguments, and the observations to try it on.
TWINS = [
    ("NormalizeObservation", (), ["vector", "frame"]),
    ("NormalizeReward", (), ["vector"]),
    ("RecordEpisodeStatistics", (), ["vector"]),
    ("ClipReward", (-1, 1), ["vector"]),
    ("FlattenObservation", (), ["dict", "frame"]),
    ("NumpyToTorch", (), ["vector"]),
]
EPISODE_STEPS = 200


class Replay(VectorEnv):
    """Plays back batches that were drawn beforehand."""

    def __init__(self, space: Space, num_envs: int):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = space, Discrete(2)
        self.observation_space = batch_space(space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space.seed(0)
        self.observations = itertools.cycle([self.observation_space.sample() for _ in range(2)])
        rng = np.random.default_rng(0)
        self.ends = itertools.cycle(rng.random((97, num_envs)) < 1 / EPISODE_STEPS)
        self.rewards, self.never = rng.normal(size=num_envs), np.zeros(num_envs, bool)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, ...]:
        return next(self.observations), {}

    def step(self, actions: Any) -> tuple[Any, ...]:
        return next(self.observations), self.rewards.copy(), next(self.ends), self.never, {}


class Still(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, space: Space):
        self.observation_space, self.observation = space, space.sample()

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, ...]:
        self.steps = 0
        return self.observation, {}

    def step(self, action: Any) -> tuple[Any, ...]:
        self.steps += 1
        return self.observation, 0.0, self.steps == EPISODE_STEPS, False, {}


def twins(name: str, arguments: tuple[Any, ...], space: Space, num_envs: int) -> dict[str, Any]:
    return {
        library: getattr(module, name)(Replay(space, num_envs), *arguments)
        for library, module in (("paceline", wrappers), ("gymnasium", gymnasium.wrappers.vector))
    }


def stacks(space: Space, num_envs: int) -> dict[str, Any]:
    """The whole step is timed, with gymnasium's SyncVectorEnv under every contender."""
    plain = [lambda: Still(space)] * num_envs
    inside = [lambda: gymnasium.wrappers.FrameStackObservation(Still(space), 4)] * num_envs
    return {
        "paceline": wrappers.FrameStackObservation(SyncVectorEnv(plain), 4),
        "paceline, copy=False": wrappers.FrameStackObservation(SyncVectorEnv(plain, copy=False), 4),
        "gymnasium": SyncVectorEnv(inside),
    }


def measure(settings: Settings) -> dict[str, Any]:
    num_envs = settings.num_envs
    cases = {
        f"{name}, {kind}": functools.partial(twins, name, arguments, SPACES[kind])
        for name, arguments, kinds in TWINS
        for kind in kinds
    }
    for kind in ("vector", "frame"):
        cases[f"FrameStackObservation, {kind}"] = functools.partial(stacks, SPACES[kind])
    results = {}
    for label, make in cases.items():
        try:
            contenders = make(num_envs)
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            results[label] = {"missing_peers": {label: str(error)}}
            continue
        steppers = {k: random_play(envs, Discrete(2), num_envs) for k, envs in contenders.items()}
        timings = race(steppers, settings.rounds, settings.seconds, label)
        results[label] = {
            "microseconds": {k: 1e6 * num_envs / timing.median for k, timing in timings.items()},
            "ratio": timings["paceline"].over(timings["gymnasium"]),
        }
    return results


def table(results: dict[str, Any]) -> str:
    rows = [
        [label, row["microseconds"]["paceline"], row["microseconds"]["gymnasium"], row["ratio"]]
        for label, row in results.items()
        if "ratio" in row
    ]
    return markdown(["Wrapper, observations", "paceline, µs", "gymnasium, µs", "Ratio"], rows)


PARTS = {"wrappers": Part(measure, table, num_envs=256, seconds=0.15)}
