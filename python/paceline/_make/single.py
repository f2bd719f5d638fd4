"""`make`: one env, native if there is one."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from paceline._make import ids as _ids
from paceline._make.registry import make_vec
from paceline._vector import arguments
from paceline._vector.arrays import host_array
from paceline._vector.options import POOL_KEYWORDS

#: The options of a pool that mean something for one env.
_OWN_POOL_KEYWORDS = ("record_episode_statistics", "reset_pool")


def make(id: str | EnvSpec, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """Make one env, as `gymnasium.make` does. It is native if the id has a native env.

    An Atari id gives the unprocessed game, as in `gymnasium.make`, unless `preprocessing` says
    otherwise.

    Example:
        >>> env = paceline.make("CartPole-v1")
        >>> obs, info = env.reset(seed=0)
        >>> obs, reward, terminated, truncated, info = env.step(0)
    """
    found = _ids.find_native(id)
    if found is None or found[0].python_fallback:
        return gymnasium.make(_ids.find_registered(id), **kwargs)
    mode = kwargs.get("render_mode", found[1].kwargs.get("render_mode"))
    if mode not in ("human", "rgb_array_list"):
        return NativeEnv(id, **kwargs)
    env = NativeEnv(id, **{**kwargs, "render_mode": "rgb_array"})
    wrappers = gymnasium.wrappers
    return wrappers.HumanRendering(env) if mode == "human" else wrappers.RenderCollection(env)


def _from_spec(id: str | EnvSpec, **kwargs: Any) -> "NativeEnv":
    """The entry point of `NativeEnv.spec`. Gymnasium adds the time limit itself."""
    return NativeEnv(id, **kwargs, max_episode_steps=-1)


class NativeEnv(gymnasium.Env[Any, Any]):
    """A pool of one native env, without its batch axis and its autoreset."""

    def __init__(self, id: str | EnvSpec, **kwargs: Any):
        found = _ids.find_native(id)
        assert found is not None
        family, spec = found
        for name in (*POOL_KEYWORDS, "num_envs", "env_kwargs", "vector_kwargs", "wrappers"):
            if name in kwargs and name not in _OWN_POOL_KEYWORDS:
                raise TypeError(f"{name} is an option of make_vec; make gives a single env")
        if family.name == "atari":
            kwargs.setdefault("preprocessing", "none")
        pool = {"autoreset_mode": AutoresetMode.DISABLED, "num_threads": 1}
        self._envs: Any = make_vec(id, 1, "native", pool, **kwargs)
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space
        self.render_mode = self._envs.render_mode
        self.metadata = {**self._envs.metadata, "render_modes": ["rgb_array"]}
        del self.metadata["autoreset_mode"]
        limit = kwargs.pop("max_episode_steps", None) or spec.max_episode_steps
        self.spec = EnvSpec(
            spec.id,
            f"{__name__}:_from_spec",
            reward_threshold=spec.reward_threshold,
            max_episode_steps=None if limit == -1 else limit,
            kwargs={"id": id, **kwargs},
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if np.iterable(seed):
            raise TypeError(f"a seed must be an integer or None, got {seed!r}")
        (seed,) = arguments.seeds(seed, 1)
        observations, info = self._envs.reset(seed=seed, options=options)
        # The env draws from generators of its own. This one is for wrappers.
        super().reset(seed=seed)
        return observations[0], _only_row(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._envs.step(
            host_array(action)[None]
        )
        return observations[0], rewards.item(), terminated.item(), truncated.item(), _only_row(info)

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('render() needs render_mode="rgb_array" when the env is made')
            return None
        return self._envs.render()[0]

    def close(self) -> None:
        self._envs.close()

    def snapshot(self) -> bytes:
        """Everything that decides the env's future."""
        return self._envs.snapshot()[0]

    def restore(self, snapshot: bytes) -> tuple[Any, dict[str, Any]]:
        """Continue from a snapshot, which may come from a vector env of the same kind."""
        observations, info = self._envs.restore(snapshot)
        return observations[0], _only_row(info)

    def get_state(self) -> bytes:
        """As `snapshot`, under the name that pools of Python envs look for."""
        return self.snapshot()

    def set_state(self, state: bytes) -> None:
        self.restore(state)

    def _start_from(self, state: bytes) -> None:
        self._envs._backend.reset_from(state)

    def __getattr__(self, name: str) -> Any:
        """An attribute of the native env."""
        if name.startswith("_") or "_envs" not in vars(self) or self._envs.closed:
            raise AttributeError(f"a native env has no attribute {name!r}")
        method = self._envs._backend.config.attributes.get(name)
        return method if callable(method) else self._envs.get_attr(name)[0]

    def __setattr__(self, name: str, value: Any) -> None:
        own = name in vars(self) or hasattr(type(self), name) or name.endswith("_space")
        if own or not hasattr(self, name):
            super().__setattr__(name, value)
        else:
            self._envs.set_attr(name, [value])


def _only_row(info: dict[str, Any]) -> dict[str, Any]:
    row = {}
    for key, column in info.items():
        if key.startswith("_") or key == "env_id":
            continue
        value = _only_row(column) if isinstance(column, dict) else column[0]
        row[key] = value.item() if isinstance(value, np.generic) else value
    return row
