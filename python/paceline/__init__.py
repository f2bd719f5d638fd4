"""Drop-in, much faster vector environments for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

from paceline import _legacy
from paceline._backends.native.backend import NativeVectorEnv
from paceline._backends.python import AsyncVectorEnv, SyncVectorEnv
from paceline._core import __version__
from paceline._make.registry import list_envs, make_vec

if TYPE_CHECKING:
    from paceline import adapters, scenarios, spaces, wrappers
    from paceline._backends.ray import RayVectorEnv
    from paceline._backends.simulator import SimulatorVectorEnv
    from paceline._make.single import make

__all__ = [
    "AsyncVectorEnv",
    "NativeVectorEnv",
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

_legacy.install()

#: Names that are imported on first use, with their modules.
_LAZY = {
    "RayVectorEnv": "_backends.ray",
    "SimulatorVectorEnv": "_backends.simulator",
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
