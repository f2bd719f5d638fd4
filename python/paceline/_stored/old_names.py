"""The private names that stored data refers to, and where each is defined today.

Pickles, snapshots and specs name classes and functions by module. Those modules have moved, so
stand-ins for them are put in `sys.modules`, where pickle and gymnasium look first.
"""

import functools
import pkgutil
import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "_native": {"NativeVectorEnv": "paceline:NativeVectorEnv"},
    "_outputs": {"Outputs": "paceline._vector.outputs:Outputs"},
    "_python_envs": {"_make": "paceline._backends.python.factories:make_env"},
    "_python_envs.pickling": {"find_class": "paceline._stored.pickling:find_class"},
    "_vector.pickling": {"find_class": "paceline._stored.pickling:find_class"},
    "_python_envs.vector_envs": {
        "AsyncVectorEnv": "paceline:AsyncVectorEnv",
        "SyncVectorEnv": "paceline:SyncVectorEnv",
    },
    "_ray": {},
    "_ray.env": {"RayVectorEnv": "paceline:RayVectorEnv"},
    "_simulator": {},
    "_simulator.arrays": {
        "NumpyArrays": "paceline._backends.simulator.arrays:NumpyArrays",
        "TorchArrays": "paceline._backends.simulator.arrays:TorchArrays",
    },
    "_simulator.env": {"SimulatorVectorEnv": "paceline:SimulatorVectorEnv"},
    "_simulator.random": {
        "EpisodeSeeds": "paceline._backends.simulator.random:EpisodeSeeds",
        "ResetRandom": "paceline._backends.simulator.random:ResetRandom",
    },
    "_single": {
        "NativeEnv": "paceline.envs:NativeEnv",
        "_from_spec": "paceline._make.single:from_spec",
        "make": "paceline:make",
    },
    "_registry": {"make_vec": "paceline:make_vec"},
    "wrappers._arrays": {
        "_to_torch": "paceline._vector.arrays:_to_torch",
        "to_jax": "paceline._vector.arrays:to_jax",
    },
}


def _find(module: str, name: str) -> Any:
    if name not in _MOVED[module]:
        raise AttributeError(f"module 'paceline.{module}' has no attribute {name!r}")
    return pkgutil.resolve_name(_MOVED[module][name])


def install() -> None:
    for module in _MOVED:
        stand_in = ModuleType(f"paceline.{module}")
        vars(stand_in)["__getattr__"] = functools.partial(_find, module)
        sys.modules[stand_in.__name__] = stand_in
