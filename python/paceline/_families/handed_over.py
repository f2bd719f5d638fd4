"""A native pool of `make_vec` that goes on, for good, as a pool of `vectorize`.

That is for whatever only Python objects can do. They still run natively as far as they are known.
"""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from paceline import _core
from paceline._backends.mixed.build import build_backend
from paceline._backends.mixed.placement import view_of
from paceline._backends.python.factories import Factory
from paceline._stored.native_snapshots import as_python
from paceline._vector.backend import Step
from paceline._vector.infos import pop_env_ids


class HandedOver(abc.ABC):
    """It keeps the attributes that it had as a native backend, and passes the calls on."""

    _inner: Any
    pool: _core.NativePool

    @classmethod
    def replace(
        cls, backend: Any, factories: Sequence[Factory], check: Callable[[Any], None] | None = None
    ) -> None:
        """Turn a native backend into one of this class.

        Args:
            factories: They give Python envs that are in the states of the native ones.
            check: It is given the new inner backend. If it raises, the pool stays as it was.
        """
        pool, options = backend.pool, dataclasses.replace(backend.options, reset_pool=0)
        inner: Any = build_backend(factories, options, {}, "sync")[0]
        if backend._start_states:
            inner.set_start_states(as_python(inner, backend._start_states, None))
        if check is not None:
            with contextlib.ExitStack() as undo:
                undo.callback(inner.close, None, False)
                check(inner)
                undo.pop_all()
        started, undelivered, headers, views = backend.started(), set(pool.take_ready()), [], []
        for env in started:
            header, result = _core.NativeSlot(pool, env).header(), pool.rows([env])
            pop_env_ids(result[4])
            headers.append(_core.with_snapshot_flags(header or b"", undelivered=env in undelivered))
            views.append(view_of(result, inner))
        if started:
            inner.take_over(started, headers, views)
        backend._inner, backend.__class__ = inner, cls

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def steps_without_python(self) -> bool:
        return False

    def recv(self, timeout: float | None = None) -> Step:
        result = self._inner.recv(timeout)
        self.pool.set_last_received(result[4]["env_id"].tolist())
        return result

    def last_received(self) -> list[int]:
        return self.pool.last_received()

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        return self._inner.restore(as_python(self._inner, snapshots, env_ids), env_ids)

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        self._inner.check_snapshots(as_python(self._inner, snapshots, env_ids), env_ids)

    def set_start_states(self, snapshots: list[bytes]) -> None:
        self._inner.set_start_states(as_python(self._inner, snapshots, None))

    def python_state(self) -> Any:
        return {"envs": self._inner.store_envs()}

    def close(self, timeout: float | None, terminate: bool) -> None:
        self._inner.close(timeout, terminate)
        self.pool.close()
