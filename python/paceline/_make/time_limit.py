"""The time limit around a native env."""

from typing import Any

import gymnasium

from paceline._stored import versions


class TimeLimit(gymnasium.wrappers.TimeLimit):
    """Gymnasium's `TimeLimit`, which also follows its env through `restore`.

    The env's public attributes and methods, such as `snapshot`, can be used on it directly.
    """

    __module__ = "paceline.envs"

    #: Snapshots of Python envs leave this layer out, since its env's snapshot has the step count.
    _saved_by_env = True
    env: Any

    @property
    def _elapsed_steps(self) -> Any:
        if self.env._restored_steps is not None:
            self._elapsed_steps = self.env._restored_steps
        return self._count

    @_elapsed_steps.setter
    def _elapsed_steps(self, count: int | None) -> None:
        self._count, self.env._restored_steps = count, None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(f"'TimeLimit' object has no attribute {name!r}")
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = name == "env" or name.startswith("_") or hasattr(gymnasium.Wrapper, name)
        if own and name not in ("spec", "render_mode"):
            super().__setattr__(name, value)
        else:
            self._cached_spec = None
            setattr(self.env, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": versions.SINGLE_TIME_LIMIT.version,
            "env": self.env,
            "max_episode_steps": self._max_episode_steps,
            "elapsed_steps": self._elapsed_steps,
            "overrides": (self._observation_space, self._action_space, self._metadata),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        versions.SINGLE_TIME_LIMIT.check(state["version"])
        TimeLimit.__init__(self, state["env"], int(state["max_episode_steps"]))
        self._elapsed_steps = state["elapsed_steps"]
        self._observation_space, self._action_space, self._metadata = state["overrides"]
