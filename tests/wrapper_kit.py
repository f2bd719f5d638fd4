"""Envs, spaces and scripts of calls for comparing the Python layer with its references."""

import copy
import functools
import pickle

import comparison
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import strategies as st

import paceline

MODES = ["NextStep", "SameStep", "Disabled"]

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
boxes = st.one_of(
    st.builds(lambda shape: Box(-2, 3, shape, np.float32), shapes),
    st.builds(lambda shape: Box(1, 9, shape, np.float64), shapes),
    st.builds(lambda shape: Box(0, 255, shape, np.uint8), shapes),
    st.builds(lambda shape: Box(-5, 5, shape, np.int16), shapes),
)
array_spaces = st.one_of(
    boxes,
    st.builds(lambda n, start: Discrete(n, start=start), st.integers(1, 4), st.integers(-2, 2)),
    st.builds(lambda: MultiDiscrete([2, 3], start=[1, -1])),
    st.builds(lambda: MultiDiscrete([[2, 3], [4, 1]])),
    st.builds(MultiBinary, st.integers(1, 3)),
)
nested_spaces = st.recursive(
    array_spaces,
    lambda parts: st.one_of(
        st.lists(parts, min_size=1, max_size=3).map(Tuple),
        st.lists(parts, min_size=1, max_size=3).map(
            lambda spaces: Dict(list(zip("zay", spaces, strict=False)))
        ),
    ),
    max_leaves=4,
)


#: Pickled samples by space and seed. Sampling anew took a third of the wrapper tests' time.
_SAMPLES = {}


class Dice(gymnasium.Env):
    """Everything is random, and depends on every action so far. Episodes end in all ways."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = copy.deepcopy(observation_space or Box(-2, 3, (2,)))
        self.action_space = copy.deepcopy(Discrete(3) if action_space is None else action_space)
        self.key = repr(self.observation_space)

    def _observe(self, salt):
        seed = (int(self.np_random.integers(2**30)) + salt) % 53
        if (self.key, seed) not in _SAMPLES:
            self.observation_space.seed(seed)
            _SAMPLES[self.key, seed] = pickle.dumps(self.observation_space.sample())
        return pickle.loads(_SAMPLES[self.key, seed])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(0), {"luck": self.np_random.random(), "start": {"flag": True}}

    def step(self, action):
        flat = gymnasium.spaces.flatten(self.action_space, action).astype(float)
        salt = int(abs(flat @ np.arange(1, len(flat) + 1)))
        terminated, truncated = (self.np_random.random(2) < 0.15).tolist()
        info = {"luck": self.np_random.random(), "salt": salt}
        return self._observe(salt), 2 * self.np_random.normal(), terminated, truncated, info


class Counter(gymnasium.Env):
    """It shows its step count, pays 1, and terminates after `length` steps."""

    observation_space = Box(0, 1000, (1,))
    action_space = Discrete(2)

    def __init__(self, length=3):
        self.length, self.count = length, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:] = 0
        return self.count.copy(), {}

    def step(self, action):
        self.count += 1
        return self.count.copy(), 1.0, bool(self.count[0] >= self.length), False, {}


def gymnasium_sync(factories, mode):
    return gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode)


def paceline_sync(factories, mode):
    return paceline.SyncVectorEnv(factories, autoreset_mode=mode)


def dice(backend, mode, count, *spaces, inside=lambda env: env):
    make = functools.partial(Dice, *spaces)
    return backend([lambda: inside(make())] * count, mode)


def play(envs, seed, steps=14, action_space=None):
    """Yield `(kind, argument, result)` for a seeded script of steps, masked resets and resets."""
    rng, count = np.random.default_rng(seed), envs.num_envs
    space = batch_space(envs.single_action_space if action_space is None else action_space, count)
    space.seed(seed)
    manual = envs.unwrapped.metadata["autoreset_mode"].value == "Disabled"
    yield "reset", np.ones(count, bool), envs.reset(seed=seed)
    for _ in range(steps):
        actions = space.sample()
        result = envs.step(actions)
        yield "step", actions, result
        mask = (rng.random(count) < 0.5) & (rng.random() < 0.2)
        mask |= (result[2] | result[3]) & manual
        if rng.random() < 0.05:
            yield "reset", np.ones(count, bool), envs.reset()
        elif mask.any():
            yield "reset", mask, envs.reset(options={"reset_mask": mask.copy()})


def as_arrays(value):
    """With arrays for scalars, since gymnasium gives either for a space without axes."""
    if isinstance(value, dict):
        return {key: as_arrays(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)) or getattr(value, "dtype", None) == np.dtype(object):
        return type(value).__name__, [as_arrays(item) for item in value]
    return np.asarray(value) if np.isscalar(value) or hasattr(value, "__array__") else value


def assert_same(ours, theirs, rtol=0.0):
    comparison.assert_same(as_arrays(ours), as_arrays(theirs), rtol)


def assert_same_play(ours, theirs, seed, rtol=0.0, **options):
    assert ours.single_observation_space == theirs.single_observation_space
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    for a, b in zip(play(ours, seed, **options), play(theirs, seed, **options), strict=True):
        assert_same(a[2], b[2], rtol)


def rows(space, batch, count):
    return list(iterate(batch_space(space, count), batch))
