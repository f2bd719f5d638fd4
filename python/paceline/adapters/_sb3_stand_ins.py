"""What `paceline run` puts under the names of Stable-Baselines3's classes."""

import functools
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env import subproc_vec_env

from paceline._backends.mixed.build import make_accelerated
from paceline.adapters._sb3_factories import SB3VecEnv
from paceline.adapters._sb3_frame_stack import VecFrameStack

__all__ = ["DummyVecEnv", "SubprocVecEnv", "VecFrameStack"]

Factories = list[Callable[[], Any]]


class DummyVecEnv(SB3VecEnv):
    def __init__(self, env_fns: Factories):
        super().__init__(env_fns, vectorization_mode="sync")


class SubprocVecEnv(subproc_vec_env.SubprocVecEnv):
    """A subclass may use SB3's pipes, so it keeps SB3's workers, with accelerated envs in them."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return AsyncVecEnv(*args, **kwargs) if cls is SubprocVecEnv else super().__new__(cls)

    def __init__(self, env_fns: Factories, start_method: str | None = None):
        super().__init__([functools.partial(make_accelerated, fn) for fn in env_fns], start_method)


@SubprocVecEnv.register
class AsyncVecEnv(SB3VecEnv):
    def __init__(self, env_fns: Factories, start_method: str | None = None):
        super().__init__(env_fns, start_method, vectorization_mode="async")
