"""Agreeing on a pool's spaces, laying observations out, and splitting batches of actions."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Tuple
from gymnasium.spaces.utils import is_space_dtype_shape_equiv
from gymnasium.vector import utils

from paceline._backends.python.options import Options
from paceline._vector.interface import by_size, host_array

Space: TypeAlias = gymnasium.Space[Any]


@dataclasses.dataclass(frozen=True)
class Spaces:
    single_observation: Space
    observation: Space
    single_action: Space
    action: Space


def agree(observations: Sequence[Space], actions: Sequence[Space], options: Options) -> Spaces:
    """The pool's spaces, given each env's. Refuses envs that cannot be rows of one batch."""
    mode, rows = options.observation_mode, options.batch_size
    lockstep = rows == options.num_envs
    single = mode[1] if isinstance(mode, tuple) else observations[0]
    # This comes before the checks, because its exception types are gymnasium's.
    differing = utils.batch_differing_spaces(list(observations)) if mode == "different" else None
    _check(observations, actions, single, options)
    if differing is None and options.mixed and _differ(observations):
        differing = utils.batch_differing_spaces(list(observations))
        single = single if isinstance(mode, tuple) else by_size(observations)[1]

    if isinstance(mode, tuple):
        observation = mode[0]
    elif lockstep and differing is not None:
        observation = differing
    else:
        observation = utils.batch_space(single, rows)

    if not (options.mixed and _differ(actions)):
        return Spaces(single, observation, actions[0], utils.batch_space(actions[0], rows))
    # One policy head has to cover every env, and a row that can be any env admits only the
    # actions that all have.
    narrowest, widest = by_size(actions)
    if lockstep:
        return Spaces(single, observation, widest, utils.batch_differing_spaces(list(actions)))
    return Spaces(single, observation, widest, utils.batch_space(narrowest, rows))


def _distinct(spaces: Sequence[Space]) -> list[tuple[int, Space]]:
    """Each space object, with the first env that has it."""
    seen: dict[int, tuple[int, Space]] = {}
    for env, space in enumerate(spaces):
        seen.setdefault(id(space), (env, space))
    return list(seen.values())


def _differ(spaces: Sequence[Space]) -> bool:
    return any(space != spaces[0] for _, space in _distinct(spaces)[1:])


def _check(
    observations: Sequence[Space], actions: Sequence[Space], single: Space, options: Options
) -> None:
    error = ValueError if options.mixed else RuntimeError
    for env, space in _distinct(observations):
        if space is single or space == single:
            continue
        facts = f"env {env} observes {space}, and the pool {single}"
        if options.observation_mode == "same" and not options.mixed:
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
        if not (space == actions[0] or (options.mixed and _alike(space, actions[0]))):
            raise error(
                f"env {env} has the action space {space}, and env 0 has {actions[0]}; "
                "they cannot share a pool"
            )


def _alike(space: Space, other: Space) -> bool:
    return array_shape(space) is not None and is_space_dtype_shape_equiv(space, other)


def _batches_like(space: Space, model: type) -> bool:
    """Whether gymnasium batches `space` as it does `model`. Users can register their own way."""
    return utils.concatenate.dispatch(type(space)) is utils.concatenate.dispatch(model)


def array_shape(space: Space) -> tuple[int, ...] | None:
    """The shape of a space whose values are single arrays."""
    return space.shape if _batches_like(space, Box) else None


def layout(space: Space, name: str = "the observation") -> tuple[str, Any]:
    """Describes a space to `_core.Sheets`."""
    if array_shape(space) is not None:
        return "array", (np.dtype(space.dtype), space.shape, name)
    if isinstance(space, Dict) and _batches_like(space, Dict):
        return "dict", [(key, layout(part, f"{name}[{key!r}]")) for key, part in space.items()]
    if isinstance(space, Tuple) and _batches_like(space, Tuple):
        return "tuple", [layout(part, f"{name}[{index}]") for index, part in enumerate(space)]
    return "opaque", functools.partial(_batch, space)


def _batch(space: Space, values: list[Any]) -> Any:
    if _batches_like(space, gymnasium.Space):
        return tuple(values)
    empty: Any = utils.create_empty_array(space, len(values))
    return utils.concatenate(space, values, empty)


def _leaves(space: Space) -> list[Space]:
    if isinstance(space, (Dict, Tuple)):
        parts = space.values() if isinstance(space, Dict) else space
        return [leaf for part in parts for leaf in _leaves(part)]
    return [space]


def row_bytes(space: Space) -> int:
    """The size of the arrays in one observation."""
    arrays = [(leaf.dtype, array_shape(leaf)) for leaf in _leaves(space)]
    return sum(np.dtype(d).itemsize * int(np.prod(s)) for d, s in arrays if s is not None)


def check_shareable(space: Space) -> None:
    """Refuses a space that gymnasium knows no shared memory for."""
    dispatch = utils.create_shared_memory.dispatch
    for leaf in _leaves(space):
        if dispatch(type(leaf)) is dispatch(gymnasium.Space):
            raise ValueError(
                f"shared_memory=True cannot hold the custom space {leaf}. Leave shared_memory "
                "out, and its values are sent as messages."
            )


def split_actions(space: Space, actions: Any, count: int, name: str = "actions") -> list[Any]:
    """One action for each of `count` envs, each of the type and dtype that the caller gave."""
    shape = array_shape(space)
    if shape is not None:
        return _split_array(actions, (count, *shape), name)
    if isinstance(space, Dict):
        if not isinstance(actions, Mapping) or not space.keys() <= actions.keys():
            raise _refusal(f"{name} to be a dict of batches, with the keys {list(space.keys())}")
        parts = {k: split_actions(s, actions[k], count, f"{name}[{k!r}]") for k, s in space.items()}
        return [{key: part[row] for key, part in parts.items()} for row in range(count)]
    if isinstance(space, Tuple):
        if isinstance(actions, Mapping) or _length(actions) != len(space):
            raise _refusal(f"{name} to be a tuple of {len(space)} batches")
        each = [split_actions(s, actions[i], count, f"{name}[{i}]") for i, s in enumerate(space)]
        return [tuple(part[row] for part in each) for row in range(count)]
    if not _batches_like(space, gymnasium.Space):
        actions = list(utils.iterate(utils.batch_space(space, count), actions))
    if isinstance(actions, str) or _length(actions) != count:
        raise _refusal(f"{count} {name}, one for each env, got {actions!r:.200}")
    return list(actions)


def _split_array(actions: Any, expected: tuple[int, ...], name: str) -> list[Any]:
    if hasattr(actions, "__next__"):
        actions = list(actions)
    if isinstance(actions, (list, tuple)):
        actions = [_as_numpy(action) for action in actions]
    else:
        actions = _as_numpy(actions)
    try:
        shape: Any = np.shape(actions)
    except ValueError:
        shape = "rows of different shapes"
    if shape != expected:
        raise _refusal(f"{name} of shape {expected}, one for each env, got {shape}")
    return list(actions)


def _as_numpy(value: Any) -> Any:
    """Tensors of other libraries become arrays."""
    if isinstance(value, (np.ndarray, np.generic)) or not hasattr(value, "__array__"):
        return value
    # A torch tensor that requires grad refuses `__array__`.
    return host_array(value)[()]


def _length(value: Any) -> int | None:
    try:
        return len(value)
    except TypeError:
        return None


def _refusal(expectation: str) -> ValueError:
    return ValueError(f"expected {expectation}. No env was stepped.")
