"""A vector env's masked info as a dict for each env."""

from collections.abc import Container
from typing import Any

import numpy as np

from paceline._vector.arrays import to_numpy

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
    """The infos of `envs`, which are in rising order, or of all `count`.

    Args:
        as_numpy: Numbers that stay numpy's. The others become Python's, unless they are float32.
        skip: Keys that are the vector env's own.
    """
    chosen = range(count) if envs is None else envs
    rows: list[dict[Any, Any]] = [{} for _ in chosen]
    masks = {f"_{key}" for key in info}
    for key, column in info.items():
        if key in skip or key in masks:
            continue
        targets, present = rows, chosen
        if (mask := info.get(f"_{key}")) is not None and False in (flags := mask.tolist()):
            targets = [row for row, env in zip(rows, chosen, strict=True) if flags[env]]
            present = [env for env in chosen if flags[env]]
        if isinstance(column, dict):
            values: Any = info_rows(column, count, list(present), as_numpy, (), (*path, key))
        else:
            values = column if type(column) is np.ndarray else np.asarray(to_numpy(column))
            if values.ndim == 1 and values.dtype.char not in "ef" and (*path, key) not in as_numpy:
                values = values.tolist()
            if len(present) < count:
                values = [values[env] for env in present]
        for row, value in zip(targets, values, strict=True):
            row[key] = value
    return rows
