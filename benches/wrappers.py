"""Each wrapper against gymnasium's, on envs that cost almost nothing themselves.

python benches/wrappers.py [--num-envs 256] [--only FrameStack]
"""

import argparse
import functools
import itertools
import json

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from paceline import wrappers
from paceline._bench.race import race, random_play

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

    def __init__(self, space, num_envs):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = space, Discrete(2)
        self.observation_space = batch_space(space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space.seed(0)
        self.observations = itertools.cycle([self.observation_space.sample() for _ in range(2)])
        rng = np.random.default_rng(0)
        self.ends = itertools.cycle(rng.random((97, num_envs)) < 1 / EPISODE_STEPS)
        self.rewards, self.never = rng.normal(size=num_envs), np.zeros(num_envs, bool)

    def reset(self, *, seed=None, options=None):
        return next(self.observations), {}

    def step(self, actions):
        return next(self.observations), self.rewards.copy(), next(self.ends), self.never, {}


class Still(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, space):
        self.observation_space, self.observation = space, space.sample()

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation, {}

    def step(self, action):
        self.steps += 1
        return self.observation, 0.0, self.steps == EPISODE_STEPS, False, {}


def twins(name, arguments, space, num_envs):
    return {
        library: getattr(module, name)(Replay(space, num_envs), *arguments)
        for library, module in (("paceline", wrappers), ("gymnasium", gymnasium.wrappers.vector))
    }


def stacks(space, num_envs):
    """The whole step is timed, with gymnasium's SyncVectorEnv under every contender."""
    plain = [lambda: Still(space)] * num_envs
    inside = [lambda: gymnasium.wrappers.FrameStackObservation(Still(space), 4)] * num_envs
    return {
        "paceline": wrappers.FrameStackObservation(SyncVectorEnv(plain), 4),
        "paceline, copy=False": wrappers.FrameStackObservation(SyncVectorEnv(plain, copy=False), 4),
        "gymnasium": SyncVectorEnv(inside),
    }


def measure(num_envs=256, rounds=5, seconds=0.15, only=""):
    cases = {
        f"{name}, {kind}": functools.partial(twins, name, arguments, SPACES[kind])
        for name, arguments, kinds in TWINS
        for kind in kinds
    }
    for kind in ("vector", "frame"):
        cases[f"FrameStackObservation, {kind}"] = functools.partial(stacks, SPACES[kind])
    results = {}
    for label, make in cases.items():
        if only not in label:
            continue
        try:
            contenders = make(num_envs)
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            results[label] = {"skipped": str(error)}
            continue
        steppers = {k: random_play(envs, Discrete(2), num_envs) for k, envs in contenders.items()}
        rates = {k: timing.median for k, timing in race(steppers, rounds, seconds, label).items()}
        results[label] = {
            "microseconds_per_batch": {k: round(1e6 * num_envs / r, 1) for k, r in rates.items()},
            "ratio": round(rates["paceline"] / rates["gymnasium"], 2),
        }
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--only", default="", help="run the cases whose label contains this")
    for label, result in measure(**vars(parser.parse_args())).items():
        print(label, json.dumps(result))


if __name__ == "__main__":
    main()
