"""Vector envs of Python envs."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv


def make_python_vec(
    mode: str,
    envs: Sequence[tuple[EnvSpec, dict[str, Any]]],
    wrappers: Sequence[Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]]],
    vector_kwargs: dict[str, Any],
) -> VectorEnv:
    """The `"sync"` and `"async"` modes of `make_vec`, given each env's spec and keywords."""
    raise NotImplementedError
