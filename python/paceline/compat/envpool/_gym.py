"""The pool with the interface of the installed gym, as EnvPool had it before 1.1."""

from typing import Any

import gym

from paceline._vector.backend import Step
from paceline._versions import old_gym
from paceline.compat.envpool._pool import EnvPool
from paceline.compat.envpool._spec import EnvSpec


class GymEnvPool(EnvPool, gym.Env):
    def __init__(self, spec: EnvSpec):
        super().__init__(spec)
        self.observation_space, self.action_space = spec.observation_space, spec.action_space
        self.render_mode = spec._config["render_mode"]
        self._four_values = old_gym.has_four_value_step()

    def _present(self, step: Step, columns: dict[str, Any], reset: bool, return_info: bool) -> Any:
        if not self._four_values:
            return super()._present(step, columns, reset, return_info)
        observations, rewards, terminated, truncated, info = step
        info["TimeLimit.truncated"], info["elapsed_step"] = truncated, info.pop("elapsed_step")
        if reset:
            return (observations, info) if return_info else observations
        return observations, rewards, terminated | truncated, info
