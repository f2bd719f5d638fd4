"""A native pool of MuJoCo envs, which are also gymnasium's Python objects for those who ask."""

import functools
import os
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._accelerate.base import NotKnownError
from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest
from paceline._backends.python import copying
from paceline._families.mujoco import identity, library
from paceline._families.mujoco.blueprint import apply_changes
from paceline._families.mujoco.config import MujocoConfig
from paceline._families.mujoco.handed_over import hand_over
from paceline._families.mujoco.objects import PythonObjects
from paceline._vector.backend import ResetRequest, Step
from paceline._vector.errors import add_env_index
from paceline._vector.options import PoolOptions
from paceline._versions import get_wrapper_attr, set_wrapper_attr

Method = TypeVar("Method", bound=Callable[..., Any])

#: Attributes that a pickle leaves out, because a new env has its own.
_NOT_STORED = {"model", "data", "mujoco_renderer", "spec"}


def _after_changes(method: Method) -> Method:
    """Pass on what Python code has changed. If native code cannot follow, Python takes the call."""

    @functools.wraps(method)
    def run(self: Any, *arguments: Any) -> Any:
        try:
            self._objects.push_changes()
        except NotKnownError as error:
            self._hand_over(str(error))
            return getattr(self, method.__name__)(*arguments)
        return method(self, *arguments)

    return cast(Method, run)


class MujocoBackend(NativeBackend):
    def __init__(
        self, requests: Sequence[EnvRequest], choices: Sequence[int], options: PoolOptions
    ):
        super().__init__(requests, choices, options)
        self.direct_step = None
        #: The envs that had been neither reset nor restored when last looked at.
        self._new = set(range(options.num_envs))
        #: Whether the caller may hold memory that the workers step. `send` then waits for them.
        self._lent = False
        self._is_compiled_in = False
        self._process = os.getpid()

    @property
    def _configs(self) -> list[MujocoConfig]:
        return cast(list[MujocoConfig], self.envs.kinds)

    @functools.cached_property
    def _objects(self) -> PythonObjects:
        return PythonObjects(self.pool, cast(list[MujocoConfig], self.envs.configs))

    def __del__(self) -> None:
        """Stop the workers before the models and data that they step are freed."""
        if hasattr(self, "pool"):
            self.pool.close()

    def steps_without_python(self) -> bool:
        library.report_warnings()
        self._is_compiled_in = True
        return not self._objects.envs and self._objects.is_followed()

    @_after_changes
    def reset(self, request: ResetRequest) -> Step:
        return self._reset(super().reset, request)

    @_after_changes
    def send_reset(self, request: ResetRequest) -> None:
        self._reset(super().send_reset, request)

    def _reset(self, reset: Callable[[ResetRequest], Any], request: ResetRequest) -> Any:
        """New envs are seeded here, so that `np_random_seed` can tell their seeds."""
        if self._new:
            self._new.difference_update(self.started())
        objects, seeds, mask = self._objects, list(request.seeds), request.mask
        chosen = range(len(seeds)) if mask is None else np.flatnonzero(mask).tolist()
        keeps: list[Any] = [None] * len(seeds)
        for index in chosen:
            has_generator = objects.has_generator(index)
            if seeds[index] is None and index in self._new and not has_generator:
                seeds[index] = secrets.randbits(128)
            # In an env's first reset, the pool would replace the generator with a new one.
            keeps[index] = has_generator and seeds[index] is None
        if objects.envs:
            self.pool.set("keep_np_random", keeps)
        result = reset(request._replace(seeds=seeds))
        objects.note_reset({i: seeds[i] for i in chosen if seeds[i] is not None or i in self._new})
        self._after_moving()
        return result

    @_after_changes
    def step(self, actions: Any) -> Step:
        result = self.pool.step(actions) or super().step(actions)
        self._objects.pull_held_generators()
        library.report_warnings()
        return result

    @_after_changes
    def send(self, actions: Any, env_ids: list[int]) -> None:
        super().send(actions, env_ids)
        self._after_moving()

    def recv(self, timeout: float | None = None) -> Step:
        result = super().recv(timeout)
        library.report_warnings()
        return result

    def _after_moving(self) -> None:
        if self._lent:
            self.pool.wait(True)
            self._objects.pull_held_generators()
        library.report_warnings()

    @_after_changes
    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        return super().snapshot(env_ids)

    @_after_changes
    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        if self._hands_over_for(snapshots):
            return self.restore(snapshots, env_ids)
        result = super().restore(self._upgraded(snapshots), env_ids)
        self._objects.wake_all(env_ids)
        library.report_warnings()
        return result

    @_after_changes
    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        if self._hands_over_for(snapshots):
            return self.check_snapshots(snapshots, env_ids)
        return super().check_snapshots(self._upgraded(snapshots), env_ids)

    @_after_changes
    def set_start_states(self, snapshots: list[bytes]) -> None:
        if self._hands_over_for(snapshots):
            return self.set_start_states(snapshots)
        return super().set_start_states(self._upgraded(snapshots))

    def _upgraded(self, snapshots: list[bytes]) -> list[bytes]:
        for config in self._configs:
            snapshots = list(map(config.upgraded, snapshots))
        return snapshots

    def _hands_over_for(self, snapshots: list[bytes]) -> bool:
        """The snapshots of Python envs may hold anything, so only Python envs can load them."""
        names = tuple(name for config in self._configs for name in config.python_kinds)
        if not any(identity.kind_starts_with(snapshot, names) for snapshot in snapshots):
            return False
        self._hand_over("it was given the snapshot of a Python env")
        return True

    def _hand_over(self, reason: str, envs: list[Any] | None = None) -> None:
        if self._is_compiled_in:
            raise RuntimeError(
                f"this pool's envs have to stay native, but {reason}. No env was moved."
            )
        if envs is None:
            everyone = range(self.options.num_envs)
            envs = self._objects.get(everyone)
            self._objects.wake_all(everyone)
        hand_over(self, envs, reason)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        def call(index: int, env: Any) -> Any:
            value = get_wrapper_attr(env, name)
            result = value(*args, **kwargs) if callable(value) else value
            self._lent = self._lent or not _is_detached([result, args, kwargs])
            return result

        return self._run(call, range(self.options.num_envs))

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._lent = self._lent or not _is_detached(list(values))
        self._run(lambda index, env: set_wrapper_attr(env, name, values[index]), range(len(values)))

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        self._lent = True
        return self._run(lambda index, env: function(env), env_ids)

    def _run(self, function: Callable[[int, Any], Any], env_ids: Iterable[int]) -> list[Any]:
        results = []
        for index, env in zip(env_ids, self._objects.get(env_ids), strict=True):
            try:
                results.append(function(index, env))
            except Exception as error:
                add_env_index(error, index)
                raise
        return results

    @_after_changes
    def python_state(self) -> Any:
        """Attributes, and the changes to the model of an env that has no snapshot yet."""
        started, envs = set(self.started()), {}
        for index, env in self._objects.envs.items():
            base, blueprint = env.unwrapped, self._objects.configs[index].blueprint
            attributes = {k: v for k, v in vars(base).items() if k not in _NOT_STORED}
            envs[index] = attributes, {} if index in started else blueprint.changes(base.model)
        return {"seeds": self._objects.seeds, "envs": envs}

    def load_python_state(self, state: Any) -> None:
        if "objects" in state:
            self._hand_over("it was saved from Python envs", copying.loads_envs(state["objects"]))
            return
        for index, env in zip(state["envs"], self._objects.get(state["envs"]), strict=True):
            attributes, changes = state["envs"][index]
            vars(env.unwrapped).update(attributes)
            apply_changes(env.unwrapped.model, changes)
        self._objects.seeds[:] = state["seeds"]

    def close(self, timeout: float | None, terminate: bool) -> None:
        if os.getpid() == self._process:
            self._objects.wake_all(list(self._objects.envs))
            super().close(timeout, terminate)
            library.report_warnings()
            while self._objects.envs:
                self._objects.envs.popitem()[1].close()


def _is_detached(value: Any) -> bool:
    """Whether a value is known to give no access to an env's model, data or generator."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return all(map(_is_detached, value))
    if isinstance(value, np.ndarray):
        return value.dtype != object and _is_detached(value.base)
    plain = (int, float, str, bytes, np.generic, gymnasium.Space, EnvSpec)
    return value is None or isinstance(value, plain)
