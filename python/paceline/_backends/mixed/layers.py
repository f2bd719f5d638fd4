"""Gymnasium's wrappers of one env, run on batches with the same arithmetic.

A layer holds one wrapper object for each env, which the factories built. The state lives in those
objects. Where a layer keeps it in arrays for speed, `flush` puts it back.
"""

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline._vector.errors import add_env_index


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
    #: The wrapper's attributes that a snapshot holds.
    state: tuple[str, ...] = ()
    #: Those that `set_attr` may change.
    settable: tuple[str, ...] = ()

    def __init__(self, wrappers: Sequence[Any], *arguments: Any):
        self.wrappers = wrappers

    def act(self, rows: Rows, actions: NDArray[Any]) -> NDArray[Any]:
        return actions

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        return observations

    def step(self, rows: Rows, batch: Transitions) -> None:
        # Most observation wrappers treat a step and a reset alike.
        batch.observations = self.reset(rows, batch.observations)

    def flush(self) -> None:
        """Make the wrappers up to date. They may be changed before the next step."""

    def save(self, env: int) -> Any:
        return [getattr(self.wrappers[env], name) for name in self.state]

    def load(self, env: int, saved: Any) -> None:
        vars(self.wrappers[env]).update(zip(self.state, saved, strict=True))

    def _each(
        self, rows: Rows, call: Callable[[Any, Any], Any], values: Iterable[Any]
    ) -> list[Any]:
        results = []
        for env, value in zip(rows.ids, values, strict=True):
            try:
                results.append(call(self.wrappers[env], value))
            except Exception as error:
                add_env_index(error, env)
                raise
        return results

    def _observe_each(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        return np.stack(self._each(rows, lambda w, o: np.array(w.observation(o)), observations))


class ClipAction(Layer):
    changes = "action"

    def __init__(self, wrappers: Sequence[Any], dtype: Any):
        super().__init__(wrappers)
        self._low = np.array([wrapper.env.action_space.low for wrapper in wrappers])
        self._high = np.array([wrapper.env.action_space.high for wrapper in wrappers])

    def act(self, rows: Rows, actions: NDArray[Any]) -> NDArray[Any]:
        return actions.clip(self._low[rows.pick], self._high[rows.pick])


class RescaleAction(Layer):
    changes = "action"

    def __init__(self, wrappers: Sequence[Any], dtype: Any):
        super().__init__(wrappers)
        closures = [inspect.getclosurevars(wrapper.func).nonlocals for wrapper in wrappers]
        self._gradient = np.array([closure["gradient"] for closure in closures])
        self._intercept = np.array([closure["intercept"] for closure in closures])

    def act(self, rows: Rows, actions: NDArray[Any]) -> NDArray[Any]:
        return (actions - self._intercept[rows.pick]) / self._gradient[rows.pick]


class TransformObservation(Layer):
    """Any wrapper with a method `observation`. An `elementwise` one is given the whole batch."""

    def __init__(self, wrappers: Sequence[Any], elementwise: Hashable):
        super().__init__(wrappers)
        self._on_batch = elementwise and wrappers[0].func

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        if self._on_batch:
            return self._on_batch(observations)
        return self._observe_each(rows, observations)


class FlattenObservation(Layer):
    def __init__(self, wrappers: Sequence[Any], dtype: Any):
        super().__init__(wrappers)
        self._dtype = dtype

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        return observations.astype(self._dtype, copy=False).reshape(len(observations), -1)


class FrameStackObservation(Layer):
    def __init__(self, wrappers: Sequence[Any], shape: tuple[int, ...], dtype: Any, repeats: bool):
        super().__init__(wrappers)
        self._stacks = np.zeros((len(wrappers), *shape), dtype)
        self._padding = None if repeats else np.array([w.padding_value for w in wrappers])

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        padding = observations if self._padding is None else self._padding[rows.pick]
        self._stacks[rows.pick] = padding[:, None]
        return self._push(rows, observations)

    def step(self, rows: Rows, batch: Transitions) -> None:
        batch.observations = self._push(rows, batch.observations)

    def _push(self, rows: Rows, frames: NDArray[Any]) -> NDArray[Any]:
        parts = self._stacks[rows.pick, 1:], frames[:, None]
        stacks = np.concatenate(parts, axis=1, dtype=self._stacks.dtype)
        self._stacks[rows.pick] = stacks
        return stacks

    def save(self, env: int) -> Any:
        return self._stacks[env]

    def load(self, env: int, saved: Any) -> None:
        self._stacks[env] = saved


class _Normaliser(Layer):
    """Running moments, each env's updated with one value at a time."""

    #: The wrapper's `RunningMeanStd`.
    moments: str

    def __init__(self, wrappers: Sequence[Any]):
        super().__init__(wrappers)
        #: The means, variances, counts and epsilons, while the wrappers' own are out of date.
        self._arrays: list[NDArray[Any]] = []

    def _gather(self, values: NDArray[Any]) -> bool:
        """Move the moments into arrays, if all are being updated in the precision of `values`.

        They are not before their first update with float64 values, or once they are frozen.
        """
        dtype = np.dtype(np.float64) if values.dtype.kind in "biu" else values.dtype
        if self._arrays and self._arrays[0].dtype == dtype:
            return True
        self.flush()
        if dtype not in (np.float32, np.float64):
            return False
        each = []
        for wrapper in self.wrappers:
            own = getattr(wrapper, self.moments)
            forms = {(np.result_type(part), np.shape(part)) for part in (own.mean, own.var)}
            plain = forms == {(dtype, values.shape[1:])} and type(own.count) is float
            if not (plain and wrapper.update_running_mean and type(wrapper.epsilon) is float):
                return False
            each.append(own)
        if len(set(map(id, each))) < len(each):
            return False
        column = (-1, *[1] * (values.ndim - 1))
        self._arrays = [
            np.array([own.mean for own in each]),
            np.array([own.var for own in each]),
            np.array([own.count for own in each]).reshape(column),
            np.array([wrapper.epsilon for wrapper in self.wrappers], dtype).reshape(column),
        ]
        return True

    def _update(self, rows: Rows, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The new means and deviations. The order of operations is `RunningMeanStd`'s."""
        means, variances, counts, epsilons = self._arrays
        pick = rows.pick
        mean, count = means[pick], counts[pick]
        new_count = count + 1
        # In the wrapper the counts are Python floats, which take on the arrays' precision.
        old, new = count.astype(means.dtype, copy=False), new_count.astype(means.dtype, copy=False)
        delta = values - mean
        means[pick] = mean = mean + delta / new
        variances[pick] = variance = (variances[pick] * old + delta * delta * old / new) / new
        counts[pick] = new_count
        return mean, np.sqrt(variance + epsilons[pick])

    def flush(self) -> None:
        if not self._arrays:
            return
        for wrapper, mean, variance, count, _ in zip(self.wrappers, *self._arrays, strict=True):
            vars(getattr(wrapper, self.moments)).update(mean=mean, var=variance, count=count.item())
        self._arrays = []

    def save(self, env: int) -> Any:
        return super().save(env), vars(getattr(self.wrappers[env], self.moments))

    def load(self, env: int, saved: Any) -> None:
        super().load(env, saved[0])
        vars(getattr(self.wrappers[env], self.moments)).update(saved[1])


class NormalizeObservation(_Normaliser):
    moments = "obs_rms"
    state = ("epsilon", "_update_running_mean")
    settable = (*state, "obs_rms", "update_running_mean")

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        if not self._gather(observations):
            return self._observe_each(rows, observations)
        mean, deviation = self._update(rows, observations)
        return ((observations - mean) / deviation).astype(np.float32, copy=False)


class NormalizeReward(_Normaliser):
    changes = "reward"
    moments = "return_rms"
    state = ("epsilon", "_update_running_mean", "gamma", "discounted_reward")
    settable = (*state, "return_rms", "update_running_mean")

    def __init__(self, wrappers: Sequence[Any]):
        super().__init__(wrappers)
        #: The discounted returns and the discounts, while the wrappers' own are out of date.
        self._returns: list[NDArray[Any]] = []

    def reset(self, rows: Rows, observations: NDArray[Any]) -> NDArray[Any]:
        return observations

    def step(self, rows: Rows, batch: Transitions) -> None:
        rewards = batch.rewards.astype(np.float64, copy=False)
        batched = self._gather(rewards)
        if not self._returns:
            self._returns = [
                np.array([wrapper.discounted_reward[0] for wrapper in self.wrappers], np.float64),
                np.array([wrapper.gamma for wrapper in self.wrappers], np.float64),
            ]
        returns, gammas = self._returns
        discounted = returns[rows.pick] * gammas[rows.pick] * ~batch.terminated + rewards
        returns[rows.pick] = discounted
        if batched:
            batch.rewards = rewards / self._update(rows, discounted)[1]
        else:
            batch.rewards = rewards / self._each(rows, self._deviation, discounted[:, None])

    @staticmethod
    def _deviation(wrapper: Any, discounted: NDArray[Any]) -> Any:
        if wrapper.update_running_mean:
            wrapper.return_rms.update(discounted)
        return np.sqrt(wrapper.return_rms.var + wrapper.epsilon)

    def flush(self) -> None:
        super().flush()
        if self._returns:
            for wrapper, discounted in zip(self.wrappers, self._returns[0], strict=True):
                wrapper.discounted_reward = np.array([discounted])
        self._returns = []


class TransformReward(Layer):
    """Any wrapper with a method `reward`. An `elementwise` one is given the whole batch."""

    changes = "reward"

    def __init__(self, wrappers: Sequence[Any], elementwise: Hashable, given_type: type):
        super().__init__(wrappers)
        self._on_batch, self._given_type = elementwise and wrappers[0].func, given_type

    def step(self, rows: Rows, batch: Transitions) -> None:
        rewards = batch.rewards
        if rewards.dtype != object:
            if self._on_batch:
                batch.rewards = self._on_batch(rewards)
                return
            rewards = map(self._given_type, rewards)
        # Each result keeps its type, which decides the precision of what the next layer does.
        results = self._each(rows, lambda wrapper, reward: wrapper.reward(reward), rewards)
        batch.rewards = np.fromiter(results, object, len(results))


class RewardSign(Layer):
    """SB3's `ClipRewardEnv`."""

    changes = "reward"

    def step(self, rows: Rows, batch: Transitions) -> None:
        batch.rewards = np.sign(batch.rewards.astype(np.float64, copy=False))
