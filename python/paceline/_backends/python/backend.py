"""The backend of Python envs. An executor decides where they run."""

import contextlib
import functools
import multiprocessing.util
import time
from collections.abc import Callable, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python import spaces
from paceline._backends.python.executor import POLL, Executor, InlineExecutor
from paceline._backends.python.factories import Env, Factory, MixedFactories, check_factories
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.parallel import GRACE, ThreadExecutor
from paceline._backends.python.processes import ProcessExecutor
from paceline._core import Goal
from paceline._vector.actions import split_actions
from paceline._vector.backend import Backend, Capabilities, Finish, ResetRequest, Step
from paceline._vector.errors import about_env
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces, array_shape


class PythonBackend(Backend):
    """Runs the envs in this thread, or, given `AsyncVectorEnv`'s own keywords, in `workers`."""

    capabilities = Capabilities(python_envs=True)

    def __init__(
        self,
        factories: Sequence[Factory],
        options: PoolOptions,
        workers: dict[str, Any] | None = None,
    ):
        check_factories(factories, options)
        self.name, self.options = "sync" if workers is None else "async", options
        self.workers = None if workers is None else WorkerOptions.parse(workers, options)
        self.executor = executor = _executor(factories, options, self.workers)
        self._pool = executor.pool
        self._next_watch = 0.0
        #: The observations that were returned last, if the envs run in workers.
        self.observations: Any = None
        try:
            self._build(mixed=isinstance(factories, MixedFactories))
        except BaseException as error:
            with contextlib.suppress(Exception):
                executor.close(terminate=not isinstance(error, Exception))
            raise
        # This also runs at exit, before multiprocessing waits for its children.
        self._finalizer = self.workers and multiprocessing.util.Finalize(
            self, executor.close, (GRACE,), exitpriority=10
        )

    def _build(self, mixed: bool) -> None:
        built = self.executor.build()
        self.spaces = PoolSpaces(
            [space for part in built for space in part.observation_spaces],
            [space for part in built for space in part.action_spaces],
            self.options,
            mixed,
        )
        shared_memory = self.workers.shared_memory if self.workers else "not shared"
        if shared_memory is True:
            spaces.check_shareable(self.spaces.single_observation)
        layout = spaces.layout(self.spaces.single_observation)
        self.executor.attach(layout, array_shape(self.spaces.single_action), bool(shared_memory))
        self._kinds = [kind for part in built for kind in part.kinds]
        self.metadata, self.render_mode = built[0].metadata, built[0].render_mode

    def has_own_start_states(self) -> bool:
        return self.executor.has_start_states()

    def reset(self, request: ResetRequest) -> Step:
        return self.start_reset(request)(None)

    def start_reset(self, request: ResetRequest) -> Finish[Step]:
        try:
            self._post_reset(request, stream=False)
        except BaseException:
            self._pool.abandon()
            raise
        return functools.partial(self._collect, "reset_wait")

    def step(self, actions: Any) -> Step:
        try:
            self._post_step(actions, None)
            return self._collect("step_wait", None)
        except BaseException:
            self._pool.abandon()
            raise

    def start_step(self, actions: Any) -> Finish[Step]:
        self._post_step(actions, None)
        return functools.partial(self._collect, "step_wait")

    def send_reset(self, request: ResetRequest) -> None:
        self._post_reset(request, stream=True)

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self._post_step(actions, env_ids)

    def recv(self, timeout: float | None = None) -> Step:
        self._check_usable()
        # While the other workers fill every batch, no wait lasts long enough to notice a loss.
        if (now := time.monotonic()) > self._next_watch:
            self._next_watch = now + POLL
            self.executor.check()
        self.executor.wait(Goal.Ready, timeout, "step_wait")
        return self._keep(self._pool.take_ready())

    def started(self) -> list[int]:
        self._check_usable()
        self.executor.wait(Goal.Landed)
        return self._pool.started()

    def kinds(self) -> list[str]:
        return self._kinds

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        self._check_usable()
        self.executor.wait(Goal.Landed)
        return self.executor.ask_envs("snapshot", env_ids, self._pool.undelivered(env_ids))

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        for env, snapshot in zip(env_ids, snapshots, strict=True):
            try:
                _core.open_snapshot(snapshot, [self._kinds[env]], False)
            except ValueError as error:
                raise about_env(ValueError, env, f": {error}") from None

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        self._check_usable()
        self.check_snapshots(snapshots, env_ids)
        self.executor.recover()
        try:
            self._pool.restore(list(zip(env_ids, snapshots, strict=True)))
            self.executor.run_pending()
            return self._collect("restore", None)
        except BaseException:
            self._pool.abandon()
            raise

    def set_start_states(self, snapshots: list[bytes]) -> None:
        self._check_usable()
        payloads: dict[str, list[bytes]] = {}
        kinds = list(dict.fromkeys(self._kinds))
        for index, state in enumerate(snapshots):
            try:
                kind, payload = _core.open_snapshot(state, kinds, True)
            except ValueError as error:
                raise ValueError(f"state {index}: {error}") from None
            payloads.setdefault(kind, []).append(payload)
        self.executor.set_starts(payloads)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        return self.start_call(name, args, kwargs)(None)

    def start_call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Finish[Sequence[Any]]:
        self._check_usable()
        executor = self.executor
        executor.post_all("call", name, args, kwargs)
        return lambda timeout: [v for part in executor.replies(timeout, "call_wait") for v in part]

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._check_usable()
        self.executor.set_attr(name, values)

    def apply(self, function: Callable[[Env], Any], env_ids: list[int]) -> list[Any]:
        self._check_usable()
        return self.executor.ask_envs("apply", env_ids, [function] * len(env_ids))

    def close(self, timeout: float | None, terminate: bool) -> None:
        if self._finalizer:
            self._finalizer.cancel()
        self.observations = None
        self.executor.close(timeout, terminate)

    def _check_usable(self) -> None:
        if self.executor.broken:
            raise RuntimeError(self.executor.broken)

    def _post_reset(self, request: ResetRequest, *, stream: bool) -> None:
        self._check_usable()
        seeds, mask, options = request
        starts = [(s, options) if mask is None or mask[e] else None for e, s in enumerate(seeds)]
        if mask is None:
            self.executor.recover()
        self._pool.reset(starts, mask is not None, stream)
        self.executor.run_pending()

    def _post_step(self, actions: Any, env_ids: list[int] | None) -> None:
        self._check_usable()
        if not self._pool.step(actions, env_ids, False):
            count = self.options.num_envs if env_ids is None else len(env_ids)
            self._pool.step(split_actions(self.spaces.single_action, actions, count), env_ids, True)
        self.executor.run_pending()

    def _collect(self, method: str, timeout: float | None) -> Step:
        """Wait for the batch that has been posted. If that fails, its envs need a reset."""
        try:
            self.executor.wait(Goal.Batch, timeout, method)
            return self._keep(self._pool.take_batch())
        except BaseException:
            self._pool.abandon()
            raise

    def _keep(self, result: Step) -> Step:
        if self.workers:
            self.observations = result[0]
        return result


def _executor(
    factories: Sequence[Factory], options: PoolOptions, workers: WorkerOptions | None
) -> Executor:
    if workers is None:
        return InlineExecutor(factories, options)
    return (ThreadExecutor if workers.threads else ProcessExecutor)(factories, options, workers)
