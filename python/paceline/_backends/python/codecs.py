"""Carrying the values that are not plain numbers, and exceptions, between threads."""

import itertools
from typing import Any

from paceline._vector.errors import add_env_index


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
