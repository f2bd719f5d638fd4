"""Walking nested Dict and Tuple spaces, and values of the same structure."""

from collections.abc import Callable
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

#: The spaces whose batch is one array. A batch of any other leaf is a tuple of values.
ARRAY_SPACES = (Box, Discrete, MultiBinary, MultiDiscrete)


def map_leaves(function: Callable[..., Any], space: Space[Any], *trees: Any) -> Any:
    """`function(leaf, *parts)` for each leaf of `space`, nested as `space` is."""
    if isinstance(space, Dict):
        items = space.spaces.items()
        return {key: map_leaves(function, sub, *[t[key] for t in trees]) for key, sub in items}
    if isinstance(space, Tuple):
        parts = zip(space.spaces, *trees, strict=True)
        return tuple(map_leaves(function, *part) for part in parts)
    return function(space, *trees)


def leaves(space: Space[Any], tree: Any) -> list[Any]:
    """The parts of `tree`, in the order of the leaves of `space`."""
    found: list[Any] = []
    map_leaves(lambda _, part: found.append(part), space, tree)
    return found


def leaf_paths(space: Space[Any], prefix: str = "") -> list[str]:
    """Where each leaf is, as in `['robot'][0]`, in the order of `leaves`."""
    if not isinstance(space, (Dict, Tuple)):
        return [prefix]
    parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
    return [path for key, sub in parts for path in leaf_paths(sub, f"{prefix}[{key!r}]")]


def map_space(function: Callable[..., Space[Any]], space: Space[Any], *trees: Any) -> Space[Any]:
    """The space whose leaves are `function(leaf, *parts)`."""
    if isinstance(space, Dict):
        items = space.spaces.items()
        return Dict([(k, map_space(function, sub, *[t[k] for t in trees])) for k, sub in items])
    if isinstance(space, Tuple):
        return Tuple(map_space(function, *part) for part in zip(space.spaces, *trees, strict=True))
    return function(space, *trees)


def require_arrays(space: Space[Any], owner: str) -> None:
    for leaf in leaves(space, space):
        if not isinstance(leaf, ARRAY_SPACES):
            raise TypeError(
                f"{owner} takes Box, Discrete, MultiBinary and MultiDiscrete spaces, and Dicts "
                f"and Tuples of them, but got {leaf}"
            )
