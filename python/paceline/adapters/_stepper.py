"""What every trainer wants from a step: the last observation of an episode and the next's first."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from paceline._vector.arrays import is_tensor, to_numpy
from paceline.spaces._tree import map_leaves, require_arrays
from paceline.wrappers._base import autoreset_mode_of, batch_size_of, below_ours, check_life_loss
from paceline.wrappers._batch import Ids, Mask, read_finals, take_rows


def layers(envs: Any) -> Iterator[Any]:
    """`envs` and what it wraps, outermost first."""
    yield envs
    if isinstance(envs, VectorWrapper):
        yield from layers(envs.env)


@dataclasses.dataclass
class Outcome:
    #: What to act on next. For the envs that ended, it begins a new episode.
    observations: Any
    rewards: NDArray[Any]
    terminated: Mask
    truncated: Mask
    #: The envs that ended, and a batch of their last observations if there are any.
    ended: Ids
    finals: Any
    #: The step's info for the envs that go on, the same for those that ended, and their reset's.
    info: dict[str, Any]
    final_info: dict[str, Any]
    reset_info: dict[str, Any]


class Stepper:
    """Drives a vector env in any autoreset mode as though it reset in the same step."""

    def __init__(self, envs: VectorEnv, owner: str):
        if not isinstance(envs, VectorEnv):
            raise TypeError(f"{owner} takes a vector env, as make_vec returns, got {type(envs)}")
        if batch_size_of(envs) != envs.num_envs:
            raise ValueError(f"{owner} steps all envs together; make them without batch_size")
        require_arrays(envs.single_observation_space, owner)
        require_arrays(envs.single_action_space, owner)
        check_life_loss(envs, owner)
        self._same_step = autoreset_mode_of(envs) == AutoresetMode.SAME_STEP
        if not (self._same_step or _honours_reset_mask(below_ours(envs))):
            raise ValueError(
                f"{owner} cannot reset single envs of {below_ours(envs)}. Make the envs with "
                'vectorization_mode="sync" or "async" and vector_kwargs={"autoreset_mode": '
                '"SameStep"}, or use only the wrappers of paceline.wrappers'
            )
        self.envs = envs
        self._borrowed = any(getattr(layer, "copy", True) is False for layer in layers(envs))

    def reset(self, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.envs.reset(seed=seed, options=options)
        return self._owned(observations), info

    def step(self, actions: Any) -> Outcome:
        observations, *scalars, info = self.envs.step(actions)
        rewards, terminated, truncated = to_numpy(scalars)
        mask, space = terminated | truncated, self.envs.single_observation_space
        ended, finals, final_info, reset_info = np.flatnonzero(mask), None, info, info
        if len(ended) and self._same_step:
            found = read_finals(space, info, mask) if "final_obs" in info else None
            # A flag may come without a reset, as Atari's `life_loss_info` does.
            finals = take_rows(space, observations, ended)
            if found:
                rows = np.searchsorted(ended, found[0])
                map_leaves(lambda _, old, new: old.__setitem__(rows, new), space, finals, found[1])
            final_info = info.get("final_info", info)
        elif len(ended):
            finals = take_rows(space, observations, ended)
            observations, reset_info = self.envs.reset(options={"reset_mask": mask})
        observations = self._owned(observations)
        return Outcome(
            observations,
            rewards,
            terminated,
            truncated,
            ended,
            finals,
            info,
            final_info,
            reset_info,
        )

    def _owned(self, observations: Any) -> Any:
        """Trainers keep an observation across the next step."""
        if not self._borrowed:
            return observations

        def copy(_: Any, part: Any) -> Any:
            return part.clone() if is_tensor(part) else np.array(part)

        return map_leaves(copy, self.envs.single_observation_space, observations)


def _honours_reset_mask(envs: Any) -> bool:
    if isinstance(envs, (gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv)):
        return True
    return any(kind.__module__.startswith("paceline.") for kind in type(envs).__mro__)
