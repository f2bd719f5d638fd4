"""`paceline.SyncVectorEnv` and `paceline.AsyncVectorEnv`."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic

import gymnasium
from gymnasium.core import ActType, ObsType

from paceline._backends.python import apart, factories, stored_envs
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.factories import Env, Factory
from paceline._backends.python.options import WHERE_POSSIBLE, WORKER_KEYWORDS
from paceline._vector import arguments
from paceline._vector.env import VectorEnv
from paceline._vector.options import POOL_KEYWORDS, PoolOptions, split_options
from paceline._versions import BEFORE_1_0, DEFAULT_AUTORESET_MODE, AutoresetMode

#: The same object as in the signatures of gymnasium's classes, where those have one.
_DEFAULT_MODE = DEFAULT_AUTORESET_MODE if BEFORE_1_0 else AutoresetMode.NEXT_STEP


class _PythonVectorEnv(VectorEnv):
    """How the two classes are constructed and pickled."""

    _backend: PythonBackend
    #: The constructor's keywords besides the options of every pool.
    _own_keywords: tuple[str, ...] = ()

    def _construct(self, env_fns: Iterable[Factory], given: dict[str, Any]) -> None:
        arguments.check_keywords(given, (*POOL_KEYWORDS, *self._own_keywords), type(self).__name__)
        env_fns = factories.as_sequence(env_fns)
        self._open(env_fns, *split_options(given, len(env_fns)))

    def _open(self, env_fns: Sequence[Factory], options: PoolOptions, own: dict[str, Any]) -> None:
        VectorEnv.__init__(self, self._make_backend(env_fns, options, own))
        self.env_fns, self._own = env_fns, own
        #: Start states as version 1 pickled them: the envs' payloads, by kind.
        self._old_starts: dict[str, list[bytes]] | None = None

    def _make_backend(self, env_fns: Sequence[Factory], options: PoolOptions, own: Any) -> Any:
        return PythonBackend(env_fns, options)

    def _describe_envs(self) -> Any:
        old_starts = self._old_starts if self._start_states is None else None
        return self._backend.store_envs(), self._own, old_starts

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        stored, own, old_starts = envs
        self._open(stored_envs.factories_of(stored), options, own)
        if old_starts is not None:
            self._backend.executor.set_start_states(old_starts)
            self._old_starts = old_starts


# skrl recognises a gymnasium env by its direct bases, so every pool names gymnasium's class again.
class SyncVectorEnv(_PythonVectorEnv, gymnasium.vector.VectorEnv, Generic[ObsType, ActType]):
    """Runs Python envs one after another in this process, as gymnasium's class does.

    Args:
        env_fns: A function that makes each env.
        copy: Either way, returned arrays are the caller's and no later call changes them.
        observation_mode: "same", "different" for spaces that share only shape and dtype, or a
            tuple of the batch's space and one env's.
        autoreset_mode: When an env whose episode has ended is reset.
        **options: The other options of every pool, which `VectorEnv` lists.

    Example:
        >>> envs = paceline.SyncVectorEnv([lambda: gymnasium.make("FrozenLake-v1")] * 3)
        >>> envs.reset(seed=0)[0]
        array([0, 0, 0])
    """

    __module__ = "paceline"

    def __init__(
        self,
        env_fns: Iterable[Factory],
        copy: bool = True,
        observation_mode: Any = "same",
        autoreset_mode: str | AutoresetMode = _DEFAULT_MODE,
        **options: Any,
    ):
        named = {"copy": copy, "observation_mode": observation_mode}
        self._construct(env_fns, {**named, "autoreset_mode": autoreset_mode, **options})

    @property
    def envs(self) -> list[Env]:
        """The envs themselves."""
        return self._backend.executor.local_envs() or []

    @envs.setter
    def envs(self, envs: Sequence[Env]) -> None:
        self.envs[:] = arguments.per_env(list(envs), self.num_envs)


class AsyncVectorEnv(_PythonVectorEnv, gymnasium.vector.VectorEnv, Generic[ObsType, ActType]):
    """Builds and runs each Python env in a process of its own, as gymnasium's class does.

    Envs that are wholly gymnasium's or Stable-Baselines3's code share one worker for each core.

    It takes the arguments of `SyncVectorEnv`, and these.

    Args:
        shared_memory: With `False`, observations are copied out of shared memory. An explicit
            `True` refuses a custom observation space, as in gymnasium.
        context: How processes are started: "fork", "forkserver" or "spawn".
        daemon: Whether workers are daemons, which cannot have `multiprocessing` children.
        worker: A custom worker function. You then get gymnasium's own class.
        max_concurrency: How many envs may be stepping or resetting at once.
        num_workers: Pack the envs into this many workers. It is faster, if they share nothing.
        threads: Use threads, for envs that release the GIL.
        step_timeout: Raise `TimeoutError` if one env takes more seconds than this over one call.
        restart_workers: Rebuild the envs of a worker that dies. They are reported as truncated,
            with `info["restarted"]`.

    Attributes:
        processes: The worker processes. Each owns a run of consecutive envs.

    Example:
        >>> with paceline.AsyncVectorEnv([lambda: gymnasium.make("Acrobot-v1")] * 32) as envs:
        ...     obs, info = envs.reset(seed=0)
        ...     obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
    """

    __module__ = "paceline"

    _own_keywords = tuple(WORKER_KEYWORDS)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if (args[5] if len(args) > 5 else kwargs.get("worker")) is not None:
            return gymnasium.vector.AsyncVectorEnv(*args, **kwargs)
        return super().__new__(cls)

    def __init__(
        self,
        env_fns: Iterable[Factory],
        shared_memory: bool = WHERE_POSSIBLE,
        copy: bool = True,
        context: str | None = None,
        daemon: bool = True,
        worker: Any = None,
        observation_mode: Any = "same",
        autoreset_mode: str | AutoresetMode = _DEFAULT_MODE,
        max_concurrency: int | None = None,
        *,
        num_workers: int | None = None,
        threads: bool = False,
        step_timeout: float | None = None,
        restart_workers: bool = False,
        **options: Any,
    ):
        given = locals().copy()
        names = (*WORKER_KEYWORDS, "copy", "observation_mode", "autoreset_mode")
        self._construct(env_fns, {**{name: given[name] for name in names}, **options})

    # `inspect.signature` and `help` would otherwise show the `*args` of `__new__`.
    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]

    def _make_backend(self, env_fns: Sequence[Factory], options: PoolOptions, own: Any) -> Any:
        return apart.build_in_workers(env_fns, options, own)

    def _describe_envs(self) -> Any:
        stored, own, old_starts = super()._describe_envs()
        # Envs that have shared workers need no process each to find out that they may.
        packed = self.num_workers < self.num_envs and not own["threads"]
        return stored, {**own, "num_workers": self.num_workers} if packed else own, old_starts

    def _open(self, env_fns: Sequence[Factory], options: PoolOptions, own: dict[str, Any]) -> None:
        super()._open(env_fns, options, own)
        workers = self._backend.workers
        assert workers is not None
        self.shared_memory = bool(workers.shared_memory)
        self.context, self.daemon, self.worker = workers.context, workers.daemon, None
        self.max_concurrency, self.num_workers = own["max_concurrency"], workers.workers
        self.processes: list[Any] = getattr(self._backend.executor, "processes", [])

    @property
    def envs(self) -> list[Env]:  # type: ignore[override]
        """The envs themselves, if they run on threads."""
        return self._backend.executor.local_envs() or super().envs

    @property
    def observations(self) -> Any:
        """The observations that were returned last."""
        return self._backend.observations

    @observations.setter
    def observations(self, observations: Any) -> None:
        self._backend.observations = observations
