"""The wrappers that report episodes, with their queues and files."""

import time
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from paceline._backends.mixed.layers import Layer, Rows, Transitions

#: Info keys that pools and native envs write themselves.
_TAKEN = ("env_id", "final_obs", "final_info", "has_finished", "seeds", "lives")


def is_free(key: Any) -> bool:
    """Whether statistics can be reported under an info key."""
    if type(key) is not str or not key.isidentifier() or key.startswith("_"):
        return False
    return key not in _TAKEN and not key.endswith("frame_number")


class Statistics(Layer):
    """`own_limit` is given if a time limit outside the wrapper can end an episode unseen by it.

    The wrapper then sees a truncation only at that length, which is the limit inside it.
    """

    changes = "info"

    def __init__(self, wrappers: Sequence[Any], own_limit: int | None):
        super().__init__(wrappers)
        self._own_limit = own_limit or 0

    @staticmethod
    def key(wrapper: Any) -> str:
        return "episode"

    @staticmethod
    def record(wrapper: Any, score: Any, length: int, seconds: float) -> dict[str, Any]:
        """Do what the wrapper does when an episode ends, and return what it reports."""
        raise NotImplementedError

    @staticmethod
    def show(wrapper: Any, score: float, length: int, total_steps: int) -> None:
        """Copy the counts of a wrapper that runs in native code to its attributes."""
        raise NotImplementedError

    def _count(self, rows: Rows, rewards: list[Any]) -> None:
        raise NotImplementedError

    def _so_far(self, wrapper: Any) -> tuple[Any, int, float]:
        """The score, length and duration of the present episode."""
        raise NotImplementedError

    def step(self, rows: Rows, batch: Transitions) -> None:
        self._count(rows, batch.rewards.tolist())
        for row in (batch.terminated | batch.truncated).nonzero()[0].tolist():
            env = rows.ids[row]
            wrapper = self.wrappers[env]
            score, length, seconds = self._so_far(wrapper)
            if batch.terminated[row] or length >= self._own_limit:
                report = self.record(wrapper, score, length, seconds)
                batch.episodes.append((env, self.key(wrapper), report))


class RecordEpisodeStatistics(Statistics):
    state = (
        *("episode_count", "episode_returns", "episode_lengths"),
        *("time_queue", "return_queue", "length_queue"),
    )

    @staticmethod
    def key(wrapper: Any) -> str:
        return wrapper._stats_key

    @staticmethod
    def record(wrapper: Any, score: Any, length: int, seconds: float) -> dict[str, Any]:
        wrapper.time_queue.append(seconds)
        wrapper.return_queue.append(score)
        wrapper.length_queue.append(length)
        wrapper.episode_count += 1
        return {"r": score, "l": length, "t": seconds}

    @staticmethod
    def show(wrapper: Any, score: float, length: int, total_steps: int) -> None:
        wrapper.episode_returns, wrapper.episode_lengths = score, length

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        now = time.perf_counter()
        for env in rows.ids:
            wrapper = self.wrappers[env]
            wrapper.episode_returns, wrapper.episode_lengths = 0.0, 0
            wrapper.episode_start_time = now
        return observations

    def _count(self, rows: Rows, rewards: list[Any]) -> None:
        for env, reward in zip(rows.ids, rewards, strict=True):
            wrapper = self.wrappers[env]
            wrapper.episode_returns += reward
            wrapper.episode_lengths += 1

    def _so_far(self, wrapper: Any) -> tuple[Any, int, float]:
        seconds = round(time.perf_counter() - wrapper.episode_start_time, 6)
        return wrapper.episode_returns, wrapper.episode_lengths, seconds

    def save(self, env: int) -> Any:
        return super().save(env), self._so_far(self.wrappers[env])[2]

    def load(self, env: int, saved: Any) -> None:
        super().load(env, saved[0])
        self.wrappers[env].episode_start_time = time.perf_counter() - saved[1]


class Monitor(Statistics):
    """SB3's. Its times count from when it was made."""

    state = ("rewards", "total_steps", "episode_returns", "episode_lengths", "episode_times")

    @staticmethod
    def record(wrapper: Any, score: Any, length: int, seconds: float) -> dict[str, Any]:
        since_start = time.time() - wrapper.t_start
        wrapper.episode_returns.append(score)
        wrapper.episode_lengths.append(length)
        wrapper.episode_times.append(since_start)
        report = {"r": round(score, 6), "l": length, "t": round(since_start, 6)}
        if wrapper.results_writer:
            wrapper.results_writer.write_row(report)
        return report

    @staticmethod
    def show(wrapper: Any, score: float, length: int, total_steps: int) -> None:
        wrapper.total_steps = total_steps

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        for env in rows.ids:
            self.wrappers[env].rewards = []
        return observations

    def _count(self, rows: Rows, rewards: list[Any]) -> None:
        for env, reward in zip(rows.ids, rewards, strict=True):
            wrapper = self.wrappers[env]
            wrapper.rewards.append(float(reward))
            wrapper.total_steps += 1

    def _so_far(self, wrapper: Any) -> tuple[Any, int, float]:
        # From Python 3.12 on, `sum` rounds less than a running total does.
        return sum(wrapper.rewards), len(wrapper.rewards), 0.0
