"""Normalising observations and rewards by running statistics."""

import abc
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import InvalidBound
from gymnasium.spaces import Box, Dict, Tuple
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline import _core
from paceline._stored import statistics_file
from paceline._vector import arguments
from paceline._vector.arrays import to_numpy
from paceline._vector.foreign import layers
from paceline._vector.outputs import Outputs, kernel_input
from paceline._versions import RunningMeanStd
from paceline.spaces._tree import leaf_paths, leaves, map_leaves, map_space, require_arrays
from paceline.wrappers._base import Wrapper
from paceline.wrappers._batch import Batch, Ids, Mask

_KERNEL_DTYPES = (np.float32, np.uint8, np.float64)


def _update(statistics: RunningMeanStd, values: NDArray[Any], axes: tuple[int, ...] = ()) -> None:
    """Count each row of `values`, and each position along its `axes`, as a sample."""
    if not values.size:
        return
    mean, variance, count = np.empty(values.shape[1:]), np.empty(values.shape[1:]), len(values)
    _core.moments(values, mean, variance)
    if axes:
        pooled = mean.mean(axes, keepdims=True)
        variance = (variance + (mean - pooled) ** 2).mean(axes, keepdims=True)
        count, mean = count * (mean.size // pooled.size), pooled
    statistics.update_from_moments(mean, variance, count)


class _Normalizer(Wrapper, abc.ABC):
    """Statistics that all the envs share."""

    _stateful = True
    #: What it normalises, as a file of statistics says it.
    _subject: str

    def __init__(self, env: VectorEnv, epsilon: float):
        super().__init__(env)
        if not epsilon > 0:
            raise InvalidBound(f"epsilon must be above 0, got {epsilon}")
        self.epsilon = epsilon
        vars(self)["update_running_mean"] = True

    @property
    def update_running_mean(self) -> bool:
        """Set it to `False` to freeze the statistics, here and in the normalisers inside."""
        return vars(self)["update_running_mean"]

    @update_running_mean.setter
    def update_running_mean(self, update: bool) -> None:
        for layer in self._normalizers():
            vars(layer)["update_running_mean"] = update

    @abc.abstractmethod
    def _statistics(self) -> dict[str, RunningMeanStd]:
        """Each set of statistics, by its place in a nested observation."""

    def _normalizers(self) -> list["_Normalizer"]:
        return [layer for layer in layers(self) if isinstance(layer, _Normalizer)]

    def _numbers(self) -> list[NDArray[np.float64]]:
        parts = (part for s in self._statistics().values() for part in (s.mean, s.var, s.count))
        return [np.asarray(part, np.float64) for part in parts]

    def _set_numbers(self, numbers: Sequence[NDArray[np.float64]]) -> None:
        for index, statistics in enumerate(self._statistics().values()):
            mean, variance, count = numbers[3 * index : 3 * index + 3]
            statistics.mean, statistics.var = np.array(mean), np.array(variance)
            statistics.count = float(count)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the statistics of this wrapper, and of the normalisers inside it, to a file.

        Args:
            path: The file, which gets numpy's npz format.
        """
        stored = [layer._as_stored() for layer in self._normalizers()]
        statistics_file.write(arguments.path("path", path), stored)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replace the statistics of this wrapper, and of the normalisers inside it.

        Args:
            path: A file that `save` wrote. If it is refused, nothing changes.
        """
        stored = statistics_file.read(arguments.path("path", path))
        held, updates = " and ".join(map(str, stored)), []
        for layer in self._normalizers():
            own = layer._as_stored()
            same = [index for index, other in enumerate(stored) if other.subject == own.subject]
            if not same and layer is not self:
                warnings.warn(f"{path} holds no statistics of {own}", stacklevel=2)
                continue
            numbers = stored.pop(same[0]).numbers_for(own) if same else None
            if numbers is None:
                raise ValueError(f"{path} holds statistics of {held}, not of {own}")
            updates.append((layer, numbers))
        for layer, numbers in updates:
            layer._set_numbers(numbers)

    def _as_stored(self) -> statistics_file.Normalizer:
        return statistics_file.Normalizer(self._subject, list(self._statistics()), self._numbers())

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        return [np.broadcast_to(part, (len(ids), *part.shape)) for part in self._numbers()]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        # Envs that are not being restored depend on the statistics too.
        if len(ids) == self.num_envs:
            self._set_numbers([part[0] for part in state])


class NormalizeObservation(_Normalizer):
    """Shift and scale observations to a mean of 0 and a variance of 1, as float32.

    Every observation that an env produces is counted once, final ones included. In a Dict or
    Tuple, each Box has statistics of its own and the other parts pass through.

    Args:
        env: The vector env.
        epsilon: Added to the variance.
        shared_axes: Axes of one env's observation that share their statistics: `(1, 2)` gives one
            mean per channel of a channel-first image. For a Dict, it may be a dict by key.

    Attributes:
        obs_rms: Gymnasium's `RunningMeanStd`, nested as the observation is.
    """

    _subject = "observations"
    _helpers = ("_plans",)

    def __init__(self, env: VectorEnv, epsilon: float = 1e-8, *, shared_axes: Any = ()):
        super().__init__(env, epsilon)
        space = env.single_observation_space
        nested = isinstance(space, (Dict, Tuple))
        if not nested:
            require_arrays(space, "NormalizeObservation")

        def checked(leaf: Any, axes: Any) -> tuple[int, ...] | None:
            return None if nested and not isinstance(leaf, Box) else _axes(leaf, axes)

        def statistics(leaf: Any, plan: Any) -> RunningMeanStd | None:
            if plan is None:
                return None
            shape = [1 if axis in plan[0] else size for axis, size in enumerate(leaf.shape)]
            return RunningMeanStd(shape=tuple(shape))

        def unbounded(leaf: Space[Any], plan: Any) -> Space[Any]:
            return leaf if plan is None else Box(-np.inf, np.inf, leaf.shape, np.float32)

        self._rebuild_helpers(map_leaves(checked, space, _axes_by_leaf(space, shared_axes)))
        self.obs_rms = map_leaves(statistics, space, self._plans)
        self._observe_through(lambda own: map_space(unbounded, own, self._plans))

    def _statistics(self) -> dict[str, RunningMeanStd]:
        space = self.env.single_observation_space
        pairs = zip(leaf_paths(space), leaves(space, self.obs_rms), strict=True)
        return {path: statistics for path, statistics in pairs if statistics is not None}

    def _labels(self) -> list[str]:
        return [path for path in self._statistics() for _ in range(3)]

    def _describe_helpers(self) -> Any:
        """The shared axes of each leaf that is normalised."""
        space = self.env.single_observation_space
        return map_leaves(lambda _, plan: plan and plan[0], space, self._plans)

    def _rebuild_helpers(self, description: Any) -> None:
        def plan(leaf: Any, axes: Any) -> tuple[tuple[int, ...], Outputs] | None:
            return (
                None if axes is None else (axes, Outputs(self.batch_size, leaf.shape, np.float32))
            )

        self._plans = map_leaves(plan, self.env.single_observation_space, description)

    def _process(self, batch: Batch) -> None:
        if finals := batch.finals(self.env.single_observation_space):
            normalized = self._normalize(finals[1], np.ones(len(finals[0]), bool))
            batch.set_finals(self.single_observation_space, finals[0], normalized)
        new = batch.started | batch.stepped
        batch.observations = self._normalize(to_numpy(batch.observations), new)

    def _normalize(self, observations: Any, new: Mask) -> Any:
        def normalize(leaf: Any, plan: Any, statistics: RunningMeanStd, part: Any) -> Any:
            if plan is None:
                return part
            axes, outputs = plan
            values, out = kernel_input(part, _KERNEL_DTYPES), outputs.empty(len(new))
            if self.update_running_mean:
                _update(statistics, values if new.all() else values[new], axes)
            mean, scale = np.empty(leaf.shape), np.empty(leaf.shape)
            mean[...], scale[...] = statistics.mean, 1 / np.sqrt(statistics.var + self.epsilon)
            if out.size:
                _core.normalize(values, mean, scale, out)
            return out

        space = self.env.single_observation_space
        return map_leaves(normalize, space, self._plans, self.obs_rms, observations)


def _axes_by_leaf(space: Space[Any], axes: Any) -> Any:
    if not isinstance(axes, Mapping):
        return map_leaves(lambda _: axes, space)
    if not isinstance(space, Dict):
        raise TypeError(f"shared_axes can be a dict only for a Dict space, not for {space}")
    arguments.check_keywords(axes, space.spaces, "shared_axes")
    return {key: _axes_by_leaf(sub, axes.get(key, ())) for key, sub in space.spaces.items()}


def _axes(leaf: Any, axes: Any) -> tuple[int, ...]:
    rank, name = len(leaf.shape), f"a shared axis of shape {leaf.shape}"
    given = axes if np.iterable(axes) else [axes]
    return tuple(sorted({arguments.integer(name, a, -rank, rank - 1) % rank for a in given}))


class NormalizeReward(_Normalizer):
    """Scale rewards so that their discounted sum has a variance of about 1.

    The arithmetic is that of gymnasium's vector wrapper. The filler reward of a next-step
    autoreset is not counted, and a masked reset clears the sums of its own envs only.

    Args:
        env: The vector env.
        gamma: The discount.
        epsilon: Added to the variance.

    Attributes:
        return_rms: Gymnasium's `RunningMeanStd`, of the discounted sums.
    """

    _subject = "rewards"

    def __init__(self, env: VectorEnv, gamma: float = 0.99, epsilon: float = 1e-8):
        super().__init__(env, epsilon)
        if not 0 <= gamma <= 1:
            raise InvalidBound(f"gamma must be from 0 to 1, got {gamma}")
        self.gamma = gamma
        self.return_rms = RunningMeanStd(shape=())
        self.accumulated_reward = np.zeros(env.num_envs)

    def _statistics(self) -> dict[str, RunningMeanStd]:
        return {"": self.return_rms}

    def _resetting(self, mask: Mask) -> None:
        self.accumulated_reward[mask] = 0

    def _process(self, batch: Batch) -> None:
        before = self.accumulated_reward[batch.envs]
        sums = np.where(batch.terminated, 0.0, before * self.gamma) + batch.rewards
        if self.update_running_mean:
            _update(self.return_rms, sums[batch.stepped])
        sums = np.where(batch.stepped, sums, before)
        if self._same_step:
            sums[batch.ended] = 0
        self.accumulated_reward[batch.envs] = sums
        batch.rewards = batch.rewards / math.sqrt(self.return_rms.var + self.epsilon)

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        return [self.accumulated_reward[ids], *super()._save(ids)]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        self.accumulated_reward[ids] = state[0]
        super()._load(ids, state[1:])
