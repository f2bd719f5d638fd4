"""`make`: one env, native if there is one."""

import dataclasses
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._accelerate.explain import accelerate
from paceline._families.atari.env import AtariEnv
from paceline._families.from_gymnasium import GymnasiumFamily
from paceline._make import ids
from paceline._make.native_env import NativeEnv
from paceline._make.outer_layers import Passthrough, TimeLimit
from paceline._vector import arguments


def make(id: str | EnvSpec, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """Make one env, as `gymnasium.make` does.

    Args:
        id: An env id or spec. Atari, Procgen and classic control run natively, and any other is
            passed on to gymnasium.
        **kwargs: The env's keywords, and `max_episode_steps`. An Atari id gives the unprocessed
            game, as in `gymnasium.make`, unless `preprocessing` says otherwise.

    Returns:
        The env, inside as many layers as gymnasium gives it.

    Example:
        >>> env = paceline.make("CartPole-v1")
        >>> obs, info = env.reset(seed=0)
        >>> obs, reward, terminated, truncated, info = env.step(0)
    """
    found = ids.find_native(id)
    if found is None or found[0].python_fallback or found[0].changed_class(found[1], kwargs):
        made = gymnasium.make(ids.find_registered(id), **ids.python_keywords(id, kwargs))
        return accelerate(made) if found and isinstance(found[0], GymnasiumFamily) else made
    spec = found[1]
    mode = kwargs.get("render_mode", spec.kwargs.get("render_mode"))
    if mode in ("human", "rgb_array_list"):
        kwargs["render_mode"] = "rgb_array"
    limit = kwargs.get("max_episode_steps")
    limit = spec.max_episode_steps if limit is None else limit
    # The pool has to know the limit if it reports episodes, or counts steps across lives.
    if not kwargs.get("record_episode_statistics") and "preprocessing" not in kwargs:
        kwargs["max_episode_steps"] = -1
    env: gymnasium.Env[Any, Any] = without_wrappers(id, **kwargs)
    checked = not kwargs.get("disable_env_checker", spec.disable_env_checker)
    for _ in range(checked + spec.order_enforce):
        env = Passthrough(env)
    if limit not in (None, -1):
        env = TimeLimit(env, arguments.integer("max_episode_steps", limit, 1))
    if mode == "human":
        return gymnasium.wrappers.HumanRendering(env)
    return gymnasium.wrappers.RenderCollection(env) if mode == "rgb_array_list" else env


def without_wrappers(id: str | EnvSpec, **kwargs: Any) -> NativeEnv:
    family, _ = ids.require_native(id)
    return (AtariEnv if family.name == "atari" else NativeEnv)(id, **kwargs)


def from_spec(id: str | EnvSpec, **kwargs: Any) -> NativeEnv:
    """The entry point of the specs of version 0.1. Gymnasium adds the time limit itself."""
    return without_wrappers(id, **kwargs, max_episode_steps=-1)


def from_keywords(reference: EnvSpec, **kwargs: Any) -> NativeEnv:
    """The env that the entry point of `reference` would make from these keywords."""
    return from_spec(dataclasses.replace(reference, kwargs={}), **kwargs)


make.__module__ = "paceline"  # A pool's pickle holds its factories, and so this name.
