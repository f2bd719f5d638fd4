import functools

import numpy as np
import pytest
from comparison import assert_same
from gymnasium.spaces import Box, Dict
from wrapper_kit import Dice

import paceline

vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

GRAY, COLOUR = Box(0, 255, (6, 5, 1), np.uint8), Box(0, 255, (6, 5, 3), np.uint8)


class Doubles(vec_env.VecEnvWrapper):
    """Its observations are not of its space's dtype."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations.astype(np.float64), *rest


@pytest.mark.parametrize("depth", [1, 3, 4])
@pytest.mark.parametrize(
    ("space", "order", "between"),
    [
        (GRAY, None, None),
        (COLOUR, None, None),
        (COLOUR, "first", None),
        (COLOUR, None, vec_env.VecTransposeImage),
        (Box(-1, 1, (5,), np.float64), None, None),
        (Box(-1, 1, (2, 3)), None, Doubles),
        (Dict(image=GRAY, speed=Box(0, 1, (2,))), {"image": "first", "speed": None}, None),
    ],
)
def test_it_equals_sb3s_own(space, order, between, depth):
    def record(kind):
        envs = vec_env.DummyVecEnv([functools.partial(Dice, space)] * 3)
        envs = kind(between(envs) if between else envs, depth, order)
        envs.seed(0)
        return envs.observation_space, envs.reset(), [envs.step(np.arange(3)) for _ in range(15)]

    assert_same(record(paceline.adapters.VecFrameStack), record(vec_env.VecFrameStack))
