"""The pool with dm_env's interface."""

import collections
import functools
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from paceline._vector.backend import Step
from paceline.compat.envpool._pool import EnvPool
from paceline.compat.envpool._spec import ArraySpec, EnvSpec

players = collections.namedtuple("players", ["env_id"])


@functools.cache
def _state_type(*infos: str) -> Any:
    return collections.namedtuple("State", ["env_id", "players", "obs", *infos])


def array_spec(name: str, spec: ArraySpec) -> Any:
    shape = [size for size in spec.shape if size != -1]
    if not shape and spec.dtype.kind == "i" and spec.minimum == 0:
        return specs.DiscreteArray(spec.maximum + 1, spec.dtype, name)
    return specs.BoundedArray(shape, spec.dtype, spec.minimum, spec.maximum, name)


def observation_spec(spec: EnvSpec) -> Any:
    arrays = spec.state_array_spec
    env_id = array_spec("env_id", arrays["info:env_id"])
    infos = {name: array_spec(name, arrays[f"info:{name}"]) for name in spec._task.infos}
    return _state_type(*infos)(env_id, players(env_id), array_spec("obs", arrays["obs"]), **infos)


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
        state = _state_type(*names)(env_id, players(env_id), observations, *infos)
        return dm_env.TimeStep(step_type, rewards, discount, state)
