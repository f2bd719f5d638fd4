"""Atari 2600 games on paceline's own emulator."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from paceline._bench.contenders import Contender
from paceline._families.atari import games, pipelines, references
from paceline._families.base import Family, Recipe


class Atari(Family):
    name = "atari"

    def specs(self) -> Mapping[str, EnvSpec]:
        return games.specs()

    def resolve(self, env_id: str) -> EnvSpec | None:
        return self.specs().get(env_id.removeprefix("ale_py:"))

    def recipe(self, spec: EnvSpec, kwargs: dict[str, Any]) -> Recipe:
        return pipelines.recipe(spec, kwargs)

    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        return references.reference(pipelines.keywords(spec, kwargs), num_envs, autoreset_mode)

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        return references.peers(pipelines.keywords(spec, kwargs))

    def verified_ids(self) -> list[str]:
        return [env_id for env_id in self.specs() if env_id.endswith("-v5")]


FAMILY = Atari()
