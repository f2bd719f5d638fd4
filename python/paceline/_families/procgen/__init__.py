"""Procgen's 16 games."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.error import DependencyNotInstalled

from paceline._backends.native.family import Family, NativeEnvConfig
from paceline._core import NativePool
from paceline._families.procgen import files, options
from paceline._vector import arguments, seeds

_ENTRY_POINT = "procgen.gym_registration:make_env"


@dataclasses.dataclass(kw_only=True)
class ProcgenConfig(NativeEnvConfig):
    images: Path
    #: Whether the official library can draw the large pictures. It is unknown until the first.
    smooths: bool | None = None

    def render(self, pool: NativePool, configs: Sequence[Any]) -> Sequence[Any]:
        if self.render_mode and self.smooths is None:
            try:
                for folder in {config.images for config in configs}:
                    files.check_library(folder)
                    files.locate_library(folder)
                self.smooths = True
            except DependencyNotInstalled as error:
                warnings.warn(f"Procgen's pictures are not smoothed. {error}", stacklevel=1)
                self.smooths = False
        return pool.get("smoothed_frame" if self.smooths else "frame")


class Procgen(Family):
    name = "procgen"
    draws_seeds = True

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
            raise FileNotFoundError(
                f"this pickle's resource_root {root} does not exist here. Name the folder of those "
                f"images in {files.RESOURCE_ROOT_VARIABLE}."
            )
        return {**kwargs, "resource_root": None}

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        given = options.parse(spec, kwargs)
        observation_space, action_space = options.spaces()
        library = _official_library(given)
        return ProcgenConfig(
            images=given.images.folder,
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
            first_seed=None if given.rand_seed is None else seeds.first_draw(given.rand_seed),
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
        files.check_library(files.installed())
        return files.locate_library(files.installed())
    with contextlib.suppress(DependencyNotInstalled):
        return files.locate_library(given.images.folder) if given.render_mode else None
    return None


FAMILY = Procgen()
