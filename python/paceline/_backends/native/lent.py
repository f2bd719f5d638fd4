"""Arrays that a program holds as attributes of native envs, and may write to in place."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Write = Callable[[str, Sequence[Any]], None]


class LentArrays:
    """As in gymnasium, such an array is the env's own until the next step or reset."""

    def __init__(self) -> None:
        #: For each attribute, the array of each env, and copies that show up writes to them.
        self._lent: dict[str, tuple[Sequence[Any], Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._lent)

    def lend(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """Start to watch `values`, which the envs have now, if they are arrays of floats."""
        self._lent.pop(name, None)
        if all(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in values):
            self._lent[name] = values, [value.copy() for value in values]
        return values

    def read(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """`values`, or the equal arrays that the program has already been given."""
        if name in self._lent and _are_equal(self._lent[name][0], values):
            return self._lent[name][0]
        return self.lend(name, values)

    def send_writes(self, write: Write, keep: bool) -> None:
        for name, (arrays, copies) in list(self._lent.items()):
            # A value that is refused raises once, and is then forgotten.
            if not _are_equal(arrays, copies):
                del self._lent[name]
                write(name, arrays)
                self.lend(name, arrays)
        if not keep:
            self._lent.clear()


def _are_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(first, second, strict=True))
