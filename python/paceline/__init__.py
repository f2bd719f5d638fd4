"""Drop-in, much faster vector environments for reinforcement learning."""

import importlib
from typing import Any

from paceline._core import __version__
from paceline._registry import list_envs, make_vec

__all__ = ["__version__", "list_envs", "make_vec"]

_LAZY = {
    "AsyncVectorEnv": "_python_envs",
    "RayVectorEnv": "_ray",
    "SyncVectorEnv": "_python_envs",
    "SimulatorVectorEnv": "_simulator",
    "make": "_single",
}


def __getattr__(name: str) -> Any:
    if name in ("adapters", "scenarios", "spaces", "wrappers"):
        return importlib.import_module(f"paceline.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"paceline.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'paceline' has no attribute {name!r}")
