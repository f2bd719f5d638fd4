"""The unusual observations, rewards and infos that the Rust side hands over. None loses data."""

import copy
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._vector.interface import host_array


def observation_bytes(
    value: Any, shape: tuple[int, ...], dtype: np.dtype[Any], name: str
) -> NDArray[np.uint8]:
    """The bytes of `value` as an array of its space. Only floats may be rounded on the way."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array of shape {shape}: {error}") from None
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but its space has shape {shape}")
    if array.dtype != dtype:
        if array.dtype == object and all(isinstance(x, numbers.Real) for x in array.flat):
            array = np.array(array.tolist())
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name} has dtype {array.dtype}, but its space has dtype {dtype}")
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if not np.can_cast(array.dtype, dtype):
            kept = np.isfinite(cast) == np.isfinite(array) if dtype.kind == "f" else cast == array
            if not kept.all():
                lost = array[~kept].flat[0]
                raise ValueError(
                    f"{name} has the value {lost}, which its space's {dtype} cannot hold"
                )
        array = cast
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def reward(value: Any) -> float:
    array = host_array(value)
    if array.size != 1:
        raise ValueError(f"the reward must be one number, got an array of shape {array.shape}")
    number = array.item()
    if not hasattr(number, "__float__"):
        raise TypeError(f"the reward must be a number, got {value!r}")
    return float(number)


def info_dict(info: Any) -> dict[Any, Any]:
    if not isinstance(info, Mapping):
        raise TypeError(f"the info must be a dict, got {info!r:.200}")
    return dict(info)


def detached(observation: Any) -> Any:
    """A copy that the env cannot change."""
    return observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)


def detached_view(observation: Any, info: dict[Any, Any]) -> tuple[Any, dict[Any, Any]]:
    return detached(observation), _detached_info(info, 12)


def _detached_info(value: Any, depth: int) -> Any:
    """Copies arrays and containers. Other objects, such as the env itself, stay what they are."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if depth and isinstance(value, dict):
        return {key: _detached_info(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple, set):
        return type(value)(_detached_info(item, depth - 1) for item in value)
    return value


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
