"""Pools of native or Python envs, spread over the actors of a Ray cluster."""

import functools
from collections.abc import Sequence
from typing import Any

from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.build import EnvRequest
from paceline._backends.python import _make
from paceline._backends.python.options import ENV_BYTES, MixedFactories
from paceline._backends.ray.actors import DEFAULTS
from paceline._backends.ray.env import RayVectorEnv
from paceline._vector.memory import check_fits

__all__ = ["RAY_KEYWORDS", "RayVectorEnv", "make_ray_vec"]

RAY_KEYWORDS = tuple(DEFAULTS)


def make_ray_vec(
    envs: Sequence[EnvRequest | tuple[EnvSpec, dict[str, Any]]],
    num_envs: int,
    wrappers: Sequence[Any],
    options: dict[str, Any],
) -> RayVectorEnv:
    """The `"ray"` mode of `make_vec`. `envs` has an entry for each env, or one for them all."""
    members: list[Any] = [
        env if isinstance(env, EnvRequest) else functools.partial(_make, *env, wrappers)
        for env in envs
    ]
    check_fits(num_envs, ENV_BYTES)
    return RayVectorEnv(MixedFactories(members) if envs[1:] else members * num_envs, **options)
