"""Taking a batch's info apart into the entries that exist, and putting entries together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from paceline import spaces

Ids = NDArray[np.intp]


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


def pop_env_ids(info: dict[Any, Any]) -> NDArray[Any]:
    """Take out the env of each row, which `recv` reports and a lockstep step does not."""
    del info["_env_id"]
    return info.pop("env_id")


def row(values: Any, index: int) -> Any:
    """What the env of one row reported, of an info or of one of its columns.

    Numbers of the dtypes that Python's own would give become Python's.
    """
    if not isinstance(values, dict):
        return values.item(index) if _holds_builtins(values) else values[index]
    masks = {f"_{key}" for key in values}
    return {
        key: row(column, index)
        for key, column in values.items()
        if key not in masks and (f"_{key}" not in values or values[f"_{key}"][index])
    }


def _holds_builtins(values: NDArray[Any]) -> bool:
    return values.ndim == 1 and values.dtype in (bool, np.int64, np.float64)


def add_row(info: dict[Any, Any], values: dict[Any, Any], index: int, rows: int) -> None:
    """Add one env's numbers, and dicts of numbers, as gymnasium's vector envs do."""
    for key, value in values.items():
        is_dict = isinstance(value, dict)
        if key not in info:
            like = np.asarray(value)
            info[key] = {} if is_dict else np.zeros((rows, *like.shape), like.dtype)
            info[f"_{key}"] = np.zeros(rows, bool)
        info[f"_{key}"][index] = True
        if is_dict:
            add_row(info[key], value, index, rows)
        else:
            info[key][index] = value


def select(columns: Columns, wanted: Callable[[Ids], NDArray[np.bool_]]) -> Columns:
    """The entries of the envs that `wanted` says yes to."""
    chosen = {}
    for key, (envs, values) in columns.items():
        if (keep := wanted(envs)).any():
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
        return values.tolist() if _holds_builtins(values) else list(values)
    dicts: dict[int, dict[Any, Any]] = {env: {} for env in envs.tolist()}
    for key, inner in values.items():
        for env, value in zip(inner.envs.tolist(), _cells(inner), strict=True):
            dicts[env][key] = value
    return list(dicts.values())


def as_objects(space: Space[Any], values: Any, rows: Any, count: int) -> NDArray[Any]:
    """Gymnasium's layout of `final_obs`: an observation in each of `rows`, `None` elsewhere."""
    objects = np.empty(count, object)
    for row, value in zip(rows, spaces.unbatch(space, values), strict=True):
        objects[row] = value
    return objects


def info_column(cells: list[tuple[int, Any]], rows: int, as_objects: bool) -> NDArray[Any]:
    """The values of one key. The dtype is that of the first, as in gymnasium, if all fit it."""
    values = [value for _, value in cells]
    dtype = None if as_objects else _common_dtype(values)
    if dtype is None:
        column = np.full(rows, None, object)
    else:
        column = np.zeros((rows, *np.shape(values[0])), dtype)
    for row, value in cells:
        column[row] = value
    return column


def _common_dtype(values: list[Any]) -> np.dtype[Any] | None:
    first = values[0]
    if not (type(first) in (int, float, bool) or isinstance(first, (np.number, np.ndarray))):
        return None
    # The usual mixture, as of a step's 0.5 with a reset's 1, is told apart without numpy.
    if {*map(type, values)} == {int, float} and all(abs(value) < 2**53 for value in values):
        whole = type(first) is int and all(value == int(value) for value in values)
        return np.dtype(int if whole else float)
    allowed = (int, float, np.generic, np.ndarray, list, tuple)
    if not all(isinstance(v, allowed) and not np.ma.isMaskedArray(v) for v in values):
        return None
    try:
        arrays = [np.asarray(value) for value in values]
    except ValueError:
        return None
    dtypes = {array.dtype for array in arrays}
    if any(array.shape != arrays[0].shape for array in arrays):
        return None
    if len(dtypes) == 1 or (arrays[0].dtype == object and arrays[0].ndim):
        return arrays[0].dtype
    kinds = {dtype.kind for dtype in dtypes}
    if kinds <= set("biufc"):
        candidates = (arrays[0].dtype, np.result_type(*dtypes))
        return next((c for c in candidates if all(_holds(c, array) for array in arrays)), None)
    return np.result_type(*dtypes) if kinds in ({"U"}, {"S"}) else None


def _holds(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    if array.dtype == dtype:
        return True
    if array.dtype.kind == "c" and dtype.kind != "c":
        return False
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    # Python compares an int with a float exactly, and numpy does not.
    same = cast.astype(object) == array.astype(object)
    return bool(np.all(same | (np.isnan(cast) & np.isnan(array))))
