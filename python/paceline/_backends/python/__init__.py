"""Vector envs of Python envs."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from paceline._backends.python.options import Env, MixedFactories
from paceline._backends.python.vector_envs import AsyncVectorEnv, SyncVectorEnv
from paceline._vector import arguments

__all__ = ["AsyncVectorEnv", "SyncVectorEnv", "make_python_vec"]

_MAKE_KEYWORDS = ("max_episode_steps", "disable_env_checker")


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
    own = {k: v for k, v in spec.kwargs.items() if k in _MAKE_KEYWORDS}
    spec = dataclasses.replace(spec, kwargs={k: v for k, v in spec.kwargs.items() if k not in own})
    try:
        env = gymnasium.make(spec, **{**own, **keywords})
    except TypeError as error:
        unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if unknown is None or unknown[1] not in keywords:
            raise
        raise TypeError(
            f"{spec.id} has no keyword {unknown[1]!r}. {_hint(spec, unknown[1])}"
        ) from error
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def _hint(spec: EnvSpec, keyword: str) -> str:
    if keyword in inspect.signature(AsyncVectorEnv.__init__).parameters:
        return "Options of a pool of Python envs go in vector_kwargs."
    creator: Any = spec.entry_point
    parameters = inspect.signature(
        creator if callable(creator) else load_env_creator(creator)
    ).parameters
    names = [
        name for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    return arguments.suggestion(keyword, [*names, *_MAKE_KEYWORDS])
