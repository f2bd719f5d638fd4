"""Gymnasium's wrappers of one env, run on batches with the same arithmetic.

A stage serves one wrapper of each env in a native pool. When an env joins the pool, the stage takes
that wrapper's state, and it puts it back when the env leaves.
"""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline import _core
from paceline._accelerate import purity, trap
from paceline._accelerate.base import NotNowError
from paceline._vector.errors import add_env_index
from paceline._versions import TRANSFORM_FUNCTION
from paceline.wrappers._batch import Ids, Mask
from paceline.wrappers._histories import Ring

Array = NDArray[Any]


class Stage:
    """It has the method for what it `changes`. Each is given a row for each of `envs`."""

    #: "action", "observation", "reward" or "info".
    changes = "observation"
    #: The wrapper's attributes that are out of date from `join` to `leave`.
    state: tuple[str, ...] = ()

    def __init__(self, count: int, *arguments: Any):
        #: For each env that has joined, a twin of its wrapper, through which nothing is trapped.
        self.wrappers: list[Any] = [None] * count

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        """Take a wrapper's state, `steps` into an episode, or raise `NotKnownError`."""
        self.wrappers[env] = wrapper

    def leave(self, env: int) -> None:
        """Write the state back to the wrapper."""

    def act(self, envs: Ids, actions: Array) -> Array:
        raise NotImplementedError

    def observe(self, envs: Ids, observations: Array, started: Mask) -> Array:
        """The rows in `started` come from a reset, and the others from a step."""
        raise NotImplementedError

    def reward(self, envs: Ids, rewards: Array, terminated: Mask) -> Array:
        raise NotImplementedError


class ClipAction(Stage):
    """A space is not trapped, since programs sample from it. So each step looks at its bounds."""

    changes = "action"

    def __init__(self, count: int, dtype: Any):
        super().__init__(count)
        self._spaces: dict[int, Any] = {}
        self._watch: _core.Watch | None = None
        #: The envs that `_low` and `_high` have the bounds of.
        self._envs: Ids | None = None

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        self._spaces[env], self._watch = wrapper.env.action_space, None

    def act(self, envs: Ids, actions: Array) -> Array:
        if not (self._watch and self._watch.is_unchanged()):
            self._read_bounds()
        if envs is not self._envs:
            self._envs, (self._low, self._high) = envs, self._bounds.take(envs, axis=1)
        return actions.clip(self._low, self._high)

    def _read_bounds(self) -> None:
        first = next(iter(self._spaces.values()))
        spaces = [self._spaces.get(env, first) for env in range(len(self.wrappers))]
        entries = [(vars(s), name, getattr(s, name)) for name in ("low", "high") for s in spaces]
        bounds = [np.broadcast_to(bound, first.shape) for *_, bound in entries]
        self._bounds = np.reshape(bounds, (2, len(spaces), *first.shape))
        self._watch = self._envs = None
        if all(type(bound) is np.ndarray and bound.flags.c_contiguous for *_, bound in entries):
            self._watch = _core.Watch(entries, [], [bound for *_, bound in entries])


class RescaleAction(Stage):
    changes = "action"

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any):
        super().__init__(count)
        self._intercepts, self._gradients = np.zeros((2, count, *shape), dtype)

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        own = purity.closure(wrapper.func)
        self._intercepts[env], self._gradients[env] = own["intercept"], own["gradient"]

    def act(self, envs: Ids, actions: Array) -> Array:
        return (actions - self._intercepts[envs]) / self._gradients[envs]


class _Transform(Stage):
    """It calls the wrappers' function. An `elementwise` one is given the whole batch."""

    def __init__(self, count: int, elementwise: Hashable):
        super().__init__(count)
        self._elementwise = elementwise

    def _function(self, env: int) -> Any:
        return getattr(self.wrappers[env], TRANSFORM_FUNCTION)

    def _each(self, envs: Ids, values: Iterable[Any]) -> list[Any]:
        results = []
        for env, value in zip(envs.tolist(), values, strict=True):
            try:
                results.append(self._function(env)(value))
            except Exception as error:
                add_env_index(error, env)
                raise
        return results


class TransformObservation(_Transform):
    def observe(self, envs: Ids, observations: Array, started: Mask) -> Array:
        if self._elementwise:
            return self._function(envs[0])(observations)
        return np.stack(self._each(envs, observations))


class WarpFrame(TransformObservation):
    def _function(self, env: int) -> Any:
        return self.wrappers[env].observation


class TransformReward(_Transform):
    """A function that is not elementwise is given each reward as `given_type`."""

    changes = "reward"

    def __init__(self, count: int, elementwise: Hashable, given_type: type):
        super().__init__(count, elementwise)
        self._given_type = given_type

    def reward(self, envs: Ids, rewards: Array, terminated: Mask) -> Array:
        is_typed = rewards.dtype.hasobject
        if self._elementwise and not is_typed:
            return self._function(envs[0])(rewards)
        # Each result keeps its type, which decides the precision of what the next stage does.
        results = self._each(envs, rewards if is_typed else map(self._given_type, rewards))
        return np.fromiter(results, object, len(results))


class RewardSign(Stage):
    """SB3's `ClipRewardEnv`."""

    changes = "reward"

    def reward(self, envs: Ids, rewards: Array, terminated: Mask) -> Array:
        return np.sign(rewards.astype(np.float64, copy=False))


class FlattenObservation(Stage):
    def __init__(self, count: int, dtype: Any):
        super().__init__(count)
        self._dtype = dtype

    def observe(self, envs: Ids, observations: Array, started: Mask) -> Array:
        return observations.astype(self._dtype, copy=False).reshape(len(envs), -1)


class FrameStackObservation(Stage):
    """Without the bytes of a `padding`, an episode's first frame stands for those before it."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any, padding: bytes | None):
        super().__init__(count)
        self._like, self._repeats = np.empty(shape, dtype), padding is None
        #: Each episode's first frame, which the wrapper keeps as its padding if it `_repeats`.
        self._firsts = np.zeros((count, *shape[1:]), dtype)
        blank = self._firsts[0, ...] if padding is None else np.frombuffer(padding, dtype)
        self._ring = Ring(count, count, shape[0], blank.reshape(shape[1:]), not self._repeats)
        #: The envs whose frames lack the dtype of their space, as a user's function may give them.
        #: The ring holds those frames cast, so the wrapper's own queue is kept up to date too.
        self._uncast: set[int] = set()

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        super().join(env, wrapper, steps)
        self._ring.load(np.array([env]), stacked_frames(wrapper.obs_queue, self._like)[None])
        if self._repeats:
            self._firsts[env] = wrapper.padding_value
        self._uncast.discard(env)
        frames = (*wrapper.obs_queue, wrapper.padding_value)
        if any(np.asarray(frame).dtype != self._like.dtype for frame in frames):
            self._uncast.add(env)

    def leave(self, env: int) -> None:
        wrapper, stack = vars(self.wrappers[env]), self._ring.save(np.array([env]))[0]
        if env in self._uncast:
            wrapper["stacked_obs"][...] = stack
        else:
            unstack_frames(wrapper, stack, self._firsts[env].copy() if self._repeats else None)

    def observe(self, envs: Ids, observations: Array, started: Mask) -> Array:
        frames = observations.astype(self._like.dtype, casting="same_kind", copy=False)
        if self._uncast or observations.dtype != frames.dtype:
            for env, frame, is_first in zip(envs.tolist(), observations, started, strict=True):
                self._keep_uncast(env, frame.copy(), is_first)
        if np.count_nonzero(started):
            self._firsts[envs[started]] = frames[started]
        return self._ring.advance(envs, ~started, started, frames)

    def _keep_uncast(self, env: int, frame: Array, is_first: bool) -> None:
        if env not in self._uncast:
            self.leave(env)
            self._uncast.add(env)
        wrapper = vars(self.wrappers[env])
        if is_first:
            if self._repeats:
                wrapper["padding_value"] = frame
            wrapper["obs_queue"].extend([wrapper["padding_value"]] * len(self._like))
        wrapper["obs_queue"].append(frame)


def stacked_frames(queue: Iterable[Any], like: Array) -> Array:
    """The frames that a wrapper keeps, as one array."""
    frames = list(queue)
    if len(frames) != len(like) or any(np.shape(frame) != like.shape[1:] for frame in frames):
        raise NotNowError("has frames that were replaced")
    return np.array(frames, like.dtype)


def unstack_frames(wrapper: dict[str, Any], stack: Array, padding: Any) -> None:
    wrapper["obs_queue"].extend(frame.copy() for frame in stack)
    wrapper["stacked_obs"][...] = stack
    if padding is not None:
        wrapper["padding_value"] = padding


class _Normalizer(Stage):
    """Each env's running moments, in float32 or float64."""

    #: The wrapper's `RunningMeanStd`.
    moments: str

    def __init__(self, count: int, shape: tuple[int, ...] = (), dtype: Any = np.float64):
        super().__init__(count)
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._kernel = _core.Normalizers(count, math.prod(shape))

    def join(self, env: int, wrapper: Any, steps: int, *discounting: float) -> None:
        super().join(env, wrapper, steps)
        own = vars(getattr(wrapper, self.moments))
        mean, variance = np.asarray(own["mean"]), np.asarray(own["var"])
        forms = {(part.dtype, part.shape) for part in (mean, variance)}
        is_plain = self._dtype.char in "fd" and type(own["count"]) is float
        if forms != {(self._dtype, self._shape)} or not is_plain:
            raise NotNowError("has moments in another precision than its data")
        moments = mean.ravel().tolist(), variance.ravel().tolist(), own["count"]
        frozen = not vars(wrapper).get("_update_running_mean", True)
        self._kernel.set(env, moments, wrapper.epsilon, frozen, *discounting)

    def leave(self, env: int) -> None:
        own = trap.attributes_of(getattr(self.wrappers[env], self.moments))
        *parts, count = self._kernel.moments(env)
        if own["count"] != count:
            mean, variance = (np.array(p, self._dtype).reshape(self._shape)[()] for p in parts)
            own.update(mean=mean, var=variance, count=count)


class NormalizeObservation(_Normalizer):
    moments = "obs_rms"
    result_dtype: Any = np.float32

    def observe(self, envs: Ids, observations: Array, started: Mask) -> Array:
        values = observations.astype(self._dtype, order="C", copy=False)
        return self._kernel.standardize(envs, values, narrow=self.result_dtype is np.float32)


class NormalizeReward(_Normalizer):
    changes = "reward"
    moments = "return_rms"
    state = ("discounted_reward",)

    def join(self, env: int, wrapper: Any, steps: int, *_: float) -> None:
        summed = getattr(wrapper, self.state[0])
        if type(summed) is not np.ndarray or (summed.shape, summed.dtype) != ((1,), float):
            raise NotNowError(f"has {self.state[0]}={summed!r:.60}")
        super().join(env, wrapper, steps, summed[0], wrapper.gamma)

    def leave(self, env: int) -> None:
        super().leave(env)
        setattr(self.wrappers[env], self.state[0], np.array([self._kernel.discounted(env)]))

    def reward(self, envs: Ids, rewards: Array, terminated: Mask) -> Array:
        return self._kernel.scale_rewards(envs, rewards.astype(np.float64, copy=False), terminated)
