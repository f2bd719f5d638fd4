"""One delivery from a vector env, and what each of its rows means."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from paceline import spaces
from paceline._vector.arrays import to_numpy
from paceline._vector.infos import as_objects
from paceline.spaces._tree import ARRAY_SPACES, map_leaves

Mask = NDArray[np.bool_]
Ids = NDArray[np.int64]
#: What selects the rows' envs from a per-env array.
Index = Ids | slice


EVERY = slice(None)


@dataclasses.dataclass(slots=True)
class Batch:
    """A row that neither started nor stepped shows an env that was left alone, or restored."""

    observations: Any
    rewards: NDArray[Any]
    terminated: Mask
    truncated: Mask
    info: dict[str, Any]
    envs: Index
    #: Rows that come from a reset instead of a step. Their reward is filler.
    started: Mask
    stepped: Mask

    @property
    def ended(self) -> Mask:
        return np.logical_or(self.terminated, self.truncated)

    def finals(self, space: Space[Any]) -> tuple[Ids, Any] | None:
        """The rows that have a `final_obs`, and those observations as a batch."""
        if "final_obs" not in self.info:
            return None
        return read_finals(space, self.info, self.ended)

    def set_finals(self, space: Space[Any], rows: Ids, finals: Any) -> None:
        """Replace `final_obs`, in the layout that it came in."""
        old, count = self.info.get("final_obs"), len(self.rewards)
        if "final_env_ids" in self.info:
            self.info["final_obs"], self.info["final_env_ids"] = finals, rows
        elif old is None or _is_objects(old):
            self.info["final_obs"] = as_objects(space, finals, rows, count)
        else:
            self.info["final_obs"] = map_leaves(lambda _, x: _spread(x, rows, count), space, finals)


def read_finals(space: Space[Any], info: dict[str, Any], ended: Mask) -> tuple[Ids, Any] | None:
    """Read an object array of observations, one dense batch, or a compact one with its ids."""
    values = to_numpy(info["final_obs"])
    if "final_env_ids" in info:
        return to_numpy(info["final_env_ids"]), values
    rows = np.flatnonzero(to_numpy(info.get("_final_obs", ended)))
    if not len(rows):
        return None
    if _is_objects(values):
        return rows, spaces.batch(space, values[rows])
    return rows, take_rows(space, values, rows)


def _is_objects(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == object


def _spread(values: NDArray[Any], rows: Ids, count: int) -> NDArray[Any]:
    dense = np.zeros((count, *values.shape[1:]), values.dtype)
    dense[rows] = values
    return dense


def take_rows(space: Space[Any], values: Any, rows: Ids) -> Any:
    def take(leaf: Space[Any], part: Any) -> Any:
        if isinstance(leaf, ARRAY_SPACES):
            return np.asarray(to_numpy(part))[rows]
        return tuple(part[row] for row in rows)

    return map_leaves(take, space, values)


def put_rows(space: Space[Any], values: Any, rows: Ids, new: Any) -> Any:
    """A copy of `values` with the batch `new` in `rows`."""

    def put(leaf: Space[Any], part: Any, new_part: Any) -> Any:
        if isinstance(leaf, ARRAY_SPACES):
            out = np.array(to_numpy(part))
            out[rows] = new_part
            return out
        replaced = dict(zip(rows.tolist(), new_part, strict=True))
        return tuple(replaced.get(row, old) for row, old in enumerate(part))

    return map_leaves(put, space, values, new)


def per_row(mask: Mask, like: NDArray[Any]) -> Mask:
    """`mask` shaped to broadcast over the rows of `like`."""
    return mask.reshape(-1, *[1] * (like.ndim - 1))
