"""Gymnasium's MuJoCo tasks. Gymnasium compiles each model, and Rust steps it."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.family import Family, NativeEnvConfig
from paceline._families.mujoco.tasks import TASKS, find_task
from paceline._vector import arguments


class Mujoco(Family):
    name = "mujoco"
    python_fallback = True

    def specs(self) -> Mapping[str, EnvSpec]:
        return {env_id: spec for env_id in TASKS if (spec := self.resolve(env_id))}

    def resolve(self, env_id: str) -> EnvSpec | None:
        name = env_id.removeprefix("gymnasium:").removeprefix("gymnasium.envs:")
        spec = gymnasium.registry.get(name) if name in TASKS else None
        return spec if spec is not None and self.serves(spec) else None

    def serves(self, spec: EnvSpec) -> bool:
        return find_task(spec.entry_point) is not None

    # These modules import MuJoCo, which is optional.

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        arguments.require("mujoco", spec.id, "'paceline[mujoco]'")
        from paceline._families.mujoco.config import make_config

        return make_config(spec, kwargs)

    def backend_class(self) -> type:
        from paceline._families.mujoco.backend import MujocoBackend

        return MujocoBackend


FAMILY = Mujoco()
