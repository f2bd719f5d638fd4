"""Finishing a short piece of work before a signal handler, such as Ctrl-C's, can raise."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at 20 times the cost.
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SIGNALS = sorted(_signal.valid_signals())


def uninterrupted(work: Callable[[], T]) -> T:
    if threading.current_thread() is not threading.main_thread():
        return work()
    found = zip(_SIGNALS, map(_signal.getsignal, _SIGNALS), strict=True)
    handlers = {number: handler for number, handler in found if callable(handler)}
    postponed: list[tuple[int, Any]] | None = []

    def postpone(number: int, frame: Any) -> None:
        if postponed is None:
            handlers[number](number, frame)
        else:
            postponed.append((number, frame))

    try:
        for number in handlers:
            _signal.signal(number, postpone)
        return work()
    finally:
        due, postponed = postponed or [], None
        for number, handler in handlers.items():
            _signal.signal(number, handler)
        for number, frame in due:
            handlers[number](number, frame)
