"""Workers that run beside the caller, and so can hang: on threads here, or in processes."""

import functools
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any

from paceline import _core
from paceline._backends.python.codecs import InProcessCodec
from paceline._backends.python.executor import POLL, Executor, Timeout
from paceline._backends.python.factories import Factory
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.worker import Worker
from paceline._vector.options import PoolOptions

#: Seconds that an env has to finish a call that nobody waits for any more.
GRACE = 2.0
#: Seconds that an env has to close. It may be writing a video.
CLOSING_GRACE = 10.0

#: Seconds that a worker stays awake after a job, so that in a tight loop the parent need not wake
#: each with a system call. Neither side spins unless it has a core of its own.
WORKER_SPIN = 3e-4
PARENT_SPIN = 1e-4


class ParallelExecutor(Executor):
    def __init__(
        self,
        factories: Sequence[Factory],
        options: PoolOptions,
        team: WorkerOptions,
        board: _core.Board,
        codec: Any,
    ):
        super().__init__(options, team.workers)
        self.team, self.board, self.codec = team, board, codec
        self.factories = [[factories[env] for env in share] for share in self.shares]
        cores = _core.available_cores()
        self.spin = WORKER_SPIN if team.workers <= cores else 0.0
        parent_spin = PARENT_SPIN if team.workers < cores else 0.0
        self.pool = _core.PythonEnvPool(self.bounds, board, codec, parent_spin)
        #: Each worker's latest count of marks, and when that was first seen.
        self._seen: dict[int, tuple[int, float]] = {}
        self._looked = 0.0

    def running(self) -> list[int]:
        """The workers that have not ended."""
        raise NotImplementedError

    def join(self, worker: int, seconds: float) -> None:
        raise NotImplementedError

    def stop(self, workers: Sequence[int]) -> None:
        """End these workers by force, where that is possible."""

    def release(self) -> None:
        """Free what the workers used, now that they have ended."""

    def describe(self, worker: int) -> str:
        share = self.shares[worker]
        if len(share) > 8:
            return f"envs {share[0]} to {share[-1]}"
        return f"env{'s' * (len(share) > 1)} {', '.join(map(str, share))}"

    def seconds_stalled(self, workers: Sequence[int]) -> dict[int, float]:
        """For how many seconds each of `workers` has been seen to make no progress."""
        now, before = time.monotonic(), self._seen
        # Outside an env, a worker may have been waiting for the parent while the parent was away.
        away = now - self._looked > 10 * POLL
        self._seen, self._looked = {}, now
        for worker in workers:
            marks, env = self.board.progress(worker)
            unchanged = (
                worker in before and before[worker][0] == marks and not (away and env is None)
            )
            self._seen[worker] = before[worker] if unchanged else (marks, now)
        return {worker: now - since for worker, (_, since) in self._seen.items()}

    def watch(self) -> None:
        limit = self.team.step_timeout
        if limit is None:
            return
        for worker, seconds in self.seconds_stalled(self.pool.busy()).items():
            marks, env = self.board.progress(worker)
            # A worker that is building its envs, or waiting for a permit, is not hanging.
            if seconds > limit and marks and not (env is None and self.team.permits):
                who = f"the worker of {self.describe(worker)}" if env is None else f"env {env}"
                raise Timeout(f"{who} has not answered within step_timeout={limit} seconds")

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:
        patience = self.team.step_timeout or CLOSING_GRACE
        try:
            busy = {worker: self.board.progress(worker) for worker in self.pool.busy()}
            for worker in range(len(self.shares)):
                self.board.dismiss(worker)
            start = time.monotonic()
            waiting = [] if terminate else self.running()
            while waiting and (timeout is None or time.monotonic() - start < timeout):
                self.join(waiting[0], POLL)
                waiting = [worker for worker in self.running() if worker in waiting]
                for worker, seconds in self.seconds_stalled(waiting).items():
                    stuck = busy.get(worker) == self.board.progress(worker)
                    if timeout is None and seconds > (min(GRACE, patience) if stuck else patience):
                        waiting.remove(worker)
                        if not stuck:
                            warnings.warn(f"gave up closing {self.describe(worker)}", stacklevel=1)
        finally:
            self.stop(self.running())
            self.pool.close()
            self.release()


class ThreadExecutor(ParallelExecutor):
    def __init__(self, factories: Sequence[Factory], options: PoolOptions, team: WorkerOptions):
        super().__init__(
            factories, options, team, _core.Board(team.workers, None), InProcessCodec()
        )
        permits = team.permits and threading.Semaphore(team.permits)
        self.hosts = [
            Worker(own, share[0], self.codec, mark=self._marker(worker), permits=permits)
            for worker, (own, share) in enumerate(zip(self.factories, self.shares, strict=True))
        ]
        self._threads: list[threading.Thread] = []
        #: Once a Ctrl-C has landed in `Thread.is_alive`, it can call a live thread dead for good.
        self._ended: list[int] = []

    def _marker(self, worker: int) -> Any:
        return functools.partial(self.board.mark, worker)

    def start(self) -> None:
        for worker, host in enumerate(self.hosts):
            thread = threading.Thread(
                target=_serve_on_thread,
                args=(host, self.board, worker, self.spin, self._ended),
                name=f"paceline-worker-{worker}",
                daemon=True,
            )
            thread.start()
            self._threads.append(thread)

    def running(self) -> list[int]:
        # The garbage collector may close a pool on one of the pool's own threads.
        others = (
            (w, t) for w, t in enumerate(self._threads) if t is not threading.current_thread()
        )
        return [worker for worker, thread in others if thread.is_alive()]

    def join(self, worker: int, seconds: float) -> None:
        self._threads[worker].join(seconds)

    def watch(self) -> None:
        if self._ended:
            self.broken = f"the thread of {self.describe(self._ended[0])} has ended"
            raise RuntimeError(self.broken)
        super().watch()


def serve(host: Worker, board: _core.Board, worker: int, spin: float) -> None:
    try:
        host.shard.serve(board, worker, host, spin)
    finally:
        host.close()


def _serve_on_thread(
    host: Worker, board: _core.Board, worker: int, spin: float, ended: list[int]
) -> None:
    try:
        serve(host, board, worker, spin)
    finally:
        ended.append(worker)
