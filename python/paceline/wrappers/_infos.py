"""Taking rows of a masked info, and putting the rows of two together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.wrappers._batch import Ids, Mask, per_row


def take_info(info: dict[Any, Any], rows: Ids) -> dict[Any, Any]:
    def take(value: Any) -> Any:
        if isinstance(value, dict):
            return take_info(value, rows)
        return value[rows] if isinstance(value, np.ndarray) and value.ndim else value

    return {key: take(value) for key, value in info.items()}


def merge_info(old: dict[Any, Any], new: dict[Any, Any], rows: Mask) -> dict[Any, Any]:
    """A masked info with the entries of `new` in `rows`, and those of `old` elsewhere."""
    merged = {}
    both = {**old, **new}
    masks = {f"_{key}" for key in both}
    for key, sample in both.items():
        if key in masks:
            continue
        from_old = old.get(f"_{key}", key in old) & ~rows
        from_new = new.get(f"_{key}", key in new) & rows
        if not (from_old | from_new).any():
            continue
        if isinstance(sample, dict):
            value: Any = merge_info(old.get(key, {}), new.get(key, {}), rows)
        elif np.shape(sample)[:1] != rows.shape:  # It describes the whole batch.
            merged[key] = sample
            continue
        else:
            sources = [(old.get(key), from_old), (new.get(key), from_new)]
            value = _merge_column([(np.asarray(v), mask) for v, mask in sources if mask.any()])
        merged[key], merged[f"_{key}"] = value, from_old | from_new
    return merged


def _merge_column(sources: list[tuple[NDArray[Any], Mask]]) -> NDArray[Any]:
    first = sources[0][0]
    if all(values.shape == first.shape and values.dtype.kind in "biuf" for values, _ in sources):
        column = np.zeros_like(first)
        for values, mask in sources:
            column = np.where(per_row(mask, values), values, column)
        return column
    column = np.empty(len(first), object)
    for values, mask in sources:
        for row in np.flatnonzero(mask):
            column[row] = values[row]
    return column
