"""The wrappers that report episodes, with their queues and files.

Their attributes, `own`, are brought up to date when an episode ends, and when the env goes back to
Python. Meanwhile a stage collects the rewards, or a base env counts for the wrapper.
"""

import functools
import operator
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from paceline import _core
from paceline._accelerate.base import NotNowError
from paceline._accelerate.stages import Array, Stage
from paceline.wrappers._batch import Ids, Mask

#: Info keys that pools and native envs write themselves.
_TAKEN = ("env_id", "final_obs", "final_info", "has_finished", "seeds", "lives")
#: Rewards are counted at least once in this many steps, so that they do not pile up.
_COUNT_EVERY = 256

Attributes = dict[str, Any]


def is_free(key: Any) -> bool:
    """Whether statistics can be reported under an info key."""
    if type(key) is not str or not key.isidentifier() or key.startswith("_"):
        return False
    return key not in _TAKEN and not key.endswith("frame_number")


class Counts(NamedTuple):
    """A wrapper's count of the present episode."""

    score: Any
    length: int
    total_steps: int = 0
    seconds: float = 0.0
    ended: bool = False
    #: Whether this is a later episode than the one in the wrapper's attributes.
    restarted: bool = False


class Statistics(Stage):
    """`own_limit` is given if a time limit outside the wrapper can end an episode unseen by it.

    The wrapper then sees a truncation only at that length, which is the limit inside it.
    """

    changes = "info"
    #: The attributes that are out of date while the env is native.
    counted: tuple[str, ...]
    sums_in_float32 = False
    #: For a wrapper that reports arrays of one element, the dtype of each.
    report_dtypes: tuple[tuple[str, Any], ...] = ()

    def __init__(self, count: int, own_limit: int | None, reward_type: type):
        super().__init__(count)
        self._own_limit, self._reward_type = own_limit or 0, reward_type
        self._uncounted, self._steps = _core.RewardLog(count), 0

    @staticmethod
    def key(own: Attributes) -> str:
        return "episode"

    @staticmethod
    def read(own: Attributes) -> Counts:
        raise NotImplementedError

    @staticmethod
    def write(own: Attributes, counts: Counts, rewards: Sequence[Sequence[float]] = ()) -> None:
        """`rewards` has the place and the value of each that is neither 0 nor in `own` yet."""
        raise NotImplementedError

    @staticmethod
    def record(own: Attributes, counts: Counts) -> dict[str, Any]:
        """Do what the wrapper does when an episode ends, and return what it reports."""
        raise NotImplementedError

    @staticmethod
    def count(own: Attributes, rewards: list[Any], as_numpy: bool) -> None:
        """Add steps to the episode. With `as_numpy`, the wrapper gets each reward as `np.float64`.

        Nothing may be called after the first write, so that Ctrl-C cannot have them counted twice.
        """
        raise NotImplementedError

    def _catch_up(self, env: int) -> Attributes:
        own = self.wrappers[env]
        if rewards := self._uncounted.get(env):
            self.count(own, rewards, self._reward_type is np.float64)
            self._uncounted.clear(env)
        return own

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        counts = self.read(vars(wrapper))
        if counts.ended or (self._own_limit and counts.length != steps):
            raise NotNowError("is not in the same episode as its env")
        self.wrappers[env] = vars(wrapper)

    def leave(self, env: int) -> None:
        self._catch_up(env)

    def restart(self, envs: list[int]) -> None:
        for own in map(self._catch_up, envs):
            self.write(own, Counts(0.0, 0, own.get("total_steps", 0), restarted=True))

    def reward(self, envs: Ids, rewards: Array, terminated: Mask) -> Array:
        if rewards.dtype.hasobject:  # Each has a type of its own.
            for env, reward in zip(envs.tolist(), rewards, strict=True):
                self.count(self._catch_up(env), [reward], False)
            return rewards
        self._uncounted.add(envs, rewards)
        self._steps += 1
        if self._steps % _COUNT_EVERY == 0:
            for env in range(len(self.wrappers)):
                self._catch_up(env)
        return rewards

    def end(self, env: int, terminated: bool) -> dict[str, Any]:
        """What the wrapper adds to the info of an episode's last step."""
        own = self._catch_up(env)
        counts = self.read(own)
        if not terminated and counts.length < self._own_limit:
            return {}
        self.write(own, counts._replace(ended=True))
        return {self.key(own): self.record(own, counts)}


class RecordEpisodeStatistics(Statistics):
    counted: tuple[str, ...] = ("episode_returns", "episode_lengths", "episode_start_time")

    @staticmethod
    def key(own: Attributes) -> str:
        return own["_stats_key"]

    @staticmethod
    def read(own: Attributes) -> Counts:
        seconds = round(time.perf_counter() - own["episode_start_time"], 6)
        return Counts(own["episode_returns"], own["episode_lengths"], seconds=seconds)

    @staticmethod
    def write(own: Attributes, counts: Counts, rewards: Sequence[Sequence[float]] = ()) -> None:
        own["episode_returns"], own["episode_lengths"] = counts.score, counts.length
        own["episode_start_time"] = time.perf_counter() - counts.seconds

    @staticmethod
    def record(own: Attributes, counts: Counts) -> dict[str, Any]:
        own["time_queue"].append(counts.seconds)
        own["return_queue"].append(counts.score)
        own["length_queue"].append(counts.length)
        own["episode_count"] += 1
        return {"r": counts.score, "l": counts.length, "t": counts.seconds}

    @staticmethod
    def count(own: Attributes, rewards: list[Any], as_numpy: bool) -> None:
        score = own["episode_returns"]
        if as_numpy and isinstance(score, float):  # Python's floats add up faster, and alike.
            score = np.float64(functools.reduce(operator.add, rewards, float(score)))
        else:
            score = functools.reduce(
                operator.add, np.array(rewards) if as_numpy else rewards, score
            )
        own["episode_lengths"] += len(rewards)
        own["episode_returns"] = score


class Monitor(Statistics):
    """SB3's. Its times count from when it was made."""

    counted = ("rewards", "total_steps", "needs_reset")

    @staticmethod
    def read(own: Attributes) -> Counts:
        # From Python 3.12 on, `sum` rounds less than a running total does.
        rewards = own["rewards"]
        return Counts(sum(rewards), len(rewards), own["total_steps"], ended=own["needs_reset"])

    @staticmethod
    def write(own: Attributes, counts: Counts, rewards: Sequence[Sequence[float]] = ()) -> None:
        listed = [] if counts.restarted else own["rewards"]
        listed += [0.0] * (counts.length - len(listed))
        for place, reward in rewards:
            listed[int(place)] = reward
        own.update(rewards=listed, total_steps=counts.total_steps, needs_reset=counts.ended)

    @staticmethod
    def record(own: Attributes, counts: Counts) -> dict[str, Any]:
        score, since_start = float(counts.score), time.time() - own["t_start"]
        own["episode_returns"].append(score)
        own["episode_lengths"].append(counts.length)
        own["episode_times"].append(since_start)
        report = {"r": round(score, 6), "l": counts.length, "t": round(since_start, 6)}
        if own["results_writer"]:
            own["results_writer"].write_row(report)
        return report

    @staticmethod
    def count(own: Attributes, rewards: list[Any], as_numpy: bool) -> None:
        floats = list(map(float, rewards))
        own["total_steps"] += len(rewards)
        own["rewards"] += floats
