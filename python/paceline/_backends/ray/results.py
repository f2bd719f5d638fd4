"""What shards report, and where the driver keeps it until the caller takes it."""

import itertools
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline._backends.ray import infos
from paceline._backends.ray.frames import Ids, wire_for
from paceline._vector.interface import Step
from paceline.spaces._tree import leaves, map_leaves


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
    """The latest outcome of each env."""

    def __init__(self, space: gymnasium.Space[Any], count: int, dense: bool):
        self._space, self._dense = space, dense
        self._wires = map_leaves(lambda leaf: wire_for(leaf, count), space)
        self._reward = np.zeros(count)
        self._terminated, self._truncated = np.zeros(count, bool), np.zeros(count, bool)
        self._numbers = itertools.count()
        self._infos: dict[int, infos.Columns] = {}
        #: The key in `_infos` of each env's info, or -1.
        self._source = np.full(count, -1)
        self.finished = np.zeros(count, bool)

    def accept(self, report: Report) -> None:
        ids, number = report.ids, next(self._numbers)
        if report.orphaned:
            report.info["final_obs"] = infos.Column(ids, self._final_observations(ids))
            report.info["final_info"] = infos.Column(ids, {})
        if report.observations is not None:
            wires = leaves(self._space, self._wires)
            for wire, packet in zip(wires, report.observations, strict=True):
                wire.decode(ids, packet)
        self._reward[ids], self.finished[ids] = report.reward, report.finished
        self._terminated[ids], self._truncated[ids] = report.terminated, report.truncated
        self._source[ids] = self._source[report.bystanders] = number
        self._infos[number] = report.info

    def take(self, ids: Ids, named: bool) -> Step:
        """A batch with a row for each of `ids`. `named` adds `info["env_id"]`."""
        row_of = np.full(len(self._source), -1)
        row_of[ids] = np.arange(len(ids))
        sources = np.where(row_of >= 0, self._source, -1)
        self._source[ids] = -1
        waiting, parts = set(self._source.tolist()), []
        for number in sorted(set(sources.tolist()) - {-1}):
            columns = self._infos[number]
            if any((sources[column.envs] != number).any() for column in columns.values()):
                columns = infos.select(columns, sources == number)
            parts.append(columns)
        self._infos = {number: info for number, info in self._infos.items() if number in waiting}
        info = infos.merge(parts, row_of, len(ids))
        if named or self._dense:
            info["env_id"], info["_env_id"] = ids.astype(np.int32), np.ones(len(ids), bool)
        outcome = self._reward[ids], self._terminated[ids], self._truncated[ids]
        return self._observations(ids), *outcome, info

    def forget_infos(self) -> None:
        self._source[:] = -1

    def _observations(self, ids: Ids) -> Any:
        return map_leaves(lambda _, wire: wire.gather(ids), self._space, self._wires)

    def _final_observations(self, ids: Ids) -> NDArray[Any]:
        batch = self._observations(ids)
        if self._dense:
            return np.asarray(batch)
        column = np.full(len(ids), None)
        for row in range(len(ids)):
            column[row] = map_leaves(lambda _, part, row=row: part[row], self._space, batch)
        return column
