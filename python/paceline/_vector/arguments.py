"""Checks and conversions of the arguments that every vector env takes."""

import difflib
import importlib
import numbers
import operator
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray

from paceline._vector.arrays import host_array
from paceline._versions import SAME_STEP_0_29, AutoresetMode

T = TypeVar("T")


def require(module: str, purpose: str, package: str) -> ModuleType:
    """Import an optional module, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DependencyNotInstalled(
            f"{purpose} needs {module} ({error}). Install it with: pip install {package}"
        ) from error


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, or else lists them."""
    if name == "seed":
        return "A seed goes to reset(seed=...)."
    by_lower = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if close:
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Valid ones are: {', '.join(sorted(by_lower.values())) or 'none'}."


def check_keywords(given: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"{owner} has no keyword {name!r}. {suggestion(name, known)}")


def integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    number = int(value)
    if number < low or (high is not None and number > high):
        limits = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {limits}, got {number}")
    return number


def real(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    """`value` as a finite float from `low` to `high`, both included."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = float(value)
    if not (np.isfinite(number) and low <= number <= high):
        raise ValueError(f"{name} must be finite and from {low} to {high}, got {number}")
    return number


def seconds(name: str, value: Any) -> float | None:
    """A time limit, or `None` for none."""
    if value is not None and real(name, value) <= 0:
        raise ValueError(f"{name} must be more than 0 seconds, got {value}")
    return None if value is None else float(value)


def path(name: str, value: Any) -> Path:
    """A path as people type it: text, bytes or a path object, perhaps starting with `~`."""
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"{name} must be a path, got {value!r}")
    return Path(os.fsdecode(value)).expanduser()


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (numbers.Integral, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Sequence[T]) -> T:
    if value not in options:
        raise ValueError(f"{name} must be one of {list(options)}, got {value!r}")
    return options[options.index(value)]


def autoreset_mode(value: AutoresetMode | str) -> AutoresetMode:
    if isinstance(value, AutoresetMode):
        return value
    modes = {mode.value: mode for mode in AutoresetMode} | {SAME_STEP_0_29: AutoresetMode.SAME_STEP}
    return modes[choice("autoreset_mode", value, list(modes))]


def seeds(seed: Any, num_envs: int) -> list[int | None]:
    """One seed per env: `seed + i` from an integer, or the entries of a sequence."""
    if seed is None:
        return [None] * num_envs
    if isinstance(seed, (str, bytes)) or np.ndim(seed) == 0:
        first = _seed(seed)
        return [first + index for index in range(num_envs)]
    if len(seed) != num_envs:
        raise ValueError(
            f"If seeds are passed as a list the length must match num_envs={num_envs} "
            f"but got length={len(seed)}."
        )
    return [None if entry is None else _seed(entry) for entry in seed]


def _seed(value: Any) -> int:
    try:
        seed = operator.index(value)
    except TypeError:
        raise TypeError(f"a seed must be an integer or None, got {value!r}") from None
    if seed < 0:
        raise ValueError(f"a seed must not be negative, got {seed}")
    return seed


def split_reset_mask(
    options: Mapping[str, Any] | None, num_envs: int, *, allow_empty: bool = False
) -> tuple[NDArray[np.bool_] | None, dict[str, Any] | None]:
    """The checked `reset_mask`, and a copy of the other options."""
    if options is None:
        return None, None
    if not isinstance(options, Mapping):
        raise TypeError(f"`options` must be a dict or None, got {type(options)}")
    rest = dict(options)
    if "reset_mask" not in rest:
        return None, rest
    mask, name = rest.pop("reset_mask"), "`options['reset_mask']`"
    if not isinstance(mask, np.ndarray):
        raise TypeError(f"{name} must be a numpy array, got {type(mask)}")
    if mask.shape != (num_envs,):
        raise ValueError(f"{name} must have shape `({num_envs},)`, got {mask.shape}")
    if mask.dtype != np.bool_:
        raise TypeError(f"{name} must have `dtype=np.bool_`, got {mask.dtype}")
    if not (allow_empty or mask.any()):
        raise ValueError(
            f"{name} must contain a boolean array with at least one True value, "
            f"got reset_mask={mask}"
        )
    return mask, rest


def env_ids(ids: Any, num_envs: int, *, distinct: bool = True) -> list[int]:
    """Env indices. `None` stands for every env."""
    if ids is None:
        return list(range(num_envs))
    array = host_array(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"env_ids must be a sequence of integers, got {ids!r}")
    result: list[int] = array.tolist()
    if result and not 0 <= min(result) <= max(result) < num_envs:
        bad = next(env for env in result if not 0 <= env < num_envs)
        raise ValueError(f"env id {bad} is outside 0 to {num_envs - 1}")
    if distinct and len(set(result)) != len(result):
        raise ValueError(f"env id {np.bincount(result).argmax()} is given twice")
    return result


def snapshots(given: Any) -> list[bytes]:
    """A list of snapshots, from a sequence of them or from a single one."""
    kinds = (bytes, bytearray, memoryview)
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, kinds) else [given]
    for item in items:
        if not isinstance(item, kinds):
            raise TypeError(f"a snapshot is bytes, as snapshot() returns them, got {type(item)}")
    return [bytes(item) for item in items]


def snapshots_for(given: Any, count: int) -> list[bytes]:
    """One snapshot for each of `count` envs. A single one goes to all of them."""
    items = snapshots(given)
    if len(items) not in (1, count):
        raise ValueError(f"got {len(items)} snapshots for {count} envs; give one, or one for each")
    return items * count if len(items) == 1 else items


def per_env(values: Any, num_envs: int) -> Sequence[Any]:
    """The values of `set_attr`: a list or tuple has one per env, and anything else is for all."""
    if not isinstance(values, (list, tuple)):
        return [values] * num_envs
    if len(values) != num_envs:
        raise ValueError(
            "Values must be a list or tuple with length equal to the number of environments. "
            f"Got `{len(values)}` values for {num_envs} environments."
        )
    return values


def refuse_partial_reset(options: Any) -> None:
    """For `reset` with a small `batch_size`, whose batch could be the steps of other envs."""
    mask = options.get("reset_mask") if isinstance(options, Mapping) else None
    if mask is not None and not np.all(host_array(mask)):
        raise ValueError(
            "with batch_size below num_envs, reset() could return other envs' steps without their "
            "rewards. Use async_reset(options={'reset_mask': ...}) and recv(). No env was reset."
        )
