"""Wrappers that change the form of observations and actions, but not their content."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiDiscrete, flatten_space
from gymnasium.vector import VectorEnv

from paceline import spaces
from paceline._vector.arrays import to_numpy
from paceline._versions import start_of
from paceline.spaces._flat import require_flat
from paceline.spaces._tree import map_leaves, map_space, require_arrays
from paceline.wrappers._base import ObservationWrapper, Wrapper


class FlattenObservation(ObservationWrapper):
    """Flatten each env's observation to a vector, as `gymnasium.spaces.flatten` does.

    Args:
        env: The vector env.
    """

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        require_flat(env.single_observation_space)
        self._observe_through(flatten_space)

    def observations(self, observations: Any) -> Any:
        return spaces.flatten_batch(self.env.single_observation_space, observations)


class FlattenAction(Wrapper):
    """Take each env's action as one vector. A discrete part is decoded by its largest entry.

    Args:
        env: The vector env.
    """

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        require_flat(env.single_action_space)
        self._act_in(flatten_space(env.single_action_space))

    def _actions(self, actions: Any) -> Any:
        return spaces.unflatten_batch(self.env.single_action_space, to_numpy(actions))


class ContinuousObservation(ObservationWrapper):
    """Give every part of the observation as float32, with the same shape and values.

    `Discrete(n)` becomes a Box of shape `()` from 0 to n - 1.

    Args:
        env: The vector env.
    """

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        require_arrays(env.single_observation_space, "ContinuousObservation")
        self._observe_through(lambda space: map_space(_float_box, space))

    def observations(self, observations: Any) -> Any:
        space = self.env.single_observation_space
        return map_leaves(lambda _, part: np.asarray(part, np.float32), space, observations)


def bounds(leaf: Space[Any]) -> tuple[Any, Any]:
    """The smallest and largest values of an array space."""
    if isinstance(leaf, Box):
        return leaf.low, leaf.high
    if isinstance(leaf, (Discrete, MultiDiscrete)):
        return start_of(leaf), start_of(leaf) + (
            (leaf.n if isinstance(leaf, Discrete) else leaf.nvec) - 1
        )
    return 0, 1


def _float_box(leaf: Any) -> Box:
    with np.errstate(over="ignore"):
        low, high = (np.full(leaf.shape, bound).astype(np.float32) for bound in bounds(leaf))
    return Box(low, high, dtype=np.float32)
