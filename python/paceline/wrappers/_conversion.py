"""Torch and JAX arrays in and out."""

import functools
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from paceline._vector import arguments
from paceline._vector.arrays import (
    Converter,
    from_numpy,
    jax_device,
    to_jax,
    to_numpy,
    to_torch_together,
    torch_converter,
)
from paceline._vector.backend import Step
from paceline.wrappers._base import Wrapper
from paceline.wrappers._batch import Index, Mask
from paceline.wrappers._device_stacks import DeviceStacks, could_be_stacks


class _Conversion(Wrapper):
    device: Any
    _helpers: tuple[str, ...] = ("_convert",)
    _convert: Converter

    def _actions(self, actions: Any) -> Any:
        return to_numpy(actions)

    def _reset_options(self, options: Any) -> tuple[Mask, dict[str, Any] | None]:
        return super()._reset_options(to_numpy(options))

    def _deliver(self, result: Step, envs: Index) -> Step:
        return self._convert_all(result, envs)

    def _show(self, observations: Any, info: dict[str, Any], envs: Index, started: Mask) -> Any:
        return self._convert_all((observations, info), envs)

    def _convert_all(self, values: tuple[Any, ...], envs: Index) -> Any:
        """`values` has the observations first and the info last."""
        convert = self._convert
        return tuple([from_numpy(convert, value) for value in values])


class NumpyToTorch(_Conversion):
    """Take torch tensors from any device, and return tensors on `device`, infos included.

    On the CPU, which is the default, a tensor shares the memory that the envs wrote. Another device
    keeps each env's last frames, so of a frame stack only the new frames are sent there.

    Args:
        env: The vector env.
        device: A torch device, or its name.
    """

    _helpers = ("_convert", "_stacks")
    _stacks: DeviceStacks | None = None

    def __init__(self, env: VectorEnv, device: Any = None):
        super().__init__(env)
        torch = arguments.require("torch", "NumpyToTorch", "torch")
        self.device = torch.device("cpu" if device is None else device)
        self._rebuild_helpers(None)

    def _rebuild_helpers(self, description: None) -> None:
        self._convert = torch_converter(self.device)

    def _convert_all(self, values: tuple[Any, ...], envs: Index) -> Any:
        if str(self.device) == "cpu":
            return super()._convert_all(values, envs)
        observations, *scalars, info = values
        ids = np.arange(self.num_envs)[envs]
        # If a transfer fails half way, the two tables of frames differ, and must not be used again.
        stacks, self._stacks = self._stacks, None
        if stacks is None and could_be_stacks(observations):
            stacks = DeviceStacks(self.num_envs, observations, self.device)
        if stacks is not None:
            # A final stack follows the latest one, so it goes before the reset's.
            for key in info.keys() & {"final_obs", "final_observation"}:
                info = {**info, key: stacks.send(info[key], ids)}
            observations = stacks.send(observations, ids)
        self._stacks = stacks
        return to_torch_together(self.device, (observations, *scalars, info))


class NumpyToJax(_Conversion):
    """Take JAX arrays, and return them on `device`, infos included.

    Args:
        env: The vector env.
        device: A JAX device or a platform's name, such as "gpu". The default is JAX's own.
    """

    def __init__(self, env: VectorEnv, device: Any = None):
        super().__init__(env)
        self.device = device
        self._rebuild_helpers(None)
        arguments.require("jax", "NumpyToJax", "jax")
        jax_device(device)  # It refuses a platform that is not there.

    def _rebuild_helpers(self, description: None) -> None:
        self._convert = functools.partial(to_jax, self.device)
