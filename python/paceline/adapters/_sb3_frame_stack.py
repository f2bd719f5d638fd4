"""Stable-Baselines3's `VecFrameStack`, on one kernel."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common import vec_env

from paceline import _core
from paceline._vector.outputs import Outputs

_LAST = "terminal_observation"


class VecFrameStack(vec_env.VecFrameStack):
    """SB3's `VecFrameStack`, with its arguments and its data, for any `VecEnv`.

    It moves each stack on in one pass, where SB3's rolls the whole batch and then fills it in.

    Example:
        >>> from stable_baselines3.common.env_util import make_vec_env
        >>> paceline.adapters.VecFrameStack(make_vec_env("CartPole-v1", 8), 3).reset().shape
        (8, 12)
    """

    __module__ = "paceline.adapters"

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        stacker: Any = self.stacked_obs
        keyed = isinstance(observations, dict)
        stackers = stacker.sub_stacked_observations if keyed else {None: stacker}
        frames: Any = observations if keyed else {None: observations}
        if not all(_fits(stackers[key], part) for key, part in frames.items()):
            observations, infos = stacker.update(observations, dones, infos)
            return observations, rewards, dones, infos
        stacks = {key: self._shift(key, stackers[key], part) for key, part in frames.items()}
        for env in np.flatnonzero(dones).tolist():
            last = infos[env].get(_LAST)
            if last is None:
                warnings.warn(f"VecFrameStack wrapping a VecEnv without {_LAST} info", stacklevel=2)
            for key, part in frames.items():
                axis = stackers[key].repeat_axis
                older = np.split(stacks[key][env], [-part[env].shape[axis]], axis)[0]
                if last is not None:
                    holder, name = (last, key) if keyed else (infos[env], _LAST)
                    holder[name] = np.concatenate((older, holder[name]), axis)
                older[...] = 0
        return stacks if keyed else stacks[None], rewards, dones, infos

    def _shift(self, key: Any, stacker: Any, frames: NDArray[Any]) -> NDArray[Any]:
        old = stacker.stacked_obs
        outputs = self.__dict__.setdefault("_outputs", {})
        if key not in outputs:
            outputs[key] = Outputs(len(old), old.shape[1:], old.dtype)
        new = outputs[key].empty(len(old))
        pixel = frames[0].nbytes if stacker.channels_first else frames.shape[-1] * frames.itemsize
        arrays = (np.ascontiguousarray(array).view(np.uint8) for array in (old, frames, new))
        _core.shift_channels((old[0].nbytes, pixel, stacker.n_stack), *arrays)
        stacker.stacked_obs = new
        return new


def _fits(stacker: Any, frames: Any) -> bool:
    """Whether the frames are as their space says. SB3 casts and broadcasts others."""
    space, count = stacker.observation_space, len(stacker.stacked_obs)
    plain = type(frames) is np.ndarray and frames.size > 0
    return plain and (frames.shape, frames.dtype) == ((count, *space.shape), space.dtype)
