"""Gymnasium's classic control envs. Their spaces, constants and pictures come from gymnasium."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._accelerate import code
from paceline._backends.native.family import Family, NativeEnvConfig
from paceline._families.classic.config import make_config
from paceline._families.classic.own_env import OwnClassicBase
from paceline._families.classic.recognition import ClassicBase
from paceline._families.classic.systems import IDS, SYSTEMS


class ClassicControl(Family):
    name = "classic_control"

    def specs(self) -> Mapping[str, EnvSpec]:
        return {env_id: gymnasium.registry[env_id] for env_id in IDS if self.resolve(env_id)}

    def resolve(self, env_id: str) -> EnvSpec | None:
        name = env_id.removeprefix("gymnasium:").removeprefix("gymnasium.envs:")
        # An id without a version stands for the latest.
        versions = [known for known in IDS if name in (known, known.rpartition("-")[0])]
        spec = gymnasium.registry.get(versions[-1]) if versions else None
        return spec if spec is not None and self.serves(spec) else None

    def serves(self, spec: EnvSpec) -> bool:
        return isinstance(spec.entry_point, str) and spec.entry_point in SYSTEMS

    def bases(self) -> Mapping[str, Any]:
        return {**dict.fromkeys(SYSTEMS, ClassicBase), "paceline.envs:NativeEnv": OwnClassicBase}

    def changed_class(self, spec: EnvSpec, kwargs: dict[str, Any]) -> type | None:
        kind: Any = load_env_creator(str(spec.entry_point))
        is_known = isinstance(kind, type) and code.identify(kind).name == spec.entry_point
        return None if is_known else kind

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        return make_config(spec, kwargs)


FAMILY = ClassicControl()
