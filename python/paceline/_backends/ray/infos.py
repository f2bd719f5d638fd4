"""Infos on the wire: only the entries that exist, each with the id of its env."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from paceline._backends.python.values import info_column
from paceline._backends.ray.frames import Ids


class Column(NamedTuple):
    envs: Ids
    #: A value for each of `envs`, or the columns of a nested dict.
    values: "NDArray[Any] | Columns"


Columns: TypeAlias = dict[Any, Column]


def split(info: dict[Any, Any], ids: Ids) -> Columns:
    """The columns of a vector env's info, whose rows are the envs `ids`."""
    columns, masks = {}, set()
    for key, value in info.items():
        if key not in masks:
            masks.add(f"_{key}")
            mask = info[f"_{key}"]
            values = split(value, ids) if isinstance(value, dict) else value[mask]
            columns[key] = Column(ids[mask], values)
    return columns


def select(columns: Columns, wanted: NDArray[np.bool_]) -> Columns:
    """The entries of the envs that `wanted` marks."""
    chosen = {}
    for key, (envs, values) in columns.items():
        if (keep := wanted[envs]).any():
            part = select(values, wanted) if isinstance(values, dict) else values[keep]
            chosen[key] = Column(envs[keep], part)
    return chosen


def merge(parts: Sequence[Columns], row_of: Ids, rows: int) -> dict[Any, Any]:
    """The info that one pool of all these envs would give. Env `i` has the row `row_of[i]`."""
    by_key: dict[Any, list[Column]] = {}
    for part in parts:
        for key, column in part.items():
            by_key.setdefault(key, []).append(column)
    info = {}
    for key, columns in by_key.items():
        places = row_of[np.concatenate([column.envs for column in columns])]
        info[key] = _merged(columns, places, row_of, rows)
        info[f"_{key}"] = np.zeros(rows, bool)
        info[f"_{key}"][places] = True
    return info


def _merged(columns: list[Column], places: Ids, row_of: Ids, rows: int) -> Any:
    parts: list[Any] = [column.values for column in columns]
    forms = {None if isinstance(p, dict) else (p.dtype, p.shape[1:]) for p in parts}
    if forms == {None}:
        return merge(parts, row_of, rows)
    if len(forms) > 1:
        cells = [value for column in columns for value in _cells(column)]
        pairs = sorted(zip(places.tolist(), cells, strict=True), key=lambda pair: pair[0])
        return info_column(pairs, rows, False)
    dtype, shape = parts[0].dtype, (rows, *parts[0].shape[1:])
    merged = np.full(rows, None) if (dtype, shape) == (object, (rows,)) else np.zeros(shape, dtype)
    merged[places] = np.concatenate(parts)
    return merged


def _cells(column: Column) -> list[Any]:
    """Each env's own value."""
    envs, values = column
    if not isinstance(values, dict):
        # Python's own numbers make columns of these dtypes.
        builtin = values.ndim == 1 and values.dtype in (bool, np.int64, np.float64)
        return values.tolist() if builtin else list(values)
    dicts: dict[int, dict[Any, Any]] = {env: {} for env in envs.tolist()}
    for key, inner in values.items():
        for env, value in zip(inner.envs.tolist(), _cells(inner), strict=True):
            dicts[env][key] = value
    return list(dicts.values())
