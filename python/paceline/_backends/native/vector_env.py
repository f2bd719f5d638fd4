"""`paceline.NativeVectorEnv`."""

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest
from paceline._stored.pools import StoredPool
from paceline._vector.backend import Step
from paceline._vector.env import VectorEnv
from paceline._vector.options import PoolOptions

if TYPE_CHECKING:
    from paceline._backends.native.xla import XlaCalls


# skrl recognises a gymnasium env by its direct bases, so every pool names gymnasium's class again.
class NativeVectorEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """A pool of Rust envs on Rust threads. Make one with `paceline.make_vec`.

    Example:
        >>> paceline.make_vec("CartPole-v1", 8)
        NativeVectorEnv(CartPole-v1, num_envs=8, backend='native')
    """

    __module__ = "paceline"

    _backend: NativeBackend
    _calls: "XlaCalls | None" = None

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
        """Get a reset and a step that work under `jax.jit` and `jax.lax.scan`, as in ale-py.

        The state stays in this pool. The handle only keeps the calls in order, so give each call
        the handle that the one before returned.

        Returns:
            `handle`, `reset` and `step`. `reset(handle, seed=None, reset_mask=None)` returns
            `handle, (obs, info)`, and `step(handle, actions)` returns
            `handle, (obs, reward, terminated, truncated, info)`.

        Example:
            >>> handle, reset, step = paceline.make_vec("CartPole-v1", 2).xla()
            >>> handle, (obs, info) = reset(handle, seed=0)
            >>> handle, (obs, reward, *_) = step(handle, np.array([0, 1]))
            >>> reward.tolist()
            [1.0, 1.0]
        """
        like_ale = self.capabilities.family == "atari" and self.capabilities.dense_infos
        calls = self._xla_calls(np.int32 if like_ale else np.float64, masks=not like_ale)
        return calls.handle, calls.reset, calls.step

    def _xla_calls(self, reward_dtype: Any, masks: bool) -> "XlaCalls":
        if importlib.util.find_spec("jax") is None:
            raise ImportError("xla() needs JAX: pip install 'paceline[jax]'")
        from paceline._backends.native.xla import XlaCalls

        with self._guard:
            # New calls would compile their programs again.
            self._calls = self._calls or XlaCalls(self, reward_dtype, masks)
            return self._calls

    # The calling thread's time bounds how many cores can be used. So the usual `send` and `recv` go
    # straight to the Rust pool, which checks ids, and guards itself against threads and forks.

    def send(self, actions: Any, env_ids: Any = None) -> None:
        backend = self._backend
        is_usual = backend.sends_directly and self._finish is None and not backend.lent
        if not (is_usual and type(env_ids) is np.ndarray and backend.pool.send(actions, env_ids)):
            super().send(actions, env_ids)

    def recv(self) -> Step:
        backend = self._backend
        if not (backend.sends_directly and self._finish is None):
            return super().recv()
        marks: list[int] = []
        try:
            return backend.pool.recv(marks)
        except BaseException:
            # A signal handler may raise after the batch has been taken, and must not lose it.
            if marks:
                backend.redeliver(marks[0])
            raise

    def _send(self, actions: Any, env_ids: Any) -> None:
        if env_ids is None:
            self._catch_up()
        backend = self._backend
        direct = type(env_ids) is np.ndarray and backend.is_plain and not backend.lent
        if not (direct and backend.pool.send(actions, env_ids)):
            super()._send(actions, env_ids)

    def _catch_up(self) -> None:
        """Only the Rust pool knows of the batches that JAX, or a direct `recv`, has received."""
        if self._backend.sends_directly or (self._calls and not self._lockstep):
            self._received = self._backend.last_received() or self._received

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        return super().__getstate__()

    def _resume(self, stored: StoredPool) -> None:
        super()._resume(stored)
        self._calls = None
        self._backend.pool.set_last_received(self._received or [])

    def _describe_envs(self) -> Any:
        envs = self._backend.envs
        requests = [request.stored() for request in envs.requests]
        return requests, envs.choices, self._backend.python_state()

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        requests = [EnvRequest.from_stored(stored) for stored in envs[0]]
        VectorEnv.__init__(self, NativeBackend(requests, envs[1], options))
        if len(envs) > 2 and envs[2] is not None:
            self._backend.load_python_state(envs[2])

    def _record_statistics(self) -> None:
        """Go on as if made with `record_episode_statistics=True`."""
        stored, old = StoredPool.load(self.__getstate__()), self._backend
        stored.options["record_episode_statistics"] = True
        self._resume(stored)
        old.close(None, False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["version"] == 1:
            self.action_space.np_random.bit_generator.state = state["action_rng"]
