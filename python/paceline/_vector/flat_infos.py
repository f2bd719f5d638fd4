"""Converting between today's infos and those of gymnasium 0.29.

There, every value of a batch's info is a flat array. Dicts and arrays are the elements of an array
of objects, and `final_obs` is called `final_observation`.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._vector import infos
from paceline._vector.backend import Step

Info = dict[Any, Any]

_OLD_NAMES = {"final_obs": "final_observation", "_final_obs": "_final_observation"}
_NEW_NAMES = {old: new for new, old in _OLD_NAMES.items()}


def flatten_step(step: Step) -> Step:
    """A backend's result as gymnasium 0.29 gives it."""
    observations, info = step[0], step[4]
    if type(observations) is not np.ndarray:
        step = (_ordered(observations), *step[1:])
    for values in info.values():
        if type(values) is dict or values.ndim != 1:
            break
    else:
        if "final_obs" not in info:  # On most steps there is nothing to change.
            return step
    if "final_obs" in info and "_final_obs" not in info:  # `AtariVectorEnv` has no masks.
        info["_final_obs"] = step[2] | step[3]
    return (*step[:4], {_OLD_NAMES.get(key, key): _flat(info, key) for key in info})


def nest(info: Info) -> Info:
    """A flat info in today's layout, as far as dicts and names go."""
    nested = {_NEW_NAMES.get(key, key): value for key, value in info.items()}
    for key, value in info.items():
        if key != "final_observation" and getattr(value, "dtype", None) == np.dtype(object):
            nested[key] = _column([(i, v) for i, v in enumerate(value) if v is not None], value)
    return nested


def unnest(changed: Info, nested: Info, flat: Info) -> Info:
    """Undo `nested = nest(flat)` for a copy that a wrapper has `changed`."""
    result = {}
    for key, value in changed.items():
        name = _OLD_NAMES.get(key, key)
        if key in nested and value is nested[key]:
            result[name] = flat[name]
        else:
            result[name] = _flat(changed, key) if key in ("final_obs", "final_info") else value
    return result


def _ordered(observations: Any) -> Any:
    """The batch of a Dict space is an `OrderedDict`."""
    if type(observations) is dict:
        return OrderedDict((key, _ordered(part)) for key, part in observations.items())
    return tuple(map(_ordered, observations)) if type(observations) is tuple else observations


def _flat(info: Info, key: Any) -> NDArray[Any]:
    values = info[key]
    if type(values) is not dict and values.ndim == 1:
        return values
    mask = info.get(f"_{key}")
    mask = np.ones(len(values), bool) if mask is None else mask
    objects = np.full(len(mask), None)
    for row in mask.nonzero()[0].tolist():
        objects[row] = infos.row(values, row)
    return objects


def _column(cells: list[tuple[int, Any]], otherwise: NDArray[Any]) -> Any:
    """The dict of columns and masks, if the cells are all dicts."""
    if not cells or not all(isinstance(value, dict) for _, value in cells):
        return otherwise
    columns, rows = {}, len(otherwise)
    for key in dict.fromkeys(key for _, value in cells for key in value):
        inner = [(row, value[key]) for row, value in cells if key in value]
        columns[key] = _column(inner, infos.info_column(inner, rows, False))
        columns[f"_{key}"] = np.isin(np.arange(rows), [row for row, _ in inner])
    return columns
