"""The observations and actions that world-model agents expect, on vector and single envs."""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline import spaces
from paceline._vector.arrays import to_numpy
from paceline.wrappers._base import ObservationWrapper, Wrapper
from paceline.wrappers._batch import Batch, Ids, Index, Mask, per_row
from paceline.wrappers._images import ImageFormat


class _AlsoSingle:
    """Given one env instead of a vector env, the class makes its `_single` instead."""

    _single: type

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(env, gymnasium.Env):
            return cls._single(env, *args, **kwargs)
        return super().__new__(cls)


class _PickledByPublicName(gymnasium.Wrapper):
    """A wrapper of one env, whose pickle and spec name the public class that makes it."""

    _saved_kwargs: dict[str, Any]

    def _public_class(self) -> type:
        return next(kind for kind in _AlsoSingle.__subclasses__() if kind._single is type(self))

    @property
    def spec(self) -> Any:  # type: ignore[override]
        spec = super().spec
        if spec is not None:
            entry_point = f"paceline.wrappers:{self._public_class().__name__}"
            spec.additional_wrappers[-1].entry_point = entry_point
        return spec

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "_format"}
        return functools.partial(self._public_class(), **self._saved_kwargs), (self.env,), state


class SingleImageObservation(
    _PickledByPublicName, gymnasium.ObservationWrapper, RecordConstructorArgs
):
    def __init__(self, env: gymnasium.Env[Any, Any], size: Any = (64, 64), **options: Any):
        RecordConstructorArgs.__init__(self, size=size, **options)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._format = ImageFormat(env, 1, size, **options)
        self.observation_space = self._format.space

    def observation(self, observation: Any) -> dict[str, Any]:
        return {"image": self._format.convert(np.asarray(self._format.pick(observation))[None])[0]}


class ImageObservation(_AlsoSingle, ObservationWrapper):
    """Give observations as `{"image": (3, height, width) uint8}`, resized bilinearly.

    The space says how to read an image. It has shape `(H, W)`, or 1, 3 or 4 channels on its last
    or else its first axis. Gray is repeated and alpha is dropped. Integers from 0 to 255 are
    pixel values; any other space's bounds stand for black and white. Of a frame stack, the image
    is the newest frame.

    Args:
        env: A vector env or a single one.
        size: The height and width to resize to, or one number for both.
        key: The image's key in a Dict observation, if that is neither "image" nor the only image.
        channels_first: The layout, for a shape that would fit both.
        value_range: The values of black and white, if the space's bounds are not those.
    """

    _single = SingleImageObservation
    _helpers = ("_format",)

    def __init__(
        self,
        env: VectorEnv,
        size: int | tuple[int, int] = (64, 64),
        *,
        key: str | None = None,
        channels_first: bool | None = None,
        value_range: tuple[float, float] | None = None,
    ):
        super().__init__(env)
        self._format = ImageFormat(env, self.batch_size, size, key, channels_first, value_range)
        self._observe_through(lambda _: self._format.space)

    def _describe_helpers(self) -> Any:
        return self._format.settings()

    def _rebuild_helpers(self, description: Any) -> None:
        self._format = ImageFormat(self.env, self.batch_size, **description)

    def observations(self, observations: Any) -> dict[str, Any]:
        return {"image": self._format.convert(self._format.pick(observations))}


def _one_hot_space(space: Space[Any]) -> Box:
    if not isinstance(space, Discrete):
        raise TypeError(f"OneHotAction needs a Discrete action space, got {space}")
    return Box(-1, 1, (int(space.n),), np.float32)


class SingleOneHotAction(_PickledByPublicName, RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env[Any, Any]):
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self.action_space = _one_hot_space(env.action_space)

    def step(self, action: Any) -> Any:
        scores = np.asarray(to_numpy(action))
        *result, info = self.env.step(
            spaces.unflatten_batch(self.env.action_space, scores[None])[0]
        )
        return *result, {**info, "action": scores.astype(np.float32)}


class OneHotAction(_AlsoSingle, Wrapper):
    """Take a Discrete action as a vector in [-1, 1], of which the largest entry is chosen.

    `info["action"]` echoes the vector as float32, for the rows that took a step.

    Args:
        env: A vector env or a single one.
    """

    _single = SingleOneHotAction
    _stateful = True

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        space = _one_hot_space(env.single_action_space)
        self._act_in(space)
        # In a pool of different games, the entries for actions that an env lacks are pinned.
        counts = np.reshape(getattr(env.action_space, "nvec", space.shape), (-1, 1))
        high = np.where(np.arange(space.shape[0]) < counts, 1, -1).astype(np.float32)
        self.action_space = Box(-1, np.broadcast_to(high, (self.batch_size, *space.shape)))
        self._latest = np.zeros((env.num_envs, *space.shape), np.float32)

    def _actions(self, actions: Any) -> Any:
        return spaces.unflatten_batch(self.env.single_action_space, to_numpy(actions))

    def _sent(self, actions: Any, envs: Index) -> None:
        self._latest[envs] = to_numpy(actions)

    def _process(self, batch: Batch) -> None:
        if batch.stepped.any():
            _add_step_info(batch, "action", self._latest[batch.envs], batch.stepped)

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        return [self._latest[ids]]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        self._latest[ids] = state[0]


class SingleDiscountInfo(_PickledByPublicName, RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env[Any, Any]):
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "discount": np.float32(1)}

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(action)
        return *result, {**info, "discount": np.float32(not result[2])}


class DiscountInfo(_AlsoSingle, Wrapper):
    """Add `info["discount"]`, as float32: 0 where an episode terminated, and otherwise 1.

    A truncated episode keeps 1, since its future is worth bootstrapping from.

    Args:
        env: A vector env or a single one.
    """

    _single = SingleDiscountInfo

    def _process(self, batch: Batch) -> None:
        discount = np.logical_not(batch.terminated).astype(np.float32)
        _add_step_info(batch, "discount", discount, batch.started | batch.stepped)


def _add_step_info(batch: Batch, key: str, values: NDArray[Any], mask: Mask) -> None:
    """Add a fact about the step to `info`, and to `final_info` where an episode ended."""
    targets = [(batch.info, mask.copy())]
    if isinstance(batch.info.get("final_info"), dict):
        batch.info["final_info"] = dict(batch.info["final_info"])
        targets.append((batch.info["final_info"], batch.ended))
    for info, rows in targets:
        info[key], info[f"_{key}"] = np.where(per_row(rows, values), values, 0), rows
