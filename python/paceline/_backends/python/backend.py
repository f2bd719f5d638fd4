"""The backend of Python envs. An executor decides where they run."""

import contextlib
import functools
import multiprocessing.util
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python import spaces, stored_envs
from paceline._backends.python.executor import POLL, Executor, InlineExecutor
from paceline._backends.python.factories import Env, Factory, MixedFactories, check_factories
from paceline._backends.python.hint import CostHint
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.parallel import ThreadExecutor
from paceline._backends.python.processes import ProcessExecutor
from paceline._core import WaitFor
from paceline._vector.actions import split_actions
from paceline._vector.backend import Backend, Capabilities, Finish, ResetRequest, Step
from paceline._vector.errors import about_env
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces


class PythonBackend(Backend):
    """Runs the envs in this thread, or, given `AsyncVectorEnv`'s own keywords, in `workers`.

    Unless it is to `attach`, it only builds the envs, and can `apply` functions to them.
    """

    capabilities = Capabilities(python_envs=True)

    def __init__(
        self,
        factories: Sequence[Factory],
        options: PoolOptions,
        workers: dict[str, Any] | None = None,
        *,
        attach: bool = True,
    ):
        check_factories(factories, options)
        self.name, self.options = "sync" if workers is None else "async", options
        self._next_check = 0.0
        #: The observations that were returned last, if the envs run in workers.
        self.observations: Any = None
        self._factories = factories
        self._finalizer: Any = None
        self.workers = None if workers is None else WorkerOptions.parse(workers, options)
        self.executor: Executor
        if self.workers is None:
            self.executor = InlineExecutor(factories, self.options)
        elif self.workers.threads:
            self.executor = ThreadExecutor(factories, self.options, self.workers)
        else:
            self.executor = ProcessExecutor(factories, self.options, self.workers)
        self._pool = self.executor.pool
        with self.closing_on_error():
            self._built = self.executor.build()
            if attach:
                self.attach()

    @contextlib.contextmanager
    def closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(Exception):
                self.executor.close(terminate=not isinstance(error, Exception))
            raise

    def attach(self) -> None:
        built, mixed = self._built, isinstance(self._factories, MixedFactories)
        self.spaces = PoolSpaces(
            [space for part in built for space in part.observation_spaces],
            [space for part in built for space in part.action_spaces],
            self.options,
            mixed,
        )
        shared_memory = self.workers.shared_memory if self.workers else "not shared"
        if shared_memory is True:
            spaces.check_shareable(self.spaces.single_observation)
        self.executor.attach(self.spaces, bool(shared_memory))
        self._kinds = [kind for part in built for kind in part.kinds]
        self.metadata, self.render_mode = built[0].metadata, built[0].render_mode
        if self.workers:
            # This also runs at exit, before multiprocessing waits for its children.
            close = self.executor.close_forgotten
            self._finalizer = multiprocessing.util.Finalize(self, close, exitpriority=10)

    def hint_if_costly(self, keyword: str) -> None:
        """Time the first steps. If they are costly, log that `keyword` would use more cores."""
        hint = CostHint(keyword, self.options.num_envs)

        def step(actions: Any) -> Step:
            start = time.perf_counter()
            result = PythonBackend.step(self, actions)
            if "step" in vars(self) and hint.observe(time.perf_counter() - start):
                del vars(self)["step"]
            return result

        vars(self)["step"] = step

    def store_envs(self) -> Any:
        """The envs for the pool's pickle, from which `stored_envs.factories_of` gets them back."""
        return stored_envs.with_factories(self.env_entries(), self._factories)

    def env_entries(self) -> list[stored_envs.Entry]:
        self.executor.check_usable()
        return [entry for part in self.executor.call_all("store") for entry in part]

    def has_own_start_states(self) -> bool:
        return self.executor.has_start_states()

    def reset(self, request: ResetRequest) -> Step:
        return self.start_reset(request)(None)

    def start_reset(self, request: ResetRequest) -> Finish[Step]:
        try:
            self._submit_reset(request, stream=False)
        except BaseException:
            self.executor.abandon_batch()
            raise
        return functools.partial(self._collect, "reset_wait")

    def step(self, actions: Any) -> Step:
        try:
            self._submit_step(actions, None)
            return self._collect("step_wait", None)
        except BaseException:
            self.executor.abandon_batch()
            raise

    def start_step(self, actions: Any) -> Finish[Step]:
        self._submit_step(actions, None)
        return functools.partial(self._collect, "step_wait")

    def send_reset(self, request: ResetRequest) -> None:
        self._submit_reset(request, stream=True)

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self._submit_step(actions, env_ids)

    def recv(self, timeout: float | None = None) -> Step:
        self.executor.check_usable()
        # While the other workers fill every batch, no wait lasts long enough to notice a loss.
        if (now := time.monotonic()) > self._next_check:
            self._next_check = now + POLL
            self.executor.check_between_waits()
        self.executor.wait(WaitFor.Ready, timeout, "step_wait")
        return self._keep(self._pool.take_ready(), True)

    def deliveries(self) -> int:
        return self._pool.deliveries()

    def redeliver(self, mark: int) -> None:
        self._pool.redeliver(mark)

    def started(self) -> list[int]:
        self.executor.check_usable()
        self.executor.wait(WaitFor.AllSent)
        return self._pool.started()

    def kinds(self) -> list[str]:
        return self._kinds

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        return self._save("snapshot", env_ids)

    def headers(self, env_ids: list[int]) -> list[bytes]:
        """The lifecycle of each of these started envs, for a pool that takes them over."""
        return self._save("header", env_ids)

    def _save(self, method: str, env_ids: list[int]) -> list[bytes]:
        self.executor.check_usable()
        self.executor.wait(WaitFor.AllSent)
        undelivered = self._pool.undelivered(env_ids)
        return self.executor.start_env_calls(method, env_ids, undelivered)(None)

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        for env, snapshot in zip(env_ids, snapshots, strict=True):
            try:
                _core.open_snapshot(snapshot, self._kinds[env], self.options.autoreset_mode.value)
            except ValueError as error:
                raise about_env(ValueError, env, f": {error}") from None

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        self.executor.check_usable()
        self.check_snapshots(snapshots, env_ids)
        return self._load(snapshots, env_ids)

    def take_over(self, env_ids: list[int], headers: list[bytes], views: list[Any]) -> Step:
        """As `restore`, for env objects that are in the right state already.

        Each view is `((observation, info), ending)`. The ending is the final observation and info
        of a same-step autoreset, or `None`.
        """
        self.executor.check_usable()
        return self._load(list(zip(headers, views, strict=True)), env_ids)

    def _load(self, saved: Sequence[Any], env_ids: list[int]) -> Step:
        self.executor.recover()
        try:
            self._pool.restore(list(zip(env_ids, saved, strict=True)))
            self.executor.run_pending()
            return self._collect("restore", None)
        except BaseException:
            self.executor.abandon_batch()
            raise

    def set_start_states(self, snapshots: list[bytes]) -> None:
        self.executor.check_usable()
        payloads: dict[str, list[bytes]] = {}
        kinds = set(self._kinds)
        for index, state in enumerate(snapshots):
            try:
                kind = _core.snapshot_kind(state)
                payload = _core.open_snapshot(
                    state, kind if kind in kinds else self._kinds[0], None
                )
            except ValueError as error:
                raise ValueError(f"state {index}: {error}") from None
            payloads.setdefault(kind, []).append(payload)
        self.executor.set_start_states(payloads)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        return self.start_call(name, args, kwargs)(None)

    def start_call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Finish[Sequence[Any]]:
        self.executor.check_usable()
        envs = range(self.options.num_envs)
        return self.executor.start_env_calls("call", envs, [(name, args, kwargs)] * len(envs))

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self.executor.check_usable()
        self.executor.set_attr(name, values)

    def apply(self, function: Callable[[Env], Any], env_ids: list[int]) -> list[Any]:
        self.executor.check_usable()
        return self.executor.start_env_calls("apply", env_ids, [function] * len(env_ids))(None)

    def close(self, timeout: float | None, terminate: bool) -> None:
        if self._finalizer:
            self._finalizer.cancel()
        self.observations = None
        self.executor.close(timeout, terminate)

    def _submit_reset(self, request: ResetRequest, *, stream: bool) -> None:
        self.executor.check_usable()
        seeds, mask, options = request
        starts = [(s, options) if mask is None or mask[e] else None for e, s in enumerate(seeds)]
        if mask is None:
            self.executor.recover()
        self._pool.reset(starts, mask is not None, stream)
        self.executor.run_pending()

    def _submit_step(self, actions: Any, env_ids: list[int] | None) -> None:
        self.executor.check_usable()
        if not self._pool.step(actions, env_ids, False):
            count = self.options.num_envs if env_ids is None else len(env_ids)
            self._pool.step(split_actions(self.spaces.single_action, actions, count), env_ids, True)
        self.executor.run_pending()

    def _collect(self, method: str, timeout: float | None) -> Step:
        """Wait for the batch that has been submitted. If that fails, its envs need a reset."""
        try:
            self.executor.wait(WaitFor.Batch, timeout, method)
            return self._keep(self._pool.take_batch(), method == "restore")
        except BaseException:
            self.executor.abandon_batch()
            raise

    def _keep(self, result: Step, named: bool) -> Step:
        if self.workers:
            self.observations = result[0]
            self.executor.note(result, named)
        return result
