"""Functions of one env, to be sent to workers. Unpickling them must not import a trainer."""

import functools
import multiprocessing
import pickle
import random
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from paceline._backends.python.factories import Factory
from paceline._backends.python.stored_envs import dump_envs, load_envs
from paceline._versions import get_wrapper_attr, has_wrapper_attr, set_wrapper_attr


def make(factory: Factory) -> Any:
    """SB3 also takes envs of the old `gym`."""
    env = factory()
    if isinstance(env, gymnasium.Env):
        return env
    from stable_baselines3.common.vec_env.patch_gym import _patch_env

    return _patch_env(env)


def get(name: str, env: Any) -> Any:
    return get_wrapper_attr(env, name)


def has(name: str, env: Any) -> bool:
    return has_wrapper_attr(env, name)


def put_outermost(name: str, value: Any, env: Any) -> None:
    """As SB3's own classes do."""
    setattr(env, name, value)


def put(name: str, value: Any, env: Any) -> None:
    # Gymnasium puts a new attribute on the outermost wrapper alone.
    set_wrapper_attr(env if has_wrapper_attr(env, name) else env.unwrapped, name, value)


def call(name: str, args: Any, kwargs: Any, env: Any) -> Any:
    return get_wrapper_attr(env, name)(*args, **kwargs)


def dump_alone(factory: Factory, started: bool, env: Any) -> bytes:
    return dump_envs([env], [factory], started)


def dump(factory: Factory, started: bool, env: Any) -> bytes:
    """An env that has a process to itself, with that process's generators."""
    stored = dump_alone(factory, started, env)
    return pickle.dumps((stored, random.getstate(), np.random.get_state()))


def load(dumped: bytes) -> Any:
    stored, python, numpy = pickle.loads(dumped)
    (env,), _ = load_envs(stored)
    if multiprocessing.parent_process() is not None:  # Threads share the program's own.
        random.setstate(python)
        np.random.set_state(numpy)
    return env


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
