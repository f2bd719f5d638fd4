"""Gymnasium's MuJoCo envs as base envs. The pool steps the factories' own models and data."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._accelerate.chain import Base, Fields, NotKnownError, requests_for
from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.mujoco import FAMILY
from paceline._families.mujoco.tasks import find_task
from paceline._vector.backend import Backend
from paceline._vector.options import PoolOptions

#: Making a config compiles a model, so the envs that are being recognised together share them.
_configs: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()


def name_of(kind: type) -> str | None:
    """The name of a MuJoCo env's class. The family checks its code, so it has no digest here."""
    task = find_task(kind)
    return task.entry_point if task else None


class MujocoBase(Base):
    def __init__(self, name: str, fields: Fields):
        from paceline._families.mujoco.config import check_runnable
        from paceline._families.mujoco.live_env import LiveEnv

        super().__init__(name, fields)
        env, task = self.env, find_task(type(self.env))
        assert task is not None
        self.spec = EnvSpec(task.id, task.entry_point)
        self.reward_type = {"InvertedPendulum-v5": int, "InvertedPendulum-v4": float}.get(
            task.id, np.float64
        )
        # The config describes the env as new. What the factory changed is read from the env.
        made_with = env.spec.kwargs if env.spec and FAMILY.serves(env.spec) else {}
        keywords = {**made_with, **task.shaping_keywords(env)}
        self._key = repr((name, keywords))
        try:
            check_runnable(task)
            config: Any = _configs.get(self._key) or FAMILY.config(self.spec, keywords)
            self._config: Any = config
            LiveEnv(env, config, blank=False).updates()
        except (OSError, TypeError, ValueError) as error:
            raise NotKnownError(f"cannot run natively: {error}") from None
        _configs[self._key] = self._config
        self.observations, self.borrowed = self._config.observation_space, (env.model, env.data)
        # Its attributes are read and set through the backend, and its methods can be called.
        fields.skip(*vars(env))
        methods = {name for name in dir(type(env)) if callable(getattr(type(env), name))}
        fields.keep(*methods - {"step", "reset", "close"})

    def pool_key(self) -> Hashable:
        model = self.env.model
        return super().pool_key(), self.observations.shape, model.nu, model.ntendon

    def settings(self) -> Any:
        return self._key, self.max_steps

    def config(self) -> NativeEnvConfig:
        return self._config.with_limit(self.max_steps)

    @classmethod
    def build(cls, bases: Sequence[Any], options: PoolOptions) -> Backend:
        backend: Any = NativeBackend(*requests_for(FAMILY.name, bases), options)
        backend.adopt([base.env for base in bases])
        for base in bases:
            del base._config
        return backend

    def refresh(self, backend: Any) -> None:
        backend.update_python_envs()
