"""The checked options of a pool of Python envs."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import gymnasium
from gymnasium.vector import AutoresetMode

from paceline._vector import arguments
from paceline._vector.memory import check_fits

Env: TypeAlias = gymnasium.Env[Any, Any]
Factory: TypeAlias = Callable[[], Env]

#: Less than any env takes, with its slot and its wrappers.
ENV_BYTES = 2048


class MixedFactories(list[Factory]):
    """The factories of a mixed pool, whose spaces may differ as long as their shapes agree."""


@dataclasses.dataclass(frozen=True)
class Options:
    """What every backend needs to know."""

    num_envs: int
    observation_mode: Any
    autoreset_mode: AutoresetMode
    batch_size: int
    statistics: bool
    reset_pool: int
    mixed: bool

    @classmethod
    def parse(cls, factories: Sequence[Factory], given: dict[str, Any]) -> "Options":
        count = arguments.integer("the number of envs", len(factories), 1)
        check_fits(count, ENV_BYTES)
        for index, factory in enumerate(factories):
            if not callable(factory):
                raise TypeError(f"env_fns[{index}] must be a function that makes an env: {factory}")
        statistics = given["record_episode_statistics"]
        reset_pool = optional_integer("reset_pool", given["reset_pool"], 0, 2**31)
        check_fits(reset_pool, ENV_BYTES, "reset_pool")
        return cls(
            num_envs=count,
            observation_mode=_observation_mode(given["observation_mode"]),
            autoreset_mode=arguments.autoreset_mode(given["autoreset_mode"]),
            batch_size=optional_integer("batch_size", given["batch_size"], 0, count) or count,
            statistics=arguments.flag("record_episode_statistics", statistics),
            reset_pool=reset_pool,
            mixed=isinstance(factories, MixedFactories),
        )


def as_sequence(factories: Iterable[Factory]) -> Sequence[Factory]:
    return factories if isinstance(factories, Sequence) else list(factories)


def optional_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """0 for `None`."""
    return 0 if value is None else arguments.integer(name, value, low, high)


def _observation_mode(mode: Any) -> Any:
    if isinstance(mode, tuple) and len(mode) == 2:
        if not all(isinstance(space, gymnasium.Space) for space in mode):
            raise TypeError(
                "Expected both elements of observation_mode to be Spaces, got "
                f"{type(mode[0])} and {type(mode[1])}"
            )
    elif mode not in ("same", "different"):
        raise ValueError(
            "Invalid `observation_mode`, expected: 'same' or 'different' or tuple of single and "
            f"batch observation space, actual got {mode}"
        )
    return mode
