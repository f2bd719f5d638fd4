"""Settings that can change in place, such as `init_qpos` or a range that was given as a list.

If only its env refers to one, reading the attribute is trapped. If the program holds it too, as it
does a list from a config file, it is compared with a copy before every step.
"""

import math
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from paceline._accelerate import trap
from paceline._accelerate.base import Fields, NotKnownError

# By the id of their owner. One comparison of the first two dicts checks every env in C.
_values: dict[int, list[Any]] = {}
_copies: dict[int, list[Any]] = {}
_owners: dict[int, "weakref.ref[Any]"] = {}


def split_off(fields: Fields, names: Iterable[str]) -> list[Any]:
    """Trap the settings that can change in place, and return those that are held elsewhere."""
    mutable = [name for name in names if isinstance(fields.values[name], (list, np.ndarray))]
    fields.add_state(*mutable, other_holders=math.inf)
    held = [name for name in mutable if _is_reachable(fields, name)]
    try:
        values = (fields.values[name] for name in held)
        return [v if isinstance(v, list) else memoryview(v).cast("B") for v in values]
    except (TypeError, ValueError):
        raise NotKnownError(f"has a {held[0]} that is part of another array") from None


def _is_reachable(fields: Fields, name: str) -> bool:
    is_view = getattr(fields.values[name], "base", None) is not None
    return is_view or trap.is_held_elsewhere(fields.layer, name)


def watch(owner: Any, values: list[Any], wake: Callable[[], None]) -> None:
    if values:
        key, owner.wake = id(owner), wake
        _values[key] = values
        _copies[key] = [v.copy() if isinstance(v, list) else memoryview(bytes(v)) for v in values]
        _owners[key] = weakref.ref(owner, lambda _: _forget(key))


def forget(owner: Any) -> None:
    _forget(id(owner))


def _forget(key: int) -> None:
    for table in (_values, _copies, _owners):
        table.pop(key, None)


def are_unchanged() -> bool:
    """The envs whose settings have changed are brought back to Python."""
    if _values == _copies:
        return True
    for key, reference in list(_owners.items()):
        if _values.get(key) != _copies.get(key) and (owner := reference()) is not None:
            owner.wake()
    return False
