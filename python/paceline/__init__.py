"""Drop-in, much faster vector environments for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

from paceline import _legacy
from paceline._backends.native.vector_env import NativeVectorEnv
from paceline._backends.python.vector_envs import AsyncVectorEnv, SyncVectorEnv
from paceline._core import __version__
from paceline._make.registry import list_envs, make_vec
from paceline._vector.env import VectorEnv

if TYPE_CHECKING:
    from paceline import adapters, scenarios, spaces, wrappers
    from paceline._backends.simulator.vector_env import SimulatorVectorEnv
    from paceline._make.ray import RayVectorEnv
    from paceline._make.single import make

__all__ = [
    "AsyncVectorEnv",
    "NativeVectorEnv",
    "RayVectorEnv",
    "SimulatorVectorEnv",
    "SyncVectorEnv",
    "VectorEnv",
    "__version__",
    "adapters",
    "list_envs",
    "make",
    "make_vec",
    "scenarios",
    "spaces",
    "wrappers",
]

_legacy.install()

#: Names that are imported on first use, with their modules.
_LAZY = {
    "RayVectorEnv": "_make.ray",
    "SimulatorVectorEnv": "_backends.simulator.vector_env",
    "make": "_make.single",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"paceline.{_LAZY[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"paceline.{name}")
    raise AttributeError(f"module 'paceline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
