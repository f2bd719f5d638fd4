"""Gymnasium's classic control envs. Their spaces, constants and pictures come from gymnasium."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._accelerate import code
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.classic.config import make_config
from paceline._families.classic.own_env import OwnClassicBase
from paceline._families.classic.recognition import ClassicBase
from paceline._families.classic.systems import IDS, SYSTEMS
from paceline._families.from_gymnasium import RegisteredFamily


class ClassicControl(RegisteredFamily):
    name = "classic_control"
    ids = IDS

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
