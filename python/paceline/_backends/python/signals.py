"""How a worker process treats the signals that are meant for the whole job."""

import contextlib
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


def leave_to_parent(parent: int) -> None:
    """Set this worker's handlers.

    A terminal sends Ctrl-C to every process of a job, as Slurm and systemd do SIGTERM. A parent
    that handles the signal needs its workers in order to save a checkpoint.
    """
    # The parent's handler may remove itself before this one has run.
    worker, handled = os.getpid(), _handles_sigterm(parent)

    def on_sigterm(number: int, frame: object) -> None:
        # A process that an env forks inherits this handler.
        if os.getpid() != worker or not (handled or _handles_sigterm(parent)):
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, on_sigterm)
    signal.set_wakeup_fd(-1)


class Interrupted(BaseException):
    """Ends an env's call that the parent has given up, as Ctrl-C would in the parent."""


class Interrupter:
    """Lets the parent raise `Interrupted` in one worker.

    Windows sends no signals between processes, and only SIGINT ends a sleep there. So a thread of
    the worker waits for the parent's request, and raises that signal itself.
    """

    def __init__(self) -> None:
        self._requests: Any = None
        if sys.platform == "win32":
            self._requests = multiprocessing.get_context("spawn").Semaphore(0)
        #: Tells the parent's request from a Ctrl-C.
        self._is_requested = False

    def listen(self, is_in_env: Callable[[], bool]) -> None:
        """Called in the worker."""

        def on_signal(number: int, frame: object) -> None:
            is_requested, self._is_requested = self._is_requested, False
            if (is_requested or number != signal.SIGINT) and is_in_env():
                raise Interrupted

        def relay() -> None:
            while self._requests.acquire():
                self._is_requested = True
                signal.raise_signal(signal.SIGINT)

        if sys.platform == "win32":
            signal.signal(signal.SIGINT, on_signal)
            threading.Thread(target=relay, name="paceline-interrupts", daemon=True).start()
        else:
            signal.signal(signal.SIGUSR2, on_signal)

    def interrupt(self, process: Any) -> None:
        if sys.platform == "win32":
            self._requests.release()
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGUSR2)


def terminate(process: Any) -> None:
    """`Process.terminate`, for a worker, which may survive the signal."""
    type(process).terminate(process)
    process.join(0.5)
    kill(process)


def outlives_fork_server(process: Any) -> bool:
    """Whether a worker is running though its fork server, which a SIGTERM kills, has ended.

    `multiprocessing` then gives it the exit code 255, and no longer signals it.
    """
    if process.exitcode != 255 or process._popen.method != "forkserver":
        return False
    try:
        status = Path(f"/proc/{process.pid}/status").read_text(errors="replace")
    except OSError:
        return False
    return re.search(r"^State:\s*[ZX]", status, re.MULTILINE) is None


def kill(process: Any) -> None:
    process.kill()
    if outlives_fork_server(process):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


def _handles_sigterm(pid: int) -> bool:
    """Only Linux tells. Elsewhere a worker can safely assume so, for it exits with its parent."""
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return True
    masks = re.findall(r"^Sig(?:Cgt|Ign):\s*(\w+)", status, re.MULTILINE)
    return any(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)
