"""A `make_vec` pool whose envs native code could not follow, and which goes on as `vectorize`'s."""

import abc
import dataclasses
import functools
import logging
from typing import Any

from paceline import _core
from paceline._backends.mixed.build import build_backend
from paceline._backends.mixed.placement import view_of
from paceline._backends.python import copying
from paceline._backends.python.factories import MixedFactories
from paceline._stored.native_snapshots import as_python
from paceline._vector.backend import Step


def hand_over(backend: Any, envs: list[Any], reason: str) -> None:
    """Turn a native backend into a `HandedOver`. `envs` are in the states of its envs."""
    pool, options = backend.pool, dataclasses.replace(backend.options, reset_pool=0)
    factories = MixedFactories(functools.partial(envs.__getitem__, i) for i in range(len(envs)))
    inner: Any = build_backend(factories, options, {}, "sync")[0]
    if backend._start_states:
        inner.set_start_states(as_python(inner, backend._start_states, None))
    started, undelivered, headers, views = backend.started(), set(pool.take_ready()), [], []
    for env in started:
        header, result = _core.NativeSlot(pool, env).header(), pool.rows([env])
        del result[4]["env_id"], result[4]["_env_id"]
        headers.append(_core.with_snapshot_flags(header or b"", undelivered=env in undelivered))
        views.append(view_of(result, inner))
    if started:
        inner.take_over(started, headers, views)
    vars(backend).update(_inner=inner, _python_envs=envs, _reason=reason)
    backend.__class__ = HandedOver
    logging.getLogger("paceline").warning("This pool goes on with Python envs: %s.", reason)


class HandedOver(abc.ABC):
    """It keeps the attributes that it had as a native backend, and passes the calls on."""

    _inner: Any
    _python_envs: list[Any]
    _reason: str
    pool: _core.NativePool

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def steps_without_python(self) -> bool:
        raise RuntimeError(f"xla() needs native envs, and these are not: {self._reason}")

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        return self._inner.restore(as_python(self._inner, snapshots, env_ids), env_ids)

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        python = getattr(self._inner, "python", self._inner)
        python.check_snapshots(as_python(self._inner, snapshots, env_ids), env_ids)

    def set_start_states(self, snapshots: list[bytes]) -> None:
        self._inner.set_start_states(as_python(self._inner, snapshots, None))

    def python_state(self) -> Any:
        return {"objects": copying.dumps_envs(self._python_envs)}

    def close(self, timeout: float | None, terminate: bool) -> None:
        self._inner.close(timeout, terminate)
        self.pool.close()
