"""A native pool of `make_vec` that builds its envs' Python objects once a program needs them."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from paceline import _core
from paceline._accelerate.recognise import recognise
from paceline._backends.mixed.build import build_backend
from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest, build_pool
from paceline._backends.python import factories
from paceline._backends.python.stored_envs import factories_of
from paceline._stored import native_snapshots
from paceline._vector.backend import Backend, ResetRequest, Step
from paceline._vector.options import PoolOptions
from paceline._versions import get_wrapper_attr

#: The attributes that a native pool has by itself.
_OWN = ("observation_space", "action_space", "metadata", "render_mode")
#: The methods that change no env.
_READERS = ("render", "get_wrapper_attr", "has_wrapper_attr")
#: What the pool of Python objects answers by itself, once there is one.
_PASSED_ON = """reset step send_reset send started deliveries redeliver kinds snapshot call
    set_attr apply start_reset start_call""".split()  # noqa: SIM905


class OnDemandBackend(NativeBackend):
    """To read an attribute or to draw, a Python env is put into the state of each native one.

    For anything that may change an env, the envs move for good to a backend of `vectorize`, which
    runs them natively as far as they are still known.
    """

    def __init__(
        self, requests: Sequence[EnvRequest], choices: Sequence[int], options: PoolOptions
    ):
        self._moved: Any = None
        super().__init__(requests, choices, options)
        self._gate = _core.Gate()
        self._gate.open(self.pool, _core.Watch([], []))
        self.direct_step = self._gate.step
        self._seeds: list[int | None] = [None] * len(choices)
        self._mirrors: list[_Mirror] = []

    def _factories(self) -> Sequence[factories.Factory]:
        requests = (self.envs.requests[choice] for choice in self.envs.choices)
        return factories.from_specs([(own.spec, own.kwargs) for own in requests], ())

    def _reset_arguments(self, request: ResetRequest) -> Any:
        arguments = super()._reset_arguments(request)
        pairs = zip(self._seeds, arguments[0], strict=True)
        self._seeds = [old if new is None else new for old, new in pairs]
        return arguments

    def steps_without_python(self) -> bool:
        return self._moved is None

    def recv(self, timeout: float | None = None) -> Step:
        if self._moved is None:
            return super().recv(timeout)
        result = self._moved.recv(timeout)
        self._received = result[4]["env_id"].tolist()
        return result

    def last_received(self) -> list[int]:
        return super().last_received() if self._moved is None else self._received

    def close(self, timeout: float | None, terminate: bool) -> None:
        if self._moved is not None:
            self._moved.close(timeout, terminate)
        super().close(timeout, terminate)

    def python_state(self) -> Any:
        return self._seeds if self._moved is None else {"envs": self._moved.store_envs()}

    def load_python_state(self, state: Any) -> None:
        if isinstance(state, dict):
            self._move(env_fns=factories_of(state["envs"]))
        else:
            self._seeds = state

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        if name in _OWN:
            return super().call(name, args, kwargs)
        if not self._mirrors:
            pairs = zip(self._factories(), self.envs.configs, strict=True)
            self._mirrors = [_Mirror(make(), config, self.options) for make, config in pairs]
        started = self.started()
        for env, snapshot in zip(started, self.snapshot(started), strict=True):
            self._mirrors[env].follow(snapshot, self._seeds[env])
        values = [get_wrapper_attr(mirror.env, name) for mirror in self._mirrors]
        if name in _READERS:
            values = [method(*args, **kwargs) for method in values]
        elif any(map(callable, values)):
            return self._move().call(name, args, kwargs)
        return values if name == "render" else [copy.deepcopy(value) for value in values]

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._move().set_attr(name, values)

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        return self._move().apply(function, env_ids)

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        self._load("check_snapshots", snapshots, env_ids)

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        return self._load("restore", snapshots, env_ids)

    def set_start_states(self, snapshots: list[bytes]) -> None:
        self._load("set_start_states", snapshots)

    def _load(self, method: str, snapshots: list[bytes], *env_ids: list[int]) -> Any:
        """A Python env's snapshot may hold any change that a program made to that env."""

        def load(backend: Backend) -> Any:
            converted = native_snapshots.as_python(backend, snapshots, *env_ids or [None])
            return getattr(backend, method)(converted, *env_ids)

        if self._moved is not None:
            return load(self._moved)
        if not any(map(native_snapshots.is_python, snapshots)):
            return getattr(super(), method)(snapshots, *env_ids)
        results = []
        self._move(lambda backend: results.append(load(backend)))
        return results[0]

    def _move(
        self,
        first_call: Callable[[Backend], Any] = lambda backend: None,
        env_fns: Sequence[factories.Factory] = (),
    ) -> Backend:
        """If `first_call` raises, the envs stay where they are."""
        options = dataclasses.replace(self.options, reset_pool=0)
        backend = build_backend(env_fns or self._factories(), options, {}, "sync")[0]
        with contextlib.ExitStack() as undo:
            undo.callback(backend.close, None, False)
            convert = functools.partial(native_snapshots.as_python, backend)
            if started := self.started():
                backend.restore(convert(self.snapshot(started), started), started)
            backend.set_start_states(convert(self._start_states, None))
            for env, seed in enumerate(self._seeds):
                backend.apply(functools.partial(_note_seed, seed=seed), [env])
            first_call(backend)
            undo.pop_all()
        self._gate.shut()
        self._received = self.last_received()
        self._moved, self._mirrors = backend, []
        vars(self).update({name: getattr(backend, name) for name in _PASSED_ON})
        return backend


def _note_seed(env: Any, seed: int | None) -> None:
    if seed is not None:
        env.unwrapped._np_random_seed = seed


class _Mirror:
    """A Python env that follows a native one."""

    def __init__(self, env: Any, config: Any, options: PoolOptions):
        self.env, self._config, self._options = env, config, options.for_part(1)
        self._chain: Any = None

    def follow(self, snapshot: bytes, seed: int | None) -> None:
        if self._chain is None:
            self.env.reset()
            self._pool = build_pool([self._config], [0], self._options)
            self._chain = recognise(self.env, trusting=True).chain
        self._pool.restore([snapshot], [0])
        self._pool.take_ready()
        self._chain.pull(_core.NativeSlot(self._pool, 0))
        _note_seed(self.env, seed)
