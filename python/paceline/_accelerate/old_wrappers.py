"""The known wrappers of gymnasium before 1.0, and of gym, from which it took them.

Gym's envs only ever step alone, since `vectorize` leaves them to gym's own vector envs.
"""

import collections
import importlib
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from paceline._accelerate import stages, wrappers
from paceline._accelerate.base import Fields, NotKnownError, NotNowError
from paceline._accelerate.chain import Chain
from paceline._accelerate.statistics import Attributes, Counts, RecordEpisodeStatistics
from paceline._accelerate.wrappers import Entry
from paceline._imports import is_instance
from paceline._versions import NUMPY_1

WRAPPERS: dict[str, Entry] = {}
RESIZE = "resize_observation:ResizeObservation"
BOTH = ("gymnasium", "gym")


def entry(name: str, packages: Sequence[str] = BOTH) -> Any:
    def add(read: Entry) -> Entry:
        WRAPPERS.update({f"{package}.wrappers.{name}": read for package in packages})
        return read

    return add


for _old, _new in [
    ("env_checker:PassiveEnvChecker", "common:PassiveEnvChecker"),
    ("order_enforcing:OrderEnforcing", "common:OrderEnforcing"),
    ("time_limit:TimeLimit", "common:TimeLimit"),
]:
    entry(_old)(wrappers.WRAPPERS[f"gymnasium.wrappers.{_new}"])


@entry("record_video:RecordVideo", ["gymnasium"])
def _record_video(fields: Fields, chain: Chain) -> None:
    """It asks its trigger at every step, and at an episode's last about the next episode."""
    fields.expect(step_trigger=None, is_vector_env=False)
    if not chain.alone:
        raise NotKnownError("calls its trigger at each reset")
    trigger, episode = fields.take("episode_trigger"), fields.integer("episode_id", 0, 2**30)
    if not _depends_only_on_its_argument(trigger):
        raise NotKnownError("has a trigger that may do more than compute")
    if fields.take("recording") or trigger(episode) or trigger(episode + 1):
        raise NotNowError("is recording, or is about to")
    if fields.take("terminated") or fields.take("truncated"):
        raise NotNowError("has ended its episode")
    state = {"step_id": int, "terminated": bool, "truncated": bool, "episode_id": int}
    chain.control("IdleRecorder", fields, state=state)


def _depends_only_on_its_argument(trigger: Any) -> bool:
    code = getattr(trigger, "__code__", None)
    if code is None or code.co_freevars or trigger.__defaults__ or trigger.__kwdefaults__:
        return False
    is_arithmetic = set(code.co_names) <= {"int", "round"} - trigger.__globals__.keys()
    return is_arithmetic and not any(hasattr(constant, "co_names") for constant in code.co_consts)


# Statistics.


class GymStatistics(RecordEpisodeStatistics):
    """It counts in arrays of one element, and clears them as soon as an episode ends."""

    counted: tuple[str, ...] = ("episode_returns", "episode_lengths")
    sums_in_float32 = True

    @staticmethod
    def key(own: Attributes) -> str:
        return "episode"

    @staticmethod
    def read(own: Attributes) -> Counts:
        score, length = own["episode_returns"], own["episode_lengths"]
        if not (_is_counter(score, "f") and _is_counter(length, "i")):
            raise NotNowError("has not been reset, or has changed counters")
        return Counts(score.item(), length.item())

    @staticmethod
    def write(own: Attributes, counts: Counts, rewards: Sequence[Sequence[float]] = ()) -> None:
        score, length = (0, 0) if counts.ended else counts[:2]
        own["episode_returns"] = np.array([score], np.float32)
        own["episode_lengths"] = np.array([length], np.int32)

    @staticmethod
    def record(own: Attributes, counts: Counts) -> dict[str, Any]:
        score, length = np.float32(counts.score), np.int32(counts.length)
        own["return_queue"].append(score)
        own["length_queue"].append(length)
        own["episode_count"] += 1
        return {"r": score, "l": length, "t": round(time.perf_counter() - own["t0"], 6)}

    @staticmethod
    def count(own: Attributes, rewards: list[Any], as_numpy: bool) -> None:
        """This rounds as the wrapper's `+=` on its arrays does, which is several times slower."""
        score = own["episode_returns"].copy()
        for reward, single in zip(rewards, np.array(rewards, np.float32).tolist(), strict=True):
            stays_double = (as_numpy or type(reward) is np.float64) and not NUMPY_1
            score[0] = score.item() + (reward if stays_double else single)
        own["episode_lengths"] += len(rewards)
        own["episode_returns"] = score


def _is_counter(value: Any, type_code: str) -> bool:
    return type(value) is np.ndarray and value.shape == (1,) and value.dtype.char == type_code


class ArrayStatistics(GymStatistics):
    """Gymnasium's version reports such arrays too, and times each episode."""

    counted = (*GymStatistics.counted, "episode_start_times")
    report_dtypes = (("r", np.float32), ("l", np.int32), ("t", np.float32))

    @staticmethod
    def read(own: Attributes) -> Counts:
        score, length, *_ = GymStatistics.read(own)
        seconds = time.perf_counter() - own["episode_start_times"].item()
        return Counts(score, length, seconds=round(seconds, 6))

    @staticmethod
    def write(own: Attributes, counts: Counts, rewards: Sequence[Sequence[float]] = ()) -> None:
        GymStatistics.write(own, counts)
        began = time.perf_counter() - (0 if counts.ended else counts.seconds)
        own["episode_start_times"] = np.array([began], np.float32)

    @staticmethod
    def record(own: Attributes, counts: Counts) -> dict[str, Any]:
        numbers = {"r": counts.score, "l": counts.length, "t": counts.seconds}
        report = {n: np.array([numbers[n]], dtype) for n, dtype in ArrayStatistics.report_dtypes}
        own["return_queue"].append(report["r"].copy())
        own["length_queue"].append(report["l"].copy())
        own["episode_count"] += np.int64(1)
        return report


@entry("record_episode_statistics:RecordEpisodeStatistics")
def _record_statistics(fields: Fields, chain: Chain) -> None:
    fields.expect(num_envs=1, is_vector_env=False)
    fields.integer("episode_count", 0, 2**62)
    for name in ("return_queue", "length_queue"):
        fields.check(name, lambda queue: type(queue) is collections.deque)
    kind = GymStatistics if "t0" in fields.values else ArrayStatistics
    wrappers.add_statistics(fields, chain, kind)


# Images. Only the emulator runs these.


def _import_opencv() -> None:
    """The wrappers import it only when they are first used."""
    try:
        importlib.import_module("cv2")
    except ImportError:
        raise NotKnownError("needs OpenCV") from None


@entry(RESIZE)
def _resize(fields: Fields, chain: Chain) -> None:
    _import_opencv()
    size = tuple(map(int, fields.check("shape", wrappers.is_size)))
    # Gym's wrapper gives a gray image a last axis.
    chain.shape = (*size, *(chain.shape[2:] or (1,) * is_instance(fields.layer, "gym", "Env")))
    chain.control("Resize", fields, shape=chain.shape)


@entry("gray_scale_observation:GrayScaleObservation")
def _gray(fields: Fields, chain: Chain) -> None:
    _import_opencv()
    chain.shape = (*chain.shape[:2], 1) if fields.flag("keep_dim") else chain.shape[:2]
    chain.control("OpenCvGray", fields, shape=chain.shape)


@entry("frame_stack:FrameStack", ["gymnasium"])
def _frame_stack(fields: Fields, chain: Chain) -> None:
    if chain.alone:  # Its observations share their frames, which saves a replay buffer memory.
        raise NotKnownError("is native only in a pool")
    fields.expect(lz4_compress=False)
    depth = fields.integer("num_stack", 1, 1024)
    fields.check("frames", lambda q: type(q) is collections.deque and q.maxlen == depth)
    fields.add_state("frames")
    chain.shape, chain.has_lazy_frames = (depth, *chain.shape), True
    lazy = importlib.import_module("gymnasium.wrappers.frame_stack").LazyFrames
    chain.control("Stack", fields, depth=depth, zeros=False, lazy=lazy)


# The wrappers of continuous control.


class NormalizeObservation(stages.NormalizeObservation):
    """Its results stay float64, whatever the space says."""

    result_dtype = np.float64


class NormalizeReward(stages.NormalizeReward):
    state = ("returns",)


@entry("normalize:NormalizeObservation", ["gymnasium"])
def _normalize_observation(fields: Fields, chain: Chain) -> None:
    chain.require_arrays()
    fields.expect(is_vector_env=False)
    if (chain.true_dtype or chain.dtype).kind != "f" or not (chain.true_dtype or chain.trusting):
        raise NotKnownError("is known only on floats")
    wrappers.read_moments(fields, chain, "obs_rms")
    chain.true_dtype = np.dtype(np.float64)
    chain.add(NormalizeObservation, fields, chain.shape, chain.true_dtype)


@entry("normalize:NormalizeReward", ["gymnasium"])
def _normalize_reward(fields: Fields, chain: Chain) -> None:
    fields.expect(is_vector_env=False)
    wrappers.read_moments(fields, chain, "return_rms")
    fields.number("gamma")
    chain.add(NormalizeReward, fields)
    chain.reward_type = np.float64


@entry("flatten_observation:FlattenObservation", ["gymnasium"])
def _flatten(fields: Fields, chain: Chain) -> None:
    chain.require_arrays()
    if len(chain.shape) != 1 or chain.true_dtype != chain.dtype:
        chain.add(stages.FlattenObservation, fields, chain.dtype)
    chain.shape, chain.true_dtype = (math.prod(chain.shape),), chain.dtype


@entry("clip_action:ClipAction", ["gymnasium"])
def _clip_action(fields: Fields, chain: Chain) -> None:
    fields.expect(_action_space=None)
    chain.add(stages.ClipAction, fields, fields.layer.env.action_space.dtype)
