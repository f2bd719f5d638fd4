"""Worker processes: what they run, noticing their death, and replacing them."""

import contextlib
import dataclasses
import functools
import gc
import multiprocessing.context
import multiprocessing.reduction
import os
import pickle
import signal
import sys
import time
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle

from paceline import _core
from paceline._backends.python import math_threads, signals, spaces
from paceline._backends.python.codecs import ToProcessCodec
from paceline._backends.python.factories import Factory
from paceline._backends.python.launch import Launcher
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.parallel import GRACE, ParallelExecutor, Placement, serve
from paceline._backends.python.restarts import LastObservations
from paceline._backends.python.worker import Request, Worker
from paceline._vector.backend import Step
from paceline._vector.codec import PickleCodec
from paceline._vector.errors import Timeout
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces

#: A worker that dies this many times running, without one result, is not started again.
MAX_STARTS_WITHOUT_RESULT = 3


if sys.platform == "win32":
    from _winapi import CloseHandle as _close
else:
    from os import close as _close


class SharedFile:
    """Memory that has no name, so nothing is left of it once the last process lets go."""

    def __init__(self) -> None:
        self._own(_core.memory_file())

    def _own(self, fd: int) -> None:
        """On Windows `fd` is a handle."""
        self.fd, self.close = fd, weakref.finalize(self, _close, fd)

    def __getstate__(self) -> Any:
        if sys.platform == "win32":
            return multiprocessing.context.get_spawning_popen().duplicate_for_child(self.fd)
        return multiprocessing.reduction.DupFd(self.fd)

    def __setstate__(self, duplicate: Any) -> None:
        if sys.platform == "win32":
            return self._own(duplicate)
        self._own(duplicate.detach())
        os.set_inheritable(self.fd, False)


class Factories:
    """Factories that can be lambdas. They are unpickled on use, so that a failure is reported."""

    def __init__(self, factories: Sequence[Factory]):
        self._factories: Any = factories

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self._factories)

    def __setstate__(self, pickled: bytes) -> None:
        self._factories = pickled

    def __iter__(self) -> Iterator[Factory]:
        is_pickled = isinstance(self._factories, bytes)
        return iter(pickle.loads(self._factories) if is_pickled else self._factories)


@dataclasses.dataclass
class WorkerConfig:
    """All that a worker process is started with."""

    factories: Factories
    share: range
    index: int
    workers: int
    parent: int
    control_file: SharedFile
    outputs_file: SharedFile
    permits: Any
    interrupter: signals.Interrupter
    placement: Placement
    math_threads: int


def run_worker(config: WorkerConfig) -> None:
    """The main function of a worker process."""
    signals.leave_to_parent(config.parent)
    # A full collection would visit every object of the parent, and hold up the whole pool's step.
    gc.freeze()
    config.placement.apply()
    control = _core.ControlBlock(config.workers, config.control_file.fd)
    control.exit_with_parent(config.index, config.parent)
    config.interrupter.listen(lambda: control.progress(config.index)[1] is not None)
    math_threads.limit(config.math_threads)
    worker = Worker(
        config.factories,
        config.share,
        PickleCodec(knows_main=True),
        set_running=functools.partial(control.set_running, config.index),
        permits=config.permits,
        outputs_fd=config.outputs_file.fd,
    )
    serve(worker, control, config.index, config.placement)


def _how_it_ended(process: Any) -> str | None:
    """`None` while the process is running."""
    code = process.exitcode
    if code is None:
        if sys.platform == "win32":
            return None  # Nobody else can collect the status there, and signal 0 is Ctrl-C.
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
    if signals.outlives_fork_server(process):
        return None
    if code >= 0:
        return f"exited with code {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, 'a signal')} (signal {-code})"


class ProcessExecutor(ParallelExecutor):
    def __init__(
        self, factories: Sequence[Factory], options: PoolOptions, worker_options: WorkerOptions
    ):
        self._launcher = Launcher(worker_options.context, worker_options.daemon)
        self._control_file, self._outputs_file = SharedFile(), SharedFile()
        control = _core.ControlBlock(worker_options.workers, self._control_file.fd)
        codec = ToProcessCodec(knows_main=self._launcher.method == "fork")
        super().__init__(factories, options, worker_options, control, codec)
        permits = worker_options.permits
        self._permits = permits and self._launcher.context.BoundedSemaphore(permits)
        self.processes: list[Any] = []
        self._interrupters: dict[int, signals.Interrupter] = {}
        self._starts_without_result = [0] * worker_options.workers
        #: The layout of observations, once the pool has been set up.
        self._layout: Any = None
        self._last: LastObservations | None = None
        #: Each worker's progress when it was last interrupted.
        self._interrupted: dict[int, Any] = {}

    def start(self) -> None:
        for worker in range(len(self.shares)):
            self.processes.append(self._launch(worker))

    def _launch(self, worker: int) -> Any:
        threads = math_threads.allowance(_core.available_cores() // len(self.shares))
        self._interrupters[worker] = signals.Interrupter()
        config = WorkerConfig(
            factories=Factories(self.factories[worker]),
            share=self.shares[worker],
            index=worker,
            workers=len(self.shares),
            parent=os.getpid(),
            control_file=self._control_file,
            outputs_file=self._outputs_file,
            permits=self._permits,
            interrupter=self._interrupters[worker],
            placement=self.placements[worker],
            math_threads=threads,
        )
        name = f"paceline-worker-{worker}"
        process = self._launcher.start(run_worker, config, name, math_threads.variables(threads))
        process.terminate = functools.partial(signals.terminate, process)
        return process

    def make_outputs(self, layout: Any) -> tuple[_core.OutputPool, Any]:
        return _core.OutputPool(layout, self.options.num_envs, self._outputs_file.fd), layout

    def attach(self, shapes: PoolSpaces, lend: bool) -> None:
        super().attach(shapes, lend)
        self._layout = spaces.layout(shapes.single_observation)
        if self.worker_options.restart:
            self._last = LastObservations(shapes.single_observation)

    def note(self, result: Step, named: bool) -> None:
        if self._last is not None and (late := self._last.note(result, named)):
            for worker, share in enumerate(self.shares):
                if own := {env: late[env] for env in share if env in late}:
                    self.pool.call([(worker, ("inherit", own))], False)

    def interrupt(self, worker: int) -> None:
        progress = self.control.progress(worker)
        if progress[1] is not None and self._interrupted.get(worker) != progress:
            self._interrupted[worker] = progress
            text = f"interrupting env {progress[1]}, which is still in a call that was given up"
            warnings.warn(text, stacklevel=1)
            self._interrupters[worker].interrupt(self.processes[worker])

    def running(self) -> list[int]:
        return [w for w, process in enumerate(self.processes) if not _how_it_ended(process)]

    def join(self, worker: int, seconds: float) -> None:
        self.processes[worker].join(seconds)

    def kill(self, workers: Sequence[int]) -> None:
        processes = [self.processes[worker] for worker in workers]
        for process in processes:
            type(process).terminate(process)
        deadline = time.monotonic() + 0.5
        for process in processes:
            process.join(max(0.0, deadline - time.monotonic()))
            signals.kill(process)
        for process in processes:
            process.join()

    def release(self) -> None:
        for process in self.processes:
            # `Process.close` would also make `is_alive` and `exitcode` raise.
            process._popen.close()
        self._control_file.close()
        self._outputs_file.close()
        del self.control, self._permits, self._interrupters

    def check_workers(self) -> None:
        for worker, process in enumerate(self.processes):
            if (ending := _how_it_ended(process)) and not self.broken:
                self._handle_death(worker, ending)
        super().check_workers()

    def _handle_death(self, worker: int, ending: str) -> None:
        """Replace the worker, or else mark the pool as broken."""
        text = f"the worker process of {self.describe(worker)} {ending}"
        if self._layout is None:
            self.broken = f"{text} while it was starting"
        elif not self.worker_options.restart:
            self.broken = f"{text}. With restart_workers=True it would have been replaced."
        elif not self._replace(worker):
            self.broken = f"{text}, {MAX_STARTS_WITHOUT_RESULT} times running without a result"

    def _replace(self, worker: int) -> bool:
        """Start a worker in place of one that has ended. It catches up in the background."""
        if self._permits and self.control.progress(worker)[1] is not None:
            with contextlib.suppress(ValueError):
                self._permits.release()
        gave_result, owes_call = self.pool.reap(worker)
        starts = 0 if gave_result else self._starts_without_result[worker] + 1
        self._starts_without_result[worker] = starts
        if starts >= MAX_STARTS_WITHOUT_RESULT:
            return False
        self.processes[worker] = self._launch(worker)
        self._stalls.pop(worker, None)
        self._interrupted.pop(worker, None)
        for request in self._setup_requests(worker):
            self.pool.call([(worker, request)], False)
        self.pool.resend(worker)
        if owes_call:
            self.pool.call([(worker, self._requests[worker])], True)
        return True

    def _setup_requests(self, worker: int) -> list[Request]:
        requests: list[Request] = [
            ("build", self.options),
            ("attach", self._layout, self.options, True),
        ]
        if self._start_states is not None:
            requests.append(("set_start_states", self._start_states))
        elif self.options.reset_pool:
            requests.append(("fill_reset_pool", self.options.reset_pool))
        requests += [self.set_attr_request(worker, *own) for own in self._attributes.items()]
        assert self._last is not None
        return [*requests, ("inherit", self._last.replace(self.shares[worker]))]

    def recover(self) -> None:
        grace = min(GRACE, self.worker_options.step_timeout or GRACE)
        while self._wait_failed:
            alive = set(self.running())
            # A worker that has shown no progress at all is still building its envs.
            busy = [w for w in self.pool.busy() if w in alive and self.control.progress(w)[0]]
            for worker, seconds in self.seconds_stalled(busy, grace).items():
                if seconds > 2 * grace:
                    self._give_up(worker)
                elif seconds > grace:
                    self.interrupt(worker)
            self._wait_failed = bool(busy)
            if busy:
                time.sleep(0.001)

    def _give_up(self, worker: int) -> None:
        """New envs would lack whatever was done to the old ones, so the user has to allow them."""
        if not self.worker_options.restart:
            self._stalls.pop(worker)
            raise Timeout(
                f"the worker of {self.describe(worker)} is still in a call that was given up, and "
                "cannot be interrupted. Try again later. With restart_workers=True it would have "
                "been replaced."
            )
        warnings.warn(f"rebuilding {self.describe(worker)}, whose worker still hangs", stacklevel=1)
        self.kill([worker])
        self._starts_without_result[worker] = 0
        self._replace(worker)
