"""What makes the program's own envs act in our workers as they do in gymnasium's and SB3's.

Our pools improve on those in small ways, such as a random stream for each env and no lossy casts.
A program under `paceline run` has not asked for that.
"""

import multiprocessing
import random
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from paceline._versions import BEFORE_1_0, get_wrapper_attr, set_wrapper_attr

#: The one key of the infos of `Verbatim`.
KEY = "verbatim"


class WithOwnGenerators:
    """A factory that starts from the global generators that its process began with."""

    def __init__(self, factory: Callable[[], Any], start_method: str | None):
        self._factory = factory
        self._is_forked = multiprocessing.get_context(start_method).get_start_method() == "fork"
        # Python seeds `random` afresh in a forked child.
        self._states: tuple[Any, Any] = np.random.get_state(legacy=False), None

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """A new process has imported the factory's modules by now, and those may set seeds."""
        vars(self).update(fields)
        if not self._is_forked:
            self._states = np.random.get_state(legacy=False), random.getstate()

    def __call__(self) -> Any:
        if multiprocessing.parent_process() is not None:
            np.random.set_state(self._states[0])
            random.setstate(self._states[1]) if self._states[1] else random.seed()
        return self._factory()


class Verbatim(gymnasium.Wrapper):
    """Reports each reward and info just as gymnasium's worker would send them.

    That worker sends an episode's ending after the reset, which may have reused its arrays.
    """

    def __init__(self, factory: Callable[[], Any], same_step: bool):
        super().__init__(factory())
        self._same_step = same_step
        self._ending: tuple[Any, Any, Any] | None = None

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._same_step and (terminated or truncated):
            self._ending = observation, reward, info
            return observation, 0.0, terminated, truncated, {}
        return observation, 0.0, terminated, truncated, {KEY: (reward, info)}

    def reset(self, **keywords: Any) -> Any:
        (observation, info), reward = self.env.reset(**keywords), 0
        if self._ending is not None:
            (last, reward, last_info), self._ending = self._ending, None
            if BEFORE_1_0:
                info = {**info, "final_observation": last, "final_info": last_info}
            else:
                info = {"final_info": last_info, "final_obs": last, **info}
        return observation, {KEY: (reward, info)}

    def has_wrapper_attr(self, name: str) -> bool:
        """Or the pool would put a new attribute on the base env too."""
        return True

    def get_wrapper_attr(self, name: str) -> Any:
        return get_wrapper_attr(self.env, name)

    def set_wrapper_attr(self, name: str, value: Any, **keywords: Any) -> bool:
        set_wrapper_attr(self.env, name, value)
        return True


def unpack(packed: dict[str, Any], count: int) -> tuple[Any, dict[str, Any]]:
    """The rewards and the infos of a batch of `Verbatim` envs, by gymnasium's own rules."""
    pool = object.__new__(gymnasium.vector.VectorEnv)
    vars(pool).update(num_envs=count, closed=True)
    rewards, infos = [], dict[str, Any]()
    for env in packed[f"_{KEY}"].nonzero()[0].tolist():
        reward, info = packed[KEY][env]
        rewards.append(reward)
        infos = pool._add_info(infos, info, env)
    return np.array(rewards, None if BEFORE_1_0 else np.float64), infos
