"""TorchRL's `EnvBase`."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from tensordict import TensorDict
from torchrl.data import Binary, Bounded, Categorical, Composite, MultiCategorical, Unbounded
from torchrl.envs import EnvBase

from paceline._vector.arrays import to_numpy
from paceline.adapters._stepper import Stepper, record_true_scores, records_statistics
from paceline.adapters._tensors import Tensors
from paceline.wrappers._flat import bounds

_FLAGS = ("done", "terminated", "truncated")


class TorchRLEnv(EnvBase):
    """`step` shows an episode's last observation, and the `reset` after it the next one's first.

    By then the vector env has reset itself, so that `reset` only has to say what it saw.
    """

    def __init__(self, envs: VectorEnv, device: Any, info_keys: Sequence[str]):
        stepper = Stepper(envs, "to_torchrl", on_device=True)
        record_true_scores(envs)
        if device is None:
            device = getattr(envs, "device", None) or getattr(envs.unwrapped, "device", None)
        count = envs.num_envs
        super().__init__(
            device=torch.device("cpu" if device is None else device), batch_size=[count]
        )
        self.vector_env, self._stepper, self._tensors = envs, stepper, Tensors(envs, self.device)
        space = envs.single_observation_space
        self._keyed = space if isinstance(space, Dict) else Dict(observation=space)
        if reserved := {"action", "reward", "next", *_FLAGS} & set(self._keyed.spaces):
            raise ValueError(
                f"TorchRL has its own use for the observation's keys {sorted(reserved)}"
            )
        self._infos = _info_paths(envs, info_keys, self._keyed)
        spec = _spec(self._keyed, self.device)
        for path in self._infos:
            spec[path] = Unbounded((1,), device=self.device, dtype=torch.float32)
        self.observation_spec = spec.expand(count)
        #: The numbers of the info that goes with `_shown`.
        self._shown_infos = np.zeros((len(self._infos), count), np.float32)
        self.full_action_spec = _spec(Dict(action=envs.single_action_space), self.device).expand(
            count
        )
        self.reward_spec = Unbounded((count, 1), device=self.device, dtype=torch.float32)
        flag = Categorical(2, (count, 1), device=self.device, dtype=torch.bool)
        self.full_done_spec = Composite({key: flag.clone() for key in _FLAGS}, shape=(count,))
        self.is_closed = False
        self._next_seed: int | None = None
        self._shown: Any = None
        #: Envs at the start of an episode that TorchRL has yet to ask for.
        self._fresh = np.zeros(count, bool)
        #: Envs that moved while TorchRL held them still, as it does with those that are done.
        self._adrift = np.zeros(count, bool)

    def _set_seed(self, seed: int | None) -> None:
        self._next_seed = seed

    def _reset(self, tensordict: Any = None, **kwargs: Any) -> TensorDict:
        asked = None if tensordict is None else tensordict.get("_reset", None)
        mask = np.ones_like(self._fresh) if asked is None else to_numpy(asked).reshape(-1)
        seed, options = kwargs.get("seed", self._next_seed), kwargs.get("options")
        needed = mask & ~self._fresh if seed is None and not options else mask
        if needed.any():
            if not (needed.all() or self._shown is None):
                options = {**(options or {}), "reset_mask": needed.copy()}
            observations, info = self._stepper.reset(seed, options)
            self._shown = self._tensors.observations(observations)
            self._shown_infos[:, needed] = self._numbers(info)[:, needed]
            self._next_seed = None
        self._fresh &= ~mask
        self._adrift &= ~mask
        # The step's result may hold the same tensors, and TorchRL writes into a reset's.
        return self._pack(self._shown, self._shown_infos).clone()

    def _step(self, tensordict: TensorDict) -> TensorDict:
        moving = tensordict.get("_step", None)
        held = np.zeros_like(self._fresh) if moving is None else ~to_numpy(moving).reshape(-1)
        if (self._adrift & ~held).any():
            raise RuntimeError("an env that '_step' held still must be reset before it goes on")
        tensors = self._tensors
        actions = _unnest(self.vector_env.single_action_space, tensordict.get("action"))
        outcome = self._stepper.step(tensors.actions(actions))
        self._shown = tensors.observations(outcome.observations)
        self._fresh = outcome.terminated | outcome.truncated
        numbers = self._shown_infos = self._numbers(outcome.info)
        if self._infos and len(outcome.ended):
            # The statistics are the vector env's own, which need not repeat them in `final_info`.
            scores = np.array([path[0] == "episode" for path in self._infos])[:, None]
            scores = scores & ("episode" in outcome.info)
            last = np.where(self._fresh & ~scores, self._numbers(outcome.final_info), numbers)
            first = np.where(scores, 0, self._numbers(outcome.reset_info))
            numbers, self._shown_infos = last, np.where(self._fresh, first, numbers)
        result = self._pack(tensors.with_finals(self._shown, outcome), numbers)
        result.set("reward", tensors.column(outcome.rewards.astype(np.float32), torch.float32))
        flags = (self._fresh.copy(), outcome.terminated, outcome.truncated)
        for key, values in zip(_FLAGS, flags, strict=True):
            result.set(key, tensors.column(values, torch.bool))
        if held.any():
            self._adrift |= held
            still = self._skip_tensordict(tensordict).select(*result.keys(True, True))
            result = result.where(tensors.tensor(~held), still)
        return result

    def _numbers(self, info: dict[str, Any]) -> NDArray[np.float32]:
        """A row for each of the infos that are passed on, with 0 for an env that has none."""
        numbers = np.zeros_like(self._shown_infos)
        for row, path in zip(numbers, self._infos, strict=True):
            with contextlib.suppress(KeyError):
                row[:] = to_numpy(functools.reduce(operator.getitem, path, info))
        return numbers

    def _pack(self, observations: Any, infos: NDArray[np.float32]) -> TensorDict:
        keyed = isinstance(self.vector_env.single_observation_space, Dict)
        entries = _nest(observations if keyed else {"observation": observations})
        result = TensorDict(entries, batch_size=self.batch_size, device=self.device)
        for path, row in zip(self._infos, infos, strict=True):
            result.set(path, self._tensors.column(row.copy(), torch.float32))
        return result

    def close(self, *, raise_if_closed: bool = True) -> None:
        self.vector_env.close()
        super().close(raise_if_closed=raise_if_closed)

    def __del__(self) -> None:
        """TorchRL closes an env that is dropped, but the vector env is the caller's."""


def _info_paths(envs: VectorEnv, keys: Sequence[str], taken: Dict) -> list[tuple[str, ...]]:
    """The infos to pass on, each as its keys in the nested dict."""
    if isinstance(keys, str):
        raise TypeError(f"info_keys is a list of keys, such as [{keys!r}]")
    if clashes := {"action", "reward", "next", *_FLAGS, *taken.spaces} & set(keys):
        raise ValueError(f"info_keys has {sorted(clashes)}, which the TensorDict uses already")
    recorded = records_statistics(envs) and "episode" not in taken.spaces
    scores = [("episode", "r"), ("episode", "l")] if recorded or "episode" in keys else []
    return [*scores, *((key,) for key in keys if key != "episode")]


def _nest(values: Any) -> Any:
    """A TensorDict has no tuples, so their items go under the keys "0", "1" and so on."""
    if isinstance(values, tuple):
        values = {str(index): part for index, part in enumerate(values)}
    return (
        {key: _nest(part) for key, part in values.items()} if isinstance(values, dict) else values
    )


def _unnest(space: Space[Any], values: Any) -> Any:
    if isinstance(space, Tuple):
        return tuple(_unnest(sub, values[str(index)]) for index, sub in enumerate(space.spaces))
    if isinstance(space, Dict):
        return {key: _unnest(sub, values[key]) for key, sub in space.spaces.items()}
    return values


def _spec(space: Any, device: torch.device) -> Any:
    """The spec of one env's values. Discrete ones are indices, not one-hot vectors."""
    if isinstance(space, (Dict, Tuple)):
        parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
        return Composite({str(key): _spec(sub, device) for key, sub in parts}, device=device)
    common = {"shape": space.shape, "device": device, "dtype": getattr(torch, space.dtype.name)}
    if isinstance(space, Discrete) and space.start == 0:
        return Categorical(int(space.n), **common)
    if isinstance(space, MultiDiscrete) and not space.start.any():
        return MultiCategorical(torch.tensor(space.nvec), remove_singleton=False, **common)
    if isinstance(space, MultiBinary):
        return Binary(space.shape[-1], **common)
    if isinstance(space, Box) and not (space.bounded_below | space.bounded_above).any():
        return Unbounded(**common)
    return Bounded(*(torch.tensor(np.asarray(bound)) for bound in bounds(space)), **common)
