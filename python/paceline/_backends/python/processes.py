"""Worker processes: starting them, noticing their death, and replacing them."""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Sequence
from multiprocessing import reduction
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector.utils import clear_mpi_env_vars

from paceline import _core
from paceline._backends.python import math_threads
from paceline._backends.python.factories import Factory
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.parallel import GRACE, ParallelExecutor, serve
from paceline._backends.python.worker import Request, Worker
from paceline._vector.codec import PickleCodec
from paceline._vector.options import PoolOptions

#: A worker that dies this many times running, without one result, is not started again.
MAX_FRUITLESS_STARTS = 3


class SharedFile:
    """Memory that has no name, so nothing is left of it once the last process lets go.

    On Linux it does not count against the size of /dev/shm.
    """

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            self._file: Any = open(os.memfd_create("paceline"), "r+b", buffering=0)  # noqa: SIM115
        else:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def __getstate__(self) -> Any:
        return reduction.DupFd(self.fileno())

    def __setstate__(self, duplicate: Any) -> None:
        os.set_inheritable(fd := duplicate.detach(), False)
        self._file = open(fd, "r+b", buffering=0)  # noqa: SIM115


class Factories(Sequence[Factory]):
    """Factories that can be lambdas. They are unpickled on use, so that a failure is reported."""

    def __init__(self, factories: Sequence[Factory]):
        self._factories: Any = factories

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self._factories)

    def __setstate__(self, pickled: bytes) -> None:
        self._factories = pickled

    def _loaded(self) -> Any:
        if isinstance(self._factories, bytes):
            self._factories = pickle.loads(self._factories)
        return self._factories

    def __len__(self) -> int:
        return len(self._loaded())

    def __getitem__(self, index: Any) -> Any:
        return self._loaded()[index]


@dataclasses.dataclass
class Assignment:
    """All that a worker process is started with."""

    factories: Factories
    first: int
    worker: int
    workers: int
    parent: int
    board: SharedFile
    sheets: SharedFile
    permits: Any
    spin: float
    math_threads: int


def work(task: Assignment) -> None:
    """The main function of a worker process."""
    # A terminal sends Ctrl-C to the whole process group, and it is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    board = _core.Board(task.workers, task.board.fileno())
    board.follow(task.worker, task.parent)
    math_threads.limit(task.math_threads)
    # Forked workers would otherwise all draw the same numbers from numpy's global generator.
    np.random.seed([*np.random.randint(2**31, size=4), task.worker])
    host = Worker(
        task.factories,
        task.first,
        PickleCodec(knows_main=True),
        mark=functools.partial(board.mark, task.worker),
        permits=task.permits,
        sheets_fd=task.sheets.fileno(),
    )
    serve(host, board, task.worker, task.spin)


def _fate(process: Any) -> str | None:
    """How a process ended, if it has."""
    code = process.exitcode
    if code is None:
        try:
            os.kill(process.pid, 0)
        except ProcessLookupError:
            # A fork server reports the status a moment after it has collected it.
            process.join(0.2)
            code = process.exitcode
            if code is None:
                return "has ended, and other code has collected its exit status"
        else:
            return None
    if code >= 0:
        return f"exited with code {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, 'a signal')} (signal {-code})"


#: Its `worker` is true while this thread forks a worker, which reads none of the caller's arrays.
_forking = threading.local()


def _before_fork() -> None:
    if not getattr(_forking, "worker", False):
        _core.retire_lent_sheets()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


class ProcessExecutor(ParallelExecutor):
    def __init__(self, factories: Sequence[Factory], options: PoolOptions, team: WorkerOptions):
        self._context: Any = multiprocessing.get_context(team.context)
        self._method = self._context.get_start_method()
        self._board_file, self._sheets_file = SharedFile(), SharedFile()
        board = _core.Board(team.workers, self._board_file.fileno())
        super().__init__(factories, options, team, board, PickleCodec(self._method == "fork"))
        self._permits = team.permits and self._context.BoundedSemaphore(team.permits)
        self.processes: list[Any] = []
        self._fruitless = [0] * team.workers
        #: The layout of observations, once the pool has been set up.
        self._layout: Any = None

    def start(self) -> None:
        for worker in range(len(self.shares)):
            self.processes.append(self._launch(worker))

    def _launch(self, worker: int) -> Any:
        threads = math_threads.allowance(_core.available_cores() // len(self.shares))
        task = Assignment(
            factories=Factories(self.factories[worker]),
            first=self.bounds[worker],
            worker=worker,
            workers=len(self.shares),
            parent=os.getpid(),
            board=self._board_file,
            sheets=self._sheets_file,
            permits=self._permits,
            spin=self.spin,
            math_threads=threads,
        )
        process = self._context.Process(
            target=work, args=(task,), name=f"paceline-worker-{worker}", daemon=self.team.daemon
        )
        with contextlib.ExitStack() as stack:
            stack.enter_context(clear_mpi_env_vars())
            # A fork server would keep these variables for the caller's other children.
            if self._method == "spawn":
                stack.enter_context(math_threads.for_new_processes(threads))
            stack.callback(setattr, _forking, "worker", False)
            _forking.worker = True
            process.start()
        return process

    def make_sheets(self, layout: Any) -> tuple[_core.Sheets, Any]:
        return _core.Sheets(layout, self.options.num_envs, self._sheets_file.fileno()), layout

    def attach(self, layout: Any, action_shape: tuple[int, ...] | None, lend: bool) -> None:
        super().attach(layout, action_shape, lend)
        self._layout = layout

    def running(self) -> list[int]:
        return [worker for worker, process in enumerate(self.processes) if not _fate(process)]

    def join(self, worker: int, seconds: float) -> None:
        self.processes[worker].join(seconds)

    def stop(self, workers: Sequence[int]) -> None:
        processes = [self.processes[worker] for worker in workers]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + 0.5
        for process in processes:
            process.join(max(0.0, deadline - time.monotonic()))
            process.kill()
        for process in processes:
            process.join()

    def release(self) -> None:
        for process in self.processes:
            # `Process.close` would also make `is_alive` and `exitcode` raise.
            process._popen.close()
        self._board_file.close()
        self._sheets_file.close()
        del self.board, self._permits

    def watch(self) -> None:
        for worker, process in enumerate(self.processes):
            if fate := _fate(process):
                self._mourn(worker, fate)
        super().watch()

    def _mourn(self, worker: int, fate: str) -> None:
        news = f"the worker process of {self.describe(worker)} {fate}"
        if self._layout is None:
            self.broken = f"{news} while it was starting"
        elif not self.team.restart:
            self.broken = f"{news}. With restart_workers=True it would have been replaced."
        elif not self._replace(worker):
            self.broken = f"{news}, {MAX_FRUITLESS_STARTS} times running without a result"
        if self.broken:
            raise RuntimeError(self.broken)

    def _replace(self, worker: int) -> bool:
        """Start the successor of a worker that has ended. It catches up in the background."""
        if self._permits and self.board.progress(worker)[1] is not None:
            with contextlib.suppress(ValueError):
                self._permits.release()
        productive, owes_reply = self.pool.reap(worker)
        self._fruitless[worker] = 0 if productive else self._fruitless[worker] + 1
        if self._fruitless[worker] >= MAX_FRUITLESS_STARTS:
            return False
        self.processes[worker] = self._launch(worker)
        self._seen.pop(worker, None)
        for request in self._setup(worker):
            self.pool.request([(worker, request)], False)
        self.pool.resend(worker)
        if owes_reply:
            self.pool.request([(worker, self._requests[worker])], True)
        return True

    def _setup(self, worker: int) -> list[Request]:
        requests: list[Request] = [
            ("build", self.options),
            ("attach", self._layout, self.options, True),
        ]
        if self.settings.starts is not None:
            requests.append(("set_starts", self.settings.starts))
        elif self.options.reset_pool:
            requests.append(("fill_reset_pool", self.options.reset_pool))
        attributes = self.settings.attributes.items()
        return requests + [self.attr_request(worker, name, values) for name, values in attributes]

    def recover(self) -> None:
        grace = min(GRACE, self.team.step_timeout or GRACE)
        while self._disturbed:
            alive = self.running()
            # A worker that has made no mark is still building its envs.
            busy = [w for w in self.pool.busy() if w in alive and self.board.progress(w)[0]]
            for worker, seconds in self.seconds_stalled(busy).items():
                if seconds > grace:
                    warnings.warn(
                        f"rebuilding {self.describe(worker)}, whose worker still hangs",
                        stacklevel=1,
                    )
                    self.stop([worker])
                    self._fruitless[worker] = 0
                    self._replace(worker)
            self._disturbed = bool(busy)
            time.sleep(0.001 * bool(busy))
