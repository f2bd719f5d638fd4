"""A user's env factory under `vectorize`, for `paceline bench` and `paceline verify`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import gymnasium

from paceline._make.vectorize import vectorize
from paceline._tools import keywords
from paceline._tools.bench.contenders import Factory
from paceline._tools.verify import check_options, first_difference
from paceline._versions.references import sync_pool


def as_factory(label: str, function: Callable[..., Any], kwargs: dict[str, Any]) -> Factory:
    """`function` returns an env or, as CleanRL's `make_env` does, a function that makes one."""
    return functools.partial(_make, label, function, kwargs)


def _make(label: str, function: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    env = function(**kwargs)
    env = env() if callable(env) and not isinstance(env, gymnasium.Env) else env
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"{label} must return a gymnasium.Env, got {env!r}")
    return env


def verify_factory(
    label: str,
    function: Callable[..., Any],
    kwargs: dict[str, Any],
    *,
    num_envs: int,
    num_threads: int | None,
    steps: int,
    seed: int,
) -> tuple[str, str | None]:
    """Where `vectorize` runs the envs, and its first difference from gymnasium, if there is one."""
    for_env, options = keywords.split(kwargs, own=keywords.defaults_of(function))
    check_options(options, num_envs)
    factories = [as_factory(label, function, for_env)] * num_envs
    with vectorize(factories, **{"num_threads": num_threads, **options}) as ours:
        theirs = sync_pool(factories, ours.autoreset_mode)
        with contextlib.closing(theirs):
            return ours.explain(), first_difference(ours, theirs, steps, seed)
