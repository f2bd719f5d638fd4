"""Procgen's 16 games, on the official engine."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.families.base import Family, NativeEnvConfig
from paceline._backends.native.families.procgen import options

_ENTRY_POINT = "procgen.gym_registration:make_env"


class Procgen(Family):
    name = "procgen"

    @functools.cached_property
    def _specs(self) -> dict[str, EnvSpec]:
        specs = (
            EnvSpec(f"procgen-{game}-v0", _ENTRY_POINT, kwargs={"env_name": game})
            for game in options.GAMES
        )
        return {spec.id: spec for spec in specs}

    def specs(self) -> Mapping[str, EnvSpec]:
        return self._specs

    def resolve(self, env_id: str) -> EnvSpec | None:
        specs = self._specs
        return specs.get(env_id.removeprefix("procgen:")) or specs.get(f"procgen-{env_id}-v0")

    def python_spec(self, spec: EnvSpec) -> EnvSpec:
        kwargs = {"id": spec.kwargs.get("env_name"), **spec.kwargs}
        return dataclasses.replace(spec, entry_point="paceline:make", kwargs=kwargs)

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        given = options.parse(spec, kwargs)
        observation_space, action_space = options.spaces()
        return NativeEnvConfig(
            engine="procgen",
            engine_config={
                "kind": given.kind,
                "library": str(given.files.library),
                "assets": given.files.resource_root,
                "game": given.game,
                "mode": given.mode,
                **given.numbers,
                "flags": given.flags,
                "large_picture": given.render_mode is not None,
                "time_limit": given.time_limit,
                "max_steps": given.max_steps,
            },
            observation_space=observation_space,
            action_space=action_space,
            state_bytes=3 * 2**20,
            metadata={"render_modes": ["rgb_array"], "render_fps": 15},
            render_mode=given.render_mode,
            first_seed=given.rand_seed,
            attributes={
                "env_name": given.game,
                "distribution_mode": given.mode,
                "time_limit": given.time_limit,
                **given.numbers,
                **given.flags,
            },
        )


FAMILY = Procgen()
