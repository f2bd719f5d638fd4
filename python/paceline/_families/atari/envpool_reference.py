"""The real EnvPool as the reference of `preprocessing="envpool"`."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline._families.atari import games
from paceline._families.atari.pipelines import ENVPOOL_KEYWORDS, Keywords
from paceline._vector import arguments
from paceline._versions import AutoresetMode, release


def task(given: Keywords) -> str:
    return games.envpool_id(given["game"])


def keywords(given: Keywords) -> dict[str, Any]:
    """The same env in EnvPool's words."""
    return {
        **{name: given[name] for name in ENVPOOL_KEYWORDS},
        **{name: -1 if given[name] is None else given[name] for name in ("mode", "difficulty")},
        "max_episode_steps": min(given["max_episode_steps"] or 2**31, 2**31 - 1),
    }


class Reference(VectorEnv):
    """EnvPool takes its seed when it is made, so a seeded reset makes a new one."""

    def __init__(self, given: Keywords, num_envs: int, autoreset_mode: AutoresetMode):
        if autoreset_mode != AutoresetMode.NEXT_STEP or given["scale_obs"]:
            raise ValueError(
                "EnvPool has only next-step autoreset, and no scale_obs, so there is no reference"
            )
        self._envpool = arguments.require("envpool", "This reference", "envpool")
        if release(self._envpool.__version__) < (1, 0):
            raise ValueError("this pipeline is that of EnvPool 1, so there is no reference here")
        self._task, self._keywords = task(given), keywords(given)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": autoreset_mode}
        spec = self._envpool.make_spec(self._task, **self._keywords)
        self.single_observation_space = spec.observation_space
        self.single_action_space = spec.action_space

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            seed = arguments.integer("EnvPool's seed", seed, 0, 2**31 - self.num_envs)
            self._pool = self._envpool.make_gymnasium(
                self._task, num_envs=self.num_envs, seed=seed, **self._keywords
            )
        observations, info = self._pool.reset()
        return observations, _own_columns(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._pool.step(actions)
        return observations, rewards.astype(np.float64), terminated, truncated, _own_columns(info)


def _own_columns(info: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return {key: column for key, column in info.items() if key not in ("env_id", "players")}
