"""The parts of gymnasium 1.0 that paceline builds on, for earlier releases."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space

_ARRAYS = (Box, Discrete, MultiDiscrete, MultiBinary)


class VectorEnvBase(gymnasium.vector.VectorEnv):
    """A vector env that does not need its base's constructor, and remembers its seed."""

    is_vector_env, closed, viewer = True, False, None
    _np_random_seed: int | None = None

    def __init__(self) -> None:
        pass

    def __str__(self) -> str:
        return repr(self)

    @property
    def np_random_seed(self) -> int:
        if self._np_random_seed is None:
            self._np_random, self._np_random_seed = seeding.np_random()
        return self._np_random_seed


class _Inherited:
    """An attribute that a wrapper reads from its env, until it is given one of its own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Any, owner: type) -> Any:
        return self if wrapper is None else getattr(wrapper.env, self._name)


class VectorWrapper(VectorEnvBase):
    """Passes the vector interface on to `env`, and nothing else."""

    action_space: Any = _Inherited()
    closed: Any = _Inherited()
    metadata: Any = _Inherited()
    np_random: Any = _Inherited()
    np_random_seed: Any = _Inherited()
    num_envs: Any = _Inherited()
    observation_space: Any = _Inherited()
    render_mode: Any = _Inherited()
    single_action_space: Any = _Inherited()
    single_observation_space: Any = _Inherited()
    spec: Any = _Inherited()
    unwrapped: Any = _Inherited()

    def __init__(self, env: Any):
        self.env = env

    def render(self) -> Any:
        return self.env.render()

    def close(self, **kwargs: Any) -> None:
        self.env.close(**kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, {self.env}>"


def is_space_dtype_shape_equiv(one: Space[Any], other: Space[Any]) -> bool:
    """Whether the two spaces differ at most in their bounds."""
    if type(one) is not type(other):
        return False
    first: Any = one
    second: Any = other
    if isinstance(one, Dict):
        alike = (is_space_dtype_shape_equiv(first[key], second[key]) for key in first)
        return set(first) == set(second) and all(alike)
    if isinstance(one, Tuple):
        return len(first) == len(second) and all(map(is_space_dtype_shape_equiv, first, second))
    if isinstance(one, _ARRAYS):
        return (one.shape, one.dtype) == (other.shape, other.dtype)
    return one == other


def batch_differing_spaces(spaces: Sequence[Any]) -> Space[Any]:
    """The space of a batch whose row `i` comes from `spaces[i]`."""
    first = spaces[0]
    if not all(is_space_dtype_shape_equiv(first, space) for space in spaces):
        raise ValueError(f"these spaces do not share a type, a shape and a dtype: {spaces}")
    seed = copy.deepcopy(first.np_random)
    if isinstance(first, Dict):
        parts = [(key, batch_differing_spaces([s[key] for s in spaces])) for key in first]
        return Dict(parts, seed=seed)
    if isinstance(first, Tuple):
        return Tuple(map(batch_differing_spaces, zip(*spaces, strict=True)), seed=seed)
    if not isinstance(first, (Box, Discrete, MultiDiscrete)):
        return batch_space(first, len(spaces))
    rows: list[Any] = [batch_space(space, 1) for space in spaces]
    if isinstance(rows[0], Box):
        low, high = (np.concatenate([getattr(r, end) for r in rows]) for end in ("low", "high"))
        return Box(low, high, dtype=first.dtype, seed=seed)
    # Gymnasium 0.28 has no `start`.
    starts = [space.start for space in spaces]
    shifted: Any = {"start": starts} if any(starts) else {}
    return MultiDiscrete([space.n for space in spaces], seed=seed, **shifted)
