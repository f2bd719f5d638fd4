"""Envs and helpers that the tests of Python envs share. Spawned workers import this module."""

import copy
import os
import threading
import time

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

import paceline

BACKENDS = ["sync", "threads", "processes"]
MODES = ["NextStep", "SameStep", "Disabled"]


def build(backend, factories, **options):
    if backend == "sync":
        return paceline.SyncVectorEnv(factories, **options)
    if backend == "vectorize":
        return paceline.vectorize(factories, **options)
    options.setdefault("num_workers", 2)
    return paceline.AsyncVectorEnv(factories, threads=backend == "threads", **options)


def assert_same(ours, theirs, where="result"):
    """Equal in type, dtype, shape, order of keys and value."""
    assert type(ours) is type(theirs), f"{where}: {ours!r} against {theirs!r}"
    if isinstance(ours, dict):
        assert list(ours) == list(theirs), where
        for key in ours:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(ours, (tuple, list)):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if ours.dtype == object:
            assert_same(list(ours.flat), list(theirs.flat), where)
        else:
            assert ours.tobytes() == theirs.tobytes(), f"{where}: {ours} against {theirs}"
    else:
        assert ours == theirs, where


def play(envs, steps, seed=0):
    """The results of seeded random play, without the wall times of statistics."""
    space = copy.deepcopy(envs.action_space)
    space.seed(seed)
    results = []
    for _ in range(steps):
        results.append(envs.step(space.sample()))
        for info in (results[-1][4], results[-1][4].get("final_info", {})):
            info.get("episode", {}).pop("t", None)
        ended = results[-1][2] | results[-1][3]
        if envs.metadata["autoreset_mode"].value == "Disabled" and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


class Counter(gymnasium.Env):
    """Observes its step count in one reused buffer. Its episodes last `length` steps."""

    def __init__(self, length=3, on_step=None, on_reset=None, shape=(2,)):
        self.observation_space = spaces.Box(0, 1e6, shape, np.float32)
        self.action_space = spaces.Discrete(4)
        self.length, self.on_step, self.on_reset = length, on_step, on_reset
        self.buffer = np.zeros(shape, np.float32)
        self.count = self.total_steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.options = 0, options
        self.buffer[:] = 0
        return (self.on_reset and self.on_reset(self)) or (self.buffer, {})

    def step(self, action):
        self.count += 1
        self.total_steps += 1
        self.buffer[:] = self.count
        usual = (self.buffer, 1.0, self.count >= self.length, False, {})
        return (self.on_step and self.on_step(self, action)) or usual

    def pid(self):
        return os.getpid()


def returning(observation=None, reward=0.0, info=None):
    """A factory of envs whose every step returns these."""

    def on_step(env, action):
        return env.buffer if observation is None else observation, reward, False, False, info or {}

    return lambda: Counter(on_step=on_step)


def stacked_cartpole():
    env = gymnasium.make("CartPole-v1", max_episode_steps=7)
    return wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 3)


def sleep_on_three(env, action):
    if action == 3:
        time.sleep(600)


class TwoArguments(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code} because {reason}")
        self.code = code


class Unpicklable(Exception):
    def __init__(self):
        super().__init__("holds a lock")
        self.lock = threading.Lock()


class Word(gymnasium.Space):
    """A custom space."""

    def sample(self, mask=None):
        return {"letters": ["abc"[i] for i in self.np_random.integers(3, size=2)]}

    def contains(self, value):
        return isinstance(value, dict)

    def __eq__(self, other):
        return isinstance(other, Word)


INFO_VALUES = {
    "int": lambda rng: int(rng.integers(-9, 9)),
    "float": lambda rng: float(rng.random()),
    "bool": lambda rng: bool(rng.integers(2)),
    "numpy_bool": lambda rng: rng.integers(2) > 0,
    "float32": lambda rng: np.float32(rng.random()),
    "uint8": lambda rng: np.uint8(rng.integers(256)),
    "complex": lambda rng: np.complex64(rng.random()),
    "array": lambda rng: rng.random((2, 3)),
    "transposed": lambda rng: rng.integers(9, size=(2, 3), dtype=np.int16).T,
    "big_endian": lambda rng: rng.random(2).astype(">f4"),
    "empty": lambda rng: np.zeros((0, 2)),
    "zero_dim": lambda rng: np.array(rng.random()),
    "letters": lambda rng: np.array(["ab", "cd"]),
    "text": lambda rng: "é" * int(rng.integers(3)),
    "none": lambda rng: None,
    "list": lambda rng: [1, (2.5, {"k": rng.random(1)})][: rng.integers(3)],
    "set": lambda rng: {int(rng.integers(3))},
    "nothing": lambda rng: {},
    "nested": lambda rng: {"a": 1, "b": {"c": rng.random()}} if rng.integers(2) else {"d": "x"},
    7: lambda rng: float(rng.random()),
}


class Sampler(gymnasium.Env):
    """Draws observations from any space, infos from `keys`, and echoes its action."""

    def __init__(self, observation_space, action_space, keys, longest):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space, self.keys, self.longest = action_space, keys, longest

    def draw(self):
        rng = self.np_random
        self.observation_space.seed(int(rng.integers(1000)))
        info = {key: INFO_VALUES[key](rng) for key in self.keys if rng.random() < 0.7}
        return self.observation_space.sample(), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, self.longest + 1)
        observation, info = self.draw()
        return observation, {**info, "options": repr(options)}

    def step(self, action):
        self.left -= 1
        observation, info = self.draw()
        reward = [1, np.float32(0.1), 0.25, True][self.np_random.integers(4)]
        ends = [(True, False), (False, np.True_), (True, True)][self.np_random.integers(3)]
        flags = (False, False) if self.left else ends
        return observation, reward, *flags, {**info, "action": [action]}
