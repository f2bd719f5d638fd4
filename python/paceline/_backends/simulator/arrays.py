"""The few array operations that the vector env needs, in numpy or on a torch device."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from paceline._vector import arguments
from paceline._vector.arrays import is_tensor, to_numpy, torch_converter


def _torch() -> Any:
    return arguments.require("torch", "A simulator with a device", "torch")


class NumpyArrays:
    def array(self, values: Any, dtype: DTypeLike | None = None, copy: bool = False) -> Any:
        array = np.asarray(to_numpy(values), dtype)
        return array.copy() if copy else array

    def output(self, name: str, values: Any) -> Any:
        """What the user's code returned, as an array."""
        if is_tensor(values):
            raise TypeError(f"{name} is a torch tensor, so the simulator needs a torch `device`")
        return np.asarray(values)

    def has_dtype(self, array: Any, dtype: DTypeLike) -> bool:
        return array.dtype == dtype

    def ids(self, mask: Any) -> Any:
        return np.flatnonzero(mask)


class TorchArrays:
    def __init__(self, device: Any):
        self.device = _torch().device(device)

    def _dtype(self, dtype: DTypeLike) -> Any:
        name = np.dtype(dtype).name
        metal = self.device.type == "mps"  # It has no float64.
        return getattr(_torch(), "float32" if metal and name == "float64" else name)

    def array(self, values: Any, dtype: DTypeLike | None = None, copy: bool = False) -> Any:
        if not is_tensor(values):
            values = torch_converter(self.device)(np.asarray(to_numpy(values)))
        return values.to(self.device, None if dtype is None else self._dtype(dtype), copy=copy)

    def output(self, name: str, values: Any) -> Any:
        return self.array(values)

    def has_dtype(self, array: Any, dtype: DTypeLike) -> bool:
        return array.dtype == self._dtype(dtype)

    def ids(self, mask: Any) -> Any:
        return mask.nonzero()[:, 0]
