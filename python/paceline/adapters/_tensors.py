"""Observations and actions between a vector env and a torch trainer."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.vector import VectorEnv

from paceline._vector.arrays import to_numpy, torch_converter
from paceline.adapters._stepper import Outcome
from paceline.spaces._batching import as_rows
from paceline.spaces._tree import map_leaves

_SIGNED = {"torch.uint16": torch.int16, "torch.uint32": torch.int32, "torch.uint64": torch.int64}


class Tensors:
    """Tensors that are on `device` already, as a simulator's are, stay there."""

    def __init__(self, envs: VectorEnv, device: torch.device):
        self._envs, self.device = envs, device
        self._from_numpy = torch_converter(device)

    def tensor(self, values: Any) -> torch.Tensor:
        if torch.is_tensor(values):
            return values.to(self.device)
        return self._from_numpy(np.asarray(to_numpy(values)))

    def column(self, values: Any, dtype: torch.dtype) -> torch.Tensor:
        return self.tensor(values).to(dtype)[:, None]

    def observations(self, observations: Any) -> Any:
        space = self._envs.single_observation_space
        return map_leaves(lambda _, part: self.tensor(part), space, observations)

    def with_finals(self, observations: Any, outcome: Outcome) -> Any:
        """Tensors of observations, with the last one of each episode that `outcome` ended."""
        if not len(outcome.ended):
            return observations
        rows = self.tensor(outcome.ended)

        def replace(_: Space[Any], part: torch.Tensor, finals: Any) -> torch.Tensor:
            # torch cannot index into its wider unsigned dtypes, so their bits go as signed ones.
            bits = _SIGNED.get(str(part.dtype), part.dtype)
            finals = self.tensor(finals).to(part.dtype).view(bits)
            return part.view(bits).index_put((rows,), finals).view(part.dtype)

        return map_leaves(
            replace, self._envs.single_observation_space, observations, outcome.finals
        )

    def actions(self, actions: Any) -> Any:
        """Tensors of actions with the shapes and dtypes of the env's action space."""
        on_device = getattr(self._envs.unwrapped, "device", None) is not None

        def convert(leaf: Any, part: torch.Tensor) -> Any:
            part = part.detach().reshape(len(part), *leaf.shape)
            if on_device:
                return part.to(getattr(torch, leaf.dtype.name))
            # An env may keep its action, and the trainer may reuse the tensor.
            return np.array(as_rows(leaf, to_numpy(part)))

        return map_leaves(convert, self._envs.single_action_space, actions)
