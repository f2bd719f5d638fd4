"""The options that every pool takes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium

from paceline._vector import arguments
from paceline._versions import DEFAULT_AUTORESET_MODE, SAME_STEP_0_29, AutoresetMode

MAX_THREADS = 4096


@dataclasses.dataclass(frozen=True)
class PoolOptions:
    """The options of a pool, checked. `VectorEnv` describes each."""

    num_envs: int
    autoreset_mode: AutoresetMode
    batch_size: int
    copy: bool
    #: 0 for every core that the process may use.
    num_threads: int
    observation_mode: Any
    record_episode_statistics: bool
    reset_pool: int
    #: -1 for no pinning.
    thread_affinity_offset: int
    #: Not a keyword. A native pool reports the steps since each env's reset as "episode_step".
    episode_steps: bool = False
    #: Set by `autoreset_mode="SameStep0.29"`. Each value of an info is a flat array.
    flat_infos: bool = False

    @classmethod
    def parse(cls, given: Mapping[str, Any], num_envs: int) -> "PoolOptions":
        """An option that is missing or `None` gets its default."""

        def get(name: str, default: Any) -> Any:
            return default if given.get(name) is None else given[name]

        def number(name: str, default: int, high: int) -> int:
            return arguments.integer(name, get(name, default), default, high)

        def flag(name: str, default: bool) -> bool:
            return arguments.flag(name, get(name, default))

        arguments.check_keywords(given, POOL_KEYWORDS, "this vector env")
        mode = get("autoreset_mode", DEFAULT_AUTORESET_MODE)
        return cls(
            num_envs=arguments.integer("the number of envs", num_envs, 1),
            autoreset_mode=arguments.autoreset_mode(mode),
            flat_infos=mode == SAME_STEP_0_29,
            batch_size=number("batch_size", 0, num_envs) or num_envs,
            copy=flag("copy", True),
            num_threads=number("num_threads", 0, MAX_THREADS),
            observation_mode=_observation_mode(get("observation_mode", "same")),
            record_episode_statistics=flag("record_episode_statistics", False),
            reset_pool=number("reset_pool", 0, 2**31),
            thread_affinity_offset=number("thread_affinity_offset", -1, MAX_THREADS),
        )

    @property
    def lockstep(self) -> bool:
        return self.batch_size == self.num_envs

    def keywords(self) -> dict[str, Any]:
        """The inverse of `parse`."""
        given = {name: getattr(self, name) for name in POOL_KEYWORDS}
        mode = SAME_STEP_0_29 if self.flat_infos else self.autoreset_mode.value
        return {**given, "autoreset_mode": mode}

    def for_part(self, num_envs: int) -> "PoolOptions":
        """The options of a lockstep pool that runs some of this pool's envs."""
        mode = self.observation_mode
        if isinstance(mode, tuple):
            mode = gymnasium.vector.utils.batch_space(mode[1], num_envs), mode[1]
        return dataclasses.replace(
            self, num_envs=num_envs, batch_size=num_envs, observation_mode=mode
        )


POOL_KEYWORDS = tuple(field.name for field in dataclasses.fields(PoolOptions))[1:-2]


def split_options(given: Mapping[str, Any], num_envs: int) -> tuple[PoolOptions, dict[str, Any]]:
    """The options that every pool takes, and the other keywords."""
    common = {name: value for name, value in given.items() if name in POOL_KEYWORDS}
    rest = {name: value for name, value in given.items() if name not in POOL_KEYWORDS}
    return PoolOptions.parse(common, num_envs), rest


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
