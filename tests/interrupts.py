"""Raising `KeyboardInterrupt` inside a call, at a random moment or at a chosen one."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import time

import pytest


@contextlib.contextmanager
def collector_off():
    """Python drops what is raised in the collector's callbacks, which JAX and Hypothesis add."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def repeat_until(is_handled, work):
    """Repeat `work` until a signal's handler has run.

    If the system gives the signal to another thread, Python may notice it only when the main thread
    next lets go of the GIL, which a loop of short steps never does.
    """
    turns = itertools.count(1)
    while not is_handled():
        work()
        if next(turns) % 1000 == 0:
            time.sleep(0)


def interrupt_after(seconds, work):
    """Repeat `work` until a signal comes, and fail if its exception does not come out."""
    fired = []

    def handler(*_):
        fired.append(True)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        with collector_off(), pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            repeat_until(lambda: fired, work)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def interrupt_at(point, work, under=""):
    """Interrupt `work` at its `point`-th chance. Returns false if it has fewer than that.

    The chances are where Python runs signal handlers: as a function starts, and after a C call.
    Only those count whose file's path starts with `under`.
    """
    chances, fired = itertools.count(), []

    def profile(frame, event, _):
        is_chance = event in ("call", "c_return") and frame.f_code.co_filename.startswith(under)
        if is_chance and next(chances) == point:
            fired.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise KeyboardInterrupt

    with collector_off():
        try:
            sys.setprofile(profile)
            work()
        except KeyboardInterrupt:
            assert fired, "an earlier interrupt was raised again"
            return True
        finally:
            sys.setprofile(None)
    assert not fired, f"the interrupt at {fired[0]} was lost"
    return False


@contextlib.contextmanager
def ctrl_c_after(seconds):
    """Send SIGINT once, and fail unless the block ends with its `KeyboardInterrupt`."""
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with collector_off(), pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
