"""The file that a normalising wrapper's `save` writes, in numpy's npz format.

`version` is a number, and `arr_0`, `arr_1`, ... are the mean, variance and count of each set of
statistics in turn. In version 2, `layers` is JSON that lists the wrappers, outermost first: what
each normalises, and the place of each of its sets in a nested observation. Version 1 holds one
wrapper, whose sets are in the order of its space; `kind` starts with what it normalises.
"""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline._stored import versions


class Normalizer(NamedTuple):
    #: "observations" or "rewards".
    subject: str
    #: The place of each set of statistics. Version 1 does not say.
    paths: list[str] | None
    #: The mean, variance and count of each set in turn.
    numbers: list[NDArray[Any]]

    def __str__(self) -> str:
        shapes = [list(mean.shape) for mean in self.numbers[::3]]
        places = self.paths or [""] * len(shapes)
        return f"{self.subject} {', '.join(map('{}{}'.format, places, shapes))}"

    def numbers_for(self, target: "Normalizer") -> list[NDArray[Any]] | None:
        """These numbers in the order of `target`'s, if they are statistics of the same things."""
        assert target.paths is not None
        paths = target.paths if self.paths is None else self.paths
        if sorted(paths) != sorted(target.paths) or len(self.numbers) != len(target.numbers):
            return None
        start = {path: 3 * index for index, path in enumerate(paths)}
        numbers = [n for path in target.paths for n in self.numbers[start[path] : start[path] + 3]]
        return numbers if [n.shape for n in numbers] == [n.shape for n in target.numbers] else None


def write(path: Path, layers: list[Normalizer]) -> None:
    names = json.dumps([layer[:2] for layer in layers])
    with path.open("wb") as file:
        np.savez(
            file,
            *(n for layer in layers for n in layer.numbers),
            version=versions.STATISTICS_FILE.version,
            layers=names,
        )


def read(path: Path) -> list[Normalizer]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            entries = dict(stored)
        version = int(entries["version"])
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} does not hold a wrapper's statistics: {error}") from error
    versions.STATISTICS_FILE.check(version)
    numbers = [value for name, value in entries.items() if name.startswith("arr_")]
    if version == 1:
        return [Normalizer(str(entries["kind"]).split()[0], None, numbers)]
    each = iter(numbers)
    return [
        Normalizer(subject, paths, [next(each) for _ in range(3 * len(paths))])
        for subject, paths in json.loads(str(entries["layers"]))
    ]
