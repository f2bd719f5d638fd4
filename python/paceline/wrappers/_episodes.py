"""Wrappers of rewards and of how episodes end."""

import time
from collections import deque
from typing import Any

import numpy as np
from gymnasium.error import InvalidBound
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline import _core
from paceline.wrappers._base import Wrapper
from paceline.wrappers._batch import Batch, Ids, Mask


class RecordEpisodeStatistics(Wrapper):
    """Report each finished episode's return, length and seconds as `info["episode"]`.

    Args:
        env: The vector env.
        buffer_length: How many episodes `return_queue`, `length_queue` and `time_queue` keep.
        stats_key: The key in `info`. It holds "r", "l" and "t", each with its mask.
    """

    _stateful = True

    def __init__(self, env: VectorEnv, buffer_length: int = 100, stats_key: str = "episode"):
        super().__init__(env)
        self._stats_key = stats_key
        self.episode_count = 0
        self.episode_start_times = np.full(env.num_envs, time.perf_counter())
        self.episode_returns = np.zeros(env.num_envs)
        self.episode_lengths = np.zeros(env.num_envs, np.int64)
        self.time_queue: deque[float] = deque(maxlen=buffer_length)
        self.return_queue: deque[float] = deque(maxlen=buffer_length)
        self.length_queue: deque[int] = deque(maxlen=buffer_length)

    def _process(self, batch: Batch) -> None:
        self._count(batch)
        if not np.count_nonzero(ended := batch.ended):
            return
        if self._stats_key in batch.info:
            raise ValueError(
                f"info already has the key {self._stats_key!r}, so an inner env or wrapper "
                "records statistics too; remove one of the two, or pass another stats_key"
            )
        batch.info.update(self._report(batch, ended))
        if self._same_step:
            self._clear(batch, ended)

    def _count(self, batch: Batch) -> None:
        self.episode_returns[batch.envs] += batch.rewards
        self.episode_lengths[batch.envs] += batch.stepped
        if np.count_nonzero(batch.started):
            self._clear(batch, batch.started)

    def _report(self, batch: Batch, ended: Mask) -> dict[str, Any]:
        """Record the episodes of some rows, and return their entries for `info`."""
        rows = ended.nonzero()[0]
        ids = rows if isinstance(batch.envs, slice) else batch.envs[rows]
        seconds = (time.perf_counter() - self.episode_start_times[ids]).round(6)
        statistics = {}
        for key, values, queue in (
            ("r", self.episode_returns[ids], self.return_queue),
            ("l", self.episode_lengths[ids], self.length_queue),
            ("t", seconds, self.time_queue),
        ):
            column = np.zeros(len(ended), values.dtype)
            column[rows] = values
            statistics[key], statistics[f"_{key}"] = column, ended.copy()
            queue.extend(values.tolist())
        self.episode_count += len(rows)
        return {self._stats_key: statistics, f"_{self._stats_key}": ended}

    def _clear(self, batch: Batch, rows: Mask) -> None:
        ids = rows.nonzero()[0] if isinstance(batch.envs, slice) else batch.envs[rows]
        self.episode_returns[ids] = self.episode_lengths[ids] = 0
        self.episode_start_times[ids] = time.perf_counter()

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        seconds = time.perf_counter() - self.episode_start_times[ids]
        return [self.episode_returns[ids], self.episode_lengths[ids], seconds]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        self.episode_returns[ids], self.episode_lengths[ids], seconds = state
        self.episode_start_times[ids] = time.perf_counter() - seconds

    def __getstate__(self) -> dict[str, Any]:
        # The clock has another origin in another process.
        return {**super().__getstate__(), "clock": time.perf_counter()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.episode_start_times = self.episode_start_times + (time.perf_counter() - state["clock"])


class ClipReward(Wrapper):
    """Clip rewards to the range from `min_reward` to `max_reward`.

    Args:
        env: The vector env.
        min_reward: The lowest reward, or `None`.
        max_reward: The highest reward, or `None`.
    """

    def __init__(self, env: VectorEnv, min_reward: Any = None, max_reward: Any = None):
        super().__init__(env)
        if min_reward is None and max_reward is None:
            raise InvalidBound("ClipReward needs min_reward, max_reward or both")
        self._low = -np.inf if min_reward is None else np.asarray(min_reward, float).item()
        self._high = np.inf if max_reward is None else np.asarray(max_reward, float).item()
        if not self._low <= self._high:
            raise InvalidBound(f"min_reward {min_reward} must not exceed max_reward {max_reward}")
        # Only the phase of each env, which tells a filler reward from a real 0.
        self._stateful = not self._low <= 0 <= self._high

    def _due_for_reset(self, batch: Batch) -> Mask:
        due = batch.ended
        if self._stateful and self.capabilities.signals_life_loss and due.any():
            # A lost life raises the same flag as a game's end, and only the env knows which it was.
            snapshots = self.env.unwrapped.snapshot(np.arange(self.num_envs)[batch.envs][due])
            due[due] = [_core.snapshot_flags(snapshot)[0] for snapshot in snapshots]
        return due

    def _process(self, batch: Batch) -> None:
        batch.rewards = np.minimum(np.maximum(batch.rewards, self._low), self._high)
        if self._stateful:
            batch.rewards[batch.started] = 0
