"""Gymnasium's wrappers of one env, run on batches with the same arithmetic.

A layer serves one wrapper of each env in a native pool. When an env joins the pool, the layer takes
that wrapper's state into a row of its arrays, and it puts it back when the env leaves.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline._accelerate import purity, trap
from paceline._accelerate.base import NotNowError
from paceline._vector.errors import add_env_index
from paceline._versions import TRANSFORM_FUNCTION


class Rows(NamedTuple):
    """The envs of a batch: as a list, and as the quickest index of an array."""

    ids: list[int]
    pick: Any


class Transitions:
    """The results of a step, on their way out through the layers."""

    __slots__ = ("episodes", "observations", "rewards", "terminated", "truncated")

    def __init__(self, observations: Any, rewards: Any, terminated: Any, truncated: Any):
        self.observations, self.rewards = observations, rewards
        self.terminated, self.truncated = terminated, truncated
        #: The statistics to report: the env, the info key and the value.
        self.episodes: list[tuple[int, str, dict[str, Any]]] = []


class Layer:
    #: "action", "observation", "reward" or "info".
    changes = "observation"
    #: The wrapper's attributes that are out of date from `join` to `leave`.
    state: tuple[str, ...] = ()

    def __init__(self, count: int, *arguments: Any):
        #: For each env that has joined, a twin of its wrapper, through which nothing is trapped.
        self.wrappers: list[Any] = [None] * count
        self._arrays: dict[str, NDArray[Any]] = {}

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        """Take a wrapper's state, `steps` into an episode, or raise `NotKnownError`."""
        self.wrappers[env] = wrapper

    def leave(self, env: int) -> None:
        """Write the state back to the wrapper."""

    def act(self, rows: Rows, actions: NDArray[Any]) -> NDArray[Any]:
        return actions

    def reset(self, rows: Rows, observations: Any) -> Any:
        return observations

    def step(self, rows: Rows, batch: Transitions) -> None:
        # Most observation wrappers treat a step and a reset alike.
        batch.observations = self.reset(rows, batch.observations)

    def _store(self, env: int, **values: Any) -> None:
        """Put each value into the row `env` of the array of its name."""
        for name, given in values.items():
            value = np.asarray(given)
            shape = (len(self.wrappers), *value.shape)
            if name not in self._arrays:
                self._arrays[name] = np.zeros(shape, value.dtype)
            if (self._arrays[name].shape, self._arrays[name].dtype) != (shape, value.dtype):
                raise NotNowError(f"has a {name} of another shape or dtype than the other envs'")
            self._arrays[name][env] = value

    def _function(self, env: int) -> Any:
        return getattr(self.wrappers[env], TRANSFORM_FUNCTION)

    def _each(
        self, rows: Rows, call: Callable[[Any, Any], Any], values: Iterable[Any]
    ) -> list[Any]:
        results = []
        for env, value in zip(rows.ids, values, strict=True):
            try:
                results.append(call(self._function(env), value))
            except Exception as error:
                add_env_index(error, env)
                raise
        return results


class ClipAction(Layer):
    changes = "action"

    def __init__(self, count: int, *arguments: Hashable):
        super().__init__(count, *arguments)
        self._spaces: list[Any] = [None] * count
        self._seen: list[bytes] | None = None

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        self._spaces[env] = wrapper.env.action_space

    def act(self, rows: Rows, actions: NDArray[Any]) -> NDArray[Any]:
        # A space is not trapped, since programs sample from it. So its bounds are read each time.
        spaces = [self._spaces[env] for env in rows.ids]
        seen = [space.low.tobytes() + space.high.tobytes() for space in spaces]
        if seen != self._seen:
            bounds = np.array([[space.low, space.high] for space in spaces]).swapaxes(0, 1)
            self._low, self._high = bounds.copy()
            self._seen = seen
        return actions.clip(self._low, self._high)


class RescaleAction(Layer):
    changes = "action"

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        self._store(env, **purity.closure(wrapper.func))

    def act(self, rows: Rows, actions: NDArray[Any]) -> NDArray[Any]:
        own = self._arrays
        return (actions - own["intercept"][rows.pick]) / own["gradient"][rows.pick]


class TransformObservation(Layer):
    """An `elementwise` function is given the whole batch."""

    def __init__(self, count: int, elementwise: Hashable):
        super().__init__(count)
        self._elementwise = elementwise

    def reset(self, rows: Rows, observations: Any) -> Any:
        if self._elementwise:
            return self._function(rows.ids[0])(observations)
        return np.stack(self._each(rows, lambda func, value: func(value), observations))


class WarpFrame(Layer):
    def reset(self, rows: Rows, observations: Any) -> Any:
        pairs = zip(rows.ids, observations, strict=True)
        return np.stack([self.wrappers[env].observation(frame) for env, frame in pairs])


class FlattenObservation(Layer):
    def __init__(self, count: int, dtype: Any):
        super().__init__(count)
        self._dtype = dtype

    def reset(self, rows: Rows, observations: Any) -> Any:
        return observations.astype(self._dtype, copy=False).reshape(len(observations), -1)


class FrameStackObservation(Layer):
    """If it `repeats`, an episode's first frame is the padding."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any, repeats: bool):
        super().__init__(count)
        self._stacks, self._repeats = np.zeros((count, *shape), dtype), repeats
        self._padding = np.zeros((count, *shape[1:]), dtype)
        #: The dtype of each env's frames, which a user's function may not give as its space says.
        self._dtypes = [dtype] * count

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        super().join(env, wrapper, steps)
        self._stacks[env] = stacked_frames(wrapper.obs_queue, self._stacks[env])
        self._padding[env] = wrapper.padding_value
        if self._repeats:
            self._dtypes[env] = np.result_type(*map(np.asarray, wrapper.obs_queue))

    def leave(self, env: int) -> None:
        padding = self._padding[env].astype(self._dtypes[env]) if self._repeats else None
        stack = self._stacks[env].astype(self._dtypes[env])
        unstack_frames(vars(self.wrappers[env]), stack, padding)

    def reset(self, rows: Rows, observations: Any) -> Any:
        if self._repeats:
            self._padding[rows.pick] = observations
        self._stacks[rows.pick] = self._padding[rows.pick][:, None]
        return self._push(rows, observations)

    def step(self, rows: Rows, batch: Transitions) -> None:
        batch.observations = self._push(rows, batch.observations)

    def _push(self, rows: Rows, frames: NDArray[Any]) -> NDArray[Any]:
        parts = self._stacks[rows.pick, 1:], frames[:, None]
        stacks = np.concatenate(parts, axis=1, dtype=self._stacks.dtype)
        self._stacks[rows.pick] = stacks
        return stacks


def stacked_frames(queue: Iterable[Any], like: NDArray[Any]) -> NDArray[Any]:
    """The frames that a wrapper keeps, as one array."""
    frames = list(queue)
    if len(frames) != len(like) or any(np.shape(frame) != like.shape[1:] for frame in frames):
        raise NotNowError("has frames that were replaced")
    return np.array(frames, like.dtype)


def unstack_frames(wrapper: dict[str, Any], stack: NDArray[Any], padding: Any) -> None:
    wrapper["obs_queue"].extend(frame.copy() for frame in stack)
    wrapper["stacked_obs"][...] = stack
    if padding is not None:
        wrapper["padding_value"] = padding


class _Normaliser(Layer):
    """Running moments in `dtype`, each env's updated with one value at a time."""

    #: The wrapper's `RunningMeanStd`.
    moments: str

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any):
        super().__init__(count)
        self._means, self._variances = np.zeros((2, count, *shape), dtype)
        column = (count, *[1] * len(shape))
        self._counts, self._epsilons = np.zeros(column), np.zeros(column, dtype)
        self._frozen: set[int] = set()

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        super().join(env, wrapper, steps)
        own = vars(getattr(wrapper, self.moments))
        forms = {(np.asarray(own[name]).dtype, np.shape(own[name])) for name in ("mean", "var")}
        if forms != {(self._means.dtype, self._means.shape[1:])} or type(own["count"]) is not float:
            raise NotNowError("has moments in another precision than its data")
        self._means[env], self._variances[env] = own["mean"], own["var"]
        self._counts[env], self._epsilons[env] = own["count"], wrapper.epsilon
        if vars(wrapper).get("_update_running_mean", True):
            self._frozen.discard(env)
        else:
            self._frozen.add(env)

    def leave(self, env: int) -> None:
        own = trap.attributes_of(getattr(self.wrappers[env], self.moments))
        if own["count"] != self._counts[env].item():
            own.update(mean=self._means[env].copy(), var=self._variances[env].copy())
            own["count"] = self._counts[env].item()

    def _deviations(self, rows: Rows, values: NDArray[Any]) -> NDArray[Any]:
        """Update the moments. The order of operations is `RunningMeanStd`'s."""
        pick = rows.pick
        if self._frozen:
            moving = [row for row, env in enumerate(rows.ids) if env not in self._frozen]
            pick, values = np.array(rows.ids)[moving], values[moving]
        mean, count, dtype = self._means[pick], self._counts[pick], self._means.dtype
        new_count = count + 1
        # In the wrapper the counts are Python floats, which take on the arrays' precision.
        old, new = count.astype(dtype, copy=False), new_count.astype(dtype, copy=False)
        delta = values - mean
        self._means[pick] = mean + delta / new
        self._variances[pick] = (self._variances[pick] * old + delta * delta * old / new) / new
        self._counts[pick] = new_count
        return np.sqrt(self._variances[rows.pick] + self._epsilons[rows.pick])


class NormalizeObservation(_Normaliser):
    moments = "obs_rms"
    result_dtype: Any = np.float32

    def reset(self, rows: Rows, observations: Any) -> Any:
        deviations = self._deviations(rows, observations)
        normalised = (observations - self._means[rows.pick]) / deviations
        return normalised.astype(self.result_dtype, copy=False)


class NormalizeReward(_Normaliser):
    changes = "reward"
    moments = "return_rms"
    state = ("discounted_reward",)

    def __init__(self, count: int):
        super().__init__(count, (), np.float64)
        self._returns, self._gammas = np.zeros((2, count))

    def join(self, env: int, wrapper: Any, steps: int) -> None:
        super().join(env, wrapper, steps)
        discounted = getattr(wrapper, self.state[0])
        if type(discounted) is not np.ndarray or (discounted.shape, discounted.dtype) != (
            (1,),
            float,
        ):
            raise NotNowError(f"has {self.state[0]}={discounted!r:.60}")
        self._returns[env], self._gammas[env] = discounted[0], wrapper.gamma

    def leave(self, env: int) -> None:
        super().leave(env)
        setattr(self.wrappers[env], self.state[0], self._returns[env, None].copy())

    def step(self, rows: Rows, batch: Transitions) -> None:
        rewards, pick = batch.rewards.astype(np.float64, copy=False), rows.pick
        discounted = self._returns[pick] * self._gammas[pick] * ~batch.terminated + rewards
        self._returns[pick] = discounted
        batch.rewards = rewards / self._deviations(rows, discounted)


class TransformReward(Layer):
    """An `elementwise` function is given the whole batch, and any other each `given_type`."""

    changes = "reward"

    def __init__(self, count: int, elementwise: Hashable, given_type: type):
        super().__init__(count)
        self._elementwise, self._given_type = elementwise, given_type

    def step(self, rows: Rows, batch: Transitions) -> None:
        rewards = batch.rewards
        if rewards.dtype != object:
            if self._elementwise:
                batch.rewards = self._function(rows.ids[0])(rewards)
                return
            rewards = map(self._given_type, rewards)
        # Each result keeps its type, which decides the precision of what the next layer does.
        results = self._each(rows, lambda func, reward: func(reward), rewards)
        batch.rewards = np.fromiter(results, object, len(results))


class RewardSign(Layer):
    """SB3's `ClipRewardEnv`."""

    changes = "reward"

    def step(self, rows: Rows, batch: Transitions) -> None:
        batch.rewards = np.sign(batch.rewards.astype(np.float64, copy=False))
