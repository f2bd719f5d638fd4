"""OpenAI's gym, which gymnasium replaced. It is imported only when it is needed."""

import importlib.util
from typing import Any

from gymnasium import spaces

from paceline._versions import release


def installed() -> tuple[int, ...] | None:
    """Its release, such as (0, 23), or `None` if it is not installed."""
    if importlib.util.find_spec("gym") is None:
        return None
    import gym

    return release(gym.__version__)


def has_four_value_step() -> bool:
    """Before 0.26, `step` gives one `done` flag and `reset` only the observation."""
    return (installed() or (0, 26)) < (0, 26)


def space(ours: Any) -> Any:
    """Gym's form of a gymnasium space."""
    import gym

    match ours:
        case spaces.Box():
            return gym.spaces.Box(ours.low, ours.high, ours.shape, ours.dtype)
        case spaces.Discrete():
            return gym.spaces.Discrete(int(ours.n), start=int(ours.start))
        case spaces.MultiDiscrete():
            return gym.spaces.MultiDiscrete(ours.nvec, ours.dtype)
        case spaces.MultiBinary():
            return gym.spaces.MultiBinary(ours.n)
        case spaces.Tuple():
            return gym.spaces.Tuple([space(part) for part in ours])
        case spaces.Dict():
            return gym.spaces.Dict([(key, space(part)) for key, part in ours.items()])
    raise TypeError(f"gym has no space like {ours}")
