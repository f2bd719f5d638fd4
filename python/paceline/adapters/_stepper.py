"""What every trainer wants from a step: the last observation of an episode and the next's first."""

import dataclasses
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline._backends.native.vector_env import NativeVectorEnv
from paceline._vector.arrays import is_tensor, to_numpy
from paceline._vector.env import VectorEnv as Pool
from paceline._vector.flat_infos import nest
from paceline._vector.foreign import (
    autoreset_mode_of,
    batch_size_of,
    capabilities_of,
    check_life_loss,
    has_flat_infos,
    is_gymnasium_batch,
    layers,
)
from paceline._vector.spaces import Space
from paceline._versions import AutoresetMode, vector_wrappers
from paceline.spaces._tree import leaves, map_leaves, require_arrays
from paceline.wrappers import RecordEpisodeStatistics, TimeLimit
from paceline.wrappers._base import below_ours
from paceline.wrappers._batch import Ids, Mask, read_finals, take_rows


def records_statistics(envs: VectorEnv) -> bool:
    """Whether the pool, or a vector wrapper around it, reports `info["episode"]`."""
    recorders = (RecordEpisodeStatistics, vector_wrappers.RecordEpisodeStatistics)
    own = getattr(envs.unwrapped, "record_episode_statistics", False) is True
    return own or any(isinstance(layer, recorders) for layer in layers(envs))


def record_true_scores(envs: VectorEnv, required: bool = False) -> None:
    """Turn an Atari pool's statistics on. Only it knows a whole game's unclipped score."""
    pool: Any = envs.unwrapped
    own = capabilities_of(pool)
    if own.family != "atari" or own.python_envs or records_statistics(envs):
        return
    # The pool would not see the episodes that a wrapper cuts short.
    if isinstance(pool, NativeVectorEnv) and not any(
        isinstance(w, TimeLimit) for w in layers(envs)
    ):
        pool._record_statistics()
    elif required:
        raise ValueError(
            "these Atari envs would report the sums of clipped rewards as their scores. Pass "
            "record_episode_statistics=True, and any max_episode_steps, to make_vec; or put "
            "paceline.wrappers.RecordEpisodeStatistics outermost to get those sums."
        )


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
    """Drives a vector env in any autoreset mode as though it reset in the same step.

    With `on_device`, final observations that are torch tensors stay where they are.
    """

    _flat_infos = False  # For the pickles of `to_sb3`'s result that hold a `Stepper`.

    def __init__(self, envs: VectorEnv, owner: str, on_device: bool = False):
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
        self.envs, self._on_device, self._flat_infos = envs, on_device, has_flat_infos(envs)
        self._borrowed = any(getattr(layer, "copy", True) is False for layer in layers(envs))

    def reset(self, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.envs.reset(seed=seed, options=options)
        return self._owned(observations), nest(info) if self._flat_infos else info

    def step(self, actions: Any) -> Outcome:
        observations, *scalars, info = self.envs.step(actions)
        info = nest(info) if self._flat_infos else info
        rewards, terminated, truncated = to_numpy(scalars)
        mask, space = terminated | truncated, self.envs.single_observation_space
        ended, finals, final_info, reset_info = np.flatnonzero(mask), None, info, info
        if len(ended):
            tensors = self._on_device and all(map(is_tensor, leaves(space, observations)))
            finals = (_tensor_finals if tensors else _finals)(space, observations, info, ended)
            if self._same_step:
                final_info = info.get("final_info", info)
            else:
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


def _finals(space: Space, observations: Any, info: dict[str, Any], ended: Ids) -> Any:
    """The last observations of `ended`: from `final_obs`, or the batch's where no reset came."""
    finals = take_rows(space, observations, ended)
    mask = np.isin(np.arange(len(leaves(space, observations)[0])), ended)
    if "final_obs" in info and (found := read_finals(space, info, mask)):
        rows = np.searchsorted(ended, found[0])
        map_leaves(lambda _, old, new: old.__setitem__(rows, new), space, finals, found[1])
    return finals


def _tensor_finals(space: Space, observations: Any, info: dict[str, Any], ended: Ids) -> Any:
    """As `_finals`, without leaving the tensors' device."""
    if "final_env_ids" in info:
        return info["final_obs"]
    finals, was_reset = info.get("final_obs"), to_numpy(info.get("_final_obs"))

    def row(env: int) -> Any:
        if finals is None or not (was_reset is None or was_reset[env]):
            return map_leaves(lambda _, part: part[env], space, observations)
        if isinstance(finals, np.ndarray):  # Gymnasium's array of objects.
            return finals[env]
        return map_leaves(lambda _, part: part[env], space, finals)

    stack = sys.modules["torch"].stack
    return map_leaves(lambda _, *parts: stack(parts), space, *map(row, ended.tolist()))


def _honours_reset_mask(envs: Any) -> bool:
    known = (Pool, gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv)
    return isinstance(envs, known) and not is_gymnasium_batch(envs)
