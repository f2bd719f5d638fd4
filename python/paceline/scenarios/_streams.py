"""Scenarios, their experiences, and the tasks behind those."""

import copy
import dataclasses
import functools
import secrets
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.vector import VectorEnv

from paceline._backends.python import copying
from paceline._backends.python.vector_envs import AsyncVectorEnv, SyncVectorEnv
from paceline._make.native_env import NativeEnv
from paceline._make.registry import make_vec
from paceline._stored import versions
from paceline._vector import arguments


def name_of(source: Any) -> str:
    """The id of a task that is given as an id, a spec, an env or a function that makes one."""
    if isinstance(source, str):
        return source
    if isinstance(source, EnvSpec):
        return source.id
    if isinstance(source, gymnasium.Env):
        return source.spec.id if source.spec else type(source.unwrapped).__name__
    if isinstance(source, functools.partial):
        named = source.args and isinstance(source.args[0], (str, EnvSpec))
        return name_of(source.args[0] if named else source.func)
    if callable(source):
        return getattr(source, "__name__", type(source).__name__)
    raise TypeError(f"a task is an env id, an env, or a function that makes one, got {source!r}")


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to make the vector env of one task."""

    source: Any
    num_envs: int
    vectorization_mode: str | None
    vector_kwargs: dict[str, Any]
    kwargs: dict[str, Any]
    wrappers: Sequence[Callable[..., Any]]
    vector_wrappers: Sequence[Callable[..., Any]]

    def make(self, num_envs: int, vector_kwargs: dict[str, Any]) -> VectorEnv:
        mode, options = self.vectorization_mode, {**self.vector_kwargs, **vector_kwargs}
        if isinstance(self.source, (str, EnvSpec)):
            wrappers = self.wrappers
            envs = make_vec(self.source, num_envs, mode, options, wrappers, **self.kwargs)
        else:
            backend = SyncVectorEnv if mode == "sync" else AsyncVectorEnv
            make_one = functools.partial(_make_one, _pack(self.source), self.kwargs, self.wrappers)
            envs = backend([make_one] * num_envs, **options)
        try:
            for wrapper in self.vector_wrappers:
                envs = wrapper(envs)
        except BaseException:
            envs.close()
            raise
        return envs


def _pack(source: Any) -> Any:
    """A source in a form that can be copied. An `EzPickle` env's own copy forgets all changes."""
    if not (isinstance(source, gymnasium.Env) and isinstance(source.unwrapped, EzPickle)):
        return source
    try:
        return copying.dumps_envs([source])
    except TypeError:  # Its engine's objects cannot be copied, so they are built again.
        return source, {n: v for n, v in vars(source.unwrapped).items() if _is_plain(v)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return np.isscalar(value) or isinstance(value, (np.ndarray, gymnasium.Space, FunctionType))


def _unpack(packed: Any) -> Any:
    if isinstance(packed, bytes):
        return copying.loads_envs(packed)[0]
    if isinstance(packed, tuple):
        vars(packed[0].unwrapped).update(packed[1])
        return packed[0]
    return packed


def _make_one(source: Any, kwargs: dict[str, Any], wrappers: Sequence[Callable[..., Any]]) -> Any:
    if isinstance(source, (gymnasium.Env, bytes, tuple)):
        env = _unpack(copy.deepcopy(source))
        # Copies that kept the original's generator would all play the same unseeded episodes.
        env.unwrapped._np_random = env.unwrapped._np_random_seed = None
        if isinstance(env.unwrapped, NativeEnv):
            env.unwrapped.reset(seed=secrets.randbits(31))
    else:
        env = source(**kwargs)
    for wrapper in wrappers:
        env = wrapper(env)
    return env


@dataclasses.dataclass(frozen=True)
class Experience:
    """One entry of a stream. It holds no env until `make_vec` is called.

    Attributes:
        env_id: The task's id. For an env or a function, its spec's id or else its name.
        task_label: The same number wherever the task recurs, in either stream.
        index: The position in the stream.
    """

    __module__ = "paceline.scenarios"

    env_id: str
    task_label: int
    index: int
    _plan: Plan = dataclasses.field(repr=False, compare=False)

    @property
    def num_envs(self) -> int:
        return self._plan.num_envs

    def make_vec(self, num_envs: int | None = None, **vector_kwargs: Any) -> VectorEnv:
        """A new vector env of the task, for the caller to close.

        Args:
            num_envs: How many envs, if not the experience's own number.
            **vector_kwargs: Options of the pool.

        Returns:
            The pool, inside the task's vector wrappers.
        """
        count = self.num_envs if num_envs is None else arguments.integer("num_envs", num_envs, 1)
        return self._plan.make(count, vector_kwargs)

    def __getstate__(self) -> dict[str, Any]:
        plan = {**vars(self._plan), "source": _pack(self._plan.source)}
        return {**vars(self), "_plan": plan, "version": versions.EXPERIENCE.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        version = vars(self).pop("version", 1)
        versions.EXPERIENCE.check(version)
        if version > 1:  # Version 1 holds the plan itself.
            plan = state["_plan"]
            vars(self)["_plan"] = Plan(**{**plan, "source": _unpack(plan["source"])})


@dataclasses.dataclass(frozen=True)
class Scenario:
    """The experiences to train on, in order, and those to evaluate on.

    Attributes:
        train: The training stream.
        eval: The evaluation stream.
    """

    __module__ = "paceline.scenarios"

    train: tuple[Experience, ...]
    eval: tuple[Experience, ...]
