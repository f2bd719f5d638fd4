"""For a pool made of smaller pools: keeping what they report until the caller takes it."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import utils
from numpy.typing import NDArray

from paceline._vector import infos
from paceline._vector.arrays import detached
from paceline._vector.backend import Step
from paceline._vector.infos import Ids
from paceline._vector.spaces import array_shape, batch_values
from paceline.spaces._tree import leaves, map_leaves


class ArrayRows:
    """Each env's latest value of an array space. `encode` packs a batch for `decode` to store."""

    def __init__(self, space: gymnasium.Space[Any], count: int):
        self._rows = np.zeros((count, *(space.shape or ())), space.dtype)

    def encode(self, ids: Ids, batch: Any, known: NDArray[np.bool_]) -> NDArray[Any]:
        return np.asarray(batch)

    def decode(self, ids: Ids, packet: NDArray[Any]) -> None:
        self._rows[ids] = packet

    def gather(self, ids: Ids) -> NDArray[Any]:
        return self._rows[ids]


class ObjectRows:
    """The same for a space of other values, such as text or graphs."""

    def __init__(self, space: gymnasium.Space[Any], count: int):
        self._space = space
        self._values: list[Any] = [None] * count

    def encode(self, ids: Ids, batch: Any, known: NDArray[np.bool_]) -> list[Any]:
        if isinstance(batch, tuple):
            return list(batch)
        return list(utils.iterate(utils.batch_space(self._space, len(ids)), batch))

    def decode(self, ids: Ids, packet: list[Any]) -> None:
        for env, value in zip(ids, packet, strict=True):
            self._values[env] = value

    def gather(self, ids: Ids) -> Any:
        return batch_values(self._space, [detached(self._values[env]) for env in ids])


def rows_for(space: gymnasium.Space[Any], count: int) -> ArrayRows | ObjectRows:
    return (ObjectRows if array_shape(space) is None else ArrayRows)(space, count)


class Report(NamedTuple):
    """The outcome of one step, reset or restore for some envs of a shard."""

    ids: Ids
    #: A packet for each leaf of the observation space. With `None`, the observations stay.
    observations: list[Any] | None
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    #: Which envs need a reset before their next step.
    finished: NDArray[np.bool_]
    info: infos.Columns
    #: Further envs that `info` speaks of, which a masked reset left alone.
    bystanders: Ids
    #: Whether the observations that the driver has become `final_obs`: a shard was lost.
    orphaned: bool = False


class Results:
    """The latest outcome of each env. `store` makes what keeps one leaf of the observations."""

    def __init__(
        self,
        space: gymnasium.Space[Any],
        count: int,
        dense: bool,
        store: Callable[[Any, int], Any] = rows_for,
    ):
        self._space, self._dense = space, dense
        self._stores = map_leaves(lambda leaf: store(leaf, count), space)
        self._reward = np.zeros(count)
        self._terminated, self._truncated = np.zeros(count, bool), np.zeros(count, bool)
        self._numbers = itertools.count()
        #: The info of each env's latest report, and that report's number or -1.
        self._infos, self._source = np.full(count, None), np.full(count, -1)
        #: Each env's row in the batch that is being taken, or -1.
        self._row_of = np.full(count, -1)
        self.finished = np.zeros(count, bool)

    def accept(self, report: Report) -> None:
        ids, number = report.ids, next(self._numbers)
        if report.orphaned:
            report.info["final_obs"] = infos.Column(ids, self._final_observations(ids))
            report.info["final_info"] = infos.Column(ids, {})
        if report.observations is not None:
            stores = leaves(self._space, self._stores)
            for store, packet in zip(stores, report.observations, strict=True):
                store.decode(ids, packet)
        self._reward[ids], self.finished[ids] = report.reward, report.finished
        self._terminated[ids], self._truncated[ids] = report.terminated, report.truncated
        described = np.union1d(ids, report.bystanders)
        self._infos[described], self._source[described] = report.info, number

    def packets(self, observations: Any) -> list[Any]:
        """A batch of arrays as a `Report` has it."""
        return list(leaves(self._space, observations))

    def take(self, ids: Ids, named: bool) -> Step:
        """A batch with a row for each of `ids`. `named` adds `info["env_id"]`."""
        row_of, source, parts = self._row_of, self._source, []
        row_of[ids] = np.arange(len(ids))
        try:
            reported = dict(zip(source[ids].tolist(), self._infos[ids], strict=True))
            for number in sorted(reported.keys() - {-1}):

                def wanted(envs: Ids, number: int = number) -> NDArray[np.bool_]:
                    return (row_of[envs] >= 0) & (source[envs] == number)

                columns = reported[number]
                whole = all(wanted(column.envs).all() for column in columns.values())
                parts.append(columns if whole else infos.select(columns, wanted))
            info = infos.merge(parts, row_of, len(ids))
        finally:
            row_of[ids] = -1
        if named or self._dense:
            info["env_id"], info["_env_id"] = ids.astype(np.int32), np.ones(len(ids), bool)
        outcome = self._reward[ids], self._terminated[ids], self._truncated[ids]
        return self._observations(ids), *outcome, info

    def forget_infos(self) -> None:
        self._infos[:], self._source[:] = None, -1

    def _observations(self, ids: Ids) -> Any:
        return map_leaves(lambda _, store: store.gather(ids), self._space, self._stores)

    def _final_observations(self, ids: Ids) -> NDArray[Any]:
        batch = self._observations(ids)
        if self._dense:
            return np.asarray(batch)
        column = np.full(len(ids), None)
        for row in range(len(ids)):
            column[row] = map_leaves(lambda _, part, row=row: part[row], self._space, batch)
        return column


def joined(parts: list[tuple[list[int], Step]], space: gymnasium.Space[Any], count: int) -> Step:
    """One batch of arrays from several, each given with the rows that it fills."""
    if len(parts) == 1:
        return parts[0][1]
    rows = [row for own, _ in parts for row in own]
    order = None if rows == sorted(rows) else np.argsort(rows)
    join: Any = np.concatenate if order is None else lambda arrays: np.concatenate(arrays)[order]
    observations, *outcomes, own_infos = zip(*[result for _, result in parts], strict=True)
    if all(_are_alike(own_infos[0], info) for info in own_infos[1:]):
        info = {key: join([own[key] for own in own_infos]) for key in own_infos[0]}
    else:
        columns = [infos.split(result[4], np.array(own)) for own, result in parts]
        info = infos.merge(columns, np.arange(count), count)
    if type(observations[0]) is np.ndarray:
        return join(observations), *map(join, outcomes), info  # type: ignore[return-value]
    batch = map_leaves(lambda _, *arrays: join(arrays), space, *observations)
    return batch, *map(join, outcomes), info  # type: ignore[return-value]


def _are_alike(first: dict[Any, Any], other: dict[Any, Any]) -> bool:
    """Whether two infos are flat, with the same keys, dtypes and shapes. Most steps' are."""
    return first.keys() == other.keys() and all(
        type(a) is type(b := other[key]) is np.ndarray
        and (a.dtype, a.shape[1:]) == (b.dtype, b.shape[1:])
        for key, a in first.items()
    )
