"""Workers that run beside the caller, and so can hang: on threads here, or in processes."""

import contextlib
import dataclasses
import functools
import math
import multiprocessing.util
import os
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any

from paceline import _core
from paceline._backends.python.codecs import InProcessCodec
from paceline._backends.python.executor import POLL, Executor
from paceline._backends.python.factories import Env, Factory
from paceline._backends.python.layers import layers
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.worker import Built, Worker
from paceline._vector.errors import Timeout, about_env
from paceline._vector.options import PoolOptions

#: Seconds that an env has to finish a call that nobody waits for any more.
GRACE = 2.0

#: Seconds that a worker polls for its next job, and the parent for results, before it sleeps.
#: Neither polls unless it has a core of its own.
WORKER_SPIN = 1e-3
PARENT_SPIN = 1e-4

_EXITING = "the interpreter is exiting, and has stopped the workers of this vector env"


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where one worker runs, and how it waits."""

    #: The cores that it may use, or none if the system does not tell.
    cores: list[int]
    #: The core on which it waits for jobs.
    home_core: int | None
    spin: float

    @classmethod
    def of_workers(cls, workers: int, affinity_offset: int) -> "list[Placement]":
        cores = _core.usable_cores()
        spin = WORKER_SPIN if workers <= _core.available_cores() else 0.0
        if affinity_offset >= 0:
            if not cores:
                raise ValueError("thread_affinity_offset is supported on Linux only")
            pinned = [cores[(affinity_offset + worker) % len(cores)] for worker in range(workers)]
            return [cls([core], core, spin) for core in pinned]
        # With a core to spare, the kernel finds each worker an idle one by itself.
        homes = cores if workers == len(cores) else [None] * workers
        return [cls(cores, home, spin) for home in homes]

    def apply(self) -> None:
        """Set the calling thread's cores. It may have inherited a pin, such as OpenMP's."""
        if self.cores:
            with contextlib.suppress(OSError):  # The cores may have been taken away since.
                os.sched_setaffinity(0, self.cores)


class ParallelExecutor(Executor):
    def __init__(
        self,
        factories: Sequence[Factory],
        options: PoolOptions,
        worker_options: WorkerOptions,
        control: _core.ControlBlock,
        codec: Any,
    ):
        count = worker_options.workers
        spin = PARENT_SPIN if count < _core.available_cores() else 0.0
        super().__init__(options, count, codec, control, spin)
        self.worker_options, self.control = worker_options, control
        self.factories = [[factories[env] for env in share] for share in self.shares]
        self.placements = Placement.of_workers(count, options.thread_affinity_offset)
        #: Each worker's count of progress at the last check, and for how long it has had that.
        self._stalls: dict[int, tuple[int, float]] = {}
        self._last_check = 0.0

    def running(self) -> list[int]:
        """The workers that have not ended."""
        raise NotImplementedError

    def join(self, worker: int, seconds: float) -> None:
        raise NotImplementedError

    def kill(self, workers: Sequence[int]) -> None:
        """End these workers by force, where that is possible."""

    def interrupt(self, worker: int) -> None:
        """Raise an exception in the env that the worker is running, where that is possible."""

    def release(self) -> None:
        """Free what the workers used, now that they have ended."""

    def describe(self, worker: int) -> str:
        share = self.shares[worker]
        if len(share) == 1:
            return f"env {share[0]}"
        if len(share) > 8:
            return f"envs {share[0]} to {share[-1]}"
        return f"envs {', '.join(map(str, share))}"

    def seconds_stalled(self, workers: Sequence[int], limit: float) -> dict[int, float]:
        """For how long each of `workers` has been seen to make no progress, towards `limit`."""
        now, before = time.monotonic(), self._stalls
        gap, self._last_check, self._stalls = now - self._last_check, now, {}
        # After a long gap the whole job may have been suspended, so only part of it counts.
        counted = min(gap, max(limit / 10, 2 * POLL))
        for worker in workers:
            count, env = self.control.progress(worker)
            # Outside an env, a worker may have been waiting for the parent to read its replies.
            excused = env is None and gap > 10 * POLL
            unchanged = worker in before and before[worker][0] == count and not excused
            self._stalls[worker] = count, before[worker][1] + counted if unchanged else 0.0
        return {worker: seconds for worker, (_, seconds) in self._stalls.items()}

    def check_usable(self) -> None:
        if self.broken:
            if self.broken is _EXITING and threading.current_thread().daemon:
                raise SystemExit  # This ends the thread without a traceback.
            raise RuntimeError(self.broken)

    def check_workers(self) -> None:
        self.check_usable()
        limit = self.worker_options.step_timeout
        if limit is None:
            return
        for worker, seconds in self.seconds_stalled(self.pool.busy(), limit).items():
            count, env = self.control.progress(worker)
            # A worker that is building its envs, or waiting for a permit, is not hanging.
            if seconds <= limit or not count or (env is None and self.worker_options.permits):
                continue
            text = f" has not answered within step_timeout={limit} seconds"
            if env is None:
                raise Timeout(f"the worker of {self.describe(worker)}{text}")
            raise about_env(Timeout, env, text)

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:
        try:
            busy = {worker: self.control.progress(worker) for worker in self.pool.busy()}
            self._stop_workers(0.0 if terminate else timeout, busy)
        finally:
            self.kill(self.running())
            self.pool.close()
            self.release()

    def close_forgotten(self) -> None:
        if not multiprocessing.util.is_exiting():
            return self.close(GRACE)
        # A daemon thread may be in the middle of a step, so the pool itself is left alone.
        self.broken = _EXITING
        try:
            self._stop_workers(GRACE, {})
        finally:
            self.kill(self.running())

    def _stop_workers(self, timeout: float | None, busy: dict[int, Any]) -> None:
        """Ask the workers to exit, and wait. `busy` has the progress of those that are at work.

        Without a limit from the caller, an env may take as long as it likes to close, or to finish
        a call that has not been given up.
        """
        for worker in range(len(self.shares)):
            self.control.request_stop(worker)
        limit, start = self.worker_options.step_timeout, time.monotonic()
        grace, waiting = min(GRACE, limit or GRACE), set(self.running())
        while waiting and (timeout is None or time.monotonic() - start < timeout):
            self.join(min(waiting), POLL if timeout is None else min(POLL, timeout))
            waiting.intersection_update(self.running())
            stalled = self.seconds_stalled(list(waiting), grace) if timeout is None else {}
            for worker, seconds in stalled.items():
                hangs = self._wait_failed and busy.get(worker) == self.control.progress(worker)
                if seconds > (2 * grace if hangs else limit or math.inf):
                    waiting.remove(worker)
                    warnings.warn(f"gave up closing {self.describe(worker)}", stacklevel=1)
                elif hangs and seconds > grace:
                    self.interrupt(worker)


class ThreadExecutor(ParallelExecutor):
    def __init__(
        self, factories: Sequence[Factory], options: PoolOptions, worker_options: WorkerOptions
    ):
        control = _core.ControlBlock(worker_options.workers, None)
        super().__init__(factories, options, worker_options, control, InProcessCodec())
        permits = worker_options.permits and threading.Semaphore(worker_options.permits)
        # pygame's drawing releases the GIL and uses global buffers, so envs render one at a time.
        render_lock = threading.Lock()
        self._workers = [
            Worker(
                self.factories[index],
                share,
                self.codec,
                set_running=functools.partial(control.set_running, index),
                permits=permits,
                render_lock=render_lock,
            )
            for index, share in enumerate(self.shares)
        ]
        self._threads: list[threading.Thread] = []
        #: Once a Ctrl-C has landed in `Thread.is_alive`, it can call a live thread dead for good.
        self._ended: list[int] = []

    def start(self) -> None:
        for index, worker in enumerate(self._workers):
            thread = threading.Thread(
                target=_serve_on_thread,
                args=(worker, self.control, index, self.placements[index], self._ended),
                name=f"paceline-worker-{index}",
                daemon=True,
            )
            thread.start()
            self._threads.append(thread)

    def build(self) -> list[Built]:
        built = super().build()
        first: dict[int, int] = {}
        for index, env in enumerate(self.local_envs()):
            base = layers(env)[-1]
            if (other := first.setdefault(id(base), index)) != index:
                raise ValueError(
                    f"envs {other} and {index} share one {type(base).__name__} object. "
                    "On threads, each function must make a new env."
                )
        return built

    def local_envs(self) -> list[Env]:
        return [env for worker in self._workers for env in worker.envs]

    def running(self) -> list[int]:
        # The garbage collector may close a pool on one of the pool's own threads.
        current = threading.current_thread()
        return [w for w, t in enumerate(self._threads) if t is not current and t.is_alive()]

    def join(self, worker: int, seconds: float) -> None:
        self._threads[worker].join(seconds)

    def check_workers(self) -> None:
        if self._ended and not self.broken:
            self.broken = f"the thread of {self.describe(self._ended[0])} has ended"
        super().check_workers()


def serve(worker: Worker, control: _core.ControlBlock, index: int, placement: Placement) -> None:
    """Do the parent's jobs until told to stop, and then close the envs."""
    try:
        worker.shard.serve(control, index, worker, placement.spin, placement.home_core)
    finally:
        worker.close()


def _serve_on_thread(
    worker: Worker, control: _core.ControlBlock, index: int, placement: Placement, ended: list[int]
) -> None:
    try:
        placement.apply()
        serve(worker, control, index, placement)
    finally:
        ended.append(index)
