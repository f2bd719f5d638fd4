"""The wrappers around a native env, which stand where `gymnasium.make` puts its own."""

from typing import Any

import gymnasium

from paceline._stored import versions


class Passthrough(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A layer that changes nothing, for programs that peel gymnasium's checkers off with `.env`.

    The env's attributes and methods, such as `snapshot`, can be used on it directly.
    """

    __module__ = "paceline.envs"

    #: Snapshots of Python envs leave this layer out, since its env's snapshot has all the state.
    _saved_by_env = True
    env: Any

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def _belongs_to_env(self, name: str) -> bool:
        if name == "env" or hasattr(gymnasium.Wrapper, name):
            return name in ("spec", "render_mode")
        return not name.startswith("_") or name == "_frameskip"

    def __getattr__(self, name: str) -> Any:
        if not self._belongs_to_env(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._belongs_to_env(name):
            self._cached_spec = None
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        overrides = self._observation_space, self._action_space, self._metadata
        return {"version": versions.SINGLE_WRAPPER.version, "env": self.env, "overrides": overrides}

    def __setstate__(self, state: dict[str, Any]) -> None:
        versions.SINGLE_WRAPPER.check(state["version"])
        gymnasium.Wrapper.__init__(self, state["env"])
        self._observation_space, self._action_space, self._metadata = state["overrides"]


class TimeLimit(Passthrough, gymnasium.wrappers.TimeLimit):
    """Gymnasium's `TimeLimit`, which also follows its env through `restore`."""

    __module__ = "paceline.envs"

    spec = vars(gymnasium.wrappers.TimeLimit).get("spec", Passthrough.spec)

    @property
    def _elapsed_steps(self) -> Any:
        if self.env.unwrapped._restored_steps is not None:
            self._elapsed_steps = self.env.unwrapped._restored_steps
        return vars(self)["_elapsed_steps"]

    @_elapsed_steps.setter
    def _elapsed_steps(self, count: int | None) -> None:
        vars(self)["_elapsed_steps"], self.env.unwrapped._restored_steps = count, None

    def __getstate__(self) -> dict[str, Any]:
        own = {"max_episode_steps": self._max_episode_steps, "elapsed_steps": self._elapsed_steps}
        return {**super().__getstate__(), **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        gymnasium.wrappers.TimeLimit.__init__(self, state["env"], int(state["max_episode_steps"]))
        super().__setstate__(state)
        self._elapsed_steps = state["elapsed_steps"]
