"""Arrays that a program holds as attributes of native envs, and may write to in place."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Write = Callable[[str, Sequence[Any]], None]


class LentArrays(dict[str, tuple[Sequence[Any], Any]]):
    """For each attribute, the array of each env, and copies that show up writes to them.

    As in gymnasium, such an array is the env's own until the next step or reset.
    """

    def lend(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """Start to watch `values`, which the envs have now, if they are arrays of floats."""
        self.pop(name, None)
        if all(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in values):
            self[name] = values, [value.copy() for value in values]
        return values

    def read(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """`values`, or the equal arrays that the program has already been given."""
        if name in self and _are_equal(self[name][0], values):
            return self[name][0]
        return self.lend(name, values)

    def send_writes(self, write: Write, keep: bool) -> None:
        for name, (arrays, copies) in list(self.items()):
            # A value that is refused raises once, and is then forgotten.
            if not _are_equal(arrays, copies):
                del self[name]
                write(name, arrays)
                self.lend(name, arrays)
        if not keep:
            self.clear()


def _are_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(first, second, strict=True))
