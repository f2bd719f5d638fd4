"""Procgen's 16 games."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.error import DependencyNotInstalled

from paceline._backends.native.family import Family, NativeEnvConfig
from paceline._families.procgen import files, options
from paceline._vector import arguments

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

    def relocate(self, spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
        root = {**spec.kwargs, **kwargs}.get("resource_root")
        if root is None or arguments.path("resource_root", root).is_dir():
            return kwargs
        if not os.environ.get(files.RESOURCE_ROOT_VARIABLE):
            warnings.warn(
                f"this pickle's resource_root {root} does not exist here, so the official images "
                f"are used. If it had others, name their folder in {files.RESOURCE_ROOT_VARIABLE}.",
                stacklevel=2,
            )
        return {**kwargs, "resource_root": None}

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        given = options.parse(spec, kwargs)
        observation_space, action_space = options.spaces()
        library = _official_library(given)
        return NativeEnvConfig(
            engine="procgen",
            engine_config={
                "kind": given.kind,
                "options": {
                    "game": given.game,
                    "mode": given.mode,
                    **given.numbers,
                    "flags": given.flags,
                },
                "images": list(os.fsencode(given.images.folder)),
                "images_checksum": given.images.checksum,
                "official": library and dataclasses.asdict(library),
                "direct_seeds": given.direct_seeds,
                "large_picture": given.render_mode is not None,
                "max_steps": given.max_steps,
            },
            observation_space=observation_space,
            action_space=action_space,
            state_bytes=3 * 2**20 if given.flags["use_generated_assets"] else 96 * 2**10,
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


def _official_library(given: options.Options) -> files.Library | None:
    """Generated images need the official engine. The large picture uses it if it is there."""
    if given.flags["use_generated_assets"]:
        return files.find_library(files.Images(files.installed()))
    with contextlib.suppress(DependencyNotInstalled):
        return files.find_library(given.images) if given.render_mode else None
    return None


FAMILY = Procgen()
