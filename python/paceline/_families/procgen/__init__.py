"""Procgen's 16 games, on the official engine."""

import argparse
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from paceline._bench.contenders import Contender, envpool_contenders
from paceline._families.base import Family, Recipe
from paceline._families.procgen import options, reference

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

    def recipe(self, spec: EnvSpec, kwargs: dict[str, Any]) -> Recipe:
        given = options.parse(spec, kwargs)
        observation_space, action_space = reference.spaces()
        return Recipe(
            engine="procgen",
            config={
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

    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        given = options.parse(spec, kwargs)

        def make() -> gymnasium.Env[Any, Any]:
            env = reference.ReferenceEnv(given)
            return gymnasium.wrappers.TimeLimit(env, given.max_steps) if given.max_steps else env

        return gymnasium.vector.SyncVectorEnv([make] * num_envs, autoreset_mode=autoreset_mode)

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        given = options.parse(spec, kwargs)
        return envpool_contenders(
            f"{given.game.title()}{given.mode.title()}-v0",
            channel_first=False,
            num_levels=given.numbers["num_levels"],
            start_level=given.numbers["start_level"],
            **given.flags,
        )

    def add_commands(self, commands: "argparse._SubParsersAction[Any]") -> None:
        from paceline._families.procgen import install

        install.add_command(commands)


FAMILY = Procgen()
