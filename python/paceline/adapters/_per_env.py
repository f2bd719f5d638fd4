"""Functions of one env, to be sent to workers. Unpickling them must not import a trainer."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium


def get(name: str, env: Any) -> Any:
    return env.get_wrapper_attr(name)


def has(name: str, env: Any) -> bool:
    return env.has_wrapper_attr(name)


def put_outermost(name: str, value: Any, env: Any) -> None:
    """As SB3's own classes do."""
    setattr(env, name, value)


def put(name: str, value: Any, env: Any) -> None:
    # Gymnasium puts a new attribute on the outermost wrapper alone.
    holder = env if env.has_wrapper_attr(name) else env.unwrapped
    holder.set_wrapper_attr(name, value)


def call(name: str, args: Any, kwargs: Any, env: Any) -> Any:
    return env.get_wrapper_attr(name)(*args, **kwargs)


def wrapped_in(*kinds: type) -> Callable[[Any], bool]:
    """Says whether an env has a wrapper of one of `kinds`, which travel by name."""
    return functools.partial(_is_wrapped, {_name(kind) for kind in kinds})


def _name(kind: type) -> tuple[str, str]:
    # A worker knows the user's script under another name.
    return kind.__module__.replace("__mp_main__", "__main__"), kind.__qualname__


def _is_wrapped(names: set[tuple[str, str]], env: Any) -> bool:
    if not isinstance(env, gymnasium.Wrapper):
        return False
    return any(_name(kind) in names for kind in type(env).__mro__) or _is_wrapped(names, env.env)
