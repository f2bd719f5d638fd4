"""From ids and keywords to a pool of Rust envs."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from paceline import _core
from paceline._backends.native.families import FAMILIES
from paceline._backends.native.families.base import POOL_KEYWORDS, NativeEnvConfig
from paceline._vector import arguments
from paceline._vector.memory import check_fits

MAX_THREADS = 4096
_SCRATCH_ENVS = 256
_PLAIN_MODES = ["same", "different"]


@dataclasses.dataclass(frozen=True)
class EnvRequest:
    """One kind of env in a pool, as the caller asked for it."""

    family: str
    spec: EnvSpec
    kwargs: dict[str, Any]

    def config(self) -> NativeEnvConfig:
        return FAMILIES[self.family].config(self.spec, dict(self.kwargs))

    def full_spec(self) -> EnvSpec:
        """The spec with the caller's keywords and time limit, as `gymnasium.make` leaves it."""
        kwargs = {**self.spec.kwargs, **self.kwargs}
        limit = kwargs.pop("max_episode_steps", None) or self.spec.max_episode_steps
        limit = None if limit == -1 else limit
        return dataclasses.replace(self.spec, kwargs=kwargs, max_episode_steps=limit)


@dataclasses.dataclass(frozen=True)
class PoolOptions:
    """The options of a native pool, checked."""

    autoreset_mode: AutoresetMode
    #: 0 for every core that the process may use.
    num_threads: int
    #: -1 for no pinning.
    thread_affinity_offset: int
    batch_size: int
    #: Native envs hand out leased arrays either way, which `False` permits too.
    copy: bool
    record_episode_statistics: bool
    reset_pool: int

    @classmethod
    def parse(cls, given: dict[str, Any], num_envs: int) -> "PoolOptions":
        def number(name: str, default: int, high: int | None) -> int:
            value = given.get(name)
            return default if value is None else arguments.integer(name, value, default, high)

        arguments.check_keywords(given, [*POOL_KEYWORDS, "observation_mode"], "a native vector env")
        # Gymnasium's two plain modes both describe what a native pool does.
        arguments.choice("observation_mode", given.get("observation_mode", "same"), _PLAIN_MODES)
        statistics = given.get("record_episode_statistics", False)
        return cls(
            autoreset_mode=arguments.autoreset_mode(given.get("autoreset_mode", "NextStep")),
            num_threads=number("num_threads", 0, MAX_THREADS),
            thread_affinity_offset=number("thread_affinity_offset", -1, MAX_THREADS),
            batch_size=number("batch_size", 0, num_envs) or num_envs,
            copy=arguments.flag("copy", given.get("copy", True)),
            record_episode_statistics=arguments.flag("record_episode_statistics", statistics),
            reset_pool=number("reset_pool", 0, 2**31),
        )


def check_memory(configs: Sequence[NativeEnvConfig], num_envs: int) -> None:
    """An env needs its state, and its row in the batch being filled and in the one before."""
    space = configs[0].observation_space
    row = int(np.prod(space.shape)) * np.dtype(space.dtype).itemsize
    check_fits(num_envs, max(config.state_bytes for config in configs) + 2 * row + 512)


def check_mixable(orders: Sequence[EnvRequest], configs: Sequence[NativeEnvConfig]) -> None:
    """Refuse envs that cannot be rows of one batch."""
    first = configs[0]
    for order, config in zip(orders, configs, strict=True):
        pair = f"{orders[0].spec.id} and {order.spec.id} cannot share a pool"
        ours, theirs = first.observation_space, config.observation_space
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise ValueError(
                f"{pair}: their observations have shapes {ours.shape} and {theirs.shape}, "
                f"and dtypes {ours.dtype} and {theirs.dtype}"
            )
        if config.engine != first.engine:
            raise ValueError(f"{pair}: they are different native envs; use a pool for each")
        if config.action_space.shape != first.action_space.shape:
            raise ValueError(f"{pair}: they take {first.action_space} and {config.action_space}")
        for name, value in config.pool_wide().items():
            if value != first.pool_wide()[name]:
                raise ValueError(f"{pair}: they differ in {name}")


def batch_spaces(spaces: Sequence[gymnasium.Space[Any]]) -> gymnasium.Space[Any]:
    utils = gymnasium.vector.utils
    if all(space is spaces[0] or space == spaces[0] for space in spaces):
        return utils.batch_space(spaces[0], len(spaces))
    return utils.batch_differing_spaces(list(spaces))


def build_pool(
    configs: Sequence[NativeEnvConfig], choices: Sequence[int], options: PoolOptions
) -> _core.NativePool:
    """A pool whose env `i` follows `configs[choices[i]]`."""
    offset = options.thread_affinity_offset
    return _core.NativePool(
        configs[0].engine,
        [json.dumps(config.engine_config) for config in configs],
        choices,
        autoreset=options.autoreset_mode.value,
        threads=options.num_threads or _core.available_cores(),
        pin_from=offset if offset >= 0 else None,
        batch_size=options.batch_size,
        statistics=options.record_episode_statistics,
        dense=configs[0].dense_infos,
    )


def encode_seeds(seeds: Sequence[int | None]) -> list[bytes | None]:
    return [None if s is None else s.to_bytes(s.bit_length() // 8 + 1, "little") for s in seeds]


def fresh_starts(config: NativeEnvConfig, options: PoolOptions) -> list[bytes]:
    """Snapshots of resets with the seeds from 0 up, so that they depend on nothing else."""
    count = options.reset_pool
    check_fits(count, 2 * config.state_bytes + 512, "reset_pool")
    snapshots = []
    # An env can be far larger than its snapshot, so only a few exist at a time.
    for first in range(0, count, _SCRATCH_ENVS):
        seeds = range(count)[first : first + _SCRATCH_ENVS]
        with _scratch_pool(config, len(seeds), options) as pool:
            pool.reset(encode_seeds(seeds), None, [])
            snapshots += pool.snapshot(range(len(seeds)))
    return snapshots


def check_loadable(
    states: Sequence[bytes], kinds: Sequence[NativeEnvConfig], options: PoolOptions
) -> None:
    """Try start states on spare envs, so that a bad one is refused now and not in some reset."""
    untried = dict(enumerate(states))
    for kind in kinds:
        if not untried:
            break
        with _scratch_pool(kind, 1, options) as pool:
            for index, state in list(untried.items()):
                try:
                    pool.set_start_states([state])
                except ValueError:
                    continue  # It is another kind's, or the real pool will refuse it too.
                try:
                    pool.restore([untried.pop(index)], [0])
                except ValueError as error:
                    reason = str(error).removeprefix("env 0: ")
                    raise ValueError(f"state {index}: {reason}") from None


def _scratch_pool(
    config: NativeEnvConfig, count: int, options: PoolOptions
) -> "contextlib.closing[_core.NativePool]":
    own = dataclasses.replace(options, batch_size=count, record_episode_statistics=False)
    return contextlib.closing(build_pool([config], [0] * count, own))
