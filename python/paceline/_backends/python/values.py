"""The unusual observations, rewards and infos that the Rust side hands over. None loses data."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._vector.arrays import detached, host_array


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
