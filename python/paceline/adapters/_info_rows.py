"""A vector env's masked info as a dict for each env."""

from collections.abc import Container
from typing import Any

import numpy as np

from paceline._vector.arrays import to_numpy
from paceline.wrappers._infos import is_mask

#: The keys that lead to a value in nested dicts.
Path = tuple[Any, ...]


def info_rows(
    info: dict[Any, Any],
    count: int,
    envs: list[int] | None = None,
    as_numpy: Container[Path] = (),
    skip: Container[Any] = (),
    path: Path = (),
) -> list[dict[Any, Any]]:
    """The infos of `envs`, or of all `count`.

    Args:
        as_numpy: Numbers that stay numpy's. The others become Python's, unless they are float32.
        skip: Keys that are the vector env's own.
    """
    chosen = slice(None) if envs is None else envs
    rows: list[dict[Any, Any]] = [{} for _ in range(count if envs is None else len(envs))]
    for key, column in info.items():
        if key in skip or is_mask(key, info):
            continue
        targets, pick = rows, chosen
        if (mask := info.get(f"_{key}")) is not None:
            mask = to_numpy(mask)[chosen]
            if np.count_nonzero(mask) < len(rows):
                targets = [rows[row] for row in mask.nonzero()[0].tolist()]
                pick = np.arange(count)[chosen][mask].tolist()
        if not targets:
            continue
        if isinstance(column, dict):
            inner = None if isinstance(pick, slice) else pick
            values = info_rows(column, count, inner, as_numpy, (), (*path, key))
        else:
            array = np.asarray(to_numpy(column))[pick]
            builtin = array.ndim == 1 and array.dtype.char not in "ef"
            values = array.tolist() if builtin and (*path, key) not in as_numpy else list(array)
        for row, value in zip(targets, values, strict=True):
            row[key] = value
    return rows
