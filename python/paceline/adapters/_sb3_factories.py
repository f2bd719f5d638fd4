"""A `VecEnv` class for Stable-Baselines3 that takes env factories."""

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.vec_env.patch_gym import _patch_env

from paceline._make.vectorize import vectorize
from paceline.adapters import _per_env
from paceline.adapters._sb3 import SB3Adapter, info_rows


class SB3VecEnv(SB3Adapter):
    """In place of `DummyVecEnv` or `SubprocVecEnv`, with their data, on `paceline.vectorize`.

    Args:
        env_fns: Functions that each make one env.
        start_method: As for `SubprocVecEnv`. Any but "fork" keeps Python envs in this process.
        **options: Keywords of `vectorize`, such as `require_native` and `num_threads`.

    Example:
        >>> from stable_baselines3.common.env_util import make_vec_env
        >>> vec_env = make_vec_env("CartPole-v1", 8, vec_env_cls=paceline.adapters.SB3VecEnv)
        >>> vec_env.reset().shape
        (8, 4)
    """

    __module__ = "paceline.adapters"

    def __init__(
        self, env_fns: Iterable[Callable[[], Any]], start_method: str | None = None, **options: Any
    ):
        for name in {"autoreset_mode", "batch_size", "observation_mode"} & options.keys():
            raise TypeError(f"SB3VecEnv takes no {name}: a VecEnv has only one")
        if start_method is not None:
            options["context"] = start_method
        factories = [functools.partial(_make, factory) for factory in env_fns]
        # SB3 takes the first env's observation space, whatever the others' bounds are.
        self._pool = vectorize(
            factories, autoreset_mode="SameStep", observation_mode="different", **options
        )
        built = self._pool.apply(lambda env: env)
        if len({id(env.unwrapped) for env in built}) < len(built):
            self._pool.close()
            raise ValueError("the functions returned the same env; each must make a new one")
        self._connect(self._pool, self._pool)
        self.observation_space = built[0].observation_space

    @property
    def envs(self) -> list[Any]:
        """The envs themselves, if all run as Python objects in this process."""
        return self._pool.envs

    def explain(self) -> str:
        """Say where each env runs, as the result of `vectorize` does.

        Returns:
            A few lines of text, for people to read.
        """
        return self._pool.explain()

    def reset(self) -> Any:
        # A pool takes one set of options a call, and no env may be reset twice.
        waiting = np.ones(self.num_envs, bool)
        while waiting.any():
            options = self._options[waiting.argmax()]
            alike = [
                o is options or data_equivalence(o, options, exact=True) for o in self._options
            ]
            mask = waiting & alike
            chosen = options if mask.all() else {**options, "reset_mask": mask}
            self._pool.async_reset(list(self._seeds), dict(chosen) or None)
            waiting &= ~mask
        observations, *_, info = self._pool.recv()
        self.reset_infos = info_rows(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        return observations

    def get_images(self) -> Sequence[Any]:
        if self.render_mode != "rgb_array":
            warnings.warn(
                f"images need render_mode='rgb_array', not {self.render_mode!r}", stacklevel=2
            )
            return [None] * self.num_envs
        return super().get_images()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self._apply(functools.partial(_per_env.get, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._apply(functools.partial(_per_env.put_outermost, attr_name, value), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        is_wrapped = _per_env.wrapped_in(wrapper_class)
        return self._apply(is_wrapped, indices)


def _make(factory: Callable[[], Any]) -> Any:
    """SB3 also takes envs of the old `gym`."""
    return _patch_env(factory())
