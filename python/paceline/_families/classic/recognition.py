"""Gymnasium's classic control envs as base envs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._accelerate.chain import Base, Fields, NotKnownError, requests_for
from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.classic import FAMILY
from paceline._families.classic.systems import NAMED_VALUES, SYSTEMS
from paceline._vector.backend import Backend
from paceline._vector.options import PoolOptions


class ClassicBase(Base):
    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        system, new = SYSTEMS[name], type(self.env)()
        if new.action_space.shape and np.__version__.startswith("1."):
            raise NotKnownError("computes in another precision under numpy 1")
        if not new.action_space.shape and self.env.action_space != new.action_space:
            raise NotKnownError(f"has another action space than its own, {self.env.action_space}")
        self.spec = EnvSpec(system.name, name)
        self.observations, self.reset_options = new.observation_space, list(system.reset_options)
        self.reward_type = np.float64 if system.name == "Pendulum" else float
        self.shares_observations = system.name == "MountainCarContinuous"
        self._parameters = {key: _parameter(fields, key) for key in system.parameters}
        # `set_attr` changes these in the native env alone.
        fields.readable.clear()
        fields.check("render_mode", lambda mode: mode in (None, "rgb_array"))
        own = (*system.parameters, "render_mode", "observation_space", "action_space")
        fields.expect(**{key: value for key, value in vars(new).items() if key not in own})

    def settings(self) -> Any:
        return self._parameters, self.max_steps

    def config(self) -> NativeEnvConfig:
        keywords = {"render_mode": self.env.render_mode, "max_episode_steps": self.max_steps}
        config = FAMILY.config(self.spec, keywords)
        config.engine_config["parameters"] = self._parameters
        return config

    @classmethod
    def build(cls, bases: Sequence[Any], options: PoolOptions) -> Backend:
        return NativeBackend(*requests_for(FAMILY.name, bases), options)


def _parameter(fields: Fields, name: str) -> float:
    if names := NAMED_VALUES.get(name):
        return float(names.index(fields.check(name, lambda v: type(v) is str and v in names)))
    return float(fields.number(name))
