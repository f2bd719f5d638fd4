"""Torch and JAX arrays in and out."""

import functools
from typing import Any

from gymnasium.vector import VectorEnv

from paceline._vector import arguments
from paceline._vector.arrays import (
    Converter,
    from_numpy,
    jax_device,
    to_jax,
    to_numpy,
    torch_converter,
)
from paceline._vector.backend import Step
from paceline.wrappers._base import Wrapper
from paceline.wrappers._batch import Index, Mask


class _Conversion(Wrapper):
    _convert: Converter

    def _actions(self, actions: Any) -> Any:
        return to_numpy(actions)

    def _reset_options(self, options: Any) -> tuple[Mask, dict[str, Any] | None]:
        return super()._reset_options(to_numpy(options))

    def _deliver(self, result: Step, envs: Index) -> Step:
        convert = self._convert
        observations, rewards, terminated, truncated, info = result
        return (
            from_numpy(convert, observations),
            from_numpy(convert, rewards),
            from_numpy(convert, terminated),
            from_numpy(convert, truncated),
            from_numpy(convert, info) if info else {},
        )

    def _show(self, observations: Any, info: dict[str, Any], envs: Index, started: Mask) -> Any:
        return from_numpy(self._convert, (observations, info))


class NumpyToTorch(_Conversion):
    """Take torch tensors from any device, and return tensors on `device`, infos included.

    On the CPU, which is the default, a tensor shares the memory that the envs wrote.
    """

    def __init__(self, env: VectorEnv, device: Any = None):
        super().__init__(env)
        torch = arguments.require("torch", "NumpyToTorch", "torch")
        self.device = torch.device("cpu" if device is None else device)
        self._convert = torch_converter(self.device)


class NumpyToJax(_Conversion):
    """Take JAX arrays, and return them on `device`, infos included.

    `device` is a JAX device or a platform's name, such as "gpu". The default is JAX's own.
    """

    def __init__(self, env: VectorEnv, device: Any = None):
        super().__init__(env)
        self.device = device
        self._convert = functools.partial(to_jax, device)
        arguments.require("jax", "NumpyToJax", "jax")
        jax_device(device)  # It refuses a platform that is not there.
