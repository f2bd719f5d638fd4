"""Carrying the values that are not plain numbers, and exceptions, between parent and worker."""

import contextlib
import itertools
import pickle
import traceback
from typing import Any

from paceline._vector import pickling


class WorkerTraceback(Exception):
    """The cause of an exception that was raised in a worker process."""


def add_env_index(error: BaseException, env: int) -> None:
    """Name the env in the message, or in a note if the message is not just the first argument."""
    if not isinstance(error, Exception):
        return
    label = f"env {env}"
    notes = getattr(error, "__notes__", [])
    with contextlib.suppress(Exception):
        text = str(error)
        if text.startswith((f"{label}:", f"{label} ")):
            return
        if error.args in ((), (text,)) and type(error).__str__ is BaseException.__str__:
            error.args = (f"{label}: {text}" if text else label,)
            return
        if error.args == (text,):
            error.args = (f"{label}: {text}",)
            if str(error) != text:
                return
            error.args = (text,)
    with contextlib.suppress(Exception):
        vars(error)["__notes__"] = [*notes, f"Raised by {label}."]


class InProcessCodec:
    """Within one process, objects are handed over as they are, against a ticket."""

    def __init__(self) -> None:
        self._held: dict[bytes, list[Any]] = {}
        self._tickets = itertools.count()

    def dumps(self, objects: list[Any]) -> bytes:
        ticket = next(self._tickets).to_bytes(8, "little")
        self._held[ticket] = objects
        return ticket

    def loads(self, ticket: bytes) -> list[Any]:
        return self._held.pop(ticket)

    def failure(self, error: BaseException, env: int | None) -> BaseException:
        if env is not None:
            add_env_index(error, env)
        return error


class PickleCodec:
    """Between processes. `knows_main` says that the other side has this side's `__main__`."""

    loads = staticmethod(pickle.loads)

    def __init__(self, knows_main: bool):
        self._knows_main = knows_main

    def dumps(self, objects: list[Any]) -> bytes:
        if self._knows_main:
            with contextlib.suppress(Exception):
                return pickle.dumps(objects, pickle.HIGHEST_PROTOCOL)
        return pickling.dumps(objects)

    def failure(self, error: BaseException, env: int | None) -> "_Departing":
        """Something that can always be pickled, and unpickles as `error`."""
        if env is not None:
            add_env_index(error, env)
        trace = "".join(traceback.format_exception(error))
        whole = self._try_dumps(error)
        with contextlib.suppress(Exception):
            # Unpickling calls the constructor, which may not take the exception's own `args`.
            if whole is not None and str(self.loads(whole)[0]) == str(error):
                return _Departing([whole], trace)
        arguments = tuple(self._portable(argument) for argument in error.args)
        fields = {name: self._portable(value) for name, value in vars(error).items()}
        classes = (base for base in type(error).__mro__ if issubclass(base, BaseException))
        attempts = (self._try_dumps(_Parts(base, arguments, fields)) for base in classes)
        return _Departing([attempt for attempt in attempts if attempt is not None], trace)

    def _try_dumps(self, value: Any) -> bytes | None:
        try:
            return self.dumps([value])
        except Exception:
            return None

    def _portable(self, value: Any) -> Any:
        try:
            self.loads(self.dumps([value]))
        except Exception:
            return repr(value)
        return value


class _Departing:
    def __init__(self, attempts: list[bytes], trace: str):
        self._arguments = (attempts, trace)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self._arguments


class _Parts:
    def __init__(self, kind: type, arguments: tuple[Any, ...], fields: dict[str, Any]):
        self._parts = (kind, arguments, fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _assemble, self._parts


def _assemble(kind: Any, arguments: tuple[Any, ...], fields: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind, *arguments)
    error.args = arguments
    vars(error).update(fields)
    return error


def _arrive(attempts: list[bytes], trace: str) -> BaseException:
    """The first of `attempts` that this process can unpickle."""
    error: BaseException = RuntimeError(trace.splitlines()[-1])
    for attempt in attempts:
        with contextlib.suppress(Exception):
            (error,) = pickle.loads(attempt)
            break
    BaseException.__setattr__(error, "__cause__", WorkerTraceback(f"\n{trace}"))
    return error
