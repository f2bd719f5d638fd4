"""`paceline.vectorize`, and the pool that it returns."""

import sys
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
from gymnasium.vector.utils import batch_space

from paceline._accelerate.explain import explain_pool
from paceline._backends.mixed.backend import MixedBackend
from paceline._backends.mixed.build import build_backend
from paceline._backends.python import stored_envs
from paceline._backends.python.factories import Factory
from paceline._backends.python.options import WORKER_KEYWORDS, WorkerOptions
from paceline._make.gym_pools import vectorize_either
from paceline._stored import native_snapshots
from paceline._vector import arguments
from paceline._vector.env import VectorEnv
from paceline._vector.options import POOL_KEYWORDS, PoolOptions, split_options


# skrl recognises a gymnasium env by its direct bases.
class VectorizedEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """The pool that `vectorize` returns. It takes the same arguments."""

    __module__ = "paceline"

    _backend: Any

    def __init__(
        self,
        env_fns: Iterable[Factory],
        vectorization_mode: Any = None,
        *,
        require_native: bool = False,
        **options: Any,
    ):
        factories, mode = _listed(env_fns), getattr(vectorization_mode, "value", vectorization_mode)
        arguments.choice("vectorization_mode", mode, [None, "sync", "async"])
        arguments.check_keywords(options, [*POOL_KEYWORDS, *WORKER_KEYWORDS], "vectorize")
        pool_options, workers = split_options(options, len(factories))
        if workers.get("worker") is not None:
            raise ValueError("a custom worker function needs AsyncVectorEnv")
        WorkerOptions.parse(workers, pool_options)
        require_native = arguments.flag("require_native", require_native)
        self._open(factories, pool_options, workers, mode)
        if require_native and self.backend != "native":
            with self:
                raise ValueError(f"require_native=True, but:\n{self.explain()}")

    def _open(
        self, factories: Sequence[Factory], options: PoolOptions, workers: dict[str, Any], mode: Any
    ) -> None:
        self.env_fns, self._workers, self._mode = factories, workers, mode
        backend, self._local = build_backend(factories, options, workers, mode)
        VectorEnv.__init__(self, backend)
        if isinstance(backend, MixedBackend):
            # Its envs refer to it, so it would outlive this object, with its threads.
            weakref.finalize(self, backend.release)
        if self._local is not None:
            # A factory may have seeded this very object, and a program may sample from it.
            self.single_action_space = self._local[0].action_space
            if options.lockstep:
                self.action_space = batch_space(self.single_action_space, options.num_envs)

    @property
    def envs(self) -> list[Any]:
        """The envs themselves, unless they stand for those of other processes."""
        return super().envs if self._local is None else self._local

    @envs.setter
    def envs(self, envs: Sequence[Any]) -> None:
        self.envs[:] = arguments.per_env(list(envs), self.num_envs)

    def explain(self) -> str:
        """Say how much of each env is native, and name the first layer that is not.

        Returns:
            A few lines of text, for people to read.

        Example:
            >>> class Mine(gymnasium.RewardWrapper):
            ...     def reward(self, reward):
            ...         return reward / 2
            >>> envs = paceline.vectorize([lambda: Mine(gymnasium.make("CartPole-v1"))] * 2)
            >>> print(envs.explain())
            envs 0-1: native up to TimeLimit, and then Python, because Mine is not known.
            The Python parts run in this process.
        """
        with self._guard:
            self._check_idle("explain")
            return explain_pool(self._backend)

    def _has_own_envs(self) -> bool:
        return self._local is not None

    def _readable(self, snapshots: list[bytes], env_ids: list[int] | None) -> list[bytes]:
        return native_snapshots.as_python(self._backend, snapshots, env_ids)

    def _describe_envs(self) -> Any:
        return self._backend.store_envs(), self._workers, self._mode

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        # The first release stored the factories, and had no mode.
        stored, workers, mode = envs if len(envs) == 3 else ((envs[0], False), envs[1], None)
        self._open(stored_envs.factories_of(stored), options, workers, mode)


def _listed(env_fns: Iterable[Factory]) -> list[Factory]:
    if callable(env_fns) or not isinstance(env_fns, Iterable) or isinstance(env_fns, str):
        raise TypeError(f"env_fns must be a list of functions that each make an env: {env_fns!r}")
    return list(env_fns)


def vectorize(
    env_fns: Iterable[Factory],
    vectorization_mode: str | None = None,
    *,
    require_native: bool = False,
    **pool_options: Any,
) -> VectorizedEnv:
    """Run the envs that `env_fns` make, with their data, as natively as their code allows.

    Each factory is called once. Wholly known envs step on native threads. Of any other, the known
    inner layers take one native step, and the rest runs as the Python objects that it is.

    Args:
        env_fns: Functions that each make one env.
        vectorization_mode: "sync" (the default) stands for gymnasium's `SyncVectorEnv`, and keeps
            the envs in this process. "async" stands for `AsyncVectorEnv`, and builds each in a
            process of its own.
        require_native: Raise a `ValueError`, with the text of `explain`, unless all are known.
        **pool_options: The keywords of `SyncVectorEnv` and of `AsyncVectorEnv`. `num_workers=N`
            packs envs that run any Python into `N` processes.

    Returns:
        The vector env. The envs of OpenAI's gym get gym's own class, with each env accelerated.

    Example:
        >>> def make_env():
        ...     return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
        >>> envs = paceline.vectorize([make_env] * 8)
        >>> envs.backend
        'native'
    """

    def ours(factories: Sequence[Factory]) -> VectorizedEnv:
        return VectorizedEnv(
            factories, vectorization_mode, require_native=require_native, **pool_options
        )

    factories = _listed(env_fns)
    if "gym" in sys.modules and factories and callable(factories[0]) and not require_native:
        return vectorize_either(ours, factories, vectorization_mode, pool_options)
    return ours(factories)
