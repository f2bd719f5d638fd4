"""Carrying objects, and exceptions that may not pickle, from one process to another."""

import contextlib
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from paceline._stored import pickling
from paceline._vector.errors import add_env_index


class WorkerTraceback(Exception):
    """The cause of an exception that was raised in a worker process."""


class Deferred:
    """It unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any):
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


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

    def failure(self, error: BaseException, env: int | None) -> Deferred:
        """Something that can always be pickled, and unpickles as `error`."""
        if env is not None:
            add_env_index(error, env)
        trace = "".join(traceback.format_exception(error))
        whole = self._try_dumps(error)
        with contextlib.suppress(Exception):
            # Unpickling calls the constructor, which may not take the exception's own `args`.
            if whole is not None and str(self.loads(whole)[0]) == str(error):
                return Deferred(_arrive, [whole], trace)
        arguments = tuple(self._portable(argument) for argument in error.args)
        fields = {name: self._portable(value) for name, value in vars(error).items()}
        classes = (base for base in type(error).__mro__ if issubclass(base, BaseException))
        attempts = (self._try_dumps(Deferred(_assemble, c, arguments, fields)) for c in classes)
        return Deferred(_arrive, [attempt for attempt in attempts if attempt is not None], trace)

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
