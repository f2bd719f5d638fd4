"""How the values that are not plain numbers, and exceptions, get to a worker and back."""

import itertools
import pickle
from collections.abc import Sequence
from typing import Any

from paceline._vector.codec import Deferred, PickleCodec
from paceline._vector.errors import add_env_index


class InProcessCodec:
    """Within one process, objects are handed over as they are, against a ticket."""

    def __init__(self) -> None:
        self._held: dict[bytes, list[Any]] = {}
        self._tickets = itertools.count()
        # It runs no Python code, so no signal handler can make it lose the objects.
        self.loads = self._held.pop

    def dumps(self, objects: list[Any]) -> bytes:
        ticket = next(self._tickets).to_bytes(8, "little")
        self._held[ticket] = objects
        return ticket

    def for_each_env(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def failure(self, error: BaseException, env: int | None) -> BaseException:
        if env is not None:
            add_env_index(error, env)
        return error


class ToProcessCodec(PickleCodec):
    """The parent's codec. Each env gets a copy of its own, as it would in its own process."""

    def dumps(self, objects: list[Any]) -> bytes:
        return super().dumps(self.for_each_env(objects) if len(objects) > 1 else objects)

    def for_each_env(self, values: Sequence[Any]) -> list[Any]:
        """Stand-ins that unpickle as the values, and share no object even if the values do."""
        pickled: dict[int, bytes] = {}
        for value in values:
            if id(value) not in pickled and type(value) not in (bool, int, float, str, bytes):
                pickled[id(value)] = super().dumps([value])
        return [Deferred(_unpickle, pickled[id(v)]) if id(v) in pickled else v for v in values]


def _unpickle(pickled: bytes) -> Any:
    return pickle.loads(pickled)[0]
