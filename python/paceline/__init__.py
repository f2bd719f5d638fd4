"""Drop-in, much faster vector environments for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

from paceline._core import __version__
from paceline._python_envs import AsyncVectorEnv, SyncVectorEnv
from paceline._registry import list_envs, make_vec

if TYPE_CHECKING:
    from paceline import adapters, scenarios, spaces, wrappers
    from paceline._ray import RayVectorEnv
    from paceline._simulator import SimulatorVectorEnv
    from paceline._single import make

__all__ = [
    "AsyncVectorEnv",
    "RayVectorEnv",
    "SimulatorVectorEnv",
    "SyncVectorEnv",
    "__version__",
    "adapters",
    "list_envs",
    "make",
    "make_vec",
    "scenarios",
    "spaces",
    "wrappers",
]

#: Names that are imported on first use, with their modules.
_LAZY = {"RayVectorEnv": "_ray", "SimulatorVectorEnv": "_simulator", "make": "_single"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"paceline.{_LAZY[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"paceline.{name}")
    raise AttributeError(f"module 'paceline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
