"""The native envs of a pool, before they are built: what was asked for, and what they accept."""

import dataclasses
import json
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from paceline import _core
from paceline._backends.native.family import PINNED, NativeEnvConfig, families
from paceline._stored import pickling
from paceline._vector import actions, arguments
from paceline._vector.backend import Capabilities, ResetRequest
from paceline._vector.memory import check_fits
from paceline._vector.options import PoolOptions
from paceline._vector.seeds import drawn_seeds


@dataclasses.dataclass(frozen=True)
class EnvRequest:
    """One kind of env in a pool, as the caller asked for it."""

    family: str
    spec: EnvSpec
    kwargs: dict[str, Any]

    def config(self) -> NativeEnvConfig:
        return families()[self.family].config(self.spec, dict(self.kwargs))

    def full_spec(self) -> EnvSpec:
        """The spec with the caller's keywords and time limit, as `gymnasium.make` leaves it."""
        kwargs = {**self.spec.kwargs, **self.kwargs}
        kwargs.pop(PINNED, None)
        limit = kwargs.pop("max_episode_steps", None) or self.spec.max_episode_steps
        limit = None if limit == -1 else limit
        return dataclasses.replace(self.spec, kwargs=kwargs, max_episode_steps=limit)

    def stored(self) -> tuple[Any, ...]:
        return self.family, pickling.spec_fields(self.spec), self.kwargs

    @classmethod
    def from_stored(cls, stored: Sequence[Any]) -> "EnvRequest":
        family, fields, kwargs = stored
        spec = pickling.spec_from(fields)
        return cls(family, spec, families()[family].relocate(spec, kwargs))


class NativeEnvs:
    """Env `i` is of the kind `requests[choices[i]]`. Kinds that do not mix are refused."""

    def __init__(self, requests: Sequence[EnvRequest], choices: Sequence[int]):
        self.requests, self.choices = list(requests), list(choices)
        #: The config of each request. The hooks of the first serve the whole pool.
        self.kinds = [request.config() for request in requests]
        self.first = self.kinds[0]
        _check_mixable(requests, self.kinds)
        self.first.share_pool(self.kinds)
        self.configs = [self.kinds[choice] for choice in choices]
        self.action_spaces = [config.action_space for config in self.configs]
        self.capabilities = Capabilities(
            python_envs=self.first.python_envs,
            family=requests[0].family,
            dense_infos=self.first.dense_infos,
            signals_life_loss=any(kind.signals_life_loss for kind in self.kinds),
        )
        self.has_first_seeds = any(kind.first_seed is not None for kind in self.kinds)

    def parse_reset(self, seed: Any, options: Any, started: Container[int]) -> ResetRequest:
        """`started` holds the envs that have been reset before, if `has_first_seeds`."""
        first, count = self.first, len(self.choices)
        mask, rest = arguments.split_reset_mask(options, count, allow_empty=first.dense_infos)
        is_drawn = families()[self.requests[0].family].draws_seeds
        seeds = drawn_seeds(seed, count) if is_drawn else first.seeds(seed, count, mask)
        first.reset_options(rest or {})
        if self.has_first_seeds:
            for env, config in enumerate(self.configs):
                if seeds[env] is None and config.first_seed is not None and env not in started:
                    seeds[env] = config.first_seed + env
        return ResetRequest(seeds, mask, rest)

    def action_array(self, given: Any, env_ids: Sequence[int]) -> NDArray[Any]:
        return actions.to_array(given, self.action_spaces, env_ids)


def check_memory(kinds: Sequence[NativeEnvConfig], num_envs: int) -> None:
    """An env needs its state, and its row in the batch being filled and in the one before."""
    space = kinds[0].observation_space
    row = int(np.prod(space.shape or ())) * np.dtype(space.dtype).itemsize
    each = max(kind.state_bytes for kind in kinds) + 2 * row + 512
    check_fits(num_envs, each, reserved=max(kind.reserved_bytes for kind in kinds))


def _check_mixable(requests: Sequence[EnvRequest], kinds: Sequence[NativeEnvConfig]) -> None:
    first = kinds[0]
    for request, kind in zip(requests, kinds, strict=True):
        pair = f"{requests[0].spec.id} and {request.spec.id} cannot share a pool"
        ours, theirs = first.observation_space, kind.observation_space
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise ValueError(
                f"{pair}: their observations have shapes {ours.shape} and {theirs.shape}, "
                f"and dtypes {ours.dtype} and {theirs.dtype}"
            )
        if kind.engine != first.engine:
            raise ValueError(f"{pair}: they are different native envs; use a pool for each")
        if kind.action_space.shape != first.action_space.shape:
            raise ValueError(f"{pair}: they take {first.action_space} and {kind.action_space}")
        for name, value in kind.pool_wide().items():
            if value != first.pool_wide()[name]:
                raise ValueError(f"{pair}: they differ in {name}")


def build_pool(
    kinds: Sequence[NativeEnvConfig], choices: Sequence[int], options: PoolOptions
) -> _core.NativePool:
    """A pool whose env `i` follows `kinds[choices[i]]`."""
    offset = options.thread_affinity_offset
    return _core.NativePool(
        kinds[0].engine,
        [json.dumps(kind.engine_config) for kind in kinds],
        choices,
        autoreset=options.autoreset_mode.value,
        threads=options.num_threads or _core.available_cores(),
        pin_from=offset if offset >= 0 else None,
        batch_size=options.batch_size,
        statistics=options.record_episode_statistics,
        dense=kinds[0].dense_infos,
        episode_steps=options.episode_steps,
    )
