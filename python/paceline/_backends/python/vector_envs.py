"""`paceline.SyncVectorEnv` and `paceline.AsyncVectorEnv`."""

import multiprocessing.util
import numbers
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Generic

import gymnasium
import numpy as np
from gymnasium.core import ActType, ObsType
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.async_vector_env import AsyncState
from gymnasium.vector.async_vector_env import AsyncVectorEnv as GymnasiumAsyncVectorEnv

from paceline import _core
from paceline._backends.python.backend import PythonVectorEnv
from paceline._backends.python.executor import Executor, InlineExecutor
from paceline._backends.python.options import Env, Factory, Options, as_sequence, optional_integer
from paceline._backends.python.parallel import GRACE, ThreadExecutor, WorkerOptions
from paceline._backends.python.processes import ProcessExecutor
from paceline._vector import arguments
from paceline._vector.interface import Step

MAX_WORKERS = 4096

#: Equal to gymnasium's default, but told apart from a `True` that insists on shared memory.
WHERE_POSSIBLE: Any = np.True_

HAS_WORKER_PROCESSES = os.name == "posix"


def _given(local_names: dict[str, Any], owner: str) -> dict[str, Any]:
    """A constructor's keywords, from its `locals()`."""
    keywords = {k: v for k, v in local_names.items() if k not in ("self", "env_fns", "unknown")}
    arguments.check_keywords(local_names["unknown"], keywords, owner)
    return keywords


# skrl recognises a gymnasium env by its direct bases, so both classes name `VectorEnv` again.
class SyncVectorEnv(PythonVectorEnv, VectorEnv, Generic[ObsType, ActType]):
    """Runs Python envs one after another in this process, as gymnasium's class does.

    Args:
        env_fns: A function that makes each env.
        copy: Either way, returned arrays are the caller's and no later call changes them.
        observation_mode: "same", "different" for spaces that share only shape and dtype, or a
            tuple of the batch's space and one env's.
        autoreset_mode: When an env whose episode has ended is reset.
        batch_size: How many envs `recv` returns. The default is all of them.
        record_episode_statistics: Report each finished episode in `info["episode"]`.
        reset_pool: Make this many fresh starts once, and begin every episode from a copy of one.

    Example:
        >>> envs = paceline.SyncVectorEnv([lambda: gymnasium.make("FrozenLake-v1")] * 3)
        >>> envs.reset(seed=0)[0]
        array([0, 0, 0])
    """

    def __init__(
        self,
        env_fns: Iterable[Factory],
        copy: bool = True,
        observation_mode: Any = "same",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        *,
        batch_size: int | None = None,
        record_episode_statistics: bool = False,
        reset_pool: int | None = None,
        **unknown: Any,
    ):
        self._construct(as_sequence(env_fns), _given(locals(), "SyncVectorEnv"))

    def _construct(self, factories: Sequence[Factory], keywords: dict[str, Any]) -> None:
        executor = InlineExecutor(factories, Options.parse(factories, keywords))
        self._host = executor.host
        self._open(factories, keywords, executor)

    @property
    def envs(self) -> list[Env]:
        """The envs themselves."""
        return self._host.envs

    @envs.setter
    def envs(self, envs: Sequence[Env]) -> None:
        self._host.envs[:] = arguments.per_env(list(envs), self.num_envs)


class AsyncVectorEnv(PythonVectorEnv, VectorEnv, Generic[ObsType, ActType]):
    """Runs Python envs in a few worker processes, each of which owns many envs.

    If your simulator allows one instance in a process, pass `num_workers=len(env_fns)`.

    It takes the arguments of `SyncVectorEnv`, and these.

    Args:
        shared_memory: With `False`, observations are copied out of shared memory. An explicit
            `True` refuses a custom observation space, as in gymnasium.
        context: How processes are started: "fork", "forkserver" or "spawn".
        daemon: Whether workers are daemons, which cannot have `multiprocessing` children.
        worker: A custom worker function. You then get gymnasium's own class.
        max_concurrency: How many envs may be stepping or resetting at once.
        num_workers: The default is `max_concurrency`, or else one for each core.
        threads: Use threads, for envs that release the GIL and for free-threaded Python.
        step_timeout: Raise `TimeoutError` if one env takes more seconds than this over one call.
        restart_workers: Rebuild the envs of a worker that dies. They are reported as truncated,
            with `info["restarted"]`.

    Example:
        >>> with paceline.AsyncVectorEnv([lambda: gymnasium.make("Acrobot-v1")] * 32) as envs:
        ...     obs, info = envs.reset(seed=0)
        ...     obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if (args[5] if len(args) > 5 else kwargs.get("worker")) is not None:
            return GymnasiumAsyncVectorEnv(*args, **kwargs)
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
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        max_concurrency: int | None = None,
        *,
        num_workers: int | None = None,
        threads: bool = False,
        step_timeout: float | None = None,
        restart_workers: bool = False,
        batch_size: int | None = None,
        record_episode_statistics: bool = False,
        reset_pool: int | None = None,
        **unknown: Any,
    ):
        self._construct(as_sequence(env_fns), _given(locals(), "AsyncVectorEnv"))

    def _construct(self, factories: Sequence[Factory], keywords: dict[str, Any]) -> None:
        options = Options.parse(factories, keywords)
        if not (HAS_WORKER_PROCESSES or keywords["threads"]):
            warnings.warn("worker processes need Unix, so the envs run on threads", stacklevel=3)
            keywords = {**keywords, "threads": True}
        team = _team_options(keywords, options.num_envs)
        self._state = AsyncState.DEFAULT
        self.shared_memory = bool(keywords["shared_memory"])
        self.context, self.daemon, self.worker = team.context, team.daemon, None
        self.max_concurrency, self.num_workers = keywords["max_concurrency"], team.workers
        executor = (ThreadExecutor if keywords["threads"] else ProcessExecutor)(
            factories, options, team
        )
        #: The worker processes. Each owns a run of consecutive envs.
        self.processes: list[Any] = getattr(executor, "processes", [])
        self._open(factories, keywords, executor, self.shared_memory)
        #: The observations that were returned last.
        self.observations: Any = None
        # This also runs at exit, before multiprocessing waits for its children.
        self._finalizer = multiprocessing.util.Finalize(
            self, _close_forgotten, (self._guard, executor), exitpriority=10
        )

    @property
    def envs(self) -> list[Env]:
        """The envs themselves, if they run on threads."""
        if not isinstance(self._executor, ThreadExecutor):
            raise AttributeError("the envs live in other processes; use call() or get_attr()")
        return [env for host in self._executor.hosts for env in host.envs]

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start the reset that `reset_wait` finishes."""
        with self._guard:
            self._check_free("reset_async")
            self._post_reset(seed, options, stream=not self._lockstep)
            self._state = AsyncState.WAITING_RESET

    def reset_wait(self, timeout: float | None = None) -> tuple[Any, dict[str, Any]]:
        """Finish `reset_async`. After a timeout the envs need another reset."""
        observations, *_, info = self._finish(AsyncState.WAITING_RESET, timeout)
        return observations, info

    def step_async(self, actions: Any) -> None:
        """Start the step that `step_wait` finishes."""
        with self._guard:
            self._check_free("step_async")
            if self._lockstep:
                self._post_step(actions, None)
            else:
                self.send(actions)
            self._state = AsyncState.WAITING_STEP

    def step_wait(self, timeout: float | None = None) -> Step:
        """Finish `step_async`. After a timeout the envs need a reset."""
        return self._finish(AsyncState.WAITING_STEP, timeout)

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Start the call that `call_wait` finishes."""
        with self._guard:
            self._check_free("call_async")
            self._post_call(name, args, kwargs)
            self._state = AsyncState.WAITING_CALL

    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        """Finish `call_async`."""
        with self._guard:
            self._end_wait(AsyncState.WAITING_CALL, timeout)
            return self._collect_call(timeout)

    def close_extras(self, timeout: float | None = None, terminate: bool = False, **_: Any) -> None:
        if not hasattr(self, "_finalizer") or not self._guard.is_ours():
            return
        with self._guard:
            self._finalizer.cancel()
            self.observations = None
            super().close_extras(timeout, terminate)
        if self._state is not AsyncState.DEFAULT:
            gymnasium.logger.warn(self._while_waiting("close"))

    def _while_waiting(self, method: str) -> str:
        pending = self._state.value
        return f"Calling `{method}` while waiting for a pending call to `{pending}` to complete."

    def _check_free(self, method: str) -> None:
        if self._state is not AsyncState.DEFAULT:
            method += "_async" * (method in ("reset", "step", "call"))
            raise AlreadyPendingCallError(self._while_waiting(method), self._state.value)
        if self._executor.broken:
            raise RuntimeError(self._executor.broken)

    def _end_wait(self, state: AsyncState, timeout: float | None) -> None:
        if self._state is not state:
            name = state.value
            text = f"Calling `{name}_wait` without any prior call to `{name}_async`."
            raise NoAsyncCallError(text, name)
        if not (timeout is None or isinstance(timeout, numbers.Real)):
            raise TypeError(f"timeout must be a number of seconds or None, got {timeout!r}")
        self._state = AsyncState.DEFAULT

    def _finish(self, state: AsyncState, timeout: float | None) -> Step:
        with self._guard:
            self._end_wait(state, timeout)
            try:
                name = f"{state.value}_wait"
                return self._collect(stream=not self._lockstep, timeout=timeout, name=name)
            except BaseException:
                self._pool.abandon()
                raise

    def _collect(self, *, stream: bool, timeout: float | None = None, name: str = "") -> Step:
        result = super()._collect(stream=stream, timeout=timeout, name=name)
        self.observations = result[0]
        return result

    def _post_call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if name in ("reset", "step", "close"):
            raise ValueError(f"call() cannot run `{name}`; use the vector env's own `{name}`")
        super()._post_call(name, args, kwargs)


def _close_forgotten(guard: _core.CallGuard, executor: Executor) -> None:
    guard.close()
    executor.close(GRACE)


def _team_options(given: dict[str, Any], num_envs: int) -> WorkerOptions:
    limit, timeout = given["max_concurrency"], given["step_timeout"]
    if limit is not None and not isinstance(limit, numbers.Integral):
        raise ValueError(f"`max_concurrency` must be an integer or None, got {type(limit)}.")
    if limit is not None and limit < 1:
        raise ValueError(f"`max_concurrency` must be a positive or None, got {limit}.")
    if timeout is not None and arguments.real("step_timeout", timeout) <= 0:
        raise ValueError(f"step_timeout must be more than 0 seconds, got {timeout}")
    restart = arguments.flag("restart_workers", given["restart_workers"])
    if arguments.flag("threads", given["threads"]) and restart:
        raise ValueError("restart_workers needs worker processes, so it cannot go with threads")
    asked = optional_integer("num_workers", given["num_workers"], 0, MAX_WORKERS)
    workers = min(asked or int(limit or _core.available_cores()), num_envs)
    permits = int(limit) if limit and limit < workers else None
    return WorkerOptions(workers, permits, timeout, restart, given["context"], given["daemon"])
