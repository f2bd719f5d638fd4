"""Atari 2600 games on paceline's own emulator."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from paceline._accelerate import code
from paceline._backends.native.family import Family, NativeEnvConfig
from paceline._families.atari import games, own_emulator, pipelines, recognition, roms, wrappers
from paceline._versions import ATARI_ENTRY_POINTS


class Atari(Family):
    name = "atari"

    def specs(self) -> Mapping[str, EnvSpec]:
        return games.specs()

    def resolve(self, env_id: str) -> EnvSpec | None:
        return self.specs().get(env_id.removeprefix("ale_py:"))

    def serves(self, spec: EnvSpec) -> bool:
        return spec.entry_point in ATARI_ENTRY_POINTS

    def relocate(self, spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
        given = {**spec.kwargs, **kwargs}
        if not given.get("rom_dir") or roms.is_in(given["game"], given["rom_dir"]):
            return kwargs
        # A ROM is known by its checksum, so one from the default places is the same.
        return {**kwargs, "rom_dir": None}

    def bases(self) -> Mapping[str, Any]:
        return recognition.BASES

    def changed_class(self, spec: EnvSpec, kwargs: dict[str, Any]) -> type | None:
        kind = getattr(sys.modules.get("ale_py.env"), "AtariEnv", None)
        if kind is None or not code.is_patched(kind):
            return None
        # The references of these two pipelines do not use the class.
        is_batched = pipelines.keywords(spec, kwargs)["preprocessing"] in ("ale", "envpool")
        return None if is_batched else kind

    def wrappers(self) -> Mapping[str, Any]:
        return wrappers.WRAPPERS

    def while_building(self) -> contextlib.AbstractContextManager[Any]:
        return own_emulator.in_place()

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        return pipelines.config(spec, kwargs)


FAMILY = Atari()
