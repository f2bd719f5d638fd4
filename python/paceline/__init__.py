"""Drop-in, much faster vector environments for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

from paceline._stored import old_names as _old_names

if TYPE_CHECKING:
    from paceline import adapters, compat, envs, scenarios, spaces, wrappers
    from paceline._accelerate.explain import accelerate, explain
    from paceline._backends.native.vector_env import NativeVectorEnv
    from paceline._backends.python.vector_envs import AsyncVectorEnv, SyncVectorEnv
    from paceline._backends.ray.vector_env import RayVectorEnv
    from paceline._backends.simulator.vector_env import SimulatorVectorEnv
    from paceline._core import __version__
    from paceline._launch import patch
    from paceline._make.registry import list_envs, make_vec
    from paceline._make.single import make
    from paceline._make.vectorize import VectorizedEnv, vectorize
    from paceline._vector.env import VectorEnv

__all__ = [
    "AsyncVectorEnv",
    "NativeVectorEnv",
    "RayVectorEnv",
    "SimulatorVectorEnv",
    "SyncVectorEnv",
    "VectorEnv",
    "VectorizedEnv",
    "__version__",
    "accelerate",
    "adapters",
    "compat",
    "envs",
    "explain",
    "list_envs",
    "make",
    "make_vec",
    "patch",
    "scenarios",
    "spaces",
    "vectorize",
    "wrappers",
]

_old_names.install()

#: Each name's module. They are imported on first use, so that `patch` loads no library.
_LAZY = {
    "AsyncVectorEnv": "_backends.python.vector_envs",
    "NativeVectorEnv": "_backends.native.vector_env",
    "RayVectorEnv": "_backends.ray.vector_env",
    "SimulatorVectorEnv": "_backends.simulator.vector_env",
    "SyncVectorEnv": "_backends.python.vector_envs",
    "VectorEnv": "_vector.env",
    "VectorizedEnv": "_make.vectorize",
    "__version__": "_core",
    "accelerate": "_accelerate.explain",
    "explain": "_accelerate.explain",
    "list_envs": "_make.registry",
    "make": "_make.single",
    "make_vec": "_make.registry",
    "patch": "_launch",
    "vectorize": "_make.vectorize",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        globals()[name] = getattr(importlib.import_module(f"paceline.{_LAZY[name]}"), name)
        return globals()[name]
    if name in __all__:
        return importlib.import_module(f"paceline.{name}")
    raise AttributeError(f"module 'paceline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
