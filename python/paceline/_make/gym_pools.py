"""`vectorize` in a program that has imported gym, whose envs get gym's own vector envs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from paceline._backends.mixed.build import build_envs, make_accelerated
from paceline._backends.python.factories import Factory
from paceline._backends.python.options import WORKER_KEYWORDS
from paceline._backends.python.stored_envs import InPlaceOf
from paceline._imports import is_instance
from paceline._vector import arguments

_KEYWORDS = {
    None: ["copy"],
    "sync": ["copy"],
    "async": ["context", "copy", "daemon", "shared_memory"],
}


def vectorize_either(
    ours: Callable[[Sequence[Factory]], Any],
    factories: Sequence[Factory],
    mode: Any,
    options: dict[str, Any],
) -> Any:
    """`ours` makes the pool unless the first env is gym's.

    That env is built here. Both libraries' `AsyncVectorEnv` build one in the parent too.
    """
    built = build_envs(factories[:1])

    def first() -> Any:
        return built.pop() if built else factories[0]()

    if is_instance(built[0], "gym", "Env"):
        import gym

        arguments.check_keywords(
            options,
            _KEYWORDS[arguments.choice("vectorization_mode", mode, [*_KEYWORDS])],
            "a pool of gym's envs",
        )
        kind = gym.vector.AsyncVectorEnv if mode == "async" else gym.vector.SyncVectorEnv
        each = [functools.partial(make_accelerated, own) for own in (first, *factories[1:])]
        return kind(each, **options)
    if mode == "async" or options.keys() & WORKER_KEYWORDS:
        built.pop().close()
        return ours(factories)
    envs = ours([InPlaceOf(factories[0], first), *factories[1:]])
    envs.env_fns = factories
    return envs
