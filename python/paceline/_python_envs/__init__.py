"""Vector envs of Python envs."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline._python_envs.options import MixedFactories
from paceline._python_envs.vector_envs import AsyncVectorEnv, SyncVectorEnv

__all__ = ["AsyncVectorEnv", "SyncVectorEnv", "make_python_vec"]

Env = gymnasium.Env[Any, Any]


def make_python_vec(
    mode: str,
    envs: Sequence[tuple[EnvSpec, dict[str, Any]]],
    wrappers: Sequence[Callable[[Env], Env]],
    vector_kwargs: dict[str, Any],
) -> VectorEnv:
    """The `"sync"` and `"async"` modes of `make_vec`, given each env's spec and keywords."""
    # Envs that are made alike get the same factory, and so share a reset pool.
    distinct: dict[Any, Callable[[], Env]] = {}
    factories = []
    for spec, keywords in envs:
        if spec.entry_point is None:
            raise gymnasium.error.Error(f"{spec.id} has no entry point to make a Python env from")
        key = (id(spec), *((name, id(value)) for name, value in keywords.items()))
        if key not in distinct:
            distinct[key] = functools.partial(_make, spec, keywords, wrappers)
        factories.append(distinct[key])
    if len(distinct) > 1:
        factories = MixedFactories(factories)
    return (SyncVectorEnv if mode == "sync" else AsyncVectorEnv)(factories, **vector_kwargs)


def _make(spec: EnvSpec, keywords: dict[str, Any], wrappers: Sequence[Callable[[Env], Env]]) -> Env:
    # The spec of a vector env keeps the keywords of `make` itself among those of the env.
    own = {
        k: v for k, v in spec.kwargs.items() if k in ("max_episode_steps", "disable_env_checker")
    }
    spec = dataclasses.replace(spec, kwargs={k: v for k, v in spec.kwargs.items() if k not in own})
    env = gymnasium.make(spec, **{**own, **keywords})
    for wrapper in wrappers:
        env = wrapper(env)
    return env
