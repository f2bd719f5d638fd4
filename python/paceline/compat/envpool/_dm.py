"""The pool with dm_env's interface."""

from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from paceline._vector.backend import Step
from paceline.compat.envpool._dm_specs import players, state_type
from paceline.compat.envpool._pool import EnvPool


class DMEnvPool(EnvPool, dm_env.Environment):
    """A pool that returns a `dm_env.TimeStep` of batches. Its observation holds the infos too."""

    __module__ = "paceline.compat.envpool"

    def observation_spec(self) -> Any:
        return self.spec.observation_spec()

    def action_spec(self) -> Any:
        return self.spec.action_spec()

    def reward_spec(self) -> Any:
        return specs.Array((), np.float32, "reward")

    def discount_spec(self) -> Any:
        return specs.BoundedArray((), np.float32, 0, 1, "discount")

    def _present(self, step: Step, columns: dict[str, Any], reset: bool, return_info: bool) -> Any:
        observations, rewards, terminated, truncated, info = step
        done, names = terminated | truncated, self._task.infos
        # dm_env's step types are 0 for the first, 1 for the middle and 2 for the last.
        step_type = (columns["episode_step"] > 0).astype(np.int32) + done
        discount = columns["discount"] if "discount" in columns else (~done).astype(np.float32)
        env_id, infos = info["env_id"], (info[name] for name in names)
        state = state_type(*names)(env_id, players(env_id), observations, *infos)
        return dm_env.TimeStep(step_type, rewards, discount, state)
