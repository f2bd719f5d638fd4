"""The spaces of a pool, given those of its envs."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import utils

from paceline._vector.options import PoolOptions
from paceline._versions import batch_differing_spaces, is_space_dtype_shape_equiv

Space: TypeAlias = gymnasium.Space[Any]


class PoolSpaces:
    """Refuses envs that cannot be rows of one batch.

    In a `mixed` pool, the envs' spaces may differ as long as their shapes and dtypes agree.
    """

    def __init__(
        self,
        observations: Sequence[Space],
        actions: Sequence[Space],
        options: PoolOptions,
        mixed: bool = False,
    ):
        mode = options.observation_mode
        self._options, self._observations, self.mixed = options, observations, mixed
        self.single_observation = mode[1] if isinstance(mode, tuple) else observations[0]
        self._differing = mode == "different" or (mixed and _differ(observations))
        if mode == "different":
            # This comes before our checks, because its exception types are gymnasium's.
            batch_differing_spaces([space for _, space in _distinct(observations)])
        _check(observations, actions, self.single_observation, mode == "same", mixed)
        if mixed and mode == "same":
            self.single_observation = _by_size(observations)[1]

        # One policy head has to cover every env, and a row that can be any env admits only the
        # actions that all have.
        common, self.single_action = _by_size(actions)
        if options.lockstep and mixed and _differ(actions):
            self.action = batch_differing_spaces(list(actions))
        else:
            self.action = utils.batch_space(common, options.batch_size)

    @functools.cached_property
    def observation(self) -> Space:
        """Made on first use, because a batch's bounds take four times the memory of the batch."""
        if isinstance(self._options.observation_mode, tuple):
            return self._options.observation_mode[0]
        if self._options.lockstep and self._differing:
            return batch_differing_spaces(list(self._observations))
        return utils.batch_space(self.single_observation, self._options.batch_size)


def _by_size(spaces: Sequence[Space]) -> tuple[Space, Space]:
    """The narrowest and the widest of some Discrete spaces. Of other spaces, the first twice."""

    def size(space: Space) -> int:
        return int(space.n) if isinstance(space, Discrete) else 0

    distinct = [space for _, space in _distinct(spaces)]
    return min(distinct, key=size), max(distinct, key=size)


def _distinct(spaces: Sequence[Space]) -> list[tuple[int, Space]]:
    """Each space object, with the first env that has it."""
    firsts = dict(zip(map(id, reversed(spaces)), reversed(range(len(spaces))), strict=True))
    return [(env, spaces[env]) for env in sorted(firsts.values())]


def _differ(spaces: Sequence[Space]) -> bool:
    return any(space != spaces[0] for _, space in _distinct(spaces)[1:])


def _check(
    observations: Sequence[Space], actions: Sequence[Space], single: Space, same: bool, mixed: bool
) -> None:
    error = ValueError if mixed else RuntimeError
    for env, space in _distinct(observations):
        if space is single or space == single:
            continue
        facts = f"env {env} observes {space}, and the pool {single}"
        if same and not mixed:
            raise RuntimeError(
                f"{facts}: with observation_mode='same', some of the sub-environments observation "
                "spaces are not equivalent. If this is intentional, use "
                "`observation_mode='different'` instead."
            )
        if not is_space_dtype_shape_equiv(space, single):
            raise error(
                f"{facts}: the sub-environments observation spaces do not share a common shape "
                "and dtype, so they cannot share a pool"
            )
    for env, space in _distinct(actions)[1:]:
        if not (space == actions[0] or (mixed and _alike(space, actions[0]))):
            raise error(
                f"env {env} has the action space {space}, and env 0 has {actions[0]}; "
                "they cannot share a pool"
            )


def _alike(space: Space, other: Space) -> bool:
    return array_shape(space) is not None and is_space_dtype_shape_equiv(space, other)


def batches_like(space: Space, model: type) -> bool:
    """Whether gymnasium batches `space` as it does `model`. Users can register their own way."""
    return utils.concatenate.dispatch(type(space)) is utils.concatenate.dispatch(model)


def array_shape(space: Space) -> tuple[int, ...] | None:
    """The shape of a space whose values are single arrays."""
    return space.shape if batches_like(space, Box) else None


def batch_values(space: Space, values: list[Any]) -> Any:
    """Values of `space` as one batch, in the way that gymnasium has for the space."""
    if batches_like(space, gymnasium.Space):
        return tuple(values)
    empty: Any = utils.create_empty_array(space, len(values))
    return utils.concatenate(space, values, empty)
